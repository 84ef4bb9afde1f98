"""Arrays with their axes picked and reordered, without reading anything."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def view(array: Any, axes: Sequence[int | None], at: Mapping[int, int] | None = None) -> Any:
    """The `axes` of `array` in that order, None adding one. The others are fixed `at`, or at 0."""
    if list(axes) == list(range(len(array.shape))):
        return array
    lazy = LazyView(array, axes, at or {})
    return lazy[...] if isinstance(array, np.ndarray) else lazy


class LazyView:
    """Read when indexed with numbers and slices. Dask would plan each read over all the chunks."""

    def __init__(self, array: Any, axes: Sequence[int | None], at: Mapping[int, int]) -> None:
        self._array, self._axes, self._at = array, axes, at
        self.shape = tuple(1 if axis is None else array.shape[axis] for axis in axes)
        self.dtype, self.ndim, self.size = array.dtype, len(axes), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = parts.index(...) if ... in parts else len(parts)
        head, tail = parts[:gap], parts[gap + 1 :]
        parts = [*head, *[slice(None)] * (self.ndim - len(head) - len(tail)), *tail]
        asked = dict(zip(self._axes, parts, strict=True))
        index = [asked.get(axis, self._at.get(axis, 0)) for axis in range(len(self._array.shape))]
        kept = [axis for axis in self._axes if isinstance(asked[axis], slice)]
        read = sorted(axis for axis in kept if axis is not None)
        block = np.asarray(self._array[tuple(index)])
        block = block.transpose([read.index(axis) for axis in kept if axis is not None])
        return np.expand_dims(block, kept.index(None)) if None in kept else block
