"""Simulated use: a first prompt, then rounds of corrections of the network's own answers."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_shapefit.core import boxes
from napari_shapefit.core.directions import ball_radius
from napari_shapefit.core.errors import InputError
from napari_shapefit.core.fit import Patch, merged
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.window import Window
from napari_shapefit.evidence import corrections, search
from napari_shapefit.evidence.following import anchored, window_round
from napari_shapefit.evidence.prediction import NetworkInput, Prediction
from napari_shapefit.evidence.window_data import Target

from . import masks, prompts
from .canvas import scale
from .loss import Truth
from .masks import dice
from .scenes import Labelled

ROUGH_BLOCKS = {2: (1200, 3000), 3: (6000, 15_000)}
FINE_BLOCKS = {2: (2000, 9000), 3: (8000, 36_000)}
FIRST_REACH = {2: (14, 22), 3: (8, 13)}
# The shares of objects that are:
WIDENED = 0.45  # looked at on one more window of the search
POLISHED = 0.4  # looked at again, on a window that fits the first answer
GUESSED = {2: 0.08, 3: 0.03}  # followed from another frame or slice
CORRECTED = 0.4  # corrected at least once
AGAIN = 0.78  # corrected once more
SEARCHED = 0.2  # searched for anew after a correction, with all seeds


class Example(NamedTuple):
    """What the network is shown, and what it should answer."""

    network_input: NetworkInput
    truth: Truth


Network = Callable[[np.ndarray], np.ndarray]  # the outputs for the cues of the last example


def rounds(rng: np.random.Generator, scene: Labelled, network: Network) -> Iterator[Example]:
    """Every window that one network is shown while a user outlines one object of `scene`."""
    ndim = len(scene.spacing)
    target, truth = prompts.prompted(rng, scene)
    if made := masks.edited(rng, scene, target, truth):
        yield from _corrections(rng, network, *made, SEARCHED)
        return
    while len(target.points) and rng.random() < WIDENED:
        yield _example(target, truth, _first_window(rng, target, truth))
    window, before = _first_window(rng, target, truth), None
    if len(target.points) and rng.random() < GUESSED[ndim]:
        target, window, before = _guessed(rng, target, truth)
    prediction = yield from _answer(network, _example(target, truth, window, before))
    while dice(prediction.voxels, truth) > 0.3 and rng.random() < POLISHED:
        prediction = yield from _polish(rng, network, prediction, truth)
    # The search seldom ends on a window that cuts its answer off.
    if rng.random() < CORRECTED * (0.3 if prediction.spill > 0.2 else 1):
        truth = masks.wanted(rng, target, truth, prediction.voxels)
        yield from _corrections(rng, network, target, truth, prediction.voxels, SEARCHED)


def correction_rounds(
    rng: np.random.Generator, scene: Labelled, network: Network
) -> Iterator[Example]:
    """The windows of the corrections alone. The package's own search makes the first outline."""
    target, truth = prompts.prompted(rng, scene)
    if made := masks.edited(rng, scene, target, truth):
        yield from _corrections(rng, network, *made)
    elif mask := first_outline(target):
        yield from _corrections(rng, network, target, masks.wanted(rng, target, truth, mask), mask)


def first_outline(target: Target) -> Patch | None:
    """What the search finds, or None if the image is constant there."""
    try:
        return merged([prediction.voxels for prediction in search.find(target)])
    except InputError:
        return None


def _corrections(
    rng: np.random.Generator,
    network: Network,
    target: Target,
    truth: Patch,
    mask: Patch,
    searched: float = 0,
) -> Iterator[Example]:
    """After the share `searched` of them, the object is also searched for anew."""
    spacing = target.scene.volume.spacing
    while mask.labels.any() and (new := prompts.correction(rng, target, mask, truth)):
        target = with_seeds(target, new)
        missed = new[mask.at(new.points) != (new.labels == target.label)]
        if not len(missed):
            return
        asked = target._replace(missed=missed)
        box = corrections.box_for(asked, mask, scale(rng, 0.75, 1.6))
        window = Window.over(box, spacing, scale(rng, *FINE_BLOCKS[len(spacing)]))
        before = 2 * window.mean(mask.on(box)) - 1
        prediction = yield from _answer(network, _example(asked, truth, window, before, mask))
        mask = corrections.applied(prediction, mask)
        if len(target.points) and rng.random() < searched:
            yield _example(target, truth, _first_window(rng, target, truth))
        if rng.random() > AGAIN or dice(mask, truth) > 0.98:
            return


