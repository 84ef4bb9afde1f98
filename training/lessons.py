"""What the network learns from: windows as the search would take them, and their loss."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_shapefit.core import boxes
from napari_shapefit.core.directions import ball_radius
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.window import Window
from napari_shapefit.evidence.following import anchored, window_round
from napari_shapefit.evidence.prediction import NetworkInput, votes
from napari_shapefit.evidence.window_data import Target
from napari_shapefit.nn import unet

from .prompts import prompted
from .scenes import Generated

ROUGH_BLOCKS = {2: (1000, 3000), 3: (7000, 18_000)}
FINE_BLOCKS = {2: (2000, 10_000), 3: (14_000, 70_000)}
FIRST_REACH = {2: (14, 22), 3: (8, 13)}
AGAIN = {2: 0.5, 3: 0.5}  # how often an outline is looked at again, on a window that fits it
GUESSED = {2: 0.15, 3: 0.06}  # how often the object is followed from another frame or slice
ENTROPY, OVERLAP, SCORE = 0.5, 2.5, 0.15  # the weights of the loss's terms
WRONG, RIGHT = 0.55, 0.88  # the Dice at which an outline's score should say so


class Lesson(NamedTuple):
    cues: np.ndarray
    truth: np.ndarray  # the object's share of each block
    size: float  # of the object in blocks, with what lies beyond the window
    cubic: bool  # whether the voxels are

    def dice(self, mask: np.ndarray) -> float:
        return float(2 * self.truth[mask].sum() / (mask.sum() + self.size))

    def turned(self, rng: np.random.Generator) -> "Lesson":
        """Flipped and transposed at random."""
        ndim = self.truth.ndim
        order = rng.permutation(ndim) if self.cubic else np.r_[0, 1 + rng.permutation(ndim - 1)]
        flips = tuple(slice(None, None, sign) for sign in rng.choice([-1, 1], ndim))
        cues = self.cues.astype(np.float32)[:, *flips].transpose(0, *order + 1)
        return self._replace(cues=cues, truth=self.truth[flips].transpose(order))

    def slopes(self, outputs: np.ndarray) -> np.ndarray:
        """Of the loss: cross-entropy and Dice for the outline, and cross-entropy for its score."""
        chances, truth = expit(outputs[0].clip(-20, 20)), self.truth**2 * (3 - 2 * self.truth)
        total, shared = (chances + truth).sum() + 1, (chances * truth).sum()
        outline = ENTROPY * (chances - truth) / (truth.sum() + 0.03 * truth.size)
        outline -= OVERLAP * (truth - shared / total) / total * chances * (1 - chances)
        outline *= min(truth.sum() / self.size + 0.25, 1)
        # Equal shares for all lessons, or the few that cannot be got right would drown the rest.
        outline /= 8 * (abs(outline).sum() + 0.02)
        right = np.clip((self.dice(chances > 0.5) - WRONG) / (RIGHT - WRONG), 0, 1)
        shares = votes(chances)
        score = SCORE * (expit((shares * outputs[1]).sum()) - right) * shares
        return np.array([outline, score], np.float32)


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
    labels = Patch(guess.box, guess.labels * np.uint8(target.label))
    scene = anchored(replace(scene, seeds=others, guess=labels))
    points = scene.seeds.points[scene.seeds.labels == target.label]
    window = window_round(scene, guess)
    if not len(points):
        points = target.points
    return Target(scene, target.label, points), window, 2 * window.mean(guess.on(window.box)) - 1


def lessons(
    rng: np.random.Generator, scene: Generated, weights: unet.Weights
) -> Iterator[tuple[Lesson, unet.Pass]]:
    """A window that may be far too narrow or too wide, then perhaps some that fit the answer."""

    def scale(low: float, high: float) -> float:
        return low * (high / low) ** rng.random()

    target, truth = prompted(rng, scene)
    spacing, ndim, count = scene.spacing, len(scene.spacing), np.count_nonzero(truth.labels)
    image, around = boxes.whole(scene.image.shape[1:]), boxes.around(target.points)
    gaps = boxes.low(around) - boxes.low(truth.box), boxes.high(truth.box) - boxes.high(around)
    enough = (gaps * spacing).max() + 1
    widest = max(1.5 * enough, 6 * ball_radius(count * spacing.prod(), ndim))
    reach = scale(enough * rng.choice([0.15, 0.6], p=[0.3, 0.7]), widest)
    reach = max(reach, rng.uniform(*FIRST_REACH[ndim]))
    box = boxes.padded(around, np.maximum(reach / spacing, 2), image)
    window, before = Window.over(box, spacing, scale(*ROUGH_BLOCKS[ndim])), None
    if rng.random() < GUESSED[ndim]:
        target, window, before = _guessed(rng, target, truth)
    while True:
        network_input = NetworkInput(target, window, before)
        shares = network_input.turned(window.mean(truth.on(window.box)))
        size = float(max(count / window.step.prod(), shares.sum()))
        lesson = Lesson(network_input.cues.astype(np.float16), shares, size, spacing.max() < 1.01)
        run = unet.Pass(weights, network_input.cues)
        yield lesson, run
        prediction = network_input.prediction(run.outputs)
        if lesson.dice(network_input.turned(prediction.mask)) < 0.45 or rng.random() > AGAIN[ndim]:
            return
        box = boxes.padded(
            prediction.bounds, rng.uniform(0.2, 0.6) * prediction.radius / spacing + 2, image
        )
        window = Window.over(box, spacing, scale(*FINE_BLOCKS[ndim]))
        before = prediction.on(window)
