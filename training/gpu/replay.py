"""Recent examples, kept on the device and shown again mirrored or transposed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .workers import CHANNELS, Examples

# Windows are padded to the next of these, so that a few shapes serve all.
SIDES = {
    2: np.array([16, 32, 48, 64, 96, *2 ** np.arange(7, 16)]),
    3: np.array([8, 16, 24, 32, 48, *2 ** np.arange(6, 16)]),
}
_DRAWN = 100  # batches at a time
_SHOWN = 0.9  # the newest share of the store. The rest may be overwritten before it is read


class Batch(NamedTuple):
    cues: Tensor  # (windows, *grid, cues)
    valid: Tensor  # (windows, *grid, 1): false at the padding
    shares: Tensor  # (windows, blocks)
    sizes: Tensor  # (3, windows, 1): the other fields of each one's `Truth`


class Replay:
    """The blocks of all examples lie in one ring, and a table has a row for each example."""

    def __init__(self, ndim: int, blocks: int, device: torch.device) -> None:
        self._ndim, self._written = ndim, 0
        self._ring = torch.zeros((blocks, CHANNELS), dtype=torch.float16, device=device)
        self._table = np.empty((0, 4 + ndim))  # first block, three sizes, shape

    def add(self, examples: Examples) -> None:
        counts, ring = examples.shapes.prod(1), self._ring
        starts = self._written + np.cumsum(counts) - counts
        places = (torch.arange(len(examples.blocks), device=ring.device) + starts[0]) % len(ring)
        ring[places] = torch.from_numpy(examples.blocks).to(ring.device)
        self._written += len(places)
        self._table = self._recent(
            np.r_[self._table, np.c_[starts, examples.sizes, examples.shapes]]
        )

    def _recent(self, rows: np.ndarray) -> np.ndarray:
        return rows[rows[:, 0] >= self._written - _SHOWN * len(self._ring)]

    def batches(self, rng: np.random.Generator, size: int) -> Iterator[Batch]:
        """Of `size` windows. One of a rare shape waits for others, so all are shown as often."""
        ndim, sides = self._ndim, SIDES[self._ndim]
        waiting = np.empty((0, 4 + 2 * ndim))
        while True:
            rows = np.r_[self._recent(waiting), self._turned(rng, _DRAWN * size)]
            padded = sides[np.searchsorted(sides, rows[:, 4 : 4 + ndim])]
            grids, kinds = np.unique(padded, axis=0, return_inverse=True)
            full, rest = [], []
            for kind, grid in enumerate(grids.tolist()):
                alike = rows[kinds == kind]
                *parts, last = np.split(alike, range(size, len(alike) + 1, size))
                full += [(part, grid) for part in parts]
                rest.append(last)
            waiting = np.concatenate(rest)
            for index in rng.permutation(len(full)):
                yield self._read(*full[index])

    def _turned(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Random rows, with a stride for each axis. The first axis of a volume stays the first."""
        rows = self._table[rng.integers(len(self._table), size=count)]
        shapes = rows[:, 4:]
        strides = np.cumprod(shapes[:, ::-1], 1)[:, ::-1] / shapes
        mirrored, transposed = rng.random(shapes.shape) < 0.5, rng.random(count) < 0.5
        rows[:, 0] += (mirrored * (shapes - 1) * strides).sum(1)
        strides[mirrored] *= -1
        for values in (shapes, strides):
            values[transposed, -2:] = values[transposed, :-3:-1]
        return np.c_[rows, strides]

    def _read(self, rows: np.ndarray, grid: list[int]) -> Batch:
        ring, ndim = self._ring, self._ndim
        table = torch.from_numpy(rows).to(ring.device, non_blocking=True).T
        columns = table.long().reshape(len(table), -1, *[1] * ndim)
        places, valid = columns[0], True
        for axis, side in enumerate(grid):
            along = torch.arange(side, device=ring.device).reshape(-1, *[1] * (ndim - 1 - axis))
            places = places + along * columns[4 + ndim + axis]
            valid = (along < columns[4 + axis]) & valid
        blocks = ring[places % len(ring)] * valid[..., None]
        shares, sizes = blocks[..., -1].flatten(1).float(), table[1:4, :, None].float()
        return Batch(blocks[..., :-1], valid[..., None], shares, sizes)
