"""Mending a mask where seeds go against it, and nowhere else."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.directions import ball_radius
from ..core.field import floats
from ..core.fit import Patch, merged
from ..core.seeds import Seeds, spread_out
from ..core.window import Window
from . import filters, search
from .cut import cut
from .scene import Scene
from .window_data import Target, WindowData, window_data

_SMOOTHING = 0.49  # of the image, in blocks
_CERTAIN = 20  # the gain of a block that is not in question
_BLOCKS = {2: 3000, 3: 18000}
_MOST_CLICKS = 100  # more wrong seeds than this are mended together, like strokes

# A seed's depth is its distance from the surface, and a user clicks in the middle of an error.
_GROSS = {True: 0.88, False: 0.39}  # the depth, in radii, of a gross error when adding or removing
_REACH = {True: 7.0, False: 4.4}  # how far a seed pulls along an even image, in depths
_MARGIN = 4.0  # of the window, in depths
_LEAST = 0.35  # added to both, in radii
_PULL, _HOLD = 3.5, 0.65  # the gain for changing at a seed, and for staying anywhere
_BAND, _BEYOND = 1.8, 0.27  # the pull fades to this share at so many depths from the surface


def mended(scene: Scene, label: int, mask: Patch, given: np.ndarray) -> Patch:
    """`mask` with the errors put right that hold seeds. `given` marks those that it came from.

    Clicks are taken one by one, as each may already mend the next one's error.
    """
    seeds = scene.seeds
    inside = seeds.labels == label
    wrong = (mask.at(seeds.points) != inside) & ~given
    if wrong.sum() > _MOST_CLICKS or seeds[wrong].strokes:
        turns = [np.flatnonzero(wrong & inside), np.flatnonzero(wrong & ~inside)]
    else:
        turns = list(np.flatnonzero(wrong if scene.start else ~given)[:, None])
    # Without `start`, later clicks were made on what the earlier ones gave, and must wait.
    seen = ~wrong if scene.start else given.copy()
    for rows in turns:
        seen[rows] = True
        if (mask.at(seeds.points[rows]) != inside[rows]).any():
            known = seeds[seen]
            target = Target(replace(scene, seeds=known), label, known.points[known.labels == label])
            mask = _mend(target, mask, seeds[rows])
    return mask


def _mend(target: Target, mask: Patch, wrong: Seeds) -> Patch:
    """Mend the error of seeds that are all to be added, or all to be removed."""
    spacing, adding = target.scene.volume.spacing, bool(wrong.labels[0] == target.label)
    radius = ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), len(spacing))
    depth = max(_depth(mask, point, spacing) for point in spread_out(wrong.points, spacing, 4))
    gross = depth > _GROSS[adding] * radius and len(target.points)
    errors = [_gross_error(target, mask, wrong, adding)] if gross else []
    if not (gross and adding):  # what is added far away may be a small object of its own
        errors.append(_local_error(target, mask, wrong, adding, depth, radius))
    if adding:
        box = boxes.union([mask.box, boxes.around(wrong.points), *(e.box for e in errors)])
        result = merged([mask, *errors]).on(box)
    else:
        box, result = mask.box, mask.labels & ~merged(errors).on(mask.box)
    result[*(wrong.inside(box).points - boxes.low(box)).T] = adding
    return Patch(box, result)


def _depth(mask: Patch, point: np.ndarray, spacing: np.ndarray) -> float:
    """The distance from `point` to the nearest voxel on the other side of the mask's surface."""
    side, reach = mask.at(point[None])[0], 2 * spacing.max()
    limits = boxes.between(boxes.low(mask.box) - 1, boxes.high(mask.box) + 1)
    while True:
        box = boxes.padded(boxes.around(point[None]), reach / spacing, limits)
        others = np.argwhere(mask.on(box) != side) + boxes.low(box)
        away = float(np.sqrt((((others - point) * spacing) ** 2).sum(1).min(initial=np.inf)))
        if away <= reach or box == limits:
            return away
        reach = min(away, 2 * reach)


