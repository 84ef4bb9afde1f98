"""Arrays that read nothing until they are indexed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import InputError


def view(array: Any, axes: Sequence[int | None], at: Mapping[int, int] | None = None) -> Any:
    """The `axes` of `array` in that order, None adding one. The others are fixed `at`, or at 0."""
    if list(axes) == list(range(len(array.shape))):
        return array
    lazy = LazyView(array, axes, at or {})
    return lazy[...] if isinstance(array, np.ndarray) else lazy


def mapped(array: Any, function: Callable[[np.ndarray], np.ndarray]) -> Any:
    """`function` of each voxel: at once for an array in memory, and otherwise on reading."""
    if isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        return function(array)
    return _Mapped(array, function)


class Lazy:
    """Read when indexed with numbers and slices. Dask would plan each read over all the chunks."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = parts.index(...) if ... in parts else len(parts)
        head, tail = parts[:gap], parts[gap + 1 :]
        return self._read((*head, *[slice(None)] * (self.ndim - len(head) - len(tail)), *tail))

    def _read(self, parts: tuple) -> np.ndarray:
        """The voxels at an index that has a part for every axis."""
        raise NotImplementedError


class LazyView(Lazy):
    def __init__(self, array: Any, axes: Sequence[int | None], at: Mapping[int, int]) -> None:
        super().__init__([1 if axis is None else array.shape[axis] for axis in axes], array.dtype)
        self._array, self._axes, self._at = array, axes, at

    def _read(self, parts: tuple) -> np.ndarray:
        asked = dict(zip(self._axes, parts, strict=True))
        index = [asked.get(axis, self._at.get(axis, 0)) for axis in range(len(self._array.shape))]
        kept = [axis for axis in self._axes if isinstance(asked[axis], slice)]
        read = sorted(axis for axis in kept if axis is not None)
        block = np.asarray(self._array[tuple(index)])
        block = block.transpose([read.index(axis) for axis in kept if axis is not None])
        return np.expand_dims(block, kept.index(None)) if None in kept else block


class _Mapped(Lazy):
    def __init__(self, array: Any, function: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(array.shape, function(np.zeros(1, array.dtype)).dtype)
        self._array, self._function = array, function

    def _read(self, parts: tuple) -> np.ndarray:
        return self._function(np.asarray(self._array[parts]))


class Checked(Lazy):
    """An array of compressed chunks, whose damage shows only when they are read."""

    def __init__(self, array: Any, name: object) -> None:
        super().__init__(array.shape, array.dtype)
        self._array, self._name = array, name

    def _read(self, parts: tuple) -> np.ndarray:
        try:
            return np.asarray(self._array[parts])
        except IndexError, MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise InputError(f"cannot read {self._name}, which may be damaged: {error}") from error


class Planes(Lazy):
    """An array whose first `lead` axes count planes, each of which `read(*indices)` gives."""

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, lead: int, read: Callable[..., Any]
    ) -> None:
        super().__init__(shape, dtype)
        self._lead, self._plane = lead, read

    def _read(self, parts: tuple) -> np.ndarray:
        outer, inner = parts[: self._lead], parts[self._lead :]
        chosen = [np.atleast_1d(np.arange(n)[at]) for n, at in zip(self.shape, outer, strict=False)]
        shape = np.broadcast_to(np.uint8(0), self.shape)[parts].shape
        counts = tuple(map(len, chosen))
        sliced = sum(isinstance(at, slice) for at in outer)
        block = np.empty(counts + shape[sliced:], self.dtype)
        for place in np.ndindex(counts):
            plane = self._plane(*(int(at[n]) for at, n in zip(chosen, place, strict=True)))
            block[place] = plane[inner]
        return block.reshape(shape)
