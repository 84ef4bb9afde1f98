"""A small U-Net (Ronneberger et al. 2015) that trains and runs on a processor."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from ..core.field import floats
from ..core.kernel import kernel
from .convolution import (
    Layout,
    convolved,
    copy_blocks,
    correlated,
    halved,
    layout_of,
    plus_doubled,
    pooled,
    rectify,
)

type Weights = Sequence[np.ndarray]  # per layer (outputs, inputs * taps + 1), with the bias last

OVERLAP = 0.3
MAX_DEPTH = 5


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
        or depth(weights) > MAX_DEPTH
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


class Pass:
    """One run on `inputs` (channels, *grid), which gives `outputs` on the same grid."""

    def __init__(self, weights: Weights, inputs: np.ndarray) -> None:
        self._weights, self._grid = weights, inputs.shape[1:]
        # Tuples of one length share a compiled kernel.
        padded = (*weights, *[weights[-1]] * (3 * MAX_DEPTH + 4 - len(weights)))
        blocks, sizes = floats(inputs).reshape(len(inputs), -1), (1, *self._grid)[-3:]
        outputs, self._maps = _forward(padded, depth(weights), blocks, *sizes, len(self._grid))
        self.outputs = outputs.reshape(-1, *self._grid)

    def gradients(self, change: np.ndarray) -> list[np.ndarray]:
        """Of the weights, given the gradient of the `outputs`."""
        *weights, head = self._weights
        layouts, maps = [layout_of(*(1, *self._grid)[-3:], len(self._grid))], list(self._maps)
        for _ in range(depth(self._weights)):
            layouts.append(halved(layouts[-1]))
        flat = np.zeros((len(change), maps[0].shape[1]), np.float32)
        copy_blocks(layouts[0], floats(change).reshape(len(change), -1), flat, True)
        found = [np.c_[np.einsum("on,cn->oc", flat, maps[-1]), flat.sum(1)]]

        def back(layout: Layout, change: np.ndarray) -> np.ndarray:
            """Through the last layer that is left."""
            weight, result, inputs = weights.pop(), maps.pop(), maps.pop()
            rectify(layout, change, result)
            found.append(correlated(layout, inputs, change))
            if not weights:  # the network's inputs need no gradient
                return change
            taps = weight[:, :-1].reshape(len(weight), len(inputs), -1)
            mirrored = taps[..., ::-1].swapaxes(0, 1).reshape(len(inputs), -1)
            return convolved(layout, change, np.hstack([mirrored, 0 * mirrored[:, :1]]))

        skipped = [back(layouts[0], np.einsum("oc,on->cn", head[:, :-1], flat))]
        for layout, half in pairwise(layouts):
            skipped.append(back(half, pooled(layout, half, skipped[-1], np.float32(1))))
        flat, share = skipped.pop(), np.float32(0.5 ** len(self._grid))
        for half, layout in pairwise(layouts[::-1]):
            flat = plus_doubled(layout, half, skipped.pop(), back(half, back(half, flat)), share)
        back(layouts[0], back(layouts[0], flat))
        return found[::-1]


@kernel
def _forward(
    weights: tuple, below: int, inputs: np.ndarray, slices: int, height: int, width: int, ndim: int
) -> tuple:
    """The outputs, and each layer's input and result. One kernel, so that it needs no GIL."""
    layouts = [layout_of(slices, height, width, ndim)]
    flat = np.zeros((len(inputs), len(layouts[0].valid)), np.float32)
    copy_blocks(layouts[0], inputs, flat, True)
    maps = [flat]
    for layer in range(3 * below + 3):
        level = min(layer // 2, below, 3 * below + 2 - layer)
        if level == len(layouts):
            layouts.append(halved(layouts[-1]))
            flat = pooled(layouts[-2], layouts[-1], flat, np.float32(0.5**ndim))
        elif level < len(layouts) - 1:
            skipped = maps[4 * level + 3]
            flat = plus_doubled(layouts[level], layouts[level + 1], skipped, flat, np.float32(1))
        if layer:
            maps.append(flat)
        flat = convolved(layouts[level], flat, weights[layer])
        rectify(layouts[level], flat, flat)
        maps.append(flat)
    head = weights[3 * below + 3]
    sums = np.empty((len(head), flat.shape[1]), np.float32)
    for o in range(len(head)):
        sums[o].fill(head[o, -1])
        for c in range(len(flat)):
            factor = head[o, c]
            for i in range(flat.shape[1]):
                sums[o, i] += factor * flat[c, i]
    outputs = np.empty((len(head), inputs.shape[1]), np.float32)
    copy_blocks(layouts[0], outputs, sums, False)
    return outputs, maps
