"""Frayed outlines: specks and strands that stand out of a calm moat belong to the object."""

import numpy as np

from .. import boxes
from . import filters
from .region import jumps_of, proportions
from .view import View

_SMALL = 11  # the radius, in cells, below which a fringe cannot be told from blur
_MOAT = 0.6  # how far out the background is certain, in radii
_LEAST = 0.06  # the least height of the fringe above the moat, as a share of the contrast
_NOISE = 1.2  # plus this many of the moat's jumps
_CLOSING = 1.3  # the radius of the ball that rolls round the fringe, in radii
_ROUND = 3.3  # the power of compactness by which that ball shrinks
_FOOT = 0.1  # the foot of a plain edge is no fringe: its width, in widths of the edge
_FOOT_CELLS = 0.2


def with_fringe(view: View) -> np.ndarray:
    """The view's mask with its fringe. A plain edge, sharp or blurred, gains nothing."""
    cells, mask = view.cells, view.mask > 0.5
    radius, compactness = proportions(cells, view.mask)
    if radius < _SMALL:
        return view.mask
    away = view.distance(mask)
    moat = np.flatnonzero((away > 1.5) & (away < 0.4 * radius + 2))
    beyond = (away > _MOAT * radius + 1.5) | (cells.to_other < cells.to_own)
    beyond |= cells.rim | cells.barred
    if not (len(moat) and beyond.any()):
        return view.mask

    # Heights run from 0 in the moat to 1 in the object, whichever is the brighter.
    ground = _median(view.rows[:, moat])
    contrast = _median(view.rows[:, mask]) - ground
    height = (contrast[:, None] * view.rows).sum(0) / (contrast @ contrast + 1e-9)
    height = view.blur(height, 0.4).ravel()
    jumps = jumps_of(height[None], cells.shape)[1]
    # What would drain to the outside is background, so a neighbour's slope is never a fringe.
    depth = height.max() - height
    sills = np.array([np.roll(depth, -stride) for stride in filters.strides_of(cells.shape)])
    sills = np.where(cells.links, np.maximum(sills, depth), filters.FAR)
    dome = filters.geodesic(beyond, sills, cells.shape, False) - depth
    raised = dome > _LEAST + _NOISE * _median(jumps[2, moat])
    fringe = filters.connected(raised.astype(np.float32), mask, cells.links, cells.shape) > 0.5

    outline = jumps_of(view.mask[None], cells.shape)[1] > 0
    width = min(1 / (float(_median(jumps[outline])) + 1e-3), radius / 2)
    frayed = min((fringe.sum() / mask.sum() - 1) * radius / width, 1)
    ball = _CLOSING * radius * compactness**_ROUND * frayed
    margin = np.where(np.array(cells.shape) > 1, ball / cells.spacing + 1, 0).astype(int)
    wide = np.pad(fringe.reshape(cells.shape), margin[:, None])
    outside = filters.distance(wide.ravel(), wide.shape, cells.spacing) > ball
    kept = filters.distance(outside, wide.shape, cells.spacing) > ball + _FOOT * width + _FOOT_CELLS
    kept = kept.reshape(wide.shape)[boxes.moved(boxes.whole(cells.shape), margin)].ravel()
    return (mask | kept & ~beyond).astype(np.float32)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, of a sample."""
    sample = np.sort(values[..., :: values.shape[-1] // 2000 + 1])
    return sample[..., sample.shape[-1] // 2]
