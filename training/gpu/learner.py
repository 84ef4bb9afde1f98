"""Steps of training with torch. A GPU outruns the workers, so each example is used many times."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_shapefit.nn import unet
from napari_shapefit.nn.optimiser import REFRESH, Optimiser

from .. import loss
from ..checkpoint import Checkpoint
from ..learner import Learner, step
from .network import Network
from .replay import Batch, Replay
from .workers import CHANNELS, Workers

BATCH = {2: 96, 3: 48}  # windows of one shape
BATCHES = 2  # in a step
STORED = {2: 2**29, 3: 2**30}  # blocks, or as many as fill half of the GPU's memory


class _Optimiser(Optimiser):
    arrays = torch

    def eigenvectors(self, covariance: Any) -> Any:
        """On the processor, which is faster for such small matrices."""
        found = super().eigenvectors(covariance.cpu().numpy())
        return torch.from_numpy(found).to(covariance.device, non_blocking=True)


class GpuLearner(Learner):
    """The workers keep their own pace, so no two runs are quite the same."""

    def __init__(self, learner: Learner, device: str, workers: int, first_step: int) -> None:
        super().__init__(**vars(learner))
        self._device, self._workers = torch.device(device), Workers(learner, workers, first_step)
        self._dtype = torch.bfloat16 if self._device.type == "cuda" else torch.float32
        self._replay: Replay
        self._batches: Iterator[Batch] | None = None

    def advance(self, state: Checkpoint, rates: Sequence[float]) -> float:
        self._batches = self._batches or self._first_batches(state)
        _convert(state, lambda values: torch.tensor(values, device=self._device))
        optimiser, dices = _Optimiser(self.ndim, state.optimiser), []
        for rate in rates:
            network = Network(state.weights, self.ndim, self._dtype)
            dices += [learn(network, batch) for batch in islice(self._batches, BATCHES)]
            step(state, optimiser, network.gradients(), rate)
            if state.record["steps"] % REFRESH == 0:  # this step has waited for the GPU anyway
                self._collect(state, 0)
                self._workers.order([weight.cpu().numpy() for weight in state.average])
        _convert(state, lambda values: values.cpu().numpy())
        return float(torch.stack(dices).mean())

    def score(self, weights: unet.Weights) -> float:
        return self._workers.score(weights)

    def close(self) -> None:
        self._workers.close()

    def _first_batches(self, state: Checkpoint) -> Iterator[Batch]:
        self._workers.order(state.average)  # before CUDA starts, which a fork would not survive
        blocks = STORED[self.ndim]
        if self._device.type == "cuda":
            blocks = min(blocks, torch.cuda.mem_get_info()[1] // (2 * 2 * CHANNELS))
        self._replay = Replay(self.ndim, blocks, self._device)
        self._collect(state, None)
        rng = np.random.default_rng([self.seed, state.record["steps"]])
        return self._replay.batches(rng, BATCH[self.ndim])

    def _collect(self, state: Checkpoint, patience: float | None) -> None:
        for examples in self._workers.finished(patience):
            self._replay.add(examples)
            state.record["examples"] += len(examples.shapes)


def learn(network: Network, batch: Batch) -> Tensor:
    """Add the batch's gradient to the network's, and return its mean Dice."""
    outputs = network.outputs(batch.cues.to(network.dtype), batch.valid.to(network.dtype))
    outputs, valid = outputs.flatten(1, -2), batch.valid.flatten(1).float()
    found = outputs.detach().movedim(-1, 0).contiguous()
    slopes, dices = loss.slopes(found, valid, batch.shares, *batch.sizes)
    outputs.backward(torch.stack(slopes, -1))
    return dices.mean()


def _convert(state: Checkpoint, moved: Callable[[Any], Any]) -> None:
    """Move the weights and the optimiser's arrays to the device, or back."""
    state.weights, state.average = (list(map(moved, it)) for it in (state.weights, state.average))
    state.optimiser = {
        name: values if name == "steps" else moved(values)
        for name, values in state.optimiser.items()
    }
