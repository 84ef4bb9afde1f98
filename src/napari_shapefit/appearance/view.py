"""One window of a scene, prepared for one label, with the cells that it takes for the object."""

import math

import numpy as np

from .. import boxes
from ..boxes import Box
from . import filters
from .likelihood import binned, features
from .reading import read
from .region import Cells, Weights, jumps_of, radius_of, refine
from .scene import Scene
from .window import Window

T = 0.8


class View:
    """The object that holds the voxels `points`, as seen on `window`."""

    def __init__(
        self,
        scene: Scene,
        label: int,
        points: np.ndarray,
        window: Window,
        weights: Weights,
        texture: bool = False,
    ) -> None:
        self.scene, self.label, self.points = scene, label, points
        self.window, self.weights, self.texture = window, weights, texture
        ndim = len(window.shape)
        shape = (1, *window.shape)[-3:]
        self.unit = math.prod(window.spacing.tolist()) ** (1 / ndim)  # a cell's mean side
        spacing = np.concatenate([[self.unit], window.spacing])[-3:] / self.unit

        channels, foreign = read(scene.volume, window, scene.barrier, texture=texture)
        width = (weights.smoothing + T * texture) * window.spacing.min() / self.unit
        rows = features(
            np.array([filters.blur(c.ravel(), shape, width, spacing) for c in channels])
        )
        own, rim = np.zeros(window.shape, bool), np.zeros(window.shape, bool)
        own[window.cells(points[boxes.contains(window.box, points)])] = True
        others = np.zeros(window.shape, bool)
        seeds = scene.seeds.inside(window.box)
        others[window.cells(seeds.points[seeds.labels != label])] = True
        for axis, (side, size) in enumerate(zip(window.box, scene.volume.shape, strict=True)):
            before = (slice(None),) * axis
            rim[(*before, 0)] |= side.start > 0
            rim[(*before, -1)] |= side.stop < size
        self.rows = rows
        self.cells = Cells(
            shape,
            spacing,
            *jumps_of(rows, shape),
            *binned(rows),
            own.ravel(),
            (foreign | others).ravel(),
            rim.ravel(),
            filters.distance(own.ravel(), shape, spacing),
            filters.distance(others.ravel(), shape, spacing),
        )
        self.mask = self.odds = own.ravel().astype(np.float32)

    def refine(
        self, mask: np.ndarray, rounds: int, *, fresh: bool = False, prior: np.ndarray | None = None
    ) -> "View":
        mask = (mask.ravel() | self.cells.own).astype(np.float32)
        prior = np.zeros_like(mask) if prior is None else prior.ravel().astype(np.float32)
        self.mask, self.odds, self.gain = refine(
            self.cells, mask, prior, self.weights, rounds, fresh
        )
        return self

    def blur(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """`values`, in the window's shape, smoothed by `sigma` cells."""
        flat = values.ravel().astype(np.float32)
        smooth = filters.blur(flat, self.cells.shape, float(sigma), self.cells.spacing)
        return smooth.reshape(self.window.shape)

    @property
    def values(self) -> np.ndarray:
        """From -1 outside the object to 1 inside, with a smooth surface at 0."""
        return 2 * self.blur(self.mask, 0.48) - 1

    @property
    def claim(self) -> np.ndarray:
        return self.blur(self.gain.clip(-6, 6), 0.7)

    @property
    def radius(self) -> float:
        """The physical radius of the ball that is as large as the object."""
        return radius_of(self.mask, self.cells.shape) * self.unit

    @property
    def bounds(self) -> Box:
        """The voxels round the object."""
        return self.window.voxels(boxes.bounds(self.mask.reshape(self.window.shape)))
