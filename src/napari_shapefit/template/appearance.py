"""What a template's structures look like, in the template's own frame.

A mean image finds the object, and a network then tells its regions apart.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.field import Field, blurred, floats, transformed
from ..core.kernel import kernel
from ..evidence.likelihood import log_odds
from ..nn import unet

WINDOW_POINTS = {2: 7000, 3: 40_000}  # at most, in the network's window
# Of the window round the structures, in radii: the least, and the most if points are to spare.
MARGIN, WIDEST_MARGIN = {2: 0.4, 3: 0.3}, 0.8
BLOCK = 8  # the window's sides are multiples of it, so that the network can halve them
_RANKS = np.linspace(-1.7, 1.7, 33)  # of the quantiles; evenly spread ranks have variance 1


@dataclass(frozen=True, eq=False)
class Appearance:
    prior: Field  # each structure's blurred mask, on the network's window
    mean: np.ndarray  # (channels, *window) the examples' standardised image
    weights: tuple[np.ndarray, ...]

    def probabilities(self, image: Field, pose: np.ndarray, placed: bool = True) -> Field:
        """Each region's probability on the window, with the template at `pose` in `image`.

        Unless the template is known to be well `placed`, the network is not shown where it lies.
        """
        values = image.at(transformed(pose, self.prior.points()))
        inputs = network_input(values, self.prior, placed)
        return self.prior.with_values(unet.probabilities(self.weights, inputs))

    def mirrored(self, width: float) -> Appearance:
        """For the template whose last coordinate x has become `width` - x."""
        origin, step = self.prior.origin.copy(), self.prior.step.copy()
        origin[-1], step[-1] = width - origin[-1], -step[-1]
        return replace(self, prior=Field(self.prior.values, origin, step))


def near_structures(prior: Field) -> np.ndarray:
    """The window's grid points in and near the structures."""
    return prior.values.max(0) >= 0.02 * prior.values.max()


def channel_weights(mean: np.ndarray, prior: Field) -> np.ndarray:
    """Shares that follow how much of each channel outlasts averaging and smoothing.

    A channel of noise must count for little, or its chance correlations outweigh a small
    structure's.
    """
    shared = np.square(blurred(mean, 1.5)[:, near_structures(prior)].var(1)) + np.float32(1e-12)
    return shared / shared.sum()


def standardised(values: np.ndarray, prior: Field) -> np.ndarray:
    """Intensities relative to those in and near the structures, whatever the scanner's scale."""
    close = values[:, near_structures(prior)]
    column = (-1,) + (1,) * len(prior.shape)
    mean, deviation = close.mean(1).reshape(column), close.std(1).reshape(column)
    return np.clip((values - mean) / np.maximum(deviation, np.float32(1e-30)), -4, 4)


def quantiles(values: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced, from the least to the greatest of a sample of flat `values`."""
    sample = np.sort(values[:: (len(values) // 3000) | 1])
    return sample[np.linspace(0, len(sample) - 1, count).astype(int)]


def remapped(values: np.ndarray, knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`np.interp`, several times faster for a few knots. Equal knots must have equal levels."""
    return _ramps(floats(values).ravel(), floats(knots), floats(levels)).reshape(values.shape)


@kernel
def _ramps(values: np.ndarray, knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    result = np.full(len(values), levels[0], np.float32)
    for k in range(len(knots) - 1):
        start, length, rise = knots[k], knots[k + 1] - knots[k], levels[k + 1] - levels[k]
        if length > 1e-30:
            for i in range(len(values)):
                result[i] += rise * (min(max(values[i] - start, np.float32(0)), length) / length)
    return result


def ranks(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each channel's ranks among the grid points `among`, with mean 0 and variance 1.

    They show a faint edge even where air, bone or a coil's glare takes up most of the range.
    """
    result = np.empty_like(values)
    for row, channel in zip(result, values, strict=True):
        knots, ties = np.unique(quantiles(channel[among], len(_RANKS)), return_inverse=True)
        row[...] = remapped(channel, knots, np.bincount(ties, _RANKS) / np.bincount(ties))
    return result


def _odds(ranked: np.ndarray, prior: Field, near: np.ndarray) -> np.ndarray:
    """For each structure, half the log-odds of the ranks within its prior against those round it.

    They show how the structure looks in this image, however it looked in the examples.
    """
    rows = blurred(ranked, 0.6).reshape(len(ranked), 1, -1) / np.float32(2 * _RANKS[-1] + 0.01)
    rows += np.float32(0.5)
    result = np.empty_like(prior.values)
    for odds, share in zip(result, prior.values, strict=True):
        inside = share.ravel() / max(share.max(), np.float32(1e-30))
        weights = inside * np.square(inside), near.ravel() * (1 - inside) * np.square(1 - inside)
        odds.ravel()[:] = sum(log_odds(row, *weights) for row in rows) / (2 * len(rows) ** 0.5)
    return result


def network_input(values: np.ndarray, prior: Field, placed: bool) -> np.ndarray:
    """The standardised channels, their ranks, the prior from -1 to 1, and the odds.

    The last two are zero unless `placed`: with them, the network sees an object at any pose.
    """
    near = near_structures(prior)
    ranked = ranks(values, near)
    told = (2 * prior.values - 1, _odds(ranked, prior, near)) if placed else [0 * prior.values] * 2
    return np.concatenate([standardised(values, prior), ranked, *told], dtype=np.float32)


def prior_of(distances: Field, radius: float, voxel: float) -> Field:
    """The prior, on a grid no finer than a `voxel`, from the regions' signed `distances`."""
    ndim = len(distances.shape)
    points = distances.points()[:, distances.values[0] < 0]
    low, high = points.min(1), points.max(1)
    for margin in np.linspace(WIDEST_MARGIN, MARGIN[ndim], 6):
        extent = high - low + 2 * margin * radius
        if np.prod(extent / voxel) < WINDOW_POINTS[ndim]:
            break
    step = max(voxel, (np.prod(extent) / WINDOW_POINTS[ndim]) ** (1 / ndim))
    shape = np.maximum(np.round(extent / step / BLOCK), 2).astype(int) * BLOCK
    origin = (low + high - (shape - 1) * step) / 2
    grid = distances.on(origin, np.full(ndim, step), shape.tolist())
    return grid.with_values(grid.values[1:] > 0).blurred(0.12 * radius)
