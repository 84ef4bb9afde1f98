"""Train the image term's network, and write its weights and manifest. See docs/training.md."""

import argparse
import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from napari_shapefit.evidence import cues, prediction
from napari_shapefit.nn import unet, weights

from . import manifest, pool, validation
from .checkpoint import Checkpoint
from .learner import Learner

# Templates learn their appearance from these networks, so wider ones would slow that too.
WIDTHS = {2: (16, 48, 64, 80), 3: (8, 32, 64, 64)}
STEPS = {2: 160_000, 3: 120_000}
RATE = 0.005
WARM_UP = 50  # steps


def rate_at(step: int, steps: int, peak: float) -> float:
    """It rises at first, and falls to 0 over the last two thirds."""
    return peak * min((step + 1) / WARM_UP, 1, 1.5 * (1 - step / steps))


def widened(layers: unet.Weights, fresh: unet.Weights) -> list[np.ndarray]:
    """`layers` with the further cues, channels and outputs of `fresh`, which change no answer."""
    result = [weight.copy() for weight in fresh]
    for old, new in zip(layers, result, strict=True):
        new[: len(old)] = 0
        new[: len(old), : old.shape[1] - 1], new[: len(old), -1] = old[:, :-1], old[:, -1]
    return result


def first_state(options: argparse.Namespace) -> Checkpoint:
    ndim, start, rng = options.ndim, options.start, np.random.default_rng(options.seed)
    if options.corrections:
        start = start or weights.weights_file(ndim)
    layers = unet.initial(rng, cues.COUNT, prediction.OUTPUTS, options.widths or WIDTHS[ndim], ndim)
    if start:
        layers = widened(weights.load(start), layers)
    origin = {"file": start.name, "sha256": manifest.digest(start)} if start else None
    record = {"started_from": origin, "steps": 0, "examples": 0, "runs": [], "validation": {}}
    return Checkpoint(layers, layers, layers, {}, record)


def _learner(
    options: argparse.Namespace, cases: pool.Pool, first_step: int
) -> AbstractContextManager[Learner]:
    count = options.objects or validation.OBJECTS[options.ndim]
    held_out = validation.scenes(options.ndim, cases.validation, count)
    learner = Learner(options.ndim, cases.training, held_out, options.seed, options.corrections)
    if not options.device:
        return nullcontext(learner)
    from .gpu.learner import GpuLearner  # only this needs torch

    return closing(GpuLearner(learner, options.device, options.workers, first_step))


def train(options: argparse.Namespace) -> None:
    """Go on from the checkpoint if there is one."""
    ndim, path, deadline = options.ndim, options.checkpoint, time.monotonic() + 60 * options.minutes
    cases = pool.load(options.folder) if options.folder else pool.Pool([], [])
    state = Checkpoint.load(path) if path.exists() else first_state(options)
    state.record |= {"data": manifest.data(cases, ndim), "inputs": manifest.inputs(ndim)}
    with _learner(options, cases, state.record["steps"]) as learner:
        _run(options, state, learner, deadline)
    output = options.output or weights.weights_file(ndim, options.corrections)
    weights.save(output, state.best)
    manifest.write(output, state.record)


def _run(options: argparse.Namespace, state: Checkpoint, learner: Learner, deadline: float) -> None:
    """Take the steps that are left, or as many as end by the deadline."""
    record, scores, every = state.record, state.record["validation"], options.save_every
    steps = most = options.steps or STEPS[options.ndim]
    run = {"commit": manifest.commit(), "seed": options.seed, "rate": options.rate}
    run |= {"device": options.device, "from_step": record["steps"]}
    if record["steps"] < steps:
        if record["runs"] and record["runs"][-1]["commit"] != run["commit"]:
            scores.clear()  # other code made them, so they cannot be compared with the next
        record["runs"].append(run)
    times = [time.monotonic()]  # of the checkpoints
    while (first := record["steps"]) < steps:
        if len(times) > 1:
            pace = np.diff(times[len(times) > 2 :]).mean() / every  # the first are slow
            steps = int(min(first + max((deadline - times[-1]) / pace, 1), most))
        last, run["planned_steps"] = min((first // every + 1) * every, steps), steps
        rates = [rate_at(step, steps, options.rate) for step in range(first, last)]
        report = f"step {last} of {steps}: Dice {learner.advance(state, rates):.3f}"
        if last == steps or last % options.validate_every == 0:
            score = round(learner.score(state.average), 4)
            if score >= max(scores.values(), default=0):
                state.best = state.average
                record |= {"chosen_step": last, "validation_score": score}
            scores[str(last)], report = score, f"{report}, validation {score:.3f}"
        state.save(options.checkpoint)
        times.append(time.monotonic())
        print(f"{report}, {record['examples']} windows, {times[-1] - times[0]:.0f} s", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("ndim", type=int, choices=[2, 3])
    add("folder", type=Path, nargs="?", help="of real images; without it, all are generated")
    add("--checkpoint", type=Path, required=True, help="a file to keep the run in, or to resume")
    add("--output", type=Path, help="for the weights; by default the package's own file")
    add("--corrections", action="store_true", help="train the network that corrects outlines")
    add("--start", type=Path, help="weights to start from, in place of random ones")
    add("--widths", type=int, nargs="+", help="channels from level to level, in multiples of 8")
    add("--steps", type=int)
    add("--minutes", type=float, default=np.inf, help="take fewer steps, to end in this time")
    add("--device", help="learn with torch on this device, such as cuda")
    add("--workers", type=int, default=os.cpu_count(), help="processes that make examples for it")
    add("--seed", type=int, default=0)
    add("--rate", type=float, default=RATE)
    add("--save-every", type=int, default=500, help="steps")
    add("--validate-every", type=int, default=2000, help="steps; a multiple of --save-every")
    add("--objects", type=int, help="how many real ones validate")
    options = parser.parse_args(arguments)
    unet.keep_memory()
    with threadpool_limits(1, "blas"):
        train(options)


if __name__ == "__main__":
    main()
