"""Seeds as constraints: what the shape should become, and the last voxel of the way."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Patch
from ..core.seeds import Seeds
from ..core.topology import morph, winners
from ..core.window import Window
from ..evidence import corrections
from .fields import one_hot
from .scene import TemplateScene

REACH = 3
MAX_BRIDGE = 4  # the longest line of voxels that may join a seed to its region
MAX_GAP = 0.35  # in radii, between the error round a seed and the region that is to take it
SPECK = 0.02  # a correction that leaves so little of a structure has lost the object


def corrected(
    scene: TemplateScene, drawn: Patch, window: Window, radius: float
) -> tuple[np.ndarray, Seeds]:
    """The regions of a window's blocks, with each error that holds a seed put right.

    With them come the seeds, less those that the shape cannot meet without a new hole or piece.
    """
    count, seeds = len(scene.shape.distances), scene.seeds
    before = winners(window.mean(one_hot(drawn.on(window.box), count)))
    while True:
        after = _wanted(replace(scene, seeds=seeds), drawn, window, before)
        missed = seeds[drawn.at(seeds.points) != seeds.labels]
        after, hopeless = _joined(before, after, missed, window, MAX_GAP * radius)
        sizes = [np.bincount(each.ravel(), minlength=count)[1:] for each in (before, after)]
        hopeless |= np.isin(
            drawn.at(missed.points) - 1, np.flatnonzero(sizes[1] < SPECK * sizes[0])
        )
        if not hopeless.any():
            return after, seeds
        seeds = seeds[~np.isin(seeds.rows, missed.rows[hopeless])]


def _joined(
    before: np.ndarray, after: np.ndarray, missed: Seeds, window: Window, widest: float
) -> tuple[np.ndarray, np.ndarray]:
    """`after` with each new hole or piece round a seed joined to its region by a ball.

    With it comes, for each seed, whether its gap is too wide for that.
    """
    after, too_wide = after.copy(), np.zeros(len(missed), bool)
    blocks = np.transpose(window.blocks(missed.points))
    for region in np.unique(missed.labels):
        pieces = ndi.label(after == region)[0]
        owners = np.where(missed.labels == region, pieces[*blocks.T], 0)
        apart = np.setdiff1d(owners, np.append(pieces[before == region], 0))
        if not len(apart):
            continue
        away, nearest = ndi.distance_transform_edt(
            before != region, window.spacing, return_indices=True
        )
        for piece in apart:
            closest = np.array(ndi.minimum_position(away, pieces, piece))
            gap = away[*closest]
            if gap > max(widest, 2 * window.spacing.max()):
                too_wide |= owners == piece
            else:
                offsets = (np.indices(after.shape).T - nearest[:, *closest]) * window.spacing
                after[(np.linalg.norm(offsets, axis=-1) <= gap + window.spacing.min()).T] = region
    return after, too_wide


def _wanted(scene: TemplateScene, drawn: Patch, window: Window, before: np.ndarray) -> np.ndarray:
    started, regions = replace(scene, start=drawn), drawn.on(window.box)
    had, wanted = drawn.at(scene.seeds.points), scene.seeds.labels
    concerned, count = np.where(wanted > 0, wanted, had), len(scene.shape.distances)
    for region in np.unique(concerned[had != wanted]).tolist():
        earlier = started.earlier.get(region, Patch.empty(regions.ndim, bool))
        found = corrections.corrected(started, region, earlier, concerned != region)
        mask = found.mask.on(window.box)
        regions = np.where(mask, region, regions * (regions != region))
    blocks, seeds = winners(window.mean(one_hot(regions, count))), scene.seeds.inside(window.box)
    if not scene.shape.solid:  # along a wall all looks alike, so the image bounds nothing
        missed = seeds[drawn.at(seeds.points) != seeds.labels]
        blocks = np.where(_in_reach(before, missed, window), blocks, before)
    blocks[window.blocks(seeds.points)] = seeds.labels
    return blocks


def _in_reach(regions: np.ndarray, missed: Seeds, window: Window) -> np.ndarray:
    """The blocks that lie within a few times a seed's depth in its error."""
    result = np.zeros(regions.shape, bool)
    for region in np.unique(missed.labels):
        unmarked = np.ones(regions.shape, bool)
        unmarked[window.blocks(missed.points[missed.labels == region])] = False
        away, nearest = ndi.distance_transform_edt(unmarked, window.spacing, return_indices=True)
        depth = ndi.distance_transform_edt(regions != region, window.spacing)[*nearest]
        result |= away < REACH * (depth + window.spacing.min())
    return result


def honoured(regions: np.ndarray, box: Box, seeds: Seeds, free: np.ndarray) -> np.ndarray:
    """The voxels' regions, with the seeds that they just miss put right where topology allows."""
    seeds = seeds.inside(box)
    points = seeds.points - boxes.low(box)
    points, wanted = points[free[*points.T]], seeds.labels[free[*points.T]]
    if (regions[*points.T] == wanted).all():
        return regions
    target = regions.copy()
    target[*points.T] = wanted
    regions = morph(regions, target)
    limits = boxes.whole(regions.shape)
    for row in np.flatnonzero(regions[*points.T] != wanted)[:64]:
        near = boxes.padded(boxes.around(points[[row]]), MAX_BRIDGE, limits)
        offsets = np.argwhere(regions[near] == wanted[row]) + boxes.low(near) - points[row]
        for end in offsets[np.argsort(np.square(offsets).sum(1), kind="stable")[:4]]:
            # One axis at a time, since background joins only by faces.
            moves = np.repeat(np.diag(np.sign(end)), abs(end), 0)
            target = regions.copy()
            target[*(points[row] + moves.cumsum(0)).T] = wanted[row]
            target[*points.T] = wanted
            tried = morph(regions, np.where(free, target, 0))
            if tried[*points[row]] == wanted[row]:
                regions = tried
                break
    return regions
