"""One object as the network sees it on one window."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy.special import expit

from .. import archive, boxes
from ..boxes import Box
from ..directions import ball_radius
from ..field import floats
from ..fit import Patch
from ..kernel import thread_map
from . import filters, network
from .cells import Cells, Target, cells_of
from .cues import cues_of, in_box
from .window import Window

# Added to the log-odds: in 3D the network stops short of the faint outskirts that people include.
_LEAN = {2: 0.0, 3: 0.3}
_SEED = 0.8  # the least chance of a cell that holds one of the object's seeds


@dataclass(frozen=True, eq=False)
class View:
    target: Target
    window: Window
    cells: Cells
    logits: np.ndarray  # the log of the odds that each cell is inside
    score: float  # the log of the odds that the outline is right

    @cached_property
    def values(self) -> np.ndarray:
        """From -1 outside to 1 inside. Only what is joined to a seed is inside."""
        cells, chances = self.cells, expit(self.logits.ravel())
        chances[cells.rivals | cells.ground | cells.barred] = 0
        chances[cells.own] = np.maximum(chances[cells.own], _SEED)
        joined = filters.connected(chances, cells.own, cells.shape)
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
        on_rim = np.count_nonzero(self.mask.ravel() & self.cells.rim)
        return on_rim / np.count_nonzero(self.mask) ** (1 - 1 / self.mask.ndim)

    @property
    def voxels(self) -> Patch:
        return self.window.voxel_mask(self.values)

    @property
    def bounds(self) -> Box:
        """The voxels round the object."""
        return self.window.voxels(boxes.bounds(self.mask))

    def on(self, window: Window) -> np.ndarray:
        """`values` on another window."""
        return self.window.resample(self.values, window, -1)


class Question:
    """A target on a window, in the form that the network takes.

    `before` is the object so far, if it is known: from -1 outside to 1 inside on the window.
    """

    def __init__(self, target: Target, window: Window, before: np.ndarray | None = None) -> None:
        self.target, self.window, self.cells = target, window, cells_of(target, window)
        before = np.zeros(window.shape, np.float32) if before is None else before
        cues = cues_of(self.cells, before.ravel(), in_box(target.scene, window).ravel())
        # The network knows thick slices along its first axis only, and one slice as 2D.
        single = np.equal(target.scene.volume.shape, 1)
        self._order = np.lexsort([-(window.voxel / window.voxel.min()).round(2), ~single])
        self.cues = cues.reshape(-1, *window.shape).transpose(0, *self._order + 1)
        if len(single) == 3 and single.any():
            self.cues = self.cues[:, 0]

    def turned(self, values: np.ndarray) -> np.ndarray:
        """`values` on the window, with their axes as the cues have them."""
        return values.transpose(self._order)

    def answered(self, outputs: np.ndarray) -> View:
        """Given the network's outputs for the cues."""
        logits = outputs[0].reshape(np.take(self.window.shape, self._order))
        score = float((votes(expit(outputs[0])) * outputs[1]).sum())
        logits = np.ascontiguousarray(logits.transpose(np.argsort(self._order)))
        return View(self.target, self.window, self.cells, logits, score)


def votes(chances: np.ndarray) -> np.ndarray:
    """Each cell's share in the score: mostly those inside the object have a say."""
    return (chances + 0.02) / (chances.sum() + 0.02 * chances.size)


def view_of(target: Target, window: Window, before: np.ndarray | None = None) -> View:
    """The mean of the network's answers for the window and for its mirror image."""
    question = Question(target, window, before)
    ndim = question.cues.ndim - 1
    weights = trained(ndim)

    def outputs(step: int) -> np.ndarray:
        flip = (slice(None), *[slice(None, None, step)] * ndim)
        return network.Pass(weights, question.cues[flip]).outputs[flip]

    first, second = thread_map(outputs, [1, -1]) if ndim == 3 else (outputs(1), outputs(-1))
    view = question.answered((first + second) / 2)
    return replace(view, logits=view.logits + _LEAN[ndim])


def weights_file(ndim: int) -> Path:
    return Path(__file__).with_name(f"network_{ndim}d.npz")


@cache
def trained(ndim: int) -> list[np.ndarray]:
    """The weights that `training.train` has written."""
    network.keep_memory()
    return archive.load(
        weights_file(ndim), "network", 1, lambda layers: [floats(w) for w in layers.values()]
    )
