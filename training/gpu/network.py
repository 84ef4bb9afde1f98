"""The package's U-Net in torch, for a batch of windows that are padded to one shape."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from napari_shapefit.nn import unet
from napari_shapefit.nn.convolution import LEAK


class Network:
    """Its maps are (windows, *grid, channels). It sums the gradients of all its runs."""

    def __init__(self, weights: Sequence[Tensor], ndim: int, dtype: torch.dtype) -> None:
        self.dtype, self._depth, self._layers = dtype, unet.depth(weights), []
        for index, weight in enumerate(weights):
            taps = (3,) * ndim if index < len(weights) - 1 else ()
            kernel = weight[:, :-1].reshape(len(weight), -1, *taps).movedim(1, -1)
            parts = kernel.to(dtype).contiguous().movedim(-1, 1), weight[:, -1].to(dtype)
            self._layers.append([part.detach().requires_grad_() for part in parts])

    def outputs(self, cues: Tensor, valid: Tensor) -> Tensor:
        """`valid` has one channel, which is 0 at the padding. That follows each axis's blocks."""
        layers, ndim = iter(self._layers), cues.ndim - 2
        convolve = functional.conv2d if ndim == 2 else functional.conv3d

        def layer(maps: Tensor, valid: Tensor) -> Tensor:
            maps = convolve(maps.movedim(-1, 1), *next(layers), padding=1).movedim(1, -1)
            return functional.leaky_relu(maps, LEAK) * valid

        maps, skipped = layer(layer(cues, valid), valid), []
        for _ in range(self._depth):
            skipped.append((maps, valid))
            valid = valid[:, *[slice(None, None, 2)] * ndim].contiguous()
            maps = layer(layer(_paired(maps).mean(tuple(range(2, 2 * ndim + 1, 2))), valid), valid)
        maps = layer(maps, valid)
        for fine, valid in skipped[::-1]:
            doubled = _paired(fine) + maps[:, *[slice(None), None] * ndim]
            maps = layer(doubled.reshape(fine.shape) * valid, valid)
        return functional.linear(maps.float(), *(part.float() for part in next(layers)))

    def gradients(self) -> list[Tensor]:
        """In the form of the weights."""
        return [
            torch.hstack([kernel.grad.flatten(1), bias.grad[:, None]]).float()
            for kernel, bias in self._layers
        ]


def _paired(maps: Tensor) -> Tensor:
    """With each axis of the grid split in two, of which the second has two blocks."""
    windows, *grid, channels = maps.shape
    return maps.reshape(windows, *(n for size in grid for n in (size // 2, 2)), channels)
