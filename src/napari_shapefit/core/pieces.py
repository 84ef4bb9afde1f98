"""The connected pieces of a mask, found from its runs along the last axis.

That is many times as fast as `ndi.label`, where no image of the pieces is needed.
"""

from itertools import product

import numpy as np

from . import boxes
from .boxes import Box
from .kernel import kernel


def piece_count(mask: np.ndarray, *, diagonal: bool = False) -> int:
    """Voxels touch by faces and, if `diagonal`, by edges and corners too."""
    roots = _runs(mask, diagonal)[2]
    return int(np.count_nonzero(roots == np.arange(len(roots))))


def piece_boxes(mask: np.ndarray) -> list[Box]:
    """The smallest box round each piece whose voxels touch by faces."""
    starts, stops, roots = _runs(mask, False)
    order, padded = np.argsort(roots, kind="stable"), np.add(mask.shape, 1)
    firsts = np.flatnonzero(np.diff(roots[order], prepend=-1))
    lows = np.minimum.reduceat(np.unravel_index(starts[order], padded), firsts, 1) - 1
    highs = np.maximum.reduceat(np.unravel_index(stops[order] - 1, padded), firsts, 1)
    return [boxes.between(low, high) for low, high in zip(lows.T, highs.T, strict=True)]


def _runs(mask: np.ndarray, diagonal: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each run starts and stops, and the first run of its piece.

    The places are flat indices into the mask with one more voxel at the start of each axis.
    """
    padded = np.zeros(np.add(mask.shape, 1), bool)
    padded[(slice(1, None),) * mask.ndim] = mask
    flat = padded.ravel()
    edges = np.append(np.flatnonzero(flat[1:] != flat[:-1]) + 1, np.full(int(flat[-1]), flat.size))
    rows = np.array(padded.strides[:-1], np.int64)
    if diagonal:
        rows = np.array(list(product((-1, 0, 1), repeat=len(rows))), np.int64) @ rows
    starts, stops = edges[::2].copy(), edges[1::2].copy()
    return starts, stops, _roots(starts, stops, rows[rows > 0], int(diagonal))


@kernel
def _roots(starts: np.ndarray, stops: np.ndarray, rows: np.ndarray, reach: int) -> np.ndarray:
    """Union-find over the runs that overlap, or come within `reach`, at the offsets `rows`."""
    count = len(starts)
    parents = np.empty(count, np.int64)
    for i in range(count):
        parents[i] = i
    for row in rows:
        i = j = 0
        while i < count and j < count:
            if starts[j] < stops[i] + row + reach and starts[i] + row < stops[j] + reach:
                a, b = i, j
                while parents[a] != parents[b]:  # Rem's algorithm: parents come first
                    if parents[a] < parents[b]:
                        a, b = b, a
                    above, parents[a] = parents[a], parents[b]
                    a = above
            if stops[i] + row < stops[j]:
                i += 1
            else:
                j += 1
    for i in range(count):
        parents[i] = parents[parents[i]]
    return parents
