"""A grid to paint generated scenes on, and the random shapes and textures to paint with."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy import ndimage as ndi

from napari_shapefit.core import boxes
from napari_shapefit.core.boxes import Box
from napari_shapefit.evidence import filters

_SCALES = 0.5 * 1.5 ** np.arange(10)  # of the stored noise, in voxels
_PERIOD = {2: 1024, 3: 160}


def scale(rng: np.random.Generator, low: float, high: float) -> float:
    """Between the two, with each order of magnitude as likely."""
    return float(low * (high / low) ** rng.random())


@cache
def _noise(ndim: int, level: int) -> np.ndarray:
    """Periodic, with a deviation of 1."""
    white = np.random.default_rng(level).standard_normal((_PERIOD[ndim],) * ndim, np.float32)
    smooth = fft.irfftn(ndi.fourier_gaussian(fft.rfftn(white), _SCALES[level], len(white)))
    smooth = (smooth - smooth.mean()) / smooth.std()
    return np.pad(smooth, [(0, 0)] + [(0, _PERIOD[ndim])] * (ndim - 1), "wrap")


class Shape(NamedTuple):
    box: Box
    depth: np.ndarray  # in the box: roughly the distance from the surface, positive inside

    def grown(self, width: float | np.ndarray) -> Shape:
        return Shape(self.box, self.depth + width)

    @property
    def inward(self) -> np.ndarray:
        """From 0 at the surface to 1 at the deepest point."""
        return self.depth.clip(0) / max(self.depth.max(), 1)

    @property
    def surface(self) -> np.ndarray:
        """The voxels (n, ndim) on it, counted from the corner of the box."""
        return np.argwhere(abs(self.depth) < 0.6)


def distance(sources: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    grid, steps = (1, *sources.shape)[-3:], np.array([1, *spacing])[-3:]
    return filters.distance(sources.ravel(), grid, steps).reshape(sources.shape)


class Canvas:
    """Lengths are in the side of a voxel along the last axis.

    In the first channel, the ground has the value 0 and the main object the value 1. So amplitudes
    are shares of that object's contrast.
    """

    def __init__(self, rng: np.random.Generator, ndim: int, channels: int | None = None) -> None:
        self.rng, self.ndim = rng, ndim
        flat = ndim == 2
        slab = self.scale(1.3, 2.5 if flat else 7) if self.chance(0.05 if flat else 0.45) else 1.0
        self.layers = min(int(slab / 1.3 + 0.3), 3)  # of the canvas in a slice of the image
        self.spacing = np.array([slab / self.layers, 1, 1][:ndim])

        # Of the main object.
        draw = rng.random()
        self.radius = 3 + 42 * draw**1.7 if flat else (4 + 15 * draw**0.7) * slab**0.4
        if not flat and self.chance(0.2):  # wider than the first windows of a search
            self.radius = self.between(18, 29) * slab**0.3
        sides = self.radius * self.between(3.5, 12 if flat else 8) * rng.uniform(0.8, 1.2, ndim)
        shape = sides.clip(36, 300) if flat else sides.clip(26, 80 * slab**0.3)
        if not flat and self.chance(0.1):
            shape[0] = self.radius * self.between(0.8, 3)
        shape[0] = max(shape[0] // slab, 3) * self.layers
        shape = shape.astype(int)
        self.box, self.size = boxes.whole(shape), shape * self.spacing
        off = 0.45 if self.chance(0.15) else 0.08
        self.centre = self.size * rng.uniform(0.5 - off, 0.5 + off, ndim)

        self.image = np.zeros((channels or (2 if self.chance(0.25) else 1), *shape), np.float32)
        self.labels = np.zeros(shape, np.uint8)
        self.core = np.zeros(shape, bool)  # a dead or hollow middle, which a user may take out
        self.one = np.array([1.0, 0.0][: len(self.image)])
        self.plain = self.chance(0.25 if flat else 0.13)  # without textures, like a phantom
        self._tint = self.scale(0.05, 0.8)
        self._range = -0.6, self.between(0.3, 0.7)
        if self.chance(0.55):
            self._range = -self.scale(0.2, 2), self.scale(0.8, 4.5)

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def scale(self, low: float, high: float) -> float:
        return scale(self.rng, low, high)

    def direction(self) -> np.ndarray:
        vector = self.rng.normal(size=self.ndim)
        return vector / np.linalg.norm(vector)

    def value(self, first: float) -> np.ndarray:
        """One for each channel, of which the second is random."""
        return np.array([first, self._tint * self.rng.normal()][: len(self.image)])

    def any_value(self) -> np.ndarray:
        """Of the other tissue in this scene."""
        return self.value(self.between(*self._range))

    def textured(self, box: Box, value: np.ndarray, most: float) -> np.ndarray:
        if self.plain:
            return self.column(value)
        grain = self.noise(box, self.scale(0.6, max(self.radius / 2, 1)))
        return (
            self.column(value)
            + self.column(self.value(1) * most * self.rng.random() ** 1.5) * grain
        )

    def noise(self, box: Box, scale: float) -> np.ndarray:
        """Smooth over about `scale`, with a deviation of 1."""
        stored = _noise(self.ndim, int(np.abs(np.log(_SCALES / scale)).argmin()))
        first, *rest = boxes.shape(box)
        start = self.rng.integers(len(stored), size=self.ndim)
        layers = (start[0] + np.arange(first) * self.spacing[0]).astype(int) % len(stored)
        part = stored[layers, *(slice(a, a + n) for a, n in zip(start[1:], rest, strict=True))]
        return part * np.float32(self.rng.choice([-1, 1]))

    def along(self, box: Box, centre: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The coordinate of each voxel on an axis through `centre`."""
        axes = zip(np.ogrid[box], self.spacing, centre, direction, strict=True)
        return sum(((x * step - c) * d).astype(np.float32) for x, step, c, d in axes)

    def around(self, centre: np.ndarray, reach: float) -> Box:
        middle = boxes.around(np.round(centre / self.spacing)[None])
        return boxes.padded(middle, reach / self.spacing, self.box)

    def frame(self) -> np.ndarray:
        """Orthogonal axes, which are sometimes the grid's."""
        if self.chance(0.12):
            return np.eye(self.ndim)[self.rng.permutation(self.ndim)]
        return np.linalg.qr(self.rng.normal(size=(self.ndim, self.ndim)))[0]

    def blob(
        self,
        centre: np.ndarray,
        radius: float,
        rough: float,
        stretch: float,
        box: Box | None = None,
    ) -> Shape:
        """An ellipsoid with bumps of about `rough` radii, whose axes' logs spread by `stretch`."""
        logs = self.rng.normal(0, stretch, self.ndim).clip(-0.9, 0.9)
        radii = radius * np.exp(logs - logs.mean())
        box = box or self.around(centre, radii.max() * (1.1 + 2 * rough) + 2)
        axes = zip(self.frame(), radii, strict=True)
        away = np.sqrt(sum(self.along(box, centre, axis / r) ** 2 for axis, r in axes))
        if rough:
            away += rough * self.noise(box, radius * self.scale(0.35, 0.8))
        return Shape(box, (1 - away) * float(np.sqrt(radius * radii.min())))

    def exact(self, shape: Shape) -> Shape:
        """With true distances away from the surface."""
        inside = shape.depth > 0
        into, out = distance(~inside, self.spacing), distance(inside, self.spacing)
        depth = into - out - (inside - np.float32(0.5))
        return Shape(shape.box, np.where(np.abs(depth) < 1, shape.depth.clip(-1, 1), depth))

    def bent(self, shape: Shape, amount: float) -> Shape:
        """Sheared along each axis in turn, by a smooth field of about `amount` radii."""
        depth = shape.depth
        for axis, size in enumerate(depth.shape):
            shift = self.noise(shape.box, self.radius * self.scale(0.5, 1)).take([0], axis)
            shift = (shift - shift.mean()) * (amount * self.radius / self.spacing[axis])
            place = np.indices(depth.shape, np.float32, sparse=True)[axis] + shift
            share, below = np.modf(place.clip(0, size - 1.001).astype(np.float32))
            lower, upper = (np.take_along_axis(depth, below.astype(int) + k, axis) for k in (0, 1))
            depth = lower + share * (upper - lower)
        return Shape(shape.box, depth)

    def paint(
        self, shape: Shape, value: np.ndarray, label: int | None = 0, soft: float = 0.0
    ) -> None:
        """`value` has a row for each channel. The edge is a voxel wide, plus `soft`."""
        cover = np.clip(shape.depth * (1 / (1 + soft)) + 0.5, 0, 1)
        part = self.image[:, *shape.box]
        part += cover * (self.column(value) - part)
        if label is not None:
            self.labels[shape.box][shape.depth > 0] = label

    def column(self, value: np.ndarray) -> np.ndarray:
        """One value per channel, shaped to go with an image."""
        return value.astype(np.float32).reshape(-1, *[1] * self.ndim) if value.ndim == 1 else value
