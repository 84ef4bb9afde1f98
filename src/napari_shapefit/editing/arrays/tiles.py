"""An array that never changes, and of which a changed copy is cheap."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import boxes
from ...core.boxes import Box
from ...core.fit import Patch

type Index = tuple[int, ...]  # of a tile, counted in tiles along each axis

MAX_DENSE = 2**28  # voxels in any part that is held as one plain array
_TILES_PER_READ = 8  # along each axis, since each read of a lazy array has a price of its own


@dataclass(frozen=True, eq=False)
class TiledArray:
    """Stores only the tiles that are not all zero, and shares them with its copies.

    So a snapshot costs nothing, any thread may read it, and an undo step costs what it changes.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    tiles: dict[Index, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def zeros(cls, shape: Iterable[int], dtype: DTypeLike) -> TiledArray:
        return cls(tuple(map(int, shape)), np.dtype(dtype))

    @classmethod
    def of(cls, array: Any) -> TiledArray:
        """A copy of an array, which may be lazy."""
        return cls.zeros(array.shape, array.dtype).with_contents(array.__getitem__)

    @cached_property
    def sides(self) -> tuple[int, ...]:
        """Of a tile."""
        *leading, _, _ = self.shape
        long = [axis for axis, size in enumerate(leading) if size > 1]
        side = 64 if long else 256
        return (*(8 if [axis] == long[-1:] else 1 for axis in range(len(leading))), side, side)

    def box_of(self, index: Index) -> Box:
        return _box(index, self.sides, self.shape)

    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        """A new array. `key` has a number or a slice with explicit bounds for each axis."""
        box = tuple(at if isinstance(at, slice) else slice(at, at + 1) for at in key)
        result = np.zeros(boxes.shape(box), self.dtype)
        for index in self.stored_in(box):
            if (own := self.box_of(index)) == box:
                result[:] = self.tiles[index]
                break
            shared = boxes.intersection(own, box)
            result[boxes.within(shared, box)] = self.tiles[index][boxes.within(shared, own)]
        return result[tuple(slice(None) if isinstance(at, slice) else 0 for at in key)]

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The values of `voxels`, shape (n, ndim)."""
        result = np.zeros(len(voxels), self.dtype)
        for index, rows in self._rows_by_tile(voxels).items():
            if index in self.tiles:
                result[rows] = self.tiles[index][tuple((voxels[rows] % self.sides).T)]
        return result

    def stored_in(self, box: Box) -> list[Index]:
        """The stored tiles that meet `box`."""
        spans = _spans(box, self.sides)
        if math.prod(map(len, spans)) <= len(self.tiles):
            return [index for index in product(*spans) if index in self.tiles]
        return [
            index for index in self.tiles if all(map(range.__contains__, spans, index, strict=True))
        ]

    def patches(self) -> Iterator[Patch]:
        """The stored tiles, in C order."""
        return (Patch(self.box_of(index), self.tiles[index]) for index in sorted(self.tiles))

    @cached_property
    def largest(self) -> int:
        return max((int(tile.max()) for tile in self.tiles.values()), default=0)

    @property
    def negative(self) -> bool:
        """Whether any value is."""
        return self.dtype.kind == "i" and any(tile.min() < 0 for tile in self.tiles.values())

    @cached_property
    def values(self) -> set[int]:
        """Those that occur, other than zero."""
        # Neighbours are mostly equal, and to sort only those that are not is far faster.
        flat = (tile.ravel() for tile in self.tiles.values())
        return {
            n for it in flat for n in np.unique(it[np.append(True, it[1:] != it[:-1])]).tolist()
        } - {0}

    @cached_property
    def count(self) -> int:
        """Of the voxels that are not zero."""
        return sum(int(np.count_nonzero(tile)) for tile in self.tiles.values())

    def unshared(self, other: TiledArray) -> list[Index]:
        """The tiles in which two arrays of one shape may differ."""
        indices = self.tiles.keys() | other.tiles.keys()
        return [index for index in indices if self.tiles.get(index) is not other.tiles.get(index)]

    def differences(self, other: np.ndarray | TiledArray) -> TiledArray:
        """A mask of the voxels that another array has otherwise."""
        mask = TiledArray.zeros(self.shape, bool)
        if isinstance(other, TiledArray):
            return mask.with_tiles(self.unshared(other), lambda box: self[box] != other[box])
        # Far faster than to compare everything, and nearly always all that is needed.
        intact = all(np.array_equal(other[box], tile) for box, tile in self.patches())
        if intact and np.count_nonzero(other) == self.count:
            return mask
        return mask.with_contents(lambda box: self[box] != other[box])

    def widened(self, dtype: DTypeLike) -> TiledArray:
        """With a type that also holds the values of `dtype`."""
        if np.can_cast(dtype, self.dtype):
            return self
        wider = np.promote_types(self.dtype, dtype)
        return replace(self, dtype=wider if wider.kind != "f" else np.dtype(np.int64))

    def with_tiles(
        self, indices: Iterable[Index], values: Callable[[Box], np.ndarray]
    ) -> TiledArray:
        """A copy in which some tiles hold `values(box)`; this very array if nothing changes."""
        tiles, changed = dict(self.tiles), False
        for index in indices:
            new, old = values(self.box_of(index)), tiles.get(index)
            if not np.count_nonzero(new):
                changed |= tiles.pop(index, None) is not None
            elif old is None or not np.array_equal(old, new):
                tiles[index], changed = np.array(new, self.dtype), True
                tiles[index].flags.writeable = False
        return replace(self, tiles=tiles) if changed else self

    def with_patch(self, patch: Patch) -> TiledArray:
        """A copy with the patch's values in its box."""

        def values(box: Box) -> np.ndarray:
            shared = boxes.intersection(box, patch.box)
            part = patch.labels[boxes.within(shared, patch.box)]
            if shared == box:
                return part
            tile = self[box]
            tile[boxes.within(shared, box)] = part
            return tile

        return self.with_tiles(product(*_spans(patch.box, self.sides)), values)

    def with_patches(self, patches: Iterable[Patch]) -> TiledArray:
        """`with_patch` for many that do not overlap, in a time linear in their number."""
        tiles = dict(self.tiles)
        for patch in patches:
            met = {
                index: tiles.pop(index)
                for index in product(*_spans(patch.box, self.sides))
                if index in tiles
            }
            tiles |= replace(self, tiles=met).with_patch(patch).tiles
        return replace(self, tiles=tiles)

    def with_voxels(self, voxels: np.ndarray, values: Any) -> TiledArray:
        """A copy in which `voxels`, shape (n, ndim), have `values`."""
        groups, values = self._rows_by_tile(voxels), np.broadcast_to(values, len(voxels))

        def written(box: Box) -> np.ndarray:
            tile, rows = self[box], groups[tuple((boxes.low(box) // self.sides).tolist())]
            tile[tuple((voxels[rows] - boxes.low(box)).T)] = values[rows]
            return tile

        return self.with_tiles(groups, written)

    def with_masked(self, mask: TiledArray, source: Any) -> TiledArray:
        """A copy with the values of the array `source` where `mask` is set."""
        return self.with_tiles(mask.tiles, lambda box: np.where(mask[box], source[box], self[box]))

    def with_contents(self, read: Callable[[Box], Any]) -> TiledArray:
        """A copy with `read(box)` everywhere. The boxes asked for are large, but fit in memory."""
        sides = tuple(n if n == 1 else n * _TILES_PER_READ for n in self.sides)
        indices = product(*_spans(boxes.whole(self.shape), sides))
        parts = (_box(index, sides, self.shape) for index in indices)
        patches = (Patch(box, np.asarray(read(box))) for box in parts)
        filled = (patch for patch in patches if np.count_nonzero(patch.labels))
        return replace(self, tiles={}).with_patches(filled)

    def _rows_by_tile(self, voxels: np.ndarray) -> dict[Index, np.ndarray]:
        indices = voxels // self.sides
        flat = np.ravel_multi_index(tuple(indices.T), self.shape)
        order = np.argsort(flat, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(flat[order])) + 1)
        return {tuple(indices[rows[0]].tolist()): rows for rows in groups if len(rows)}


def _spans(box: Box, sides: Iterable[int]) -> list[range]:
    """Along each axis, the tiles that meet a box."""
    return [
        range(part.start // side, -(-part.stop // side)) if part.stop > part.start else range(0)
        for part, side in zip(box, sides, strict=True)
    ]


@lru_cache(maxsize=2**14)
def _box(index: Index, sides: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    parts = zip(index, sides, shape, strict=True)
    return tuple(slice(at * side, min((at + 1) * side, size)) for at, side, size in parts)
