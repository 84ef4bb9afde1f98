"""Processes that simulate use, and that validate."""

import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from napari_shapefit.evidence import cues
from napari_shapefit.nn import unet
from napari_shapefit.nn.inference import Network

from ..learner import Learner
from ..rounds import Example
from ..sources import Sources

CHANNELS = cues.COUNT + 1  # the last is the object's share of the block
JOB = {2: 300, 3: 100}  # examples
_MOST_FAILURES = 10  # of scenes in a row
_CONTEXT = get_context("fork" if sys.platform == "linux" else None)  # forks share the images
_process: dict[str, Any] = {}  # what a worker keeps from one job to the next


class Examples(NamedTuple):
    blocks: np.ndarray  # (blocks, CHANNELS), of one window after another
    shapes: np.ndarray  # (windows, ndim)
    sizes: np.ndarray  # (windows, 3): the other fields of each one's `Truth`


class Workers:
    def __init__(self, learner: Learner, number: int, first_step: int) -> None:
        self._learner, self._number, self._folder = learner, number, TemporaryDirectory()
        self._pool = ProcessPoolExecutor(number, _CONTEXT, _start, (learner,))
        self._seeds = ([learner.seed, first_step, job] for job in count())
        self._jobs: dict[Future, Path] = {}

    def order(self, weights: unet.Weights) -> None:
        """Keep all busy with simulated use of these weights."""
        while len(self._jobs) < 3 * self._number:
            seed = next(self._seeds)
            path = Path(self._folder.name, f"{seed[-1]}.npy")  # a pipe would be slower
            self._jobs[self._pool.submit(_make, seed, weights, path)] = path

    def finished(self, patience: float | None = 0) -> Iterator[Examples]:
        """What is done after so many seconds, or None to wait for all."""
        for job in wait(self._jobs, patience).done:
            path, table = self._jobs.pop(job), job.result()
            yield Examples(np.load(path), *table)
            path.unlink()

    def score(self, weights: unet.Weights) -> float:
        parts = np.array_split(range(len(self._learner.held_out)), 2 * self._number)
        found = self._pool.map(_dices, [weights] * len(parts), parts)
        return float(np.mean([dices for part in found for dices in part]))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._folder.cleanup()


def _start(learner: Learner) -> None:
    unet.keep_memory()
    threadpool_limits(1)
    _process["learner"] = learner


def _user(rng: np.random.Generator, learner: Learner) -> Iterator[Example]:
    """A scene that fails is reported and left out: one in a million must not end a long run."""
    sources, failures = Sources(rng, learner.ndim, learner.cases), 0
    while True:
        try:
            for example in learner.examples(rng, sources, lambda shown: _process["network"](shown)):
                np.asarray_chkfinite(example.network_input.cues)
                yield example
            failures = 0
        except Exception:
            if (failures := failures + 1) > _MOST_FAILURES:
                raise
            traceback.print_exc()


def _make(seed: list[int], weights: unet.Weights, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write the blocks of some examples, and return their shapes and sizes."""
    learner = _process["learner"]
    _process["network"] = Network(weights, learner.ndim)
    if "user" not in _process:
        _process["user"] = _user(np.random.default_rng(seed), learner)
    blocks, shapes, sizes = [], [], []
    for shown, truth in islice(_process["user"], JOB[learner.ndim]):
        channels = np.concatenate([shown.cues, truth.shares[None]], dtype=np.float16)
        blocks.append(channels.reshape(CHANNELS, -1).T)
        shapes.append(truth.shares.shape)
        sizes.append(truth[1:])
    np.save(path, np.ascontiguousarray(np.concatenate(blocks)))
    return np.array(shapes), np.array(sizes)


def _dices(weights: unet.Weights, indices: np.ndarray) -> list[list[float]]:
    return _process["learner"].dices(weights, indices)
