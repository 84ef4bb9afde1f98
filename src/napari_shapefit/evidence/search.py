"""Finding an object of unknown size: look at ever wider windows, until one convinces."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi
from scipy.special import log_expit, logit, softmax

from ..core import boxes
from ..core.errors import InputError
from ..core.seeds import spread_out
from ..core.window import Window
from .prediction import Prediction, predict
from .window_data import Target

ROUGH_BLOCKS = {2: 2000, 3: 14_000}  # at most, in a window of the search
FINE_BLOCKS = {2: 9000, 3: 60_000}  # and in the one that fits the object
_MARGIN = {2: 0.3, 3: 0.5}  # of that window, in radii
_FIRST_REACH = {2: 20, 3: 12}  # from the seeds to a window's border, in voxels
_GROWTH = 1.7  # from one reach to the next
_MOST_VOXELS = 2**27  # in any window but the first
_MEMORY = (
    1.2  # in log-odds: the say that the wider prediction, which saw more, keeps in the finer one
)
_POLISHES = 4  # at most, for an object that keeps reaching the border of its window

# On the scale of a prediction's score.
_SURE, _FAIR, _LOWEST = 2.1, 0.0, -0.5
_SLOPE = 2.5  # from there to the log of the odds that the search has found its object
_SPILL, _SEED_MISSED, _SMALL, _COARSE = 2.0, 4.0, 1.5, 0.7  # the weights of what `_merit` takes off
_RESOLVED = {2: 8, 3: 5}  # the radius in blocks below which an object counts as coarse

# When predictions are averaged.
_ALIKE = 1.7  # the ratio of radii up to which two of them show the same object
_TEMPERATURE = 4  # evens out their shares
_BLEND_BIAS = 0.3  # in log-odds: where they disagree, overlap is best a little below even odds


def find(target: Target) -> list[Prediction]:
    """The object that holds the target's points, or the separate objects if they lie in several."""
    best = _best(target)
    predictions = _separately(target, best) if len(target.points) > 1 else []
    # A click on an object's very edge may seem apart, and alone give the organ round them all.
    nested = sum(prediction.voxels.at(target.points).sum() for prediction in predictions) > len(
        target.points
    )
    if len(predictions) < 2 or (nested and best.score > _FAIR):
        return [polished(best)]
    return predictions


def _separately(target: Target, joint: Prediction) -> list[Prediction]:
    """The object of each group of points, or nothing if `joint` is one object round them all."""
    points, predictions = target.points, []
    if joint.score < _SURE and _lie_apart(target, joint):
        while len(points):
            predictions.append(polished(_best(target._replace(points=points[:1]))))
            points = points[1:][~predictions[-1].voxels.at(points[1:])]
        return predictions
    owners = ndi.label(joint.mask, np.ones((3,) * points.shape[1]))[0][joint.window.blocks(points)]
    groups = [points[owners == owner] for owner in np.unique(owners)]
    for group in groups if len(groups) > 1 else []:
        predictions += find(target._replace(points=group))
    return predictions


def polished(prediction: Prediction) -> Prediction:
    """The object of a rough prediction, on a window that fits it."""
    volume = prediction.target.scene.volume
    for _ in range(_POLISHES):
        margin = _MARGIN[volume.ndim] * prediction.radius / volume.spacing + 2
        box = boxes.padded(prediction.bounds, margin, boxes.whole(volume.shape))
        window = Window.over(box, volume.spacing, FINE_BLOCKS[volume.ndim])
        before = prediction.on(window)
        prediction = predict(prediction.target, window, before)
        prediction = replace(prediction, logits=prediction.logits + _MEMORY * before)
        if prediction.spill < 0.02:
            break
    return prediction


def leading(target: Target) -> int:
    """How many of the target's clicks found the object, if the user went on to correct it.

    A click was a correction if those before it find a convincing object that it is not deep in.
    Such clicks lie at the border, and would mislead the search about size and looks.
    """
    for count in range(len(target.points), 1, -1):
        prediction = _search(target._replace(points=target.points[: count - 1]))
        if prediction is None or prediction.score < _FAIR:
            return count
        haze = ndi.gaussian_filter(
            prediction.mask, 0.2 * prediction.radius / prediction.window.spacing, output=float
        )
        if (haze[prediction.window.marked(target.points[count - 1 : count])] > 0.7).any():
            return count
    return 1


