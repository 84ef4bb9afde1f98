"""Labels for images that do not fit in memory."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Labels
from numpy.typing import DTypeLike

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..editing.frames import Frame

MAX_DENSE = 2**28  # voxels; a larger labels array is chunked
MAX_PLANE = 2**31  # napari draws the labels' whole plane, at full resolution


class Chunked:
    """An array of zeros that stores only the chunks that hold something else.

    zarr would visit every chunk of the plane on show, empty or not, for each frame of a fit.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)
        self.sides = chunk_shape(self.shape)
        self.stored: dict[tuple[int, ...], np.ndarray] = {}
        self.withheld: Callable[[], bool] = bool  # whether to deny the whole volume to its reader

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        if _lists_voxels(key):
            result = np.zeros(len(key[0]), self.dtype)
            for place, rows, index in self._groups(key):
                if place in self.stored:
                    result[rows] = self.stored[place][index]
            return result
        box, rest = self._box(key)
        if boxes.shape(box)[-3:] == self.shape[-3:] and self.withheld():
            return np.zeros([1] * self.ndim, self.dtype)[rest]
        result = np.zeros(boxes.shape(box), self.dtype)
        for place, chunk in self.stored.copy().items():
            own = self.box_of(place)
            if all(boxes.shape(shared := boxes.intersection(own, box))):
                result[boxes.within(shared, box)] = chunk[boxes.within(shared, own)]
        return result[rest]

    def __setitem__(self, key: Any, values: Any) -> None:
        if _lists_voxels(key):
            for place, rows, index in self._groups(key):
                self._write(place, index, np.broadcast_to(values, len(key[0]))[rows])
            return
        box, rest = self._box(key)
        region = self[box]
        region[rest] = values
        for place in _places(box, self.sides):
            own = self.box_of(place)
            shared = boxes.intersection(own, box)
            self._write(place, boxes.within(shared, own), region[boxes.within(shared, box)])

    def astype(self, dtype: DTypeLike) -> "Chunked":
        result = Chunked(self.shape, dtype)
        result.stored = {place: chunk.astype(dtype) for place, chunk in self.stored.items()}
        result.withheld = self.withheld
        return result

    def max(self) -> int:
        return max((int(chunk.max()) for chunk in list(self.stored.values())), default=0)

    def box_of(self, place: tuple[int, ...]) -> Box:
        return _chunk_box(place, self.sides, self.shape)

    def _write(self, place: tuple[int, ...], index: Any, values: np.ndarray) -> None:
        if place not in self.stored and values.any():
            self.stored[place] = np.zeros(boxes.shape(self.box_of(place)), self.dtype)
        if place in self.stored:
            self.stored[place][index] = values

    def _groups(self, key: Any) -> Iterator[tuple[tuple[int, ...], np.ndarray, Any]]:
        """A list of voxels by chunk: its place, the rows of the list, and the index within it."""
        places, within = np.divmod(np.array(key, np.int64), np.array(self.sides)[:, None])
        flat = np.ravel_multi_index(tuple(places), self.shape)
        order = np.argsort(flat, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(flat[order])) + 1):
            if len(rows):
                yield tuple(places[:, rows[0]].tolist()), rows, tuple(within[:, rows])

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


def chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (512, 512) if len(shape) == 2 else (*[1] * (len(shape) - 3), 32, 128, 128)


def _places(box: Box, sides: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    pairs = zip(box, sides, strict=True)
    return product(*(range(part.start // side, -(-part.stop // side)) for part, side in pairs))


def _chunk_box(place: tuple[int, ...], sides: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    parts = zip(place, sides, shape, strict=True)
    return tuple(slice(at * side, min((at + 1) * side, size)) for at, side, size in parts)


def tiling(shape: tuple[int, ...]) -> list[Box]:
    """Boxes of the size of a chunk that cover `shape`."""
    sides = chunk_shape(shape)
    return [_chunk_box(place, sides, shape) for place in _places(boxes.whole(shape), sides)]


def occupied(labels: np.ndarray | Chunked, frame: Frame) -> list[Box]:
    """Disjoint spatial boxes outside which a frame of `labels` is background."""
    if isinstance(labels, Chunked):
        found = [labels.box_of(place) for place in list(labels.stored)]
    else:
        found = [boxes.whole(labels.shape)]
    return [
        tuple(box[axis] for axis in frame.axes)
        for box in found
        if all(at is None or s.start <= at < s.stop for s, at in zip(box, frame, strict=True))
    ]


def viewable(labels: np.ndarray | Chunked, ndisplay: int) -> bool:
    """Whether napari can show the labels. For 3D display it would make a dense copy."""
    huge = isinstance(labels, Chunked) and math.prod(labels.shape[-3:]) > MAX_DENSE
    return ndisplay == 2 or not huge


def spare_3d_display(layer: Labels, dims: Dims) -> None:
    """Hide the layer whenever it is not `viewable`.

    napari slices its layers before a plugin hears of the switch, so the read itself is the cue.
    """

    def hide() -> bool:
        if due := layer.visible and not viewable(layer.data, dims.ndisplay):
            layer.visible = False
        return due

    if not viewable(layer.data, 3):
        layer.data.withheld = hide


def empty_labels(shape: tuple[int, ...], dtype: DTypeLike = np.uint16) -> np.ndarray | Chunked:
    if math.prod(shape[-2:]) > MAX_PLANE:
        raise InputError(
            f"napari cannot edit labels of {shape[-2]:,} x {shape[-1]:,} pixels: crop the image "
            f"to at most {MAX_PLANE:,}"
        )
    return Chunked(shape, dtype) if math.prod(shape) > MAX_DENSE else np.zeros(shape, dtype)


def frames_in_use(labels: np.ndarray | Chunked, axes: tuple[int, ...]) -> list[Frame]:
    """The frames with the spatial `axes` that may hold something, in order."""
    found = {
        frame
        for box in occupied(labels, Frame([None] * labels.ndim))
        for frame in product(
            *([None] if axis in axes else range(s.start, s.stop) for axis, s in enumerate(box))
        )
    }
    return [Frame(frame) for frame in sorted(found)]
