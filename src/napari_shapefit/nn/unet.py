"""A small U-Net (Ronneberger et al. 2015) that trains and runs on a processor."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import softmax

from ..core.field import floats
from .convolution import Layout, layout_of

Weights = Sequence[np.ndarray]  # per layer (outputs, inputs * taps + 1), with the bias last
# Carries a gradient back through a part, and appends those of the part's weights to a list.
Backward = Callable[[np.ndarray, list[np.ndarray]], np.ndarray]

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


def keep_memory() -> None:
    """Having freed so large a block, glibc stops returning each pass's arrays to the system."""
    np.empty(30 * 2**20, np.uint8)


def probabilities(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return softmax(Pass(weights, inputs).outputs, 0)


def gradients(weights: Weights, inputs: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """Of the mean cross-entropy with `truth`, less `OVERLAP` times the structures' mean Dice."""
    one = Pass(weights, inputs)
    predicted = softmax(one.outputs, 0)
    axes = tuple(range(1, truth.ndim))
    total = (predicted + truth).sum(axes, keepdims=True) + 1
    shared = (predicted * truth).sum(axes, keepdims=True)
    gain = 2 * OVERLAP / (len(truth) - 1) * (truth - shared / total) / total
    gain[0] = 0
    gain = predicted * (gain - (predicted * gain).sum(0))  # through the softmax
    return one.gradients((predicted - truth) / np.float32(truth[0].size) - gain)


def optimiser_step(weights: Weights, momenta: Weights, rate: float) -> Iterator[np.ndarray]:
    """The weights after a step of equal length in each of the momentum's principal directions.

    This is Muon (Jordan et al. 2024), which needs far fewer steps here than Adam.
    """
    for weight, momentum in zip(weights, momenta, strict=True):
        values, vectors = np.linalg.eigh((momentum @ momentum.T).astype(float))
        whiten = vectors / np.sqrt(abs(values) + 1e-4 * values[-1] + 1e-30) @ vectors.T
        yield weight * np.float32(1 - 0.05 * rate) - floats(rate * whiten) @ momentum


class Pass:
    """One run on `inputs` (channels, *grid), which gives `outputs` on the same grid."""

    def __init__(self, weights: Weights, inputs: np.ndarray) -> None:
        self._head = head = weights[-1]
        self._layout = layout = layout_of(inputs.shape[1:])
        self._features, self._backward = _level(
            iter(weights), layout, layout.flat(inputs), depth(weights), top=True
        )
        flat = np.einsum("oc,cn->on", head[:, :-1], self._features) + head[:, -1:]
        self.outputs = layout.blocks(flat)

    def gradients(self, change: np.ndarray) -> list[np.ndarray]:
        """Of the weights, given the gradient of the `outputs`."""
        flat = self._layout.flat(change)
        found = [np.c_[np.einsum("on,cn->oc", flat, self._features), flat.sum(1)]]
        self._backward(np.einsum("oc,on->cn", self._head[:, :-1], flat), found)
        return found[::-1]


def _level(
    weights: Iterator[np.ndarray], layout: Layout, flat: np.ndarray, below: int, top: bool = False
) -> tuple[np.ndarray, Backward]:
    flat, first = _layer(next(weights), layout, flat, top)
    flat, second = _layer(next(weights), layout, flat)
    if below:
        half, share = layout_of(tuple(-(-n // 2) for n in layout.shape)), 0.5 ** len(layout.shape)
        context, deeper = _level(weights, half, layout.pooled(flat, half, share), below - 1)
        flat = layout.plus_doubled(flat, context, half, 1)
    flat, third = _layer(next(weights), layout, flat)

    def backward(change: np.ndarray, found: list[np.ndarray]) -> np.ndarray:
        change = third(change, found)
        if below:
            coarse = deeper(layout.pooled(change, half, 1), found)
            change = layout.plus_doubled(change, coarse, half, share)
        return first(second(change, found), found)

    return flat, backward


def _layer(
    weight: np.ndarray, layout: Layout, flat: np.ndarray, top: bool = False
) -> tuple[np.ndarray, Backward]:
    result = layout.convolved(flat, weight)
    layout.rectify(result, result)

    def backward(change: np.ndarray, found: list[np.ndarray]) -> np.ndarray:
        layout.rectify(change, result)
        found.append(layout.correlated(flat, change))
        if top:  # the inputs need no gradient
            return change
        taps = weight[:, :-1].reshape(len(weight), len(flat), -1)
        mirrored = taps[..., ::-1].swapaxes(0, 1).reshape(len(flat), -1)
        return layout.convolved(change, np.hstack([mirrored, 0 * mirrored[:, :1]]))

    return result, backward
