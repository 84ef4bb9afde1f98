"""One object as the network sees it on one window."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
from scipy.special import expit

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import ball_radius
from ..core.field import floats
from ..core.fit import Patch
from ..core.kernel import thread_map
from ..core.window import Window
from ..nn import unet
from ..nn.weights import network
from . import filters, settings
from .cues import cues_of, in_box
from .window_data import Target, WindowData, window_data

OUTPUTS = 3  # per block: the log-odds of being inside, and votes for the score and the confidence
OUTSIDE_VOTE = 0.02  # the say in those that a block outside has, against one inside


@dataclass(frozen=True, eq=False)
class Prediction:
    target: Target
    window: Window
    data: WindowData
    logits: np.ndarray  # the log of the odds that each block is inside
    score: float  # the log of the odds that the outline is right
    confidence: float  # an estimate of its Dice
    support: float = 1.0  # in a search, the share of the windows that show an object of its size

    @cached_property
    def chances(self) -> np.ndarray:
        """That each block is inside, flat, with the seeds and the barrier put right."""
        data, chances = self.data, expit(self.logits.ravel())
        chances[data.rivals | data.ground | data.barred] = 0
        chances[data.own] = np.maximum(chances[data.own], settings.SEED_CHANCE)
        return chances

    @cached_property
    def values(self) -> np.ndarray:
        """From -1 outside to 1 inside. Only what is joined to a seed is inside.

        Without seeds, the piece round the likeliest place is.
        """
        data, chances, sources = self.data, self.chances.copy(), self.data.own
        if not sources.any():
            top = (filters.blur(chances, data.shape, 2.0, data.spacing) * chances).argmax()
            sources, chances[top] = (
                np.arange(len(chances)) == top,
                max(chances[top], settings.SEED_CHANCE),
            )
        joined = filters.connected(chances, sources, data.shape)
        return np.where((chances > 0.5) & ~joined, -1, 2 * chances - 1).reshape(self.window.shape)

    @cached_property
    def mask(self) -> np.ndarray:
        return self.values > 0

    @cached_property
    def radius(self) -> float:
        """The physical radius of the ball that is as large as the object."""
        size = np.count_nonzero(self.mask) * self.window.spacing.prod()
        return ball_radius(size, self.mask.ndim)

    @cached_property
    def spill(self) -> float:
        """How much of the object lies on the rim, over the size of its cross-section."""
        on_rim = np.count_nonzero(self.mask.ravel() & self.data.rim)
        return on_rim / np.count_nonzero(self.mask) ** (1 - 1 / self.mask.ndim)

    @property
    def border(self) -> float:
        """The same for the border of the image, along the axes that have more than a few voxels."""
        sides = zip(self.window.box, self.target.scene.volume.shape, strict=True)
        on_border = sum(
            np.count_nonzero(self.mask.take(end, axis))
            for axis, (side, size) in enumerate(sides)
            for end, reached in ((0, side.start == 0), (-1, side.stop == size))
            if reached and size > settings.THIN
        )
        return on_border / np.count_nonzero(self.mask) ** (1 - 1 / self.mask.ndim)

    @property
    def contrast(self) -> float:
        """The image's change across the outline, over that inside it."""
        return filters.outline_contrast(self.data.rows, self.mask.ravel(), self.data.shape)

    @property
    def voxels(self) -> Patch:
        return self.window.voxel_mask(self.values)

    @property
    def bounds(self) -> Box:
        """The voxels round the object."""
        return self.window.voxels(boxes.bounds(self.mask))

    def window_round(self, margin: float, blocks: float) -> Window:
        """One that fits the object, with a `margin` in radii."""
        volume = self.target.scene.volume
        voxels = margin * self.radius / volume.spacing + 2
        box = boxes.padded(self.bounds, voxels, boxes.whole(volume.shape))
        return Window.over(box, volume.spacing, blocks)

    def on(self, window: Window) -> np.ndarray:
        """`values` on another window."""
        return self.window.resample(self.values, window, -1)


