"""The arithmetic of a convolutional network.

Feature maps are flat, (channels, length). Each axis has one extra block of zeros, which pads both
its ends, so a convolution is a sum of shifted copies and one kernel serves 2D and 3D.
"""

from functools import lru_cache

import numpy as np

from ..core.kernel import kernel
from .simd import LANES, load, multiply_add, repeated, store, total

LEAK = 0.1
_BATCH = 3 * LANES  # blocks that are summed at a time
_TILE = 32 * _BATCH  # blocks that stay in the cache


class Layout:
    """Where the blocks of a grid lie in a flat feature map."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._padded = shape, tuple(n + 1 for n in shape)
        steps = np.cumprod((1, *self._padded[:0:-1]))[::-1]
        self._start, self._size = int(steps.sum()), int(np.prod(self._padded))
        self._count = -(-int(shape[0] * steps[0]) // _BATCH) * _BATCH
        self.length = 2 * self._start + self._size + _BATCH
        self._shifts = steps @ np.indices((3,) * len(shape)).reshape(len(shape), -1)
        self._steps, self._rows = steps[:-1], np.indices(shape[:-1]).reshape(len(shape) - 1, -1)
        self._valid = self.flat(np.ones((1, *shape), np.float32))[0]

    def blocks(self, flat: np.ndarray) -> np.ndarray:
        grid = flat[:, self._start : self._start + self._size].reshape(-1, *self._padded)
        return grid[:, *(slice(-1),) * len(self.shape)]

    def flat(self, blocks: np.ndarray) -> np.ndarray:
        flat = np.zeros((len(blocks), self.length), np.float32)
        self.blocks(flat)[...] = blocks
        return flat

    def convolved(self, flat: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """By `weight` (outputs, inputs * taps + 1), whose last column is the bias."""
        return _convolve(flat, weight, self._shifts, self._start, self._count)

    def correlated(self, flat: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The gradient of the weight that `convolved` `flat`, given that of its result."""
        return _correlate(flat, change, self._shifts, self._start, self._count)

    def rectify(self, flat: np.ndarray, signs: np.ndarray) -> None:
        """Damp the values where `signs` is not positive, and zero the padding."""
        _rectify(flat, signs, self._valid)

    def pooled(self, flat: np.ndarray, half: "Layout", share: float) -> np.ndarray:
        """`share` times the sum of each group of two blocks a side."""
        result = np.zeros((len(flat), half.length), np.float32)
        _pool(flat, result, *self._paired(half), self.shape[-1], np.float32(share))
        return result

    def plus_doubled(
        self, flat: np.ndarray, coarse: np.ndarray, half: "Layout", share: float
    ) -> np.ndarray:
        """`flat` plus the transpose of `pooled`."""
        result = flat.copy()
        _double(result, coarse, *self._paired(half), self.shape[-1], np.float32(share))
        return result

    def _paired(self, half: "Layout") -> tuple[np.ndarray, np.ndarray]:
        """Where each row starts, and the row of `half` that covers it."""
        return self._start + self._steps @ self._rows, half._start + half._steps @ (self._rows // 2)


layout_of = lru_cache(64)(Layout)


@kernel
def _rectify(values: np.ndarray, signs: np.ndarray, valid: np.ndarray) -> None:
    for c in range(len(values)):
        slopes = np.empty(len(valid), np.float32)  # apart, as `signs` may be `values`
        for i in range(len(valid)):
            slopes[i] = valid[i] * (np.float32(1) if signs[c, i] > 0 else np.float32(LEAK))
        for i in range(len(valid)):
            values[c, i] *= slopes[i]


@kernel
def _pool(
    fine: np.ndarray,
    coarse: np.ndarray,
    rows: np.ndarray,
    halves: np.ndarray,
    width: int,
    share: np.float32,
) -> None:
    for c in range(len(fine)):
        for r in range(len(rows)):
            row, half = rows[r], halves[r]
            for x in range(width // 2):
                pair = fine[c, np.uint64(row + 2 * x)] + fine[c, np.uint64(row + 2 * x + 1)]
                coarse[c, np.uint64(half + x)] += share * pair
            if width % 2:
                coarse[c, half + width // 2] += share * fine[c, row + width - 1]


@kernel
def _double(
    fine: np.ndarray,
    coarse: np.ndarray,
    rows: np.ndarray,
    halves: np.ndarray,
    width: int,
    share: np.float32,
) -> None:
    for c in range(len(fine)):
        for r in range(len(rows)):
            row, half = rows[r], halves[r]
            for x in range(width):
                fine[c, np.uint64(row + x)] += share * coarse[c, np.uint64(half + (x >> 1))]


@kernel
def _three(values: np.ndarray, at: int, step: int) -> tuple:
    return load(values, at), load(values, at + step), load(values, at + 2 * step)


@kernel
def _plus(sums: tuple, factor: tuple, x: tuple) -> tuple:
    first, second = multiply_add(factor, x[0], sums[0]), multiply_add(factor, x[1], sums[1])
    return first, second, multiply_add(factor, x[2], sums[2])


@kernel
def _all(value: np.float32) -> tuple:
    return repeated(value), repeated(value), repeated(value)


@kernel
def _convolve(
    inputs: np.ndarray, weight: np.ndarray, shifts: np.ndarray, start: int, count: int
) -> np.ndarray:
    """Three vectors of four output channels at a time."""
    length, taps = inputs.shape[1], weight.shape[1] - 1
    result = np.zeros((len(weight), length), np.float32)
    sources = np.empty(taps, np.int64)
    for t in range(taps):
        sources[t] = t // len(shifts) * length + shifts[t % len(shifts)]
    for first in range(0, count, _BATCH):
        for o in range(0, len(weight), 4):
            w0, w1, w2, w3 = weight[o], weight[o + 1], weight[o + 2], weight[o + 3]
            s0, s1, s2, s3 = _all(w0[taps]), _all(w1[taps]), _all(w2[taps]), _all(w3[taps])
            for t in range(taps):
                x = _three(inputs, first + sources[t], LANES)
                s0, s1 = _plus(s0, repeated(w0[t]), x), _plus(s1, repeated(w1[t]), x)
                s2, s3 = _plus(s2, repeated(w2[t]), x), _plus(s3, repeated(w3[t]), x)
            for k, sums in enumerate((s0, s1, s2, s3)):
                for part in range(3):
                    store(result, (o + k) * length + start + first + part * LANES, sums[part])
    return result


@kernel
def _correlate(
    inputs: np.ndarray, change: np.ndarray, shifts: np.ndarray, start: int, count: int
) -> np.ndarray:
    """Three taps of four output channels at a time."""
    length, taps = inputs.shape[1], len(inputs) * len(shifts)
    result = np.zeros((len(change), taps + 1), np.float32)
    for first in range(0, count, _TILE):
        for o in range(0, len(change), 4):
            g = o * length + start
            for t in range(0, taps, 3):
                source = t // len(shifts) * length + shifts[t % len(shifts)]
                s0 = s1 = s2 = s3 = _all(np.float32(0))
                for i in range(first, min(first + _TILE, count), LANES):
                    x = _three(inputs, source + i, 1)
                    s0 = _plus(s0, load(change, g + i), x)
                    s1 = _plus(s1, load(change, g + length + i), x)
                    s2 = _plus(s2, load(change, g + 2 * length + i), x)
                    s3 = _plus(s3, load(change, g + 3 * length + i), x)
                for k, sums in enumerate((s0, s1, s2, s3)):
                    result[o + k, t] += total(sums[0])
                    result[o + k, t + 1] += total(sums[1])
                    result[o + k, t + 2] += total(sums[2])
    for o in range(len(change)):
        bias = np.float32(0)
        for i in range(length):
            bias += change[o, i]
        result[o, taps] = bias
    return result
