"""What tells a real object from a part of one, or from an arbitrary cut."""

from typing import NamedTuple

import numpy as np

from ..kernel import kernel
from .filters import blur, strides_of
from .likelihood import density
from .region import Cells, proportions

_LEVELS = 255  # jumps are counted by their square root, which resolves the small ones


class Traits(NamedTuple):
    contrast: float  # the log of the outline's median jump over the window's
    gaps: float  # the share of the outline that is far weaker than the rest
    overlap: float  # of the histograms inside and just outside, from 0 to 1
    typical: float  # how like the inside the seeds' surroundings are, from 0 to 1
    compactness: float
    fill: float  # the share of the window that it covers


@kernel
def _quantile(counts: np.ndarray, share: float) -> int:
    """The level below which `share` of the cumulative `counts` lie."""
    level = 0
    while level < _LEVELS and counts[level] < share * counts[_LEVELS]:
        level += 1
    return level


@kernel
def traits_of(cells: Cells, mask: np.ndarray) -> Traits:
    shape, links, jumps, size = cells.shape, cells.links, cells.jumps, len(mask)
    to_own, to_other, barred = cells.to_own, cells.to_other, cells.barred
    counts = np.zeros((3, _LEVELS + 1), np.float32)
    outline, inner, overall = counts[0], counts[1], counts[2]
    for axis in range(3):
        stride = strides_of(shape)[axis]
        for i in range(size - stride):
            if links[axis, i]:
                level = int(np.sqrt(min(jumps[axis, i], np.float32(1))) * _LEVELS)
                overall[level] += 1
                inner[level] += mask[i] * mask[i + stride]
                if mask[i] != mask[i + stride]:
                    # Where another object begins, no edge is to be expected.
                    shared = barred[i] or barred[i + stride] or to_other[i] < 1.25 * to_own[i]
                    outline[level] += 0.1 if shared else 1
    for kind in range(3):
        for level in range(_LEVELS):
            counts[kind, level + 1] += counts[kind, level]
    edge = (_quantile(outline, 0.5) / _LEVELS) ** 2
    # The inside counts too, since a window that is mostly padding has no noise at all.
    noise = (max(_quantile(overall, 0.5), 0.85 * _quantile(inner, 0.5)) / _LEVELS) ** 2
    gaps = (outline[int(0.55 * _quantile(outline, 0.75))] + 1e-6) / (outline[_LEVELS] + 1e-6)

    radius, compactness = proportions(cells, mask)
    haze = blur(mask, shape, 0.25 * radius + 0.5, cells.spacing)
    shares = np.empty((3, size), np.float32)
    for i in range(size):
        shares[0, i] = mask[i] * haze[i]
        shares[1, i] = (haze[i] - shares[0, i]) * (
            0.1 if barred[i] or to_other[i] < to_own[i] else 1
        )
        shares[2, i] = max(1 - to_own[i] / (0.35 * radius + 1.8), 0)
    inside = density(cells.bins, shares[0], cells.histogram)
    shell = density(cells.bins, shares[1], cells.histogram)
    near = density(cells.bins, shares[2], cells.histogram)
    overlap = typical = count = 0.0
    for b in range(len(inside)):
        overlap += min(inside[b], shell[b])
        typical += np.sqrt(inside[b] * near[b])
    for i in range(size):
        count += mask[i]
    contrast = min(np.log(edge / (noise + 0.002) + 0.5), 3.5)
    return Traits(contrast, gaps, overlap, typical, compactness, count / size)
