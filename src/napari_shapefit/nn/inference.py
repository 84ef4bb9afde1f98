"""The U-Net for weights that no longer change: several times as fast, but without gradients."""

import numpy as np

from ..core.field import floats
from ..core.kernel import kernel
from .unet import Weights, depth
from .winograd import Grid, Layer, convolved, packed, zero_maps, zeros

_LARGE_TILES = 3  # levels have them; below, reading their weights would cost more than they save


class Network:
    """Calling it gives the `outputs` of a `unet.Pass`. Making it costs several passes."""

    def __init__(self, weights: Weights, ndim: int) -> None:
        below, parts, layers, start = depth(weights), [], [], 0
        for index, weight in enumerate(weights[:-1]):
            level = min(index // 2, below, 3 * below + 2 - index)
            side = 4 if level < _LARGE_TILES else 2
            values, inputs, outputs = packed(weight, ndim, side)
            parts.append(values)
            layers.append((level, start, inputs, outputs, 3 ** (ndim - 2), side))
            start += len(values)
        self._weights = np.concatenate(parts, out=zeros(start))
        self._layers, self._head = np.array(layers, np.int64), floats(weights[-1])

    def __call__(self, inputs: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """If `mirrored`, it runs on the inputs' mirror image, and mirrors the outputs back."""
        blocks, grid = floats(inputs).reshape(len(inputs), -1), (1, *inputs.shape[1:])[-3:]
        outputs = _forward(self._weights, self._layers, self._head, blocks, grid, mirrored)
        return outputs.reshape(-1, *inputs.shape[1:])


@kernel
def _forward(
    weights: np.ndarray,
    layers: np.ndarray,
    head: np.ndarray,
    inputs: np.ndarray,
    grid: Grid,
    mirrored: bool,
) -> np.ndarray:
    """One kernel, so that it needs no GIL."""
    maps = _as_maps(inputs, grid, layers[0, 2], mirrored)
    skipped = [(maps, grid)]
    for row in layers:
        level, layer = row[0], Layer(weights[row[1] :], row[2], row[3], row[4], row[5])
        if level == len(skipped):
            skipped.append((maps, grid))
            maps, grid = _pooled(maps, grid, layer)
        elif level < len(skipped) - 1:
            coarse, (maps, grid) = maps, skipped.pop()
            _add_doubled(maps, grid, layer.inputs, coarse)
        maps = convolved(maps, grid, layer)
    return _outputs(maps, grid, layers[-1, 3], head, mirrored)


@kernel
def _block(grid: Grid, z: int, y: int, x: int, mirrored: bool) -> np.uint64:
    """Its flat index."""
    index = (z * grid[1] + y) * grid[2] + x
    return np.uint64(grid[0] * grid[1] * grid[2] - 1 - index if mirrored else index)


@kernel
def _as_maps(inputs: np.ndarray, grid: Grid, channels: int, mirrored: bool) -> np.ndarray:
    maps = zero_maps(grid, channels)
    for y in range(grid[1]):
        for z in range(grid[0]):
            for c in range(len(inputs)):
                k = np.uint64(z * channels + c)
                for x in range(grid[2]):
                    maps[y + 1, x + 1, k] = inputs[c, _block(grid, z, y, x, mirrored)]
    return maps


@kernel
def _outputs(
    maps: np.ndarray, grid: Grid, channels: int, head: np.ndarray, mirrored: bool
) -> np.ndarray:
    outputs = np.empty((len(head), grid[0] * grid[1] * grid[2]), np.float32)
    for y in range(grid[1]):
        for x in range(grid[2]):
            for z in range(grid[0]):
                for o in range(len(head)):
                    value = head[o, -1]
                    for c in range(head.shape[1] - 1):
                        value += head[o, c] * maps[y + 1, x + 1, np.uint64(z * channels + c)]
                    outputs[o, _block(grid, z, y, x, mirrored)] = value
    return outputs


@kernel
def _pooled(fine: np.ndarray, grid: Grid, layer: Layer) -> tuple[np.ndarray, Grid]:
    """The mean of each group of two blocks a side, and the grid of these."""
    half, channels = ((grid[0] + 1) // 2, (grid[1] + 1) // 2, (grid[2] + 1) // 2), layer.inputs
    coarse, share = zero_maps(half, channels), np.float32(0.25 if layer.taps == 1 else 0.125)
    for y in range(grid[1]):
        for x in range(grid[2]):
            for z in range(grid[0]):
                for c in range(channels):
                    value = fine[y + 1, x + 1, np.uint64(z * channels + c)]
                    coarse[y // 2 + 1, x // 2 + 1, np.uint64(z // 2 * channels + c)] += (
                        share * value
                    )
    return coarse, half


@kernel
def _add_doubled(fine: np.ndarray, grid: Grid, channels: int, coarse: np.ndarray) -> None:
    for y in range(grid[1]):
        for x in range(grid[2]):
            for z in range(grid[0]):
                for c in range(channels):
                    value = coarse[y // 2 + 1, x // 2 + 1, np.uint64(z // 2 * channels + c)]
                    fine[y + 1, x + 1, np.uint64(z * channels + c)] += value
