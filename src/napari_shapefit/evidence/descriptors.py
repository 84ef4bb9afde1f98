"""The size, shape and looks of an object, as a few numbers that can be compared with another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import ball_radius
from ..core.fit import Patch
from ..core.kernel import kernel
from ..core.volume import Volume
from ..core.window import Window
from . import filters
from .filters import Shape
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
    def of(cls, volume: Volume, part: Box | None = None) -> Looks:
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

    grid, steps = (1, *window.shape)[-3:], np.array([1, *window.spacing / window.side])[-3:]
    values, flat = looks.on(window).reshape(-1, inside.size), inside.ravel()
    size, moments, reach, surface = _extent(flat, grid, steps)
    axes = np.sqrt(np.linalg.eigvalsh(moments[-ndim:, -ndim:]) * (ndim + 2))
    depth, *of_values = _values(values, flat, grid, steps, radius / window.side + 1)
    cut = any(
        s.start == 0 or s.stop == w.stop
        for s, w in zip(mask.box, image, strict=True)
        if w.stop > THIN
    )
    lengths = radius, depth * window.side, (reach + 0.5) * window.side
    fill = ball_radius(size, ndim) ** ndim / axes.prod()
    compactness = ndim * size / max(radius / window.side * surface, 1e-9)
    return Descriptor(*np.array([*lengths, axes[-1] / axes[0], fill, compactness, cut]), *of_values)


@kernel
def _extent(inside: np.ndarray, shape: Shape, steps: np.ndarray) -> tuple:
    """A mask's size, second moments, reach from its centre, and surface."""
    places, size = np.empty((3, len(inside))), 0
    soft, strides = np.zeros(len(inside), np.float32), filters.strides_of(shape)
    for i in range(len(inside)):
        if inside[i]:
            for axis in range(3):
                places[axis, size] = i // strides[axis] % shape[axis] * steps[axis]
            soft[i], size = 1, size + 1
    centre, moments = _moments(places, np.arange(size))
    squares, reach = np.zeros(len(inside)), 0.0
    for i in range(size):
        z, y, x = places[0, i] - centre[0], places[1, i] - centre[1], places[2, i] - centre[2]
        reach = max(reach, z * z + y * y + x * x)
    soft, links = filters.blur(soft, shape, 0.8, steps), filters.links_of(shape)
    for axis, stride in enumerate(strides):
        moments[axis, axis] += steps[axis] ** 2 / 12  # of one block
        for i in range(len(inside)):
            ahead, behind = int(links[axis, i]), int(i >= stride and links[axis, i - stride])
            rise = soft[i + ahead * stride] - soft[i - behind * stride]
            squares[i] += (rise / (max(ahead + behind, 1) * steps[axis])) ** 2
    surface = 0.0
    for square in squares:
        surface += np.sqrt(square)
    return size, moments, np.sqrt(reach), surface


@kernel
def _values(
    values: np.ndarray, inside: np.ndarray, shape: Shape, steps: np.ndarray, deepest: float
) -> tuple:
    """A mask's depth up to `deepest`, and the fields of its `Descriptor` from `inside` on."""
    depths, away = filters.distance(~inside, shape, steps), filters.distance(inside, shape, steps)
    depth = min(depths.max(), deepest)
    chosen, counts = np.empty((3, len(inside)), np.int64), np.zeros(3, np.int64)
    for i in range(len(inside)):
        near = 0 < away[i] <= max(_BAND * depth, 1.01)
        for part, member in enumerate((inside[i], depths[i] > depth / 2, near)):
            chosen[part, counts[part]] = i
            counts[part] += member
    exact, outer = values.astype(np.float64), 2 if counts[2] else 0
    mean, spread = _moments(exact, chosen[0, : counts[0]])
    core = _moments(exact, chosen[1, : counts[1]])[0]
    about, spread_about = _moments(exact, chosen[outer, : counts[outer]])

    smooth, links = filters.blur_rows(values, shape, 0.7, steps), filters.links_of(shape)
    jump, evenness = np.zeros(len(values)), np.zeros(len(values))
    for c in range(len(values)):
        faces, total, squares = 1e-30, 0.0, 0.0
        for axis, stride in enumerate(filters.strides_of(shape)):
            for i in range(len(inside) - stride):
                if links[axis, i] and inside[i] != inside[i + stride]:
                    step = (smooth[c, i] - smooth[c, i + stride]) * (1 if inside[i] else -1)
                    faces, total, squares = faces + 1, total + step, squares + step**2
        jump[c], evenness[c] = total / faces, total / faces / np.sqrt(squares / faces + 1e-12)
    return depth, mean, core, about, jump, evenness, spread, spread_about


@kernel
def _moments(values: np.ndarray, chosen: np.ndarray) -> tuple:
    """The mean and the covariance of the `chosen` columns."""
    mean, covariance = np.zeros(len(values)), np.zeros((len(values), len(values)))
    for a in range(len(values)):
        for i in chosen:
            mean[a] += values[a, i] / len(chosen)
        for b in range(a + 1):
            total = 0.0
            for i in chosen:
                total += (values[a, i] - mean[a]) * (values[b, i] - mean[b])
            covariance[a, b] = covariance[b, a] = total / len(chosen)
    return mean, covariance
