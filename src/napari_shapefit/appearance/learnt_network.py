"""A small U-Net (Ronneberger et al. 2015) that trains in seconds on a processor.

Feature maps are flat. Each axis has one extra cell of zeros, which pads both its ends, so a
convolution is a sum of shifted copies and one kernel serves 2D and 3D.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from ..field import floats
from ..kernel import kernel

Weights = Sequence[np.ndarray]  # per layer (outputs, inputs * taps + 1), with the bias last
Backward = Callable[[np.ndarray], np.ndarray]

TILE = 512
LEAK = 0.1
OVERLAP = 0.3


def _shapes(inputs: int, outputs: int, widths: Sequence[int], ndim: int) -> list[tuple[int, int]]:
    """Of each layer's weights, in the order in which the layers run."""
    down: list[tuple[int, int]] = []
    up: list[tuple[int, int]] = []
    for before, width in zip((inputs, *widths), widths, strict=False):
        down += [(width, before), (width, width)]
        up.insert(0, (before if up else width, width))
    return [*((rows, n * 3**ndim + 1) for rows, n in down + up), (outputs, widths[0] + 1)]


def initial(
    rng: np.random.Generator, inputs: int, outputs: int, widths: Sequence[int], ndim: int
) -> list[np.ndarray]:
    """Random weights. `widths` are the channels from level to level, in multiples of four."""
    shapes = _shapes(inputs, outputs, widths, ndim)
    return [floats(rng.normal(0, np.sqrt(1.5 / shape[1]), shape)) for shape in shapes]


def check(weights: Weights, inputs: int, outputs: int, window: Sequence[int]) -> None:
    """Raise ValueError unless the weights make a network for such a window."""
    widths = [len(weight) for weight in weights[: 2 * depth(weights) + 2 : 2]]
    if (
        [weight.shape for weight in weights] != _shapes(inputs, outputs, widths, len(window))
        or any(width % 4 for width in widths)
        or any(n % 2 ** depth(weights) for n in window)
    ):
        raise ValueError("the network's layers do not fit together")


def depth(weights: Weights) -> int:
    """How many times the network halves its input."""
    return len(weights) // 3 - 1


