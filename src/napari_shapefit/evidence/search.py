"""Finding an object of unknown size: look at ever wider windows, until one convinces."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit, log_expit, logit, softmax

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import ball_radius
from ..core.errors import InputError
from ..core.seeds import spread_out
from ..core.window import Window
from . import settings
from .enclosing import filled, round_about
from .prediction import Prediction, predict, predict_each
from .window_data import Target


def find(target: Target) -> list[Prediction]:
    """The object that holds the target's points, or the separate objects if they lie in several."""
    best = _best(target) if len(target.points) else _in_box(target)
    predictions = _separately(target, best) if len(target.points) > 1 else []
    # A click on an object's very edge may seem apart, and alone give the organ round them all.
    nested = sum(prediction.voxels.at(target.points).sum() for prediction in predictions) > len(
        target.points
    )
    if len(predictions) < 2 or (nested and best.score > settings.FAIR):
        return [_filling_box(polished(_with_box_alone(best)))]
    return predictions


def _with_box_alone(clicked: Prediction) -> Prediction:
    """The mean of one click's outline and that of the box without it, weighted by their merit.

    The middle of a box often shows the object's looks better than the click does.
    """
    target, scene = clicked.target, clicked.target.scene
    if not (scene.boxed and len(scene.labels) == len(target.points) == 1):
        return clicked
    alone = next(predictions_of(target._replace(points=target.points[:0])), None)
    if alone is None or not alone.voxels.at(target.points).all():
        return clicked
    share = float(expit(merit_of(alone) - merit_of(clicked) + settings.BOX_GAIN))
    values = share * alone.values + (1 - share) * clicked.on(alone.window)
    return replace(alone, target=target, logits=_logits(values))


def _logits(values: np.ndarray) -> np.ndarray:
    """Of `values`, which go from -1 outside to 1 inside."""
    return logit(np.clip((values + 1) / 2, 1e-4, 1 - 1e-4))


def _filling_box(inner: Prediction) -> Prediction:
    """A clear object that fills the user's box and holds `inner`, if that is only a part of it."""
    scene, (least, most) = inner.target.scene, settings.PART_OF_BOX
    if not (scene.boxed and len(scene.labels) == 1 and least < _spans(inner).mean() < most):
        return inner
    outer = enclosing(inner)
    if not outer or outer.score < settings.FAIR or _spans(outer).min() < settings.FILLED:
        return inner
    return outer if outer.contrast > settings.EDGE else inner


def enclosing(inner: Prediction) -> Prediction | None:
    """What holds `inner`, if anything does."""
    target = round_about(inner)
    outer = first_convincing(target) if target else None
    if not outer or merit_of(outer) < settings.LOWEST:
        return None
    return filled(polished(outer), inner)


def _spans(prediction: Prediction) -> np.ndarray:
    """The share of each side of the scene's box that the outline spans."""
    return np.divide(boxes.shape(prediction.bounds), boxes.shape(prediction.target.scene.box))


def _separately(target: Target, joint: Prediction) -> list[Prediction]:
    """The object of each group of points, or nothing if `joint` is one object round them all."""
    points, predictions = target.points, []
    if _lie_apart(target, joint):
        while len(points):
            predictions.append(polished(_best(target._replace(points=points[:1]))))
            points = points[1:][~predictions[-1].voxels.at(points[1:])]
        return predictions
    owners = ndi.label(joint.mask, np.ones((3,) * points.shape[1]))[0][joint.window.blocks(points)]
    if target.scene.seeds.strokes and _largest_radius(joint) > settings.TOO_COARSE:
        return []  # the specks beside a painted slice belong to it, and are no objects
    groups = [points[owners == owner] for owner in np.unique(owners)]
    for group in groups if len(groups) > 1 else []:
        predictions += find(target._replace(points=group))
    return predictions


def _largest_radius(prediction: Prediction) -> float:
    """Of the outline's largest piece, in blocks."""
    sizes = np.bincount(ndi.label(prediction.mask)[0].ravel())[1:]
    return ball_radius(int(sizes.max()), prediction.mask.ndim)


