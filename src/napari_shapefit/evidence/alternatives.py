"""Other readings of the same prompts: the nucleolus, the nucleus or the cell."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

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
    outer = list(filter(None, [search.enclosing(same)]))
    rough = sorted(rough + outer, key=search.merit_of, reverse=True)
    seen = [size]
    for prediction in rough:
        ratios = np.divide(seen, _size(prediction))
        if (np.maximum(ratios, 1 / ratios) >= settings.OTHER_SIZE).all():
            seen.append(_size(prediction))
            yield prediction if prediction in outer else search.polished(prediction)
    for shift in settings.SHIFTS:
        yield replace(same, logits=same.logits + np.float32(shift))