def _example(
    target: Target,
    truth: Patch,
    window: Window,
    before: np.ndarray | None = None,
    kept: Patch | None = None,
) -> Example:
    network_input, block = NetworkInput(target, window, before), window.step.prod()
    shares = network_input.turned(window.mean(truth.on(window.box)))
    wanted = Truth(shares, float(max(np.count_nonzero(truth.labels) / block, shares.sum())))
    if kept:
        beyond = kept.labels.copy()
        beyond[boxes.within(boxes.intersection(window.box, kept.box), kept.box)] = False
        right = np.count_nonzero(beyond & truth.on(kept.box))
        wanted = wanted._replace(kept=np.count_nonzero(beyond) / block, kept_right=right / block)
    return Example(network_input, wanted)


def _answer(network: Network, example: Example) -> Generator[Example, None, Prediction]:
    yield example
    return example.network_input.prediction(network(example.network_input.cues))


def _polish(
    rng: np.random.Generator, network: Network, prediction: Prediction, truth: Patch
) -> Generator[Example, None, Prediction]:
    margin, blocks = rng.uniform(0.2, 0.7), scale(rng, *FINE_BLOCKS[prediction.mask.ndim])
    window = prediction.window_round(margin, blocks)
    return _answer(network, _example(prediction.target, truth, window, prediction.on(window)))


def with_seeds(target: Target, new: Seeds) -> Target:
    old = target.scene.seeds
    labels = np.r_[old.labels, new.labels]
    seeds = Seeds(np.r_[old.points, new.points], labels, np.arange(len(labels)))
    return Target(
        replace(target.scene, seeds=seeds), target.label, seeds.points[labels == target.label]
    )


def _first_window(rng: np.random.Generator, target: Target, truth: Patch) -> Window:
    """As the search might take it: perhaps far too narrow or too wide."""
    scene, volume = target.scene, target.scene.volume
    spacing, ndim, image = volume.spacing, volume.ndim, boxes.whole(volume.shape)
    if not len(target.points) or (scene.boxed and rng.random() < 0.6):
        margin = np.multiply(boxes.shape(scene.box), rng.uniform(0.08, 0.3)) + 1
        box = boxes.padded(scene.box, margin, image)
    else:
        around = boxes.around(target.points)
        gaps = boxes.low(around) - boxes.low(truth.box), boxes.high(truth.box) - boxes.high(around)
        enough = max((gaps * spacing).max() + 1, 2)
        radius = ball_radius(np.count_nonzero(truth.labels) * spacing.prod(), ndim)
        widest = max(1.5 * enough, (14 if rng.random() < 0.3 else 5) * radius)
        reach = scale(rng, enough * rng.choice([0.15, 0.7], p=[0.3, 0.7]), widest)
        reach = max(reach, rng.uniform(*FIRST_REACH[ndim]))
        box = boxes.padded(around, np.maximum(reach / spacing, 2), image)
    return Window.over(box, spacing, scale(rng, *ROUGH_BLOCKS[ndim]))


def _guessed(
    rng: np.random.Generator, target: Target, truth: Patch
) -> tuple[Target, Window, np.ndarray]:
    """As when following: the object was elsewhere and of another size, and is seeded there."""
    scene, centre = target.scene, np.argwhere(truth.labels).mean(0)
    spacing, ndim = scene.volume.spacing, len(centre)
    radius = ball_radius(np.count_nonzero(truth.labels) * spacing.prod(), ndim)
    box = boxes.padded(truth.box, radius / spacing, scene.box)
    centre += boxes.low(truth.box) - boxes.low(box)
    zoom = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.08, ndim))
    shift = rng.normal(0, rng.uniform(0, 0.45), ndim) * radius / spacing
    guess = ndi.affine_transform(truth.on(box), zoom, centre - zoom * centre + shift, order=0)
    guess = Patch(box, guess).trimmed() if (guess & truth.on(box)).any() else truth
    others = scene.seeds[scene.seeds.labels != target.label]
    labels = Patch(guess.box, guess.labels * np.uint16(target.label))
    scene = anchored(replace(scene, seeds=others, guess=labels))
    points = scene.seeds.points[scene.seeds.labels == target.label]
    window = window_round(scene, guess)
    if not len(points):
        points = target.points
    return Target(scene, target.label, points), window, 2 * window.mean(guess.on(window.box)) - 1
