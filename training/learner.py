"""Steps of training on one core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_shapefit.nn import unet
from napari_shapefit.nn.optimiser import Optimiser

from . import validation
from .checkpoint import Checkpoint
from .loss import Truth
from .pool import Case
from .rounds import Example, Network, correction_rounds, rounds
from .scenes import Labelled
from .sources import Sources

BATCH = 16  # simulated users, each of whom gives one run of the network to a step
AVERAGED = 150  # steps that the average of the weights spans


def step(state: Checkpoint, optimiser: Optimiser, gradients: unet.Weights, rate: float) -> None:
    state.weights = optimiser.step(state.weights, gradients, rate)
    state.record["steps"] += 1
    share = 1 / min(state.record["steps"], AVERAGED)
    pairs = zip(state.average, state.weights, strict=True)
    state.average = [old + share * (new - old) for old, new in pairs]


def _user(
    outline: Callable[[Network], Iterator[Example]], state: Checkpoint
) -> Iterator[tuple[unet.Pass, Truth]]:
    """Outlines one object after another, with the weights as they are at each step."""

    def last_outputs(_: np.ndarray) -> np.ndarray:
        return run.outputs

    while True:
        for shown, truth in outline(last_outputs):
            run = unet.Pass(state.weights, shown.cues)
            yield run, truth


@dataclass
class Learner:
    """Each example is used once. A resumed run ends as an unbroken one would."""

    ndim: int
    cases: Sequence[Case]
    held_out: Sequence[Labelled]
    seed: int
    correcting: bool = False  # whether the network learns corrections alone

    def examples(
        self, rng: np.random.Generator, sources: Sources, network: Network
    ) -> Iterator[Example]:
        """Of one user, who outlines one object."""
        return (correction_rounds if self.correcting else rounds)(rng, sources.draw(), network)

    def advance(self, state: Checkpoint, rates: Sequence[float]) -> float:
        """Take a step for each rate. Return the mean Dice of the network's answers on the way."""
        rng = np.random.default_rng([self.seed, state.record["steps"]])
        sources, dices = Sources(rng, self.ndim, self.cases), []
        users = [_user(partial(self.examples, rng, sources), state) for _ in range(BATCH)]
        optimiser = Optimiser(self.ndim, state.optimiser)
        for rate in rates:
            totals = [np.zeros_like(weight) for weight in state.weights]
            for examples in users:
                run, truth = next(examples)
                gradients = run.gradients(truth.slopes(run.outputs))
                for total, gradient in zip(totals, gradients, strict=True):
                    total += gradient
                dices.append(truth.dice(run.outputs[0] > 0))
            step(state, optimiser, totals, rate)
        state.record["examples"] += len(dices)
        return float(np.mean(dices))

    def score(self, weights: unet.Weights) -> float:
        return float(np.mean(self.dices(weights, range(len(self.held_out)))))

    def dices(self, weights: unet.Weights, indices: Iterable[int]) -> list[list[float]]:
        """Of those scenes of `held_out`."""
        return [validation.dices(weights, self.correcting, self.held_out[i], i) for i in indices]
