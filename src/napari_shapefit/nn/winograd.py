"""A convolution by Winograd's minimal filtering (Lavin and Gray 2016), for fixed weights.

The rows and columns are cut into square tiles. Each tile and its border is turned into components,
on which the convolution is a matrix product: 36 products give 4 by 4 blocks, instead of 144. The
slices are convolved directly, so one kernel serves 2D and 3D.

Feature maps are (rows, columns, slices * channels), with a border of zeros. Channels come in
multiples of eight, and the last axis is filled up with zeros to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from ..core.kernel import kernel
from .convolution import LEAK
from .simd import (
    GROUP,
    LANES,
    larger,
    load,
    load_group,
    multiply_add,
    prefetch,
    repeated,
    store,
    store_totals,
)

type Grid = tuple[int, int, int]  # slices, rows and columns

# From three taps to the components, by the side of a tile.
_SPREAD = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
_BATCH = 6  # places whose sums stay in registers
_PLACES = 48  # that are taken at a time, at least; more where the weights are many
_LINE = 16  # values in a line of the cache


class Layer(NamedTuple):
    weights: np.ndarray  # as `packed` gives them
    inputs: int
    outputs: int
    taps: int  # across the slices
    side: int  # of a tile


def packed(weight: np.ndarray, ndim: int, side: int) -> tuple[np.ndarray, int, int]:
    """`weight` in the order in which it is read, and its numbers of inputs and outputs."""
    taps = weight[:, :-1].reshape(len(weight), -1, 3 ** (ndim - 2), 9)
    taps = np.pad(taps, [(0, -len(taps) % 8), (0, -taps.shape[1] % 8), (0, 0), (0, 0)])
    outputs, inputs = taps.shape[:2]
    taps = taps.swapaxes(1, 2).reshape(outputs // 8, 8, -1, GROUP, 9).swapaxes(1, 2)
    spread = np.kron(_SPREAD[side], _SPREAD[side]).astype(np.float32)
    # Not by BLAS, whose rounding depends on its number of threads.
    components = np.einsum("ct,tn->cn", spread, taps.reshape(-1, 9).T.copy())
    bias = np.pad(weight[:, -1], (0, -len(weight) % _LINE))
    return np.append(components, bias), inputs, outputs


@kernel
def zeros(size: int) -> np.ndarray:
    """That start on a line of the cache."""
    values = np.zeros(size + _LINE, np.float32)
    start = -(np.int64(values.ctypes.data) // 4) % _LINE
    return values[start : start + size]


@kernel
def _whole(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@kernel
def zero_maps(grid: Grid, channels: int) -> np.ndarray:
    shape = _whole(grid[1], 4) + 2, _whole(grid[2], 4) + 2, _whole(grid[0] * channels, LANES)
    return zeros(shape[0] * shape[1] * shape[2]).reshape(shape)


@kernel
def _components(count: int, length: int) -> np.ndarray:
    """Rows of an odd number of lines, which do not evict each other from the cache."""
    length = _whole(length, 2 * _LINE) + _LINE
    return zeros(count * length).reshape(count, length)


@kernel
def _clear_border(maps: np.ndarray, grid: Grid) -> None:
    rows, columns, length = maps.shape
    for y in range(rows):
        for x in range(columns):
            if not (0 < y <= grid[1] and 0 < x <= grid[2]):
                for k in range(0, length, LANES):
                    store(maps, (y * columns + x) * length + k, repeated(np.float32(0)))


@kernel
def _expand(
    source: np.ndarray, at: int, step: int, target: np.ndarray, to: int, stride: int, side: int
) -> None:
    """From `side` + 2 vectors along one axis to as many components."""
    a, b = load(source, at), load(source, at + step)
    c, d = load(source, at + 2 * step), load(source, at + 3 * step)
    if side == 2:
        a, b, c, d = a - c, b + c, c - b, b - d
    else:
        e, f = load(source, at + 4 * step), load(source, at + 5 * step)
        two, four = repeated(np.float32(2)), repeated(np.float32(4))
        less, even, odd = repeated(np.float32(-4)), e - c, d - b
        store(target, to + 4 * stride, even - two * odd)
        store(target, to + 5 * stride, multiply_add(less, odd, f - d))
        e, f = multiply_add(less, c, e), multiply_add(less, b, d)
        a, b, c, d = multiply_add(four, a - c, even), e + f, e - f, even + two * odd
    store(target, to, a)
    store(target, to + stride, b)
    store(target, to + 2 * stride, c)
    store(target, to + 3 * stride, d)


@kernel
def _contract(source: np.ndarray, at: int, step: int, side: int) -> tuple:
    """From the components along one axis to `side` vectors, and perhaps two more."""
    a, b = load(source, at), load(source, at + step)
    c, d = load(source, at + 2 * step), load(source, at + 3 * step)
    even, odd = b + c, b - c
    if side == 2:
        return a + even, odd - d, a, a
    e, f = load(source, at + 4 * step), load(source, at + 5 * step)
    two, four, eight = repeated(np.float32(2)), repeated(np.float32(4)), repeated(np.float32(8))
    return (
        a + even + (d + e),
        multiply_add(two, d - e, odd),
        multiply_add(four, d + e, even),
        multiply_add(eight, d - e, odd) + f,
    )


@kernel
def _plus(sums: tuple, factors: tuple, x: tuple) -> tuple:
    return multiply_add(factors[0], x, sums[0]), multiply_add(factors[1], x, sums[1])


@kernel
def _places(layer: Layer, slices: int, tiles: int, read: int, written: int) -> np.ndarray:
    """For each slice of each tile: where its terms start, where its sums go, and which terms count.

    A tile's slices are `read` and `written` values from those of the next. The result is
    (batches, 4, _BATCH), slice by slice, so that most batches at either end skip the padding.
    """
    places = np.empty(((tiles * slices + _BATCH - 1) // _BATCH, 4, _BATCH), np.int64)
    for p in range(len(places) * _BATCH):
        z, t = divmod(min(p, tiles * slices - 1), tiles)
        batch, i, lowest = p // _BATCH, p % _BATCH, z - layer.taps // 2
        places[batch, 0, i] = t * read + _gap(layer) + lowest * layer.inputs
        places[batch, 1, i] = t * written + z * layer.outputs
        places[batch, 2, i] = layer.inputs * max(-lowest, 0)
        places[batch, 3, i] = layer.inputs * min(layer.taps, slices - lowest)
    return places


@kernel
def _gap(layer: Layer) -> int:
    """The zeros between the slices of two tiles."""
    return _whole(layer.inputs, LANES) * (layer.taps // 2)


@kernel
def _multiply(layer: Layer, places: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """For each component, it sums eight outputs of six places at a time."""
    weights, terms, zero = layer.weights, layer.taps * layer.inputs, repeated(np.float32(0))
    for component in range(len(source)):
        at, to = component * source.shape[1], component * target.shape[1]
        for panel in range(layer.outputs // 8):
            w = (component * layer.outputs + 8 * panel) * terms
            for b in range(len(places)):
                a0, a1, a2 = at + places[b, 0, 0], at + places[b, 0, 1], at + places[b, 0, 2]
                a3, a4, a5 = at + places[b, 0, 3], at + places[b, 0, 4], at + places[b, 0, 5]
                s0 = s1 = s2 = s3 = s4 = s5 = zero, zero
                k, last = places[b, 2, 5], places[b, 3, 0]
                while k < last:
                    factors = load(weights, w + 8 * k), load(weights, w + 8 * k + LANES)
                    s0 = _plus(s0, factors, load_group(source, a0 + k))
                    s1 = _plus(s1, factors, load_group(source, a1 + k))
                    s2 = _plus(s2, factors, load_group(source, a2 + k))
                    s3 = _plus(s3, factors, load_group(source, a3 + k))
                    s4 = _plus(s4, factors, load_group(source, a4 + k))
                    s5 = _plus(s5, factors, load_group(source, a5 + k))
                    for line in range(2 * LANES // _LINE):  # those of the next eight outputs
                        prefetch(weights, w + 8 * (k + terms) + line * _LINE)
                    k += GROUP
                for i, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                    store_totals(target, to + 8 * panel + places[b, 1, i], sums[0], sums[1])


@kernel
def convolved(maps: np.ndarray, grid: Grid, layer: Layer) -> np.ndarray:
    """With the bias and the rectifier. It takes a few tiles at a time, which stay in the cache."""
    weights, inputs, outputs, _, side = layer
    slices, size, across = grid[0], side + 2, (grid[2] + side - 1) // side
    tiles, result = across * ((grid[1] + side - 1) // side), zero_maps(grid, outputs)
    width, read, written, gap = maps.shape[1], maps.shape[2], result.shape[2], _gap(layer)
    rounds = max(tiles * slices // max(_PLACES, 2 * min(inputs, outputs)), 1)
    at_once = min(_whole((tiles + rounds - 1) // rounds, _BATCH // np.gcd(_BATCH, slices)), tiles)
    before = _components(size * size, at_once * (gap + read) + gap)
    after = _components(size * size, at_once * written)
    step, stride = before.shape[1], after.shape[1]
    halfway, bias, leak = zeros(36 * LANES), zeros(written), repeated(np.float32(LEAK))
    for i in range(slices * outputs):
        bias[i] = weights[size * size * layer.taps * inputs * outputs + i % outputs]
    places = _places(layer, slices, at_once, gap + read, written)
    for first in range(0, tiles, at_once):
        count = min(at_once, tiles - first)
        for t in range(count):
            at = ((first + t) // across * width + (first + t) % across) * side * read
            for k in range(0, read, LANES):
                for x in range(size):
                    _expand(
                        maps, at + x * read + k, width * read, halfway, x * LANES, 6 * LANES, side
                    )
                for y in range(size):
                    to = y * size * step + t * (gap + read) + gap + k
                    _expand(halfway, y * 6 * LANES, LANES, before, to, step, side)
        if count < at_once:
            places = _places(layer, slices, count, gap + read, written)
        _multiply(layer, places, before, after)
        for t in range(count):
            to = ((first + t) // across * width + (first + t) % across) * side + width + 1
            for k in range(0, written, LANES):
                for y in range(size):
                    row = _contract(after, y * size * stride + t * written + k, stride, side)
                    for x in range(4):
                        store(halfway, (y * 4 + x) * LANES, row[x])
                for x in range(side):
                    column = _contract(halfway, x * LANES, 4 * LANES, side)
                    for y in range(4):
                        if y < side:
                            value = column[y] + load(bias, k)
                            store(
                                result,
                                (to + y * width + x) * written + k,
                                larger(value, leak * value),
                            )
    _clear_border(result, grid)
    return result
