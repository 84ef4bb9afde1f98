"""The voxels that napari's painting tools have set, as pins."""

from typing import Any

import numpy as np
from napari.layers import Labels
from skimage import draw

from ..editing.state import Pins


def changed(atom: tuple[Any, ...], shape: tuple[int, ...]) -> Pins:
    """The voxels that one part of a `paint` event has changed."""
    if len(atom) == 3:
        voxels, before, _ = atom
    else:
        key, mask, before, _ = atom
        within = np.nonzero(np.ones(before.shape, bool) if mask is None else mask)
        voxels = tuple(at + (part.start or 0) for at, part in zip(within, key, strict=True))
    return Pins(np.ravel_multi_index(voxels, shape, mode="wrap").ravel(), np.ravel(before))


def under_brush(layer: Labels, centre: Any, axes: list[int]) -> np.ndarray:
    """The voxels that one dab of the brush covers, along the painted `axes`."""
    sizes = np.abs(np.asarray(layer.scale)[axes])
    sizes, radius = sizes / sizes.min(), layer.brush_size // 2 + 0.5
    reach = (radius // sizes).astype(int)
    steps = np.indices(2 * reach + 1).reshape(len(axes), -1).T - reach
    steps = steps[((steps * sizes) ** 2).sum(1) <= radius**2]
    voxels = np.tile(np.round(centre).astype(int), (len(steps), 1))
    voxels[:, axes] += steps
    return voxels


def under_polygon(layer: Labels, corners: Any, axes: list[int]) -> np.ndarray:
    """The voxels that a polygon covers."""
    corners, axes = np.array(corners, int), axes[-2:]
    rows, columns = corners[:, axes].T
    inside = np.column_stack(draw.polygon(rows, columns, np.take(layer.data.shape, axes)))
    voxels = np.tile(corners[0], (len(inside), 1))
    voxels[:, axes] = inside
    return voxels


def confirmed(data: Any, voxels: np.ndarray, label: int) -> Pins:
    """Those of `voxels` that have `label` already.

    napari does not report them, yet an eraser drawn over background says that it is background.
    """
    voxels = voxels[((voxels >= 0) & (voxels < data.shape)).all(1)]
    voxels = voxels[data[tuple(voxels.T)] == label]
    return Pins(np.ravel_multi_index(tuple(voxels.T), data.shape), np.full(len(voxels), label))
