"""One object as seen on one window."""

import math
from typing import NamedTuple

import numpy as np

from .. import boxes
from ..boxes import Box
from ..fit import Patch
from . import filters
from .likelihood import binned, features
from .reading import read
from .region import Cells, Weights, jumps_of, proportions, refine
from .scene import Scene
from .window import Window

_TEXTURE_SMOOTHING = 0.8  # in cells, on top of the usual: roughness is noisy
_SLACK = 0.15  # round a user's box, as a share of its side, in case it was drawn tight
_SOFT = 0.48  # the smoothing, in cells, that turns a mask into a surface


class Target(NamedTuple):
    """The object of `label` that holds the voxels `points`."""

    scene: Scene
    label: int
    points: np.ndarray
    texture: bool = False  # whether it stands out by its roughness, not by its values


class View:
    """A window of the image round a target, and the cells that `refine` has found for it.

    The window's border stands for the outside, except where it is the image's, which may cut
    through an object. So does what lies well beyond the scene's box.
    """

    def __init__(self, target: Target, window: Window, weights: Weights) -> None:
        self.target, self.window, self.weights = target, window, weights
        scene, points = target.scene, target.points
        *_, depth, height, width = 1, *window.shape
        shape = (depth, height, width)
        self.unit = math.prod(window.spacing.tolist()) ** (1 / len(window.shape))  # a cell's side
        spacing = np.array([1, *window.spacing / self.unit])[-3:]

        channels, barred = read(scene.volume, window, scene.barrier, texture=target.texture)
        sigma = weights.smoothing + _TEXTURE_SMOOTHING * target.texture
        sigma *= window.spacing.min() / self.unit
        smooth = [filters.blur(channel.ravel(), shape, sigma, spacing) for channel in channels]
        self.rows = features(np.array(smooth))

        seeds = scene.seeds.inside(window.box)
        own, others = (
            window.marked(points),
            window.marked(seeds.points[seeds.labels != target.label]),
        )
        image, rim = boxes.whole(scene.volume.shape), np.ones(window.shape, bool)
        first, last = boxes.low(window.box) > 0, boxes.high(window.box) < boxes.high(image)
        inner = boxes.between(first, np.subtract(window.shape, last))
        allowed = boxes.padded(scene.box, _SLACK * np.array(boxes.shape(scene.box)), image)
        rim[boxes.intersection(inner, window.covering(allowed))] = False
        links, jumps = jumps_of(self.rows, shape)
        bins, histogram = binned(self.rows)
        marks = own.ravel(), others.ravel(), barred.ravel(), rim.ravel()
        to_own, to_other = (filters.distance(m.ravel(), shape, spacing) for m in (own, others))
        self.cells = Cells(shape, spacing, links, jumps, bins, histogram, *marks, to_own, to_other)
        self.mask = self.gain = own.ravel().astype(np.float32)

    def refine(
        self, mask: np.ndarray, rounds: int, *, fresh: bool = False, prior: np.ndarray | None = None
    ) -> "View":
        """Find the object, starting from `mask`; see `region.refine`."""
        mask = (mask.ravel() | self.cells.own).astype(np.float32)
        prior = np.zeros_like(mask) if prior is None else prior.astype(np.float32)
        self.mask, self.gain = refine(self.cells, mask, prior, self.weights, rounds, fresh)
        return self

    def blur(self, values: np.ndarray, sigma: float = _SOFT) -> np.ndarray:
        """`values` smoothed by `sigma` cells, in the window's shape."""
        flat = values.ravel().astype(np.float32)
        smooth = filters.blur(flat, self.cells.shape, float(sigma), self.cells.spacing)
        return smooth.reshape(self.window.shape)

    def distance(self, sources: np.ndarray) -> np.ndarray:
        """The distance in cells from those where the flat array `sources` is set."""
        return filters.distance(sources, self.cells.shape, self.cells.spacing)

    @property
    def values(self) -> np.ndarray:
        """From -1 outside the object to 1 inside, with a smooth surface at 0."""
        return 2 * self.blur(self.mask) - 1

    @property
    def voxels(self) -> Patch:
        return self.window.voxel_mask(self.values)

    @property
    def radius(self) -> float:
        """The physical radius of the ball that is as large as the object."""
        return proportions(self.cells, self.mask)[0] * self.unit

    @property
    def bounds(self) -> Box:
        """The voxels round the object."""
        return self.window.voxels(boxes.bounds(self.mask.reshape(self.window.shape)))