class NetworkInput:
    """A target on a window, in the form that the network takes.

    `before` is the object so far, if it is known: from -1 outside to 1 inside on the window.
    """

    def __init__(self, target: Target, window: Window, before: np.ndarray | None = None) -> None:
        self.target, self.window, self.data = target, window, window_data(target, window)
        before = np.zeros(window.shape, np.float32) if before is None else before
        cues = cues_of(self.data, floats(before).ravel(), in_box(target.scene, window).ravel())
        # The network knows thick slices along its first axis only, and one slice as 2D.
        single = np.equal(target.scene.volume.shape, 1)
        self._order = np.lexsort([-(window.voxel / window.voxel.min()).round(2), ~single])
        self.cues = cues.reshape(-1, *window.shape).transpose(0, *self._order + 1)
        if len(single) == 3 and single.any():
            self.cues = self.cues[:, 0]

    def turned(self, values: np.ndarray) -> np.ndarray:
        """`values` on the window, with their axes as the cues have them."""
        return values.transpose(self._order)

    def prediction(self, outputs: np.ndarray) -> Prediction:
        """Given the network's outputs for the cues."""
        logits = outputs[0].reshape(np.take(self.window.shape, self._order))
        shares = votes(expit(outputs[0]))
        score, dice = (float((shares * output).sum()) for output in outputs[1:])
        logits = np.ascontiguousarray(logits.transpose(np.argsort(self._order)))
        return Prediction(self.target, self.window, self.data, logits, score, float(expit(dice)))


def votes(chances: np.ndarray) -> np.ndarray:
    """Each block's share in the score: mostly those inside the object have a say."""
    return (chances + OUTSIDE_VOTE) / (chances.sum() + OUTSIDE_VOTE * chances.size)


def predict(
    target: Target, window: Window, before: np.ndarray | None = None, *, mirrored: bool = True
) -> Prediction:
    """The network's answer for the window; if `mirrored`, averaged with its mirror image's."""
    return _mean_answer(target, window, before, (1, -1) if mirrored else (1,))


def predict_each(target: Target, windows: Iterable[Window]) -> Iterator[Prediction]:
    """The answer for each window as it is asked for.

    In 2D every second window is shown as its mirror image alone. The search averages its windows,
    so that gains nearly as much as showing each both ways. In 3D single views tip its choice.
    """
    turns = [(-1,), (1,)] if target.scene.volume.ndim == 2 else [(1, -1)]
    for window, steps in zip(windows, cycle(turns)):
        yield _mean_answer(target, window, None, steps)


def _for_correction_network(target: Target) -> bool:
    """Whether it is one click's correction of a seeded object.

    That network changes more than the one that outlines. It would overshoot a painted border, and
    may remove all of an object that no seed holds.
    """
    one_click = target.missed is not None and len(target.missed) == 1
    return one_click and len(target.points) > 0 and target.scene.free_form


def _mean_answer(
    target: Target, window: Window, before: np.ndarray | None, steps: Sequence[int]
) -> Prediction:
    """Over the window as it is, for a step of 1, and its mirror image, for one of -1."""
    network_input = NetworkInput(target, window, before)
    ndim = network_input.cues.ndim - 1
    correcting = _for_correction_network(target)
    weights = target.scene.correction_weights if correcting else target.scene.weights

    def outputs(step: int) -> np.ndarray:
        if not weights:
            return network(ndim, correcting)(network_input.cues, mirrored=step < 0)
        # Weights in training change too often for a `Network` to pay.
        flip = (slice(None), *[slice(None, None, step)] * ndim)
        return unet.Pass(weights, network_input.cues[flip]).outputs[flip]

    answers = thread_map(outputs, steps) if ndim == 3 else list(map(outputs, steps))
    prediction = network_input.prediction(np.mean(answers, 0))
    bias = 0 if correcting else settings.LOGIT_BIAS[ndim]
    return replace(prediction, logits=prediction.logits + bias)
