"""SOAP (Vyas et al. 2024): Adam along the principal directions of each layer's gradients.

Neighbouring taps and channels have much the same gradient. Taking the directions apart lets the
faint ones, which hold fine detail, be learnt as fast as the strong ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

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

    def step(self, weights: Weights, gradients: Weights, rate: float) -> list[np.ndarray]:
        """The weights after a step. It moves each output's row by about `rate`, or less."""
        self.state["steps"] = np.array(self.state.get("steps", 0) + 1)
        return list(self._stepped(weights, gradients, rate))

    def _stepped(self, weights: Weights, gradients: Weights, rate: float) -> Iterator[np.ndarray]:
        for layer, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
            taps = 3**self.ndim if layer < len(weights) - 1 else 1
            # As (outputs, inputs, taps). The bias is one more input, which is 1 under every tap.
            bias = np.repeat(gradient[:, -1:], taps, 1)
            cube = floats(np.hstack([gradient[:, :-1], bias])).reshape(len(weight), -1, taps)
            way = self._direction(layer, cube)
            way = np.c_[way[:, :-1].reshape(len(weight), -1), way[:, -1].sum(1)]
            yield floats(weight * (1 - DECAY * rate) - 4 * rate / weight.shape[1] ** 0.5 * way)

    def _direction(self, layer: int, gradient: np.ndarray) -> np.ndarray:
        steps, bases = int(self.state["steps"]), []
        for axis, size in enumerate(gradient.shape):
            rows = np.moveaxis(gradient, axis, 0).reshape(size, -1)
            covariance = self._mean(f"covariance_{layer}_{axis}", rows @ rows.T, COVARIANCE)
            name = f"basis_{layer}_{axis}"
            if steps < REFRESH or steps % REFRESH == 0:
                self.state[name] = floats(np.linalg.eigh(covariance.astype(float))[1])
            bases.append(self.state[name])
        momentum = self._mean(f"momentum_{layer}", gradient, MOMENTUM)
        variance = self._mean(f"variance_{layer}", _turned(gradient, bases) ** 2, VARIANCE)
        deviation = np.sqrt(variance) + (1e-4 * float(variance.mean()) ** 0.5 + 1e-20)
        return _turned(_turned(momentum, bases) / deviation, [basis.T for basis in bases])

    def _mean(self, name: str, new: np.ndarray, kept: float) -> np.ndarray:
        """Over the steps so far, each of which weighs `kept` times as much as the next."""
        old, share = self.state.get(name, new), (1 - kept) / (1 - kept ** int(self.state["steps"]))
        self.state[name] = old + share * (new - old)
        return self.state[name]


def _turned(values: np.ndarray, bases: Sequence[np.ndarray]) -> np.ndarray:
    """The coordinates of `values` in a basis for each axis."""
    for basis in bases:
        values = np.tensordot(values, basis, (0, 0))
    return values
