"""Other readings of the same prompts: the nucleolus, the nucleus or the cell."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.field import dilated
from ..core.seeds import nearest_voxels, spread_out
from . import search, settings
from .prediction import Prediction
from .window_data import Target

MOST = 3


def alternatives(target: Target, size: float) -> list[Prediction]:
    """Outlines whose sizes differ clearly from `size`, in voxels, and from each other's.

    They come from the smallest to the largest.
    """
    found: list[Prediction] = []

    def is_new(prediction: Prediction) -> bool:
        ratios = np.array([size, *map(_size, found)]) / _size(prediction)
        return bool((np.maximum(ratios, 1 / ratios) >= settings.OTHER_SIZE).all())

    for prediction in _candidates(target, size):
        if is_new(prediction):
            found.append(prediction)
        if len(found) == MOST:
            break
    return sorted(found, key=_size)


def _size(prediction: Prediction) -> float:
    return float(max(np.count_nonzero(prediction.mask) * prediction.window.step.prod(), 1))


def _candidates(target: Target, size: float) -> Iterator[Prediction]:
    """The outlines of all the search's windows, the best first; then the best, grown and shrunk."""
    rough = list(search.predictions_of(target))
    if not rough:
        return
    same = min(rough, key=lambda prediction: abs(np.log(_size(prediction) / size)))
    outer = _enclosing(same)
    rough = sorted(rough + outer, key=search.merit_of, reverse=True)
    seen = [size]
    for prediction in rough:
        ratios = np.divide(seen, _size(prediction))
        if (np.maximum(ratios, 1 / ratios) >= settings.OTHER_SIZE).all():
            seen.append(_size(prediction))
            yield prediction if prediction in outer else search.polished(prediction)
    for shift in settings.SHIFTS:
        yield replace(same, logits=same.logits + np.float32(shift))


def _enclosing(inner: Prediction) -> list[Prediction]:
    """What holds `inner`, if anything does."""
    target = round_about(inner)
    outer = target and search.first_convincing(target)
    if not outer or search.merit_of(outer) < settings.LOWEST:
        return []
    return [filled(search.polished(outer), inner)]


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
