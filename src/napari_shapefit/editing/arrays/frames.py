"""Frames: the 2D or 3D parts of an array that has further axes, such as time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.boxes import Box


class Frame(tuple[int | None, ...]):
    """One entry per axis of an array: None where the axis is space, else the index on it."""

    @classmethod
    def through(cls, voxel: np.ndarray, axes: tuple[int, ...]) -> Frame:
        """The frame with the spatial `axes` that holds `voxel`."""
        return cls(None if axis in axes else int(at) for axis, at in enumerate(voxel))

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, at in enumerate(self) if at is None)

    def moved(self, axis: int, to: int) -> Frame:
        return Frame((*self[:axis], to, *self[axis + 1 :]))

    def key(self, box: Box) -> tuple[slice | int, ...]:
        """The index of a spatial `box` in the whole array."""
        sides = iter(box)
        return tuple(next(sides) if at is None else at for at in self)

    def embed_box(self, box: Box) -> Box:
        """A spatial `box` as a box of the whole array."""
        return tuple(at if isinstance(at, slice) else slice(at, at + 1) for at in self.key(box))

    def holds(self, voxels: np.ndarray) -> np.ndarray:
        """Which of the whole array's `voxels`, shape (n, ndim), lie in this frame."""
        fixed = [axis for axis, at in enumerate(self) if at is not None]
        return (voxels[:, fixed] == [self[axis] for axis in fixed]).all(1)

    def embed(self, points: np.ndarray) -> np.ndarray:
        """Spatial `points`, shape (..., len(axes)), in the coordinates of the whole array."""
        points = np.asarray(points)
        result = np.empty((*points.shape[:-1], len(self)), points.dtype)
        result[:] = [at or 0 for at in self]
        result[..., self.axes] = points
        return result


class FrameView:
    """One frame of an array that may be lazy, read a box at a time."""

    def __init__(self, array: Any, frame: Frame) -> None:
        self.array, self.frame = array, frame
        self.shape = tuple(int(array.shape[axis]) for axis in frame.axes)
        self.dtype = np.dtype(array.dtype)

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.asarray(self.array[self.frame.key(box)])


class Channels:
    """Frames of one shape as a lazy array with a first axis of channels."""

    def __init__(self, views: Sequence[FrameView], names: Sequence[str]) -> None:
        self.views, self.names = views, names
        self.shape = (len(views), *views[0].shape)
        self.dtype = np.result_type(*(view.dtype for view in views))

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        parts = [view[key[1:]] for view in self.views[key[0]]]
        return parts[0][None] if len(parts) == 1 else np.stack(parts)
