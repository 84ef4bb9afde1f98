"""The arithmetic of a convolutional network.

Feature maps are flat, (channels, length). Each axis has one extra block of zeros, which pads both
its ends, so a convolution is a sum of shifted copies and one kernel serves 2D and 3D.
"""

from typing import NamedTuple

import numpy as np

from ..core.kernel import kernel
from .simd import LANES, load, multiply_add, repeated, store, total

LEAK = 0.1
_BATCH = 3 * LANES  # blocks that are summed at a time
_TILE = 32 * _BATCH  # blocks that stay in the cache


class Layout(NamedTuple):
    """Where the blocks of a grid lie in a flat feature map. A 2D grid is one slice."""

    rows: np.ndarray  # (slices, rows): where each row starts
    width: int  # of a row
    shifts: np.ndarray  # of the taps, from the first
    computed: int  # places from the first block on, in whole batches
    valid: np.ndarray  # for each place, 1 at a block and 0 at the padding


@kernel
def layout_of(slices: int, height: int, width: int, ndim: int) -> Layout:
    row, plane = width + 1, (width + 1) * (height + 1) * (ndim - 2)
    start, span = plane + row + 1, max(slices * plane, height * row)
    rows, shifts = np.empty((slices, height), np.int64), np.empty(3**ndim, np.int64)
    valid = np.zeros(3 * start + span + _BATCH, np.float32)
    for z in range(slices):
        for y in range(height):
            rows[z, y] = start + z * plane + y * row
            valid[rows[z, y] : rows[z, y] + width].fill(1)
    for tap in range(len(shifts)):
        shifts[tap] = tap // 9 * plane + tap // 3 % 3 * row + tap % 3
    return Layout(rows, width, shifts, -(-span // _BATCH) * _BATCH, valid)


@kernel
def halved(layout: Layout) -> Layout:
    slices, height = layout.rows.shape
    ndim = 2 if len(layout.shifts) == 9 else 3
    return layout_of((slices + 1) // 2, (height + 1) // 2, (layout.width + 1) // 2, ndim)


@kernel
def copy_blocks(layout: Layout, blocks: np.ndarray, flat: np.ndarray, to_flat: bool) -> None:
    """Between (channels, blocks) without padding and a flat feature map."""
    for c in range(len(flat)):
        for r, start in enumerate(layout.rows.ravel()):
            plain, padded = blocks[c, r * layout.width :], flat[c, start:]
            source, target = (plain, padded) if to_flat else (padded, plain)
            for x in range(layout.width):
                target[x] = source[x]


@kernel
def rectify(layout: Layout, flat: np.ndarray, signs: np.ndarray) -> None:
    """Damp the values where `signs` is not positive, and zero the padding."""
    valid = layout.valid
    slopes = np.empty(len(valid), np.float32)  # apart, as `signs` may be `flat`
    for c in range(len(flat)):
        for i in range(len(valid)):
            slopes[i] = valid[i] * (np.float32(1) if signs[c, i] > 0 else np.float32(LEAK))
        for i in range(len(valid)):
            flat[c, i] *= slopes[i]


@kernel
def pooled(layout: Layout, half: Layout, fine: np.ndarray, share: np.float32) -> np.ndarray:
    """`share` times the sum of each group of two blocks a side."""
    coarse = np.zeros((len(fine), len(half.valid)), np.float32)
    for c in range(len(fine)):
        for z in range(layout.rows.shape[0]):
            for y in range(layout.rows.shape[1]):
                row, sums = fine[c, layout.rows[z, y] :], coarse[c, half.rows[z // 2, y // 2] :]
                for x in range(layout.width // 2):
                    sums[x] += share * (row[2 * x] + row[2 * x + 1])
                if layout.width % 2:
                    sums[half.width - 1] += share * row[layout.width - 1]
    return coarse


@kernel
def plus_doubled(
    layout: Layout, half: Layout, fine: np.ndarray, coarse: np.ndarray, share: np.float32
) -> np.ndarray:
    """`fine` plus the transpose of `pooled`."""
    result = fine.copy()
    for c in range(len(fine)):
        for z in range(layout.rows.shape[0]):
            for y in range(layout.rows.shape[1]):
                row, added = result[c, layout.rows[z, y] :], coarse[c, half.rows[z // 2, y // 2] :]
                for x in range(layout.width):
                    row[x] += share * added[x >> 1]
    return result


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
def convolved(layout: Layout, inputs: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """By `weight` (outputs, inputs * taps + 1), whose last column is the bias.

    It sums three vectors of four output channels at a time.
    """
    shifts, start, count = layout.shifts, layout.rows[0, 0], layout.computed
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
def correlated(layout: Layout, inputs: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The gradient of the weight that `convolved` the inputs, given that of its result.

    It sums three taps of four output channels at a time.
    """
    shifts, start, count = layout.shifts, layout.rows[0, 0], layout.computed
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