def _lie_apart(target: Target, joint: Prediction) -> bool:
    """Whether an outlying click has a clear object of its own, and a better one than `joint`."""
    if len(target.points) == 1 or target.scene.seeds.strokes:
        return False
    outlying = spread_out(target.points, target.scene.volume.spacing, 2)[1:]
    alone = _search(target._replace(points=outlying))
    if alone is None or alone.score < max(joint.score + 1, _SURE):
        return False
    return bool(alone.voxels.at(target.points).mean() <= 0.5)


def _best(target: Target) -> Prediction:
    """By the image's values or, if they show nothing, by its texture."""
    best = _search(target)
    if best is None:
        raise InputError(
            f"the image is constant or NaN all round the seed at {target.points[0].tolist()}, "
            "so there is no outline to find"
        )
    if best.score < _FAIR:
        rough = _search(target._replace(texture=True))
        if rough and rough.score > _SURE - 1:
            return rough
    return best


def _search(target: Target) -> Prediction | None:
    """The prediction that is likeliest to show the first real object.

    A wider object, such as the organ round a tumour, may have the better outline. So each one
    counts only as far as the narrower ones have failed to convince.
    """
    predictions, likely, unconvinced = [], [], 0.0
    for prediction in _predictions(target):
        odds = _SLOPE * (max(_merit(prediction), _LOWEST) - _SURE)
        unconvinced -= np.logaddexp(0, odds)
        predictions.append(prediction)
        likely.append(unconvinced + odds)
        best = predictions[np.argmax(likely)]
        speck = best.score > _FAIR and best.radius < 2 * best.window.side
        if unconvinced < max(likely) or speck:
            break
    return _blended(predictions, np.array(likely)) if predictions else None


def _blended(predictions: list[Prediction], likely: np.ndarray) -> Prediction:
    """The likeliest prediction, averaged with those that show an object of about its size.

    Their scores are often close, and the mean does not tip from one to another.
    """
    best = predictions[likely.argmax()]
    alike = [i for i, v in enumerate(predictions) if 1 / _ALIKE < v.radius / best.radius < _ALIKE]
    if len(alike) == 1:
        return best
    shares = softmax(likely[alike] / _TEMPERATURE).astype(np.float32)
    values = sum(
        share * predictions[i].on(best.window) for share, i in zip(shares, alike, strict=True)
    )
    return replace(best, logits=logit(np.clip((values + 1) / 2, 1e-4, 1 - 1e-4)) + _BLEND_BIAS)


def _merit(prediction: Prediction) -> float:
    """The score, less if the object is cut off, coarse, unlikely at a seed or small for its box."""
    scene, at_seeds = (
        prediction.target.scene,
        np.sort(prediction.logits.ravel()[prediction.data.own]),
    )
    merit = prediction.score - _SPILL * min(prediction.spill, 0.5)
    blocks = prediction.radius / prediction.window.side
    lost = np.log(prediction.window.step).mean()  # of the image's detail
    merit -= _COARSE * np.clip(np.log(_RESOLVED[prediction.mask.ndim] / blocks), 0, lost)
    merit += _SEED_MISSED * log_expit(at_seeds[len(at_seeds) // 10])
    if scene.boxed and len(scene.labels) == 1:
        spans = np.divide(boxes.shape(prediction.bounds), boxes.shape(scene.box))
        merit -= _SMALL * (1 - np.exp(-20 * np.mean(np.log(spans / spans.clip(0.7, 1)) ** 2)))
    return float(merit)


def _spread(target: Target) -> float:
    """The mean physical distance of the points from their centre."""
    places = target.points * target.scene.volume.spacing
    return float(np.linalg.norm(places - places.mean(0), axis=1).mean())


def _predictions(target: Target) -> Iterator[Prediction]:
    """Of each window that is not constant, from the smallest on."""
    volume, limits = target.scene.volume, target.scene.box
    image, around = boxes.whole(volume.shape), boxes.around(target.points)
    widest = boxes.padded(limits, np.divide(boxes.shape(limits), 2), image)
    reach = max(_FIRST_REACH[volume.ndim] * volume.spacing.min(), 1.25 * _spread(target))
    box = boxes.padded(around, np.maximum(reach / volume.spacing, 2), image)
    while True:
        prediction = predict(target, Window.over(box, volume.spacing, ROUGH_BLOCKS[volume.ndim]))
        if prediction.data.rows.any():
            yield prediction
        reach *= _GROWTH
        if boxes.intersection(box, widest) == widest:
            return
        box = boxes.padded(around, np.maximum(reach / volume.spacing, 2), image)
        if math.prod(boxes.shape(box)) > _MOST_VOXELS:
            return
