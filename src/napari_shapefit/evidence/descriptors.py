"""The size, shape and looks of an object, as a few numbers that can be compared with another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import ball_radius
from ..core.field import floats
from ..core.fit import Patch
from ..core.volume import Volume
from ..core.window import Window
from . import filters
from .reading import roughness
from .settings import THIN

_SAMPLE = {2: (512, 3), 3: (64, 2)}  # the side of the boxes that show an image's range; per axis
_BRIGHTEST = 1000  # times that range
_BLOCKS = {2: 2500, 3: 12_000}  # at most, round one object
_BAND = 0.6  # the width of an object's surroundings, as a share of its thickness


class Descriptor(NamedTuple):
    """Of one object or, with a leading axis, of several. Values are as `Looks` gives them."""

    radius: np.ndarray  # of the ball that is as large
    thickness: np.ndarray  # the radius of the largest ball that fits inside
    reach: np.ndarray  # from the centre to the farthest voxel
    elongation: np.ndarray  # the ratio of the longest principal axis to the shortest
    fill: np.ndarray  # its size over that of the ellipsoid with the same second moments
    compactness: np.ndarray  # the surface of that ball over its own
    cut: np.ndarray  # 1 if the image's border cuts it, else 0
    inside: np.ndarray  # the mean of each value
    core: np.ndarray  # the same in its deeper half
    round_about: np.ndarray  # their mean in its surroundings
    jump: np.ndarray  # their mean change across the outline, inwards
    evenness: np.ndarray  # that mean over the change's root mean square, from -1 to 1
    spread: np.ndarray  # the covariance of the values inside
    spread_about: np.ndarray  # and in its surroundings


AXES = (1,) * 7 + (2,) * 5 + (3,) * 2  # of each field, when stacked


def stacked(descriptors: Sequence[Descriptor]) -> Descriptor:
    return Descriptor(*map(np.array, zip(*descriptors, strict=True)))


@dataclass(frozen=True, eq=False)
class Looks:
    """An image's channels and its roughness, in units that do not change with its exposure."""

    volume: Volume
    median: np.ndarray  # of each channel
    extent: np.ndarray  # of each channel's usual range

    @classmethod
    def of(cls, volume: Volume, part: Box | None = None) -> "Looks":
        """The range is that of a few boxes spread over the image, or over a `part` of it."""
        (side, count), part = _SAMPLE[volume.ndim], part or boxes.whole(volume.shape)
        starts = [
            s.start + np.linspace(0, max(n - side, 0), min(-(-n // side), count)).astype(int)
            for s, n in zip(part, boxes.shape(part), strict=True)
        ]
        samples = []
        for corner in product(*starts):
            box = boxes.intersection(boxes.between(corner, np.add(corner, side)), part)
            with np.errstate(all="ignore"):
                means = Window.over(box, volume.spacing, 70_000).mean(volume.read(box))
            samples.append(means.reshape(len(means), -1))
        values = np.hstack(samples)
        values = values[:, np.isfinite(values).all(0)]
        values = values if values.size else np.zeros((len(values), 1))
        low, median, high = np.quantile(values, [0.002, 0.5, 0.998], 1)
        extent = np.where(high > low, high - low, np.ptp(values, 1))
        return cls(volume, median, np.where(extent > 0, extent, 1))

    def on(self, window: Window) -> np.ndarray:
        """(channels + 1, *window.shape). Missing data counts as the image's median."""
        column, voxels = (-1, *[1] * self.volume.ndim), self.volume.read(window.box)
        with np.errstate(all="ignore"):
            means = window.mean(voxels) - self.median.reshape(column)
            rough = roughness(voxels, window) / np.sqrt(2 * self.volume.ndim * self.extent.sum())
            values = np.concatenate([means / self.extent.reshape(column), rough], dtype=np.float32)
        return np.where(np.isfinite(values), values.clip(-_BRIGHTEST, _BRIGHTEST), np.float32(0))


def describe(looks: Looks, mask: Patch) -> Descriptor:
    """Of a mask that is not empty, in the smallest box round it."""
    spacing, image = looks.volume.spacing, boxes.whole(looks.volume.shape)
    ndim = len(spacing)
    radius = ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), ndim)
    box = boxes.padded(mask.box, _BAND * radius / spacing + 1, image)
    window = Window.over(box, spacing, _BLOCKS[ndim])
    shares = window.mean(mask.on(box))
    inside = shares >= min(0.5, shares.max())

    places = np.argwhere(inside) * window.spacing
    places -= places.mean(0)
    moments = places.T @ places / len(places) + np.diag(window.spacing**2 / 12)
    axes = np.sqrt(np.linalg.eigvalsh(moments) * (ndim + 2))
    fill = ball_radius(len(places) * window.spacing.prod(), ndim) ** ndim / axes.prod()

    grid, steps = (1, *window.shape)[-3:], np.array([1, *window.spacing / window.side])[-3:]
    flat, values = inside.ravel(), looks.on(window).reshape(-1, inside.size)
    depth = np.minimum(filters.distance(~flat, grid, steps), radius / window.side + 1)
    away = filters.distance(flat, grid, steps)
    about = ~flat & (away <= max(_BAND * depth.max(), 1.01))
    about = about if about.any() else flat
    smooth = filters.blur_rows(values, grid, 0.7, steps).reshape(-1, *window.shape)
    jumps = _jumps(smooth, inside)
    slopes = _slopes(filters.blur(floats(flat), grid, 0.8, steps).reshape(window.shape), window)
    sides = zip(mask.box, image, strict=True)
    return Descriptor(
        radius=np.array(radius),
        thickness=depth.max() * window.side,
        reach=np.sqrt(np.square(places).sum(1).max()) + window.side / 2,
        elongation=axes[-1] / axes[0],
        fill=fill,
        compactness=np.array(ndim * len(places) / max(radius * slopes.sum(), 1e-9)),
        cut=np.array(
            any(s.start == 0 or s.stop == w.stop for s, w in sides if w.stop > THIN), float
        ),
        inside=values[:, flat].mean(1),
        core=values[:, depth > depth.max() / 2].mean(1),
        round_about=values[:, about].mean(1),
        jump=jumps.mean(1),
        evenness=jumps.mean(1) / np.sqrt(np.square(jumps).mean(1) + 1e-12),
        spread=np.cov(values[:, flat], bias=True),
        spread_about=np.cov(values[:, about], bias=True),
    )


def _slopes(values: np.ndarray, window: Window) -> np.ndarray:
    """The length of the gradient. For a mask, its sum measures the surface."""
    axes = [axis for axis, n in enumerate(window.shape) if n > 1]
    squares = [np.gradient(values, window.spacing[axis], axis=axis) ** 2 for axis in axes]
    return np.sqrt(np.sum(squares, 0))


def _jumps(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(values, faces): the change across each face of the outline, inwards."""
    found = []
    for axis in range(inside.ndim):
        signs = np.diff(inside.view(np.int8), axis=axis)
        found.append(np.diff(values, axis=axis + 1)[:, signs != 0] * signs[signs != 0])
    jumps = np.hstack(found)
    return jumps if jumps.size else np.zeros((len(values), 1))
