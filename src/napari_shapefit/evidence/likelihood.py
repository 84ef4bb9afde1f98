"""How likely each value is in a region, from smoothed histograms."""

import numpy as np

from ..core.kernel import kernel
from .filters import Shape, blur

BANDWIDTH = 0.027  # as a share of the range of values
_PICKS = np.sort(np.arange(2000) * (5**0.5 - 1) / 2 % 1)
FLOOR = 0.03  # the share of a flat histogram that is added, so that no value is impossible


def _sample(values: np.ndarray) -> np.ndarray:
    """Along the last axis. A fixed stride could match a row's length, and see one column only."""
    size = values.shape[-1]
    return values if size <= len(_PICKS) else values.take((_PICKS * size).astype(int), -1)


@kernel
def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The range of a `_sample` without its lowest and its highest half per cent."""
    size, count = len(values), min(len(values), len(_PICKS))
    last = count // 200
    lowest = np.full((2, last + 1), np.inf)  # of the values and of their negatives, in order
    for i in range(count):
        for side in range(2):
            value, place = (
                (1 - 2 * side) * values[i if size == count else int(_PICKS[i] * size)],
                last,
            )
            if value < lowest[side, last]:
                while place and value < lowest[side, place - 1]:
                    lowest[side, place] = lowest[side, place - 1]
                    place -= 1
                lowest[side, place] = value
    return lowest[0, last], -lowest[1, last]


@kernel
def extremes(values: np.ndarray) -> tuple[float, float]:
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    return low, high


@kernel
def _clipped(channels: np.ndarray) -> np.ndarray:
    rows = np.empty(channels.shape, np.float32)
    for c in range(len(channels)):
        low, high = usual_range(channels[c])
        if high - low < 1e-6:  # all the contrast is in the outliers
            low, high = extremes(channels[c])
        length = max(high - low, 1e-6)
        for i in range(channels.shape[1]):
            rows[c, i] = min(max((channels[c, i] - low) / length, 0.0), 1.0)
    return rows


def features(channels: np.ndarray) -> np.ndarray:
    """(channels, blocks) as one or two rows from 0 to 1, with outliers clipped.

    More than two channels give way to their first two principal components.
    """
    rows = _clipped(np.ascontiguousarray(channels, float))
    if len(rows) > 2:
        centred = _sample(rows).astype(float)
        centred -= centred.mean(1, keepdims=True)
        axes = np.linalg.eigh(centred @ centred.T)[1][:, :-3:-1]
        rows = axes.T.astype(np.float32) @ rows
        rows -= rows.min(1, keepdims=True)
        rows /= max(rows.max(), 1e-6)
    return rows


@kernel
def binned(rows: np.ndarray) -> tuple[np.ndarray, Shape]:
    """The bin of each block of `features`, and the shape of the histogram."""
    top = 63 if len(rows) == 1 else 31
    bins = np.zeros(rows.shape[1], np.uint16)
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            bins[i] = bins[i] * (top + 1) + int(rows[row, i] * top + 0.5)
    return bins, (1, 1 if len(rows) == 1 else top + 1, top + 1)


@kernel
def density(bins: np.ndarray, weights: np.ndarray, shape: Shape) -> np.ndarray:
    """The smoothed histogram of `bins`, flat, and summing to 1 unless all weights are 0."""
    counts = np.zeros(shape[1] * shape[2], np.float32)
    for i in range(len(bins)):
        if weights[i]:
            counts[bins[i]] += weights[i]
    counts = blur(counts, shape, BANDWIDTH * shape[2], np.ones(3))
    total = 1e-20
    for count in counts:
        total += count
    for b in range(len(counts)):
        counts[b] /= total
    return counts


@kernel
def log_odds(rows: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """How much likelier each block's value is under the weights `inside` than under `outside`."""
    bins, shape = binned(rows)
    table, against = density(bins, inside, shape), density(bins, outside, shape)
    floor = FLOOR / len(table)
    for b in range(len(table)):
        table[b] = np.log((table[b] + floor) / (against[b] + floor))
    result = np.empty(len(bins), np.float32)
    for i in range(len(bins)):
        result[i] = table[bins[i]]
    return result


def log_likelihoods(image: np.ndarray, regions: np.ndarray, count: int) -> np.ndarray:
    """(count, *regions' shape): the log-likelihood of each voxel's value in each region.

    `image` is (channels, *regions' shape). Voxels of regions below 0 are not learnt from.
    """
    bins, shape = binned(features(image.reshape(len(image), -1).astype(np.float32)))
    tables = [density(bins, (regions == k).astype(np.float32).ravel(), shape) for k in range(count)]
    return np.log(np.array(tables) + FLOOR / len(tables[0]))[:, bins.reshape(regions.shape)]
