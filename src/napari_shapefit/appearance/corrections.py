"""Mending a mask where seeds go against it, and nowhere else."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from .. import boxes
from ..directions import ball_radius
from ..fit import Patch
from ..seeds import Seeds, spread_out
from . import filters, search
from .region import Weights
from .scene import Scene
from .view import Target, View
from .window import Window

MEND = Weights(
    smoothing=0.4,
    area=0.3,
    paths=0.0,
    memory=0.0,
    convex=0.2,
    seeds=0.0,
    repel=0.0,
    rim=0.0,
    odds=0.4,
)
Q = dict(
    deep=0.55,
    wa=4.0,
    wb=0.4,
    ra=3.0,
    rb=0.25,
    ej=0.15,
    et=1.0,
    un=1.0,
    hold=1.5,
    push=3.5,
    guard=2.0,
    band=0.5,
    bd=2.0,
    cells=0.6,
    b0=1.0,
    pushn=3.5,
    ran=3.0,
    deepn=0.55,
)


def mended(scene: Scene, label: int, mask: Patch, given: np.ndarray) -> Patch:
    """`mask` with the errors put right that hold seeds. `given` are the seeds that it has seen.

    Clicks are taken one by one, as each may already mend the next one's error.
    """
    seeds = scene.seeds
    inside = seeds.labels == label
    wrong = np.flatnonzero((mask.at(seeds.points) != inside) & ~given)
    if seeds[wrong].strokes:
        turns = [rows for rows in (wrong[inside[wrong]], wrong[~inside[wrong]]) if len(rows)]
        given = np.ones(len(seeds), bool)
    else:
        turns = list(np.flatnonzero(~given)[:, None]) if len(seeds) < 100 else list(wrong[:, None])
    for rows in turns:
        if (mask.at(seeds.points[rows]) != inside[rows]).any():
            seen = given | (np.arange(len(seeds)) <= rows.max())
            seen |= mask.at(seeds.points) == inside if scene.start else False
            mask = _mend(replace(scene, seeds=seeds[seen]), label, mask, seeds[rows])
    return mask


def _mend(scene: Scene, label: int, mask: Patch, wrong: Seeds) -> Patch:
    spacing, adding = scene.volume.spacing, bool(wrong.labels[0] == label)
    radius = ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), len(spacing))
    depth = max(_depth(mask, point, spacing) for point in spread_out(wrong.points, spacing, 4))
    own = scene.seeds.points[scene.seeds.labels == label]
    if depth > Q["deep" if adding else "deepn"] * radius and len(own):
        error = _error_by_search(scene, label, mask, wrong, own)
    else:
        error = _error_nearby(scene, label, mask, wrong, min(depth, 2 * radius), radius)
    box = boxes.union([mask.box, error.box, boxes.around(wrong.points)]) if adding else mask.box
    result = mask.on(box) | error.on(box) if adding else mask.labels & ~error.on(box)
    result[*(wrong.points - boxes.low(box)).T] = adding
    return Patch(box, result)


def _depth(mask: Patch, point: np.ndarray, spacing: np.ndarray) -> float:
    """How far `point` lies from the mask's surface, or a little more."""
    side, reach = mask.at(point[None])[0], 2 * spacing.max()
    limits = boxes.padded(
        boxes.union([mask.box, boxes.around(point[None])]), 1, ((slice(-1, 2**62),) * len(point))
    )
    while True:
        box = boxes.padded(boxes.around(point[None]), reach / spacing, limits)
        shared = boxes.intersection(box, mask.box) if not side else box
        other = np.argwhere(mask.on(shared) != side) + boxes.low(shared)
        away = np.sqrt((((other - point) * spacing) ** 2).sum(1).min(initial=np.inf))
        if away <= reach or box == limits:
            return float(away)
        reach = min(away, 2 * reach)