def _gross_error(target: Target, mask: Patch, wrong: Seeds, adding: bool) -> Patch:
    """Find the object anew from all seeds, and take the difference that holds the wrong ones."""
    found = merged([prediction.voxels for prediction in search.find(target)])
    more, less = (found, mask) if adding else (mask, found)
    differs = more.labels & ~less.on(more.box)
    # Slivers all round the surface would join every difference to the error.
    spacing = target.scene.volume.spacing
    size = np.where(spacing < 2 * spacing.min(), 3, 1)
    thick = ndi.minimum_filter(differs, size)
    points = wrong.inside(more.box).points - boxes.low(more.box)
    thick[*points.T] = True
    pieces = ndi.label(thick)[0]
    core = np.isin(pieces, pieces[*points.T])
    return Patch(more.box, ndi.maximum_filter(core, 2 * size - 1) & differs)


def _local_error(
    target: Target, mask: Patch, wrong: Seeds, adding: bool, depth: float, radius: float
) -> Patch:
    """Cut again, with the old shape held except where the wrong seeds pull at it."""
    spacing = target.scene.volume.spacing
    margin = np.maximum((_MARGIN * depth + _LEAST * radius) / spacing, 2)
    box = boxes.padded(boxes.around(wrong.points), margin, boxes.whole(target.scene.volume.shape))
    window = Window.over(box, spacing, _BLOCKS[len(box)])
    data = window_data(target, window)
    blur = partial(filters.blur, shape=data.shape, spacing=data.spacing)
    distance = partial(filters.distance, shape=data.shape, spacing=data.spacing)
    sigma = _SMOOTHING * data.spacing[-len(box) :].min()
    data = data._replace(rows=filters.blur_rows(data.rows, data.shape, sigma, data.spacing))
    links, jumps = filters.links_of(data.shape), filters.jumps_of(data.rows, data.shape)
    was, clicked = window.mean(mask.on(box)).ravel() > 0.5, window.marked(wrong.points).ravel()
    right, others = was == adding, data.rivals | data.ground

    lengths = window.spacing / (_REACH[adding] * depth + _LEAST * radius)
    if wrong.strokes:  # a stroke says by itself how far the error goes, but only in its own slice
        lengths *= np.where(np.ptp(wrong.points, 0) > 0, 8, 1)
    pull = _pull(data, links, jumps, clicked, lengths)
    to_contrary, to_right, to_click = map(
        distance, [others if adding else data.own, right, clicked]
    )
    pull *= np.minimum(1.7 * to_contrary / (to_contrary + to_click + 1e-6), 1)
    pull *= 1 - (1 - _BEYOND) * np.minimum(to_right / (_BAND * depth / window.side + 0.6), 1) ** 2
    prior = np.where(right, 4, _PULL * pull - _HOLD) * (1 if adding else -1)

    held = data.own | was & data.rim
    if not (adding or held.any()):
        held[(to_click * to_right).argmax()] = True
    held = held | clicked if adding else held & ~clicked
    prior = np.where(held, _CERTAIN, np.where(others | data.barred, -_CERTAIN, prior))
    # What the cut parts from the seeds and from the rest of the object goes too.
    inside = filters.connected(floats(cut(data, links, jumps, was | held, prior)), held, data.shape)
    error = filters.connected(floats((inside == adding) & ~right), clicked, data.shape)
    # Together with the right side, so that no sliver is left between the two.
    region = window.voxel_mask(
        blur(floats(error | right), sigma=0.48).reshape(window.shape) * 2 - 1
    )
    zone = window.voxel_mask(blur(floats(error), sigma=0.8).reshape(window.shape) - 0.1)
    return Patch(zone.box, zone.labels & region.on(zone.box))


def _pull(
    data: WindowData, links: np.ndarray, jumps: np.ndarray, clicked: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """From 1 at `clicked` to 0 along paths that are long, cross edges, or look different.

    `lengths` is the cost of a step along each axis.
    """
    usual = jumps.sum() / max(links.sum(), 1) + 1e-4
    unlike = np.linalg.norm(data.rows - data.rows[:, clicked].mean(1, keepdims=True), axis=0)
    costs = np.array([1, *lengths])[-3:, None] * (1 + 0.28 * unlike / usual)
    costs += 0.1 * np.maximum(jumps / usual - 2.3, 0)
    costs = np.where(links, costs, filters.FAR).astype(np.float32)
    return np.exp(-(filters.geodesic(clicked, costs, data.shape).clip(0, 4) ** 2))
