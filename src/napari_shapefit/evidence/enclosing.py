"""Asking the network for the thing that holds an outline, such as the cell round a nucleus."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.field import dilated
from ..core.seeds import nearest_voxels, spread_out
from . import settings
from .prediction import Prediction
from .window_data import Target


def round_about(inner: Prediction) -> Target | None:
    """Clicks round an outline, if there is room for them.

    The network keeps to a clear outline round a click. So these ask for the thing that holds it.
    """
    target, window = inner.target, inner.window
    gap = max(settings.BEYOND * inner.radius, 2 * window.side)
    away = ndi.distance_transform_edt(~inner.mask, window.spacing)
    blocks = np.argwhere((away >= gap) & (away < gap + window.spacing.max()))
    points = nearest_voxels(window.origin + blocks * window.step)
    points = points[boxes.contains(target.scene.box, points)]
    if not len(points):
        return None
    return target._replace(points=spread_out(points, window.voxel, 2 * inner.mask.ndim))


def filled(outer: Prediction, inner: Prediction) -> Prediction:
    """`outer` with `inner` in it, and without holes."""
    solid = ndi.binary_fill_holes(outer.mask | dilated(inner.on(outer.window) > 0, 3))
    added = dilated(solid & ~outer.mask, 3) & solid
    return replace(outer, logits=np.where(added, outer.logits.max(), outer.logits))
