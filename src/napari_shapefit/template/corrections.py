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


def corrected(scene: TemplateScene, drawn: Patch, window: Window) -> np.ndarray:
    """The regions of a window's blocks, with each error that holds a seed put right."""
    started, regions = replace(scene, start=drawn), drawn.on(window.box)
    had, wanted = drawn.at(scene.seeds.points), scene.seeds.labels
    concerned, count = np.where(wanted > 0, wanted, had), len(scene.shape.distances)
    for region in np.unique(concerned[had != wanted]).tolist():
        found = corrections.corrected(started, region, started.earlier[region], concerned != region)
        mask = found.mask.on(window.box)
        regions = np.where(mask, region, regions * (regions != region))
    blocks, seeds = winners(window.mean(one_hot(regions, count))), scene.seeds.inside(window.box)
    if not scene.shape.solid:  # along a wall all looks alike, so the image bounds nothing
        before = winners(window.mean(one_hot(drawn.on(window.box), count)))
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
