"""SOAP (Vyas et al. 2024): Adam along the principal directions of each layer's gradients.

Neighbouring taps and channels have much the same gradient. Taking the directions apart lets the
faint ones, which hold fine detail, be learnt as fast as the strong ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..core.field import floats
from .unet import Weights

MOMENTUM, VARIANCE, COVARIANCE = 0.95, 0.99, 0.98  # the share of each that outlasts a step
REFRESH = 10  # steps between updates of the directions
DECAY = 0.05  # of the weights, in units of the rate


@dataclass
class Optimiser:
    """`state` holds all that is needed to go on, as arrays by name."""

    ndim: int
    state: dict[str, np.ndarray] = field(default_factory=dict)
    arrays: ClassVar[Any] = np  # the library of the weights and of the state

    def step(self, weights: Weights, gradients: Weights, rate: float) -> list[np.ndarray]:
        """The weights after a step. It moves each output's row by about `rate`, or less."""
        self.state["steps"] = np.array(self.state.get("steps", 0) + 1)
        return list(self._stepped(weights, gradients, rate))

    def eigenvectors(self, covariance: np.ndarray) -> np.ndarray:
        return floats(np.linalg.eigh(covariance.astype(float))[1])

    def _stepped(self, weights: Weights, gradients: Weights, rate: float) -> Iterator[np.ndarray]:
        xp = self.arrays
        for layer, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
            taps = 3**self.ndim if layer < len(weights) - 1 else 1
            # As (outputs, inputs, taps). The bias is one more input, which is 1 under every tap.
            cube = xp.hstack([gradient[:, :-1], xp.tile(gradient[:, -1:], (1, taps))])
            cube = xp.asarray(cube, dtype=xp.float32).reshape(len(weight), -1, taps)
            way = self._direction(layer, cube)
            way = xp.hstack([way[:, :-1].reshape(len(weight), -1), way[:, -1:].sum(2)])
            moved = weight * (1 - DECAY * rate) - 4 * rate / weight.shape[1] ** 0.5 * way
            yield xp.asarray(moved, dtype=xp.float32)

    def _direction(self, layer: int, gradient: np.ndarray) -> np.ndarray:
        steps, bases = int(self.state["steps"]), []
        for axis, size in enumerate(gradient.shape):
            rows = self.arrays.moveaxis(gradient, axis, 0).reshape(size, -1)
            covariance = self._mean(f"covariance_{layer}_{axis}", rows @ rows.T, COVARIANCE)
            name = f"basis_{layer}_{axis}"
            if steps < REFRESH or steps % REFRESH == 0:
                self.state[name] = self.eigenvectors(covariance)
            bases.append(self.state[name])
        momentum = self._mean(f"momentum_{layer}", gradient, MOMENTUM)
        variance = self._mean(f"variance_{layer}", _turned(gradient, bases) ** 2, VARIANCE)
        deviation = variance**0.5 + (1e-4 * variance.mean() ** 0.5 + 1e-20)
        return _turned(_turned(momentum, bases) / deviation, [basis.T for basis in bases])

    def _mean(self, name: str, new: np.ndarray, kept: float) -> np.ndarray:
        """Over the steps so far, each of which weighs `kept` times as much as the next."""
        old, share = self.state.get(name, new), (1 - kept) / (1 - kept ** int(self.state["steps"]))
        self.state[name] = old + share * (new - old)
        return self.state[name]


def _turned(values: np.ndarray, bases: Sequence[np.ndarray]) -> np.ndarray:
    """The coordinates of `values` in a basis for each axis."""
    shape = values.shape
    for basis in bases:  # each turn moves the first axis to the end
        values = values.reshape(len(basis), -1).T @ basis
    return values.reshape(shape)
