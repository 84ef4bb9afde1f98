"""The array that a Labels layer shows: a plain one or, if that would not fit in memory, sparse."""

import math
import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import boxes
from ...core.boxes import Box
from ...core.errors import InputError
from ...core.fit import Patch
from .tiles import MAX_DENSE, TiledArray

MAX_PLANE = 2**31  # napari draws the labels' whole plane, at full resolution
_LARGE = 2**24  # bytes


class SparseLabels:
    """A tiled array that napari can index and write to as it does with numpy's.

    zarr would visit every chunk of the plane on show, empty or not, for each frame of a fit.
    """

    def __init__(self, tiled: TiledArray) -> None:
        self.tiled, self.shape, self.dtype = tiled, tiled.shape, tiled.dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.huge_volume = math.prod(self.shape[-3:]) > MAX_DENSE  # 3D display would copy it
        self.withheld: Callable[[], bool] = bool  # whether to deny the whole volume to its reader

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        if _lists_voxels(key):
            return self.tiled.at(np.column_stack(key))
        box, rest = self._box(key)
        if boxes.shape(box)[-3:] == self.shape[-3:] and self.withheld():
            return np.zeros([1] * self.ndim, self.dtype)[rest]
        return self.tiled[box][rest]

    def __setitem__(self, key: Any, values: Any) -> None:
        if _lists_voxels(key):
            self.tiled = self.tiled.with_voxels(np.column_stack(key), values)
            return
        box, rest = self._box(key)
        region = self.tiled[box]
        region[rest] = values
        self.tiled = self.tiled.with_patch(Patch(box, region))

    def astype(self, dtype: DTypeLike) -> SparseLabels:
        """With a wider type."""
        result = SparseLabels(self.tiled.widened(dtype))
        result.withheld = self.withheld
        return result

    def max(self) -> int:
        return self.tiled.largest

    def _box(self, key: Any) -> tuple[Box, tuple[Any, ...]]:
        """The box that an index touches, and the index of the same voxels within that box."""
        key = key if isinstance(key, tuple) else (key,)
        at = key.index(...) if ... in key else len(key)
        head, tail = key[:at], key[at + 1 :]
        key = (*head, *[slice(None)] * (self.ndim - len(head) - len(tail)), *tail)
        box, rest = [], list[slice | int]()
        for part, size in zip(key, self.shape, strict=True):
            chosen = range(size)[part]
            if isinstance(chosen, range):
                low, high = sorted((chosen[0], chosen[-1])) if chosen else (0, -1)
                rest.append(slice(None, None, chosen.step))
            else:
                low = high = chosen
                rest.append(0)
            box.append(slice(low, high + 1))
        return tuple(box), tuple(rest)


def _lists_voxels(key: Any) -> bool:
    return isinstance(key, tuple) and any(np.ndim(part) for part in key)


def shown(labels: TiledArray) -> np.ndarray | SparseLabels:
    """A new array for a layer."""
    if math.prod(shape := labels.shape) <= MAX_DENSE:
        dense = _zeros(shape, labels.dtype)
        for box, tile in labels.patches():
            dense[box] = tile
        return dense
    if math.prod(shape[-2:]) > MAX_PLANE:
        raise InputError(
            f"napari cannot edit labels of {shape[-2]:,} x {shape[-1]:,} pixels: crop the image "
            f"to at most {MAX_PLANE:,}"
        )
    return SparseLabels(labels)


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """On Linux numpy asks for huge pages, so that an outline would clear every slice it meets."""
    if sys.platform != "linux" or (size := math.prod(shape) * dtype.itemsize) < _LARGE:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def tiled(data: Any, like: TiledArray | None = None) -> TiledArray:
    """A layer's array as it is now; `like` itself if that is equal."""
    if isinstance(data, SparseLabels):
        return like if like and not like.differences(data.tiled).tiles else data.tiled
    if like is None:
        return TiledArray.of(data)
    return like.widened(data.dtype).with_masked(like.differences(data), data)
