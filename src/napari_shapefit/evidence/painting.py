"""Strokes that redraw a mask's border, as opposed to those that only point at an error.

A stroke in the midst of an error asks for all of that error. An area that is painted onto the
border, or erased from it, already ends where the user wants the border to be.
"""

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.field import dilated
from ..core.fit import Patch
from ..core.seeds import Seeds

_LEAST = 6  # voxels in an area
_BROAD = 0.5  # the least length over which it meets the old border, as a share of its depth
_SOLID = 0.25  # the least share that it fills of that length times that depth
_AROUND = 4  # voxels of background that show where a slice's outline ends


def redrawn(mask: Patch, points: np.ndarray) -> tuple[np.ndarray, list[Box]]:
    """Which of the voxels `points`, all on the wrong side of `mask`, lie in such areas.

    Also the slices that hold them, as boxes round both. In 2D, that is the whole image.
    """
    found, slices = np.zeros(len(points), bool), []
    axis = int(np.argmin([len(np.unique(column)) for column in points.T]))
    margin = np.ones(points.shape[1], int)  # along the slices
    margin[axis] = len(margin) == 2
    places = points[:, axis] * (1 - margin[axis])
    for place in np.unique(places):
        rows = np.flatnonzero(places == place)
        around = boxes.around(points[rows])
        box = boxes.between(boxes.low(around) - margin, boxes.high(around) + margin)
        found[rows] = _in_areas(mask.on(box), points[rows] - boxes.low(box))
        if found[rows].any():
            both = boxes.union([mask.box, around])
            low = np.where(margin, boxes.low(both) - _AROUND, place)
            slices.append(
                boxes.between(low, np.where(margin, boxes.high(both) + _AROUND, place + 1))
            )
    return found, slices


def _in_areas(inside: np.ndarray, points: np.ndarray) -> np.ndarray:
    found = np.zeros(len(points), bool)
    for side in (inside, ~inside):
        if (own := side[*points.T]).any() and not side.all():
            painted = np.zeros(side.shape, bool)
            painted[*points[own].T] = True
            pieces = ndi.label(painted)[0][*points[own].T]
            depths = ndi.distance_transform_edt(side)[*points[own].T]
            sizes, lengths = np.bincount(pieces), np.bincount(pieces, depths == 1)
            deepest = np.zeros(len(sizes))
            np.maximum.at(deepest, pieces, depths)
            solid = sizes >= np.maximum(_SOLID * lengths * deepest, _LEAST)
            found[own] = (solid & (lengths >= _BROAD * deepest))[pieces]
    return found


def with_slices(seeds: Seeds, mask: Patch, slices: list[Box], label: int) -> Seeds:
    """`seeds`, then the voxels of `mask` in the slices and the background round them."""
    points, labels = [seeds.points], [seeds.labels]
    for box in slices:
        inside = mask.on(box)
        near = dilated(inside, 2 * _AROUND + 1)
        points.append(np.argwhere(near) + boxes.low(box))
        labels.append(label * inside[near])
    return Seeds(np.concatenate(points), np.concatenate(labels), np.arange(sum(map(len, labels))))