def _error_by_search(scene: Scene, label: int, mask: Patch, wrong: Seeds, own: np.ndarray) -> Patch:
    """A gross error: find the object anew, and take the difference that holds the seeds."""
    adding = wrong.labels[0] == label
    views = search.find(Target(scene, label, own))
    if adding:
        views = [v for v in views if boxes.contains(v.window.box, wrong.points).any()]
    box = boxes.union([v.bounds for v in views]) if adding else mask.box
    found = np.logical_or.reduce([v.window.voxel_mask(v.values).on(box) for v in views])
    differs = found & ~mask.on(box) if adding else mask.labels & ~found
    # Slivers all round the surface would join every difference to the error.
    spacing = scene.volume.spacing
    size = np.where(spacing < 2 * spacing.min(), 3, 1)
    thick = ndi.minimum_filter(differs, size)
    points = wrong.inside(box).points - boxes.low(box)
    thick[*points.T] = True
    pieces = ndi.label(thick)[0]
    core = np.isin(pieces, pieces[*points.T])
    return Patch(box, ndi.maximum_filter(core, 2 * size - 1) & differs)


def _error_nearby(
    scene: Scene, label: int, mask: Patch, wrong: Seeds, depth: float, radius: float
) -> Patch:
    """A local error: cut again, with the old shape held except where paths from the seeds reach."""
    spacing, adding = scene.volume.spacing, wrong.labels[0] == label
    margin = np.maximum((Q["wa"] * depth + Q["wb"] * radius) / spacing, 2)
    box = boxes.padded(boxes.around(wrong.points), margin, scene.box)
    window = Window.over(box, spacing, Q["cells"] * search.FINE_CELLS[len(box)])
    before = mask.on(box)
    was = window.mean(before).ravel() > 0.5
    view = View(Target(scene, label, scene.seeds.points[scene.seeds.labels == label]), window, MEND)
    cells, clicked = view.cells, np.zeros(window.shape, bool)
    clicked[window.cells(wrong.inside(box).points)] = True
    clicked = clicked.ravel()
    shape, unit = cells.shape, view.unit

    reach = (Q["ra" if adding else "ran"] * depth + Q["rb"] * radius) / unit
    lengths = cells.spacing / reach
    if wrong.strokes:  # a stroke says by itself how far the error goes, but only in its own slice
        lengths[-len(box) :] *= np.where(np.ptp(wrong.points, 0) > 0, 4, 1)
    typical = cells.jumps.sum() / cells.links.sum() + 1e-4
    unlike = np.linalg.norm(view.rows - view.rows[:, clicked].mean(1, keepdims=True), axis=0)
    costs = lengths[:, None] * (1 + Q["un"] * unlike / (4 * typical)) + Q["ej"] * np.maximum(
        cells.jumps / typical - Q["et"], 0
    )
    away = filters.geodesic(
        clicked, np.where(cells.links, costs, filters.FAR).astype(np.float32), shape, True
    )
    to_click = filters.distance(clicked, shape, cells.spacing)
    to_other = cells.to_other if adding else cells.to_own
    pull = np.exp(-(np.minimum(away, 4) ** 2)) * np.minimum(
        Q["guard"] * to_other / (to_other + to_click + 1e-6), 1
    )
    to_surface = filters.distance(was == adding, shape, cells.spacing)
    pull *= 1 - Q["band"] * np.minimum(to_surface / (Q["bd"] * depth / unit + Q["b0"]), 1) ** 2
    sign = 1 if adding else -1
    prior = np.where(
        was == adding, 4 * sign, sign * (Q["push" if adding else "pushn"] * pull - Q["hold"])
    )
    # What the mask holds at the window's border, or deepest inside, is not in question.
    held = was & (
        cells.rim | (to_surface == to_surface.max()) * (not adding) * (not cells.own.any())
    )
    view.cells = cells._replace(own=(cells.own | held) & ~(clicked & (not adding)))
    view.refine(was, 1, prior=prior)
    changed = (view.mask > 0.5) != was
    changed = filters.connected(
        (changed & (was != adding)).astype(np.float32), clicked, cells.links, shape
    )
    # Measured from the other side too, so that no sliver is left between the error and the mask.
    region = window.voxel_mask(2 * view.blur(np.maximum(changed, was == adding), 0.48) - 1)
    zone = window.voxel_mask(view.blur(changed, 0.8) - 0.1)
    return Patch(zone.box, zone.labels & region.on(zone.box))