def polished(prediction: Prediction) -> Prediction:
    """The object of a rough prediction, on a window that fits it."""
    ndim, support = prediction.mask.ndim, prediction.support
    for _ in range(settings.POLISHES):
        window = prediction.window_round(settings.MARGIN[ndim], settings.FINE_BLOCKS[ndim])
        last, prediction = prediction, predict(prediction.target, window, prediction.on(window))
        if prediction.spill < settings.SPILL and prediction.radius < settings.SETTLED * last.radius:
            break
    return replace(prediction, support=support)


def _lie_apart(target: Target, joint: Prediction) -> bool:
    """Whether an outlying click has a clear object of its own, and a better one than `joint`."""
    many = len(target.points) >= settings.MANY_CLICKS
    if (
        not (many or merit_of(joint) < settings.DOUBTED[joint.mask.ndim])
        or target.scene.seeds.strokes
    ):
        return False
    outlying = spread_out(target.points, target.scene.volume.spacing, 2)[1:]
    alone = first_convincing(target._replace(points=outlying), boxes.around(target.points))
    if alone is None or alone.score < settings.SURE:
        return False
    if alone.score < joint.score + 1 and alone.radius > settings.TOO_COARSE * joint.window.side:
        return False
    return bool(alone.voxels.at(target.points).mean() <= 0.5)


def _in_box(target: Target) -> Prediction:
    """For a box alone. Its middle shows how the object looks, unless that is a ring or an arch.

    So if the outline is doubted or leaves much of the box empty, clicks near its sides are tried.
    """
    best, box = _best(target), target.scene.box
    if _spans(best).min() >= settings.FILLED and best.score >= settings.DOUBTED[best.mask.ndim]:
        return best
    ways = np.vstack([np.eye(len(box)), -np.eye(len(box))])
    points = (boxes.low(box) + (0.5 + 0.36 * ways) * boxes.shape(box)).astype(int)
    tried = [predict(target._replace(points=point[None]), best.window) for point in points]
    return max([best, *tried], key=merit_of)


def _best(target: Target) -> Prediction:
    """By the image's values or, if they show nothing, by its texture."""
    best = first_convincing(target)
    if best is None:
        seeds = target.points.tolist()
        where = f"all round the seed at {seeds[0]}" if seeds else "in the box"
        raise InputError(f"the image is constant or NaN {where}, so there is no outline to find")
    if best.score < settings.FAIR and best.contrast < settings.EDGE:
        rough = first_convincing(target._replace(texture=True))
        if rough and merit_of(rough) > settings.SURE:
            return rough
    return best


def first_convincing(target: Target, enough: Box | None = None) -> Prediction | None:
    """The prediction that is likeliest to show the first real object.

    A wider object, such as the organ round a tumour, may have the better outline. So each one
    counts only as far as the narrower ones have failed to convince. The first window that holds
    the box `enough` is the last.
    """
    predictions: list[Prediction] = []
    likely, unconvinced = [], 0.0
    ndim = target.scene.volume.ndim
    for prediction in predictions_of(target):
        merit, gain = merit_of(prediction), 0.0
        if predictions and ndim == 2:  # in 3D, neither helps
            gain = settings.STABLE_GAIN * _stability(predictions[-1], prediction)
            growth = prediction.radius / predictions[-1].radius / settings.GROWTH
            unconvinced -= settings.LEAP_COST * max(np.log(growth), 0)
        odds = settings.SLOPE * (max(merit + gain, settings.LOWEST) - settings.SURE)
        unconvinced -= np.logaddexp(0, odds)
        predictions.append(prediction)
        likely.append(unconvinced + odds)
        unconvinced -= settings.WIDER_COST[ndim]
        best = predictions[np.argmax(likely)]
        speck = best.radius < 2 * best.window.side
        passed = (
            len(likely) - np.argmax(likely) > settings.PATIENCE[ndim] and prediction.spill < 0.1
        )
        # An outline that leads only for being stable is averaged with one more.
        settled = unconvinced < max(likely) and not (
            best is prediction and gain and merit < settings.SURE
        )
        if settled or (best.score > settings.FAIR and (speck or passed)):
            break
        if enough and boxes.intersection(enough, prediction.window.box) == enough:
            break
    return _blended(predictions, np.array(likely)) if predictions else None


