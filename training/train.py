"""Train the image term's network on generated scenes, and write its weights into the package."""

import argparse
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from napari_shapefit.core import archive
from napari_shapefit.core.kernel import thread_map
from napari_shapefit.evidence import cues
from napari_shapefit.nn import unet
from napari_shapefit.nn.weights import trained, weights_file

from .lessons import Lesson, lessons
from .scenes import generated

WIDTHS = {2: (16, 48, 64, 80), 3: (8, 32, 64, 64)}
STEPS = {2: 80_000, 3: 60_000}
RATE = 0.005
PROMPTS, REPEATS = 5, 24  # per step; to repeat a lesson costs far less than to make one
USES = {2: 4, 3: 8}  # prompts per scene
KEPT = 4000  # lessons
REPORT = 500  # steps


def _gradients(weights: unet.Weights, lesson: Lesson) -> list[np.ndarray]:
    run = unet.Pass(weights, lesson.cues)
    return run.gradients(lesson.slopes(run.outputs))


def training(
    rng: np.random.Generator, weights: unet.Weights, ndim: int, rates: np.ndarray
) -> Iterator[tuple[unet.Weights, float]]:
    """After each step, the weights and their mean Dice on the step's new lessons."""
    scenes = deque((generated(rng, ndim) for _ in range(10)), 300)
    kept: deque[Lesson] = deque(maxlen=KEPT)
    momenta = [np.zeros_like(weight) for weight in weights]
    for rate in rates:
        batch, dices = [], []
        for _ in range(PROMPTS):
            if rng.random() < 1 / USES[ndim]:
                scenes.append(generated(rng, ndim))
            for lesson, run in lessons(rng, scenes[rng.integers(len(scenes))], weights):
                kept.append(lesson)
                batch.append(run.gradients(lesson.slopes(run.outputs)))
                dices.append(lesson.dice(run.outputs[0] > 0))
        rows = rng.integers(len(kept), size=min(REPEATS, len(kept) // 30))
        batch += thread_map(partial(_gradients, weights), [kept[i].turned(rng) for i in rows])
        momenta = [sum(new, 0.95 * old) for old, *new in zip(momenta, *batch, strict=True)]
        weights = list(unet.optimiser_step(weights, momenta, float(rate)))
        yield weights, float(np.mean(dices))


def save(path: Path, weights: unet.Weights) -> None:
    layers = {f"layer_{i}": weight.astype(np.float16) for i, weight in enumerate(weights)}
    archive.save(path, "network", 1, layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ndim", type=int, choices=[2, 3])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resume", action="store_true", help="start from the package's weights")
    options = parser.parse_args()
    ndim, rng = options.ndim, np.random.default_rng(options.seed)
    steps = np.arange(options.steps or STEPS[ndim])
    rates = RATE * np.minimum((steps + 1) / 100, 2 * (1 - steps / len(steps))).clip(0, 1)
    first = unet.initial(rng, cues.COUNT, 2, WIDTHS[ndim], ndim)
    dices: deque[float] = deque(maxlen=REPORT)
    unet.keep_memory()
    with threadpool_limits(1, "blas"):
        run = training(rng, trained(ndim) if options.resume else first, ndim, rates)
        for step, (weights, dice) in enumerate(run, 1):
            dices.append(dice)
            if step % REPORT == 0:
                print(f"step {step} of {len(steps)}: Dice {np.mean(dices):.3f}", flush=True)
            if step == len(steps):
                save(weights_file(ndim), weights)


if __name__ == "__main__":
    main()
