"""Train the image term's network, and write its weights and manifest. See docs/training.md."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from napari_shapefit.evidence import cues, prediction
from napari_shapefit.nn import unet, weights
from napari_shapefit.nn.optimiser import Optimiser

from . import manifest, pool, validation
from .checkpoint import Checkpoint
from .rounds import Example, rounds
from .sources import Sources

WIDTHS = {2: (16, 48, 64, 80), 3: (8, 32, 64, 64)}
STEPS = {2: 160_000, 3: 120_000}
RATE = 0.005
BATCH = 16  # simulated users, each of whom gives one run of the network to a step
AVERAGED = 150  # steps that the average of the weights spans
WARM_UP = 50  # steps


def rate_at(step: int, steps: int, peak: float) -> float:
    """It rises at first, and falls to 0 over the second half."""
    return peak * min((step + 1) / WARM_UP, 1, 2 * (1 - step / steps))


def advance(
    state: Checkpoint, sources: Sources, rng: np.random.Generator, rates: Sequence[float]
) -> float:
    """Take a step for each rate. Return the mean Dice of the network's answers on the way."""

    def user() -> Iterator[Example]:
        while True:
            yield from rounds(rng, sources.draw(), lambda: state.weights)

    users, dices = [user() for _ in range(BATCH)], []
    optimiser = Optimiser(sources.ndim, state.optimiser)
    for rate in rates:
        totals = [np.zeros_like(weight) for weight in state.weights]
        for examples in users:
            _, run, truth = next(examples)
            gradients = run.gradients(truth.slopes(run.outputs))
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient
            dices.append(truth.dice(run.outputs[0] > 0))
        state.weights = optimiser.step(state.weights, totals, rate)
        state.record["steps"] += 1
        share = 1 / min(state.record["steps"], AVERAGED)
        pairs = zip(state.average, state.weights, strict=True)
        state.average = [old + share * (new - old) for old, new in pairs]
    return float(np.mean(dices))


def widened(layers: unet.Weights, ndim: int) -> list[np.ndarray]:
    """Weights from before cues or outputs were appended, which give the same answers as then."""
    first, *middle, head = layers
    extra = np.zeros((len(first), cues.COUNT * 3**ndim + 1 - first.shape[1]), np.float32)
    rows = np.minimum(np.arange(prediction.OUTPUTS), len(head) - 1)
    return [np.hstack([first[:, :-1], extra, first[:, -1:]]), *middle, head[rows]]


def first_state(options: argparse.Namespace) -> Checkpoint:
    ndim, start = options.ndim, options.start
    if start:
        layers = widened(weights.load(start), ndim)
    else:
        rng = np.random.default_rng(options.seed)
        layers = unet.initial(rng, cues.COUNT, prediction.OUTPUTS, WIDTHS[ndim], ndim)
    origin = {"file": start.name, "sha256": manifest.digest(start)} if start else None
    record = {"started_from": origin, "steps": 0, "runs": [], "validation": {}}
    return Checkpoint(layers, layers, layers, {}, record)


def train(options: argparse.Namespace) -> None:
    """Go on from the checkpoint if there is one. A resumed run ends as an unbroken one would."""
    ndim, steps, path = options.ndim, options.steps or STEPS[options.ndim], options.checkpoint
    cases = pool.load(options.folder) if options.folder else pool.Pool([], [])
    held_out = validation.scenes(
        ndim, cases.validation, options.objects or validation.OBJECTS[ndim]
    )
    state = Checkpoint.load(path) if path.exists() else first_state(options)
    record, scores = state.record, state.record["validation"]
    record |= {"data": manifest.data(cases, ndim), "inputs": manifest.inputs(ndim)}
    run = {"commit": manifest.commit(), "seed": options.seed, "rate": options.rate}
    if record["steps"] < steps:
        if record["runs"] and record["runs"][-1]["commit"] != run["commit"]:
            scores.clear()  # other code made them, so they cannot be compared with the next
        record["runs"].append(run | {"from_step": record["steps"], "planned_steps": steps})
    while (first := record["steps"]) < steps:
        last = min((first // options.save_every + 1) * options.save_every, steps)
        rng = np.random.default_rng([options.seed, first])
        rates = [rate_at(step, steps, options.rate) for step in range(first, last)]
        dice = advance(state, Sources(rng, ndim, cases.training), rng, rates)
        report = f"step {last} of {steps}: Dice {dice:.3f}"
        if last == steps or last % options.validate_every == 0:
            score = round(validation.score(state.average, held_out), 4)
            if score >= max(scores.values(), default=0):
                state.best = state.average
                record |= {"chosen_step": last, "validation_score": score}
            scores[str(last)], report = score, f"{report}, validation {score:.3f}"
        state.save(path)
        print(report, flush=True)
    output, chosen = options.output or weights.weights_file(ndim), state.best
    if share := options.keep_start:
        pairs = zip(chosen, widened(weights.load(options.start), ndim), strict=True)
        chosen = [new + share * (old - new) for new, old in pairs]
        score = round(validation.score(chosen, held_out), 4)
        record |= {"share_of_start": share, "validation_score": score}
    weights.save(output, chosen)
    manifest.write(output, record)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("ndim", type=int, choices=[2, 3])
    add("folder", type=Path, nargs="?", help="of real images; without it, all are generated")
    add("--checkpoint", type=Path, required=True, help="a file to keep the run in, or to resume")
    add("--output", type=Path, help="for the weights; by default the package's own file")
    add("--start", type=Path, help="weights to start from, in place of random ones")
    add("--keep-start", type=float, default=0, help="their share in the weights that are written")
    add("--steps", type=int)
    add("--seed", type=int, default=0)
    add("--rate", type=float, default=RATE)
    add("--save-every", type=int, default=500, help="steps")
    add("--validate-every", type=int, default=2000, help="steps; a multiple of --save-every")
    add("--objects", type=int, help="how many real ones validate")
    options = parser.parse_args(arguments)
    if options.keep_start and not options.start:
        parser.error("--keep-start needs --start")
    unet.keep_memory()
    with threadpool_limits(1, "blas"):
        train(options)


if __name__ == "__main__":
    main()