def _stability(narrow: Prediction, wide: Prediction) -> float:
    """From 0 to 1: how well an outline has stayed the same as its window grew."""
    was = narrow.on(wide.window) > 0
    dice = 2 * np.count_nonzero(was & wide.mask) / (was.sum() + wide.mask.sum())
    return float(np.interp(dice, settings.STABLE, (0, 1)))


def _blended(predictions: list[Prediction], likely: np.ndarray) -> Prediction:
    """The likeliest prediction, averaged with those that show an object of about its size.

    Their scores are often close, and the mean does not tip from one to another.
    """
    best = predictions[likely.argmax()]
    ndim, ratios = best.mask.ndim, np.array([p.radius for p in predictions]) / best.radius
    same = np.maximum(ratios, 1 / ratios) < settings.SAME
    best = replace(best, support=float(softmax(likely / settings.SUPPORT_TEMPERATURE)[same].sum()))
    alike = np.flatnonzero(np.maximum(ratios, 1 / ratios) < settings.ALIKE[ndim]).tolist()
    if len(alike) == 1:
        return best
    shares = softmax(likely[alike] / settings.TEMPERATURE[ndim]).astype(np.float32)
    values = np.tensordot(shares, [predictions[i].on(best.window) for i in alike], 1)
    return replace(best, logits=_logits(values) + settings.BLEND_BIAS[ndim])


def merit_of(prediction: Prediction) -> float:
    """The score, less if the object is cut off, coarse, unlikely at a seed or small for its box."""
    scene, at_seeds = (
        prediction.target.scene,
        np.sort(prediction.logits.ravel()[prediction.data.own]),
    )
    merit = prediction.score - settings.SPILL_COST * min(prediction.spill, 0.5)
    merit -= settings.BORDER_COST * min(prediction.border, 0.5)
    blocks = prediction.radius / prediction.window.side
    lost = np.log(prediction.window.step).mean()  # of the image's detail
    merit -= settings.COARSE_COST * np.clip(
        np.log(settings.RESOLVED[prediction.mask.ndim] / blocks), 0, lost
    )
    if len(at_seeds):
        # The blocks along a painted slice's outline are rightly in doubt.
        part = 2 if len(at_seeds) > settings.PAINTED_BLOCKS and prediction.mask.ndim == 3 else 10
        merit += settings.SEED_COST[prediction.mask.ndim] * log_expit(
            at_seeds[len(at_seeds) // part]
        )
    if scene.boxed and len(scene.labels) == 1:
        spans = _spans(prediction)
        merit -= settings.SMALL_COST * (
            1 - np.exp(-20 * np.mean(np.log(spans / spans.clip(settings.FILLED, 1)) ** 2))
        )
    return float(merit)


def _spread(target: Target) -> float:
    """The mean physical distance of the points from their centre."""
    places = target.points * target.scene.volume.spacing
    return float(np.linalg.norm(places - places.mean(0), axis=1).mean())


def predictions_of(target: Target) -> Iterator[Prediction]:
    """Of each window that is not constant, from the smallest on. A box alone gives one."""
    volume, box = target.scene.volume, target.scene.box
    over = partial(Window.over, spacing=volume.spacing, blocks=settings.ROUGH_BLOCKS[volume.ndim])
    if len(target.points):
        found = predict_each(target, map(over, _ever_wider(target)))
    else:
        margin = np.multiply(boxes.shape(box), settings.BOX_MARGIN) + 1
        found = iter([predict(target, over(boxes.padded(box, margin, boxes.whole(volume.shape))))])
    return (prediction for prediction in found if prediction.data.rows.any())


def _ever_wider(target: Target) -> Iterator[Box]:
    """Boxes round the target's points, until one holds the scene's box with room to spare."""
    volume, limits = target.scene.volume, target.scene.box
    image, around = boxes.whole(volume.shape), boxes.around(target.points)
    widest = boxes.padded(limits, np.divide(boxes.shape(limits), 2), image)
    reach = max(settings.FIRST_REACH[volume.ndim] * volume.spacing.min(), 1.25 * _spread(target))
    for index in count():
        voxels = np.maximum(reach * settings.GROWTH**index / volume.spacing, 2)
        box = boxes.padded(around, voxels, image)
        if index and math.prod(boxes.shape(box)) > settings.MOST_VOXELS:
            return
        yield box
        if boxes.intersection(box, widest) == widest:
            return