def probabilities(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return _Pass(weights).run(inputs)[0]


def gradients(weights: Weights, inputs: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """Of the mean cross-entropy with `truth`, less `OVERLAP` times the structures' mean Dice."""
    one = _Pass(weights)
    predicted, backward = one.run(inputs)
    axes = tuple(range(1, truth.ndim))
    total = (predicted + truth).sum(axes, keepdims=True) + 1
    shared = (predicted * truth).sum(axes, keepdims=True)
    gain = 2 * OVERLAP / (len(truth) - 1) * (truth - shared / total) / total
    gain[0] = 0
    gain = predicted * (gain - (predicted * gain).sum(0))  # through the softmax
    backward((predicted - truth) / np.float32(truth[0].size) - gain)
    return one.gradients[::-1]


def descended(weights: Weights, momenta: Weights, rate: float) -> Iterator[np.ndarray]:
    """The weights after a step of equal length in each of the momentum's principal directions.

    This is Muon (Jordan et al. 2024), which needs far fewer steps here than Adam.
    """
    for weight, momentum in zip(weights, momenta, strict=True):
        values, vectors = np.linalg.eigh((momentum @ momentum.T).astype(float))
        whiten = vectors / np.sqrt(abs(values) + 1e-4 * values[-1] + 1e-30) @ vectors.T
        yield weight * np.float32(1 - 0.05 * rate) - floats(rate * whiten) @ momentum


class _Layout:
    """Where the cells of a grid lie in a flat feature map."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.padded = tuple(shape), tuple(n + 1 for n in shape)
        steps = np.cumprod((1, *self.padded[:0:-1]))[::-1]
        self.start, self.size = int(steps.sum()), int(np.prod(self.padded))
        self.count = -(-int(shape[0] * steps[0]) // 64) * 64  # whole vectors
        self.length = 2 * self.start + self.size + 64
        planes = [0] if len(shape) == 2 else [-steps[0], 0, steps[0]]
        self.rows = (self.start - 1 + np.add.outer(planes, [-steps[-2], 0, steps[-2]])).astype("u8")
        self.valid = self.flat(np.ones((1, *shape), np.float32))[0]

    def cells(self, flat: np.ndarray) -> np.ndarray:
        grid = flat[:, self.start : self.start + self.size].reshape(-1, *self.padded)
        return grid[:, *(slice(-1),) * len(self.shape)]

    def flat(self, cells: np.ndarray) -> np.ndarray:
        flat = np.zeros((len(cells), self.length), np.float32)
        self.cells(flat)[...] = cells
        return flat

    def convolved(self, flat: np.ndarray, taps: np.ndarray, bias: np.ndarray) -> np.ndarray:
        result = np.zeros((len(taps), self.length), np.float32)
        _convolve(flat, floats(taps), floats(bias), self.rows, self.start, self.count, result)
        return result


def _pooled(cells: np.ndarray) -> np.ndarray:
    """The sum of each block of two cells a side."""
    for axis in range(1, cells.ndim):
        before = (slice(None),) * axis
        cells = cells[*before, ::2] + cells[*before, 1::2]
    return cells


def _add_doubled(fine: np.ndarray, coarse: np.ndarray) -> None:
    """The transpose of `_pooled`, added to `fine`."""
    rows = coarse.repeat(2, -1)
    for corner in product((0, 1), repeat=fine.ndim - 2):
        fine[:, *(slice(c, None, 2) for c in corner)] += rows


class _Pass:
    """One run. Each part returns its result, and a function that carries gradients back."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.remaining = weights, iter(weights)
        self.gradients: list[np.ndarray] = []

    def run(self, inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
        layout = _Layout(inputs.shape[1:])
        features, back = self._level(layout, layout.flat(inputs), depth(self.weights))
        head = next(self.remaining)
        logits = layout.cells(np.einsum("oc,cn->on", head[:, :-1], features) + head[:, -1:])
        odds = np.exp(logits - logits.max(0))

        def backward(change: np.ndarray) -> np.ndarray:
            flat = layout.flat(change)
            self.gradients.append(np.c_[np.einsum("on,cn->oc", flat, features), flat.sum(1)])
            return back(np.einsum("oc,on->cn", head[:, :-1], flat))

        return odds / odds.sum(0), backward

    def _level(self, layout: _Layout, flat: np.ndarray, below: int) -> tuple[np.ndarray, Backward]:
        flat, first = self._layer(layout, flat)
        flat, second = self._layer(layout, flat)
        if below:
            half, share = _Layout([n // 2 for n in layout.shape]), 0.5 ** len(layout.shape)
            pooled = half.flat(_pooled(layout.cells(flat)) * share)
            context, deeper = self._level(half, pooled, below - 1)
            flat = flat.copy()
            _add_doubled(layout.cells(flat), half.cells(context))
        flat, third = self._layer(layout, flat)

        def backward(change: np.ndarray) -> np.ndarray:
            change = third(change)
            if below:
                coarse = deeper(half.flat(_pooled(layout.cells(change))))
                _add_doubled(layout.cells(change), half.cells(coarse) * share)
            return first(second(change))

        return flat, backward

    def _layer(self, layout: _Layout, flat: np.ndarray) -> tuple[np.ndarray, Backward]:
        weight = next(self.remaining)
        taps = weight[:, :-1].reshape(len(weight), len(flat), -1)
        result = layout.convolved(flat, taps, weight[:, -1])
        active = result > 0
        _rectify(result, active, layout.valid)

        def backward(change: np.ndarray) -> np.ndarray:
            _rectify(change, active, layout.valid)
            sums = np.zeros(taps.shape, np.float32)
            _correlate(flat, change, layout.rows, layout.start, layout.count, sums)
            self.gradients.append(np.c_[sums.reshape(len(sums), -1), change.sum(1)])
            if weight is self.weights[0]:
                return change
            return layout.convolved(change, taps[..., ::-1].swapaxes(0, 1), np.zeros(len(flat)))

        return result, backward


@kernel
def _rectify(values: np.ndarray, active: np.ndarray, valid: np.ndarray) -> None:
    """Damp the values that are not `active`, and zero the padding."""
    for c in range(len(values)):
        for i in range(len(valid)):
            values[c, i] *= valid[i] * (np.float32(1) if active[c, i] else np.float32(LEAK))


@kernel
def _nine(x: np.ndarray, a: int, b: int, c: int) -> tuple:
    """Three neighbours from each of three rows. Tuples stay in registers, and so vectorise."""
    u, v = np.uint64(1), np.uint64(2)
    return x[a], x[a + u], x[a + v], x[b], x[b + u], x[b + v], x[c], x[c + u], x[c + v]


@kernel
def _dot(w: tuple, x: tuple) -> float:
    first = w[0] * x[0] + w[1] * x[1] + w[2] * x[2] + w[3] * x[3] + w[4] * x[4]
    return first + w[5] * x[5] + w[6] * x[6] + w[7] * x[7] + w[8] * x[8]


@kernel
def _plus(s: tuple, g: float, x: tuple) -> tuple:
    first = s[0] + g * x[0], s[1] + g * x[1], s[2] + g * x[2], s[3] + g * x[3], s[4] + g * x[4]
    return (*first, s[5] + g * x[5], s[6] + g * x[6], s[7] + g * x[7], s[8] + g * x[8])


@kernel
def _convolve(
    inputs: np.ndarray,
    taps: np.ndarray,
    bias: np.ndarray,
    rows: np.ndarray,
    start: int,
    count: int,
    out: np.ndarray,
) -> None:
    """Four output channels at a time, over tiles that stay in the cache."""
    sums, tile = np.empty(4 * TILE, np.float32), np.uint64(TILE)
    for first in range(0, count, TILE):
        size = np.uint64(min(TILE, count - first))
        for o in range(0, len(taps), 4):
            for k in range(4):
                for i in range(size):
                    sums[np.uint64(k) * tile + i] = bias[o + k]
            for c in range(len(inputs)):
                x = inputs[c, first:]
                for p in range(len(rows)):
                    t = np.uint64(9 * p), np.uint64(9 * p + 3), np.uint64(9 * p + 6)
                    w0, w1 = _nine(taps[o, c], *t), _nine(taps[o + 1, c], *t)
                    w2, w3 = _nine(taps[o + 2, c], *t), _nine(taps[o + 3, c], *t)
                    above, level, under = rows[p, 0], rows[p, 1], rows[p, 2]
                    for i in range(size):
                        near = _nine(x, above + i, level + i, under + i)
                        sums[i] += _dot(w0, near)
                        sums[i + tile] += _dot(w1, near)
                        sums[i + tile + tile] += _dot(w2, near)
                        sums[i + tile + tile + tile] += _dot(w3, near)
            for k in range(4):
                row = out[o + k, start + first :]
                for i in range(size):
                    row[i] = sums[np.uint64(k) * tile + i]


@kernel
def _correlate(
    inputs: np.ndarray,
    change: np.ndarray,
    rows: np.ndarray,
    start: int,
    count: int,
    out: np.ndarray,
) -> None:
    """The gradient of the taps, two output channels at a time."""
    zero = np.float32(0)
    for first in range(0, count, 8 * TILE):
        for o in range(0, len(change), 2):
            g0, g1 = change[o, start + first :], change[o + 1, start + first :]
            for c in range(len(inputs)):
                x = inputs[c, first:]
                for p in range(len(rows)):
                    s0 = s1 = (zero, zero, zero, zero, zero, zero, zero, zero, zero)
                    above, level, under = rows[p, 0], rows[p, 1], rows[p, 2]
                    for i in range(np.uint64(min(8 * TILE, count - first))):
                        near = _nine(x, above + i, level + i, under + i)
                        s0, s1 = _plus(s0, g0[i], near), _plus(s1, g1[i], near)
                    for t in range(9):
                        out[o, c, 9 * p + t] += s0[t]
                        out[o + 1, c, 9 * p + t] += s1[t]
