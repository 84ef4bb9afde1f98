"""Seeds as constraints: each that a shape misses moves the whole stretch of surface near it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from .. import boxes
from ..appearance.corrections import mended
from ..appearance.window import Window
from ..boxes import Box
from ..fit import Patch
from ..seeds import Seeds
from ..topology import morph, winners
from .site import Site, one_hot

REACH = 1.8  # how far along the surface a seed acts, in units of its depth in the error
LEAST_REACH = 0.1  # and at least, in radii
TENDRIL = 4  # the longest line of voxels that may join a seed to its region


def reconsidered(site: Site, drawn: Patch, window: Window) -> np.ndarray:
    """The regions of a window's cells, with the errors that hold seeds as the image bounds them."""
    scene, regions = replace(site, start=drawn), drawn.on(window.box)
    had, wanted = drawn.at(site.seeds.points), site.seeds.labels
    for region in np.unique(np.where(wanted > 0, wanted, had)[had != wanted]).tolist():
        given = np.where(wanted > 0, wanted, had) != region
        mask = mended(scene, region, scene.earlier[region], given).on(window.box)
        regions = np.where(mask, region, regions * (regions != region))
    return winners(window.mean(one_hot(regions, len(site.shape.distances))))


def corrected(regions: np.ndarray, seeds: Seeds, window: Window, radius: float) -> np.ndarray:
    """The regions of a window's cells, with the errors that hold `seeds` put right.

    A user clicks in the middle of an error, so the surface moves by nearly twice a lone seed's
    distance from it. A stroke says by itself how deep the error is. Seeds that are met hold
    the surface where it is.
    """
    cells = np.transpose(window.cells(seeds.points))
    had = regions[*cells.T]
    result, spacing, half = regions.copy(), window.spacing, window.spacing.min() / 2
    for index in np.unique(seeds.labels[had != seeds.labels]):
        wrong = np.unique(cells[(seeds.labels == index) & (had != index)], axis=0)
        away = np.full(regions.shape, half)
        if (regions == index).any():
            away = ndi.distance_transform_edt(regions != index, spacing) - half
        depths = away[*wrong.T]
        marked = np.zeros(regions.shape, bool)
        marked[*wrong.T] = True
        lone = ndi.uniform_filter(marked.astype(np.float32), 3)[*wrong.T] * 3**regions.ndim < 2.5
        lift = np.where(lone, 1.7, 1) * depths + half
        width = np.maximum(
            np.where(lone, REACH, 1) * depths, LEAST_REACH * radius * np.where(lone, 1, 0.5)
        )

        near = np.argwhere((away < lift.max()) & (regions != index))
        apart, nearest = KDTree(wrong * spacing).query(near * spacing)
        depth = away[*near.T]
        along = np.maximum(apart**2 - (depth - depths[nearest]) ** 2, 0)
        taken = depth < lift[nearest] * np.exp(-along / (2 * width[nearest] ** 2))
        taken &= (regions[*near.T] == regions[*wrong[nearest].T]) | (apart < depths[nearest])
        others = cells[seeds.labels != index]
        if len(others):
            taken[taken] = KDTree(others * spacing).query(near[taken] * spacing)[0] > apart[taken]
        pieces = np.zeros(regions.shape, bool)
        pieces[*near[taken].T] = True
        result[ndi.binary_propagation(marked, mask=pieces | marked)] = index
    result[*cells.T] = seeds.labels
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
        near = boxes.padded(boxes.around(points[[row]]), TENDRIL, limits)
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
