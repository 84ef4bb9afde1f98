"""Dice and time of shapefit and its peers on the same cases and clicks."""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import peers
from cases import Case, load

import napari_shapefit as sf

Method = Callable[[Case], np.ndarray]


def shapefit(folder: Path, task: str, ball: bool = False) -> Callable[..., sf.Fit]:
    """At its defaults: a learnt template if the task has training cases, else a ball or a DNSM."""
    if train := load(folder, task, "train"):
        masks, images = [case.truth for case in train], [case.image for case in train]
        spacings = [case.spacing for case in train]
        template = sf.learn(masks, images, spacings=spacings, channel_axis=train[0].channel_axis)
        return lambda case, **more: sf.deform(case.image, template, **case.prompts, **more)
    if ball:
        return lambda case, **more: sf.deform(
            case.image, sf.Template.ball(len(case.spacing)), **case.prompts, **more
        )
    return lambda case, **more: sf.grow(case.image, **case.prompts, **more)


def peers_of(folder: Path, task: str, first: Case) -> Iterator[tuple[str, Method]]:
    """The peers that can run on a task's prompts, each at the setting that suits the task best."""
    if train := load(folder, task, "train"):
        for learner in (peers.random_forest, peers.multi_atlas):
            yield learner.__name__, learner(train, first.labels)
    tuned = json.loads(Path(__file__).with_name("peers.json").read_text(encoding="utf-8"))
    settings = tuned.get(task, {} if train else tuned["abdomen"])
    for name, value in settings.get("box" if first.box else "clicks", {}).items():
        yield (
            name,
            partial(lambda peer, value, case: peer(case, value), getattr(peers, name), value),
        )


def report(task: str, name: str, method: Method, cases: list[Case]) -> None:
    method(cases[0])  # compile and warm up
    dices, seconds = [], []
    for case in cases:
        start = time.perf_counter()
        result = method(case)
        seconds.append(time.perf_counter() - start)
        dices.append(case.dice(result).mean())
    figures = f"{np.mean(dices):.3f} | {min(dices):.3f} | {np.median(seconds):.3f}"
    print(f"| {task} | {name} | {figures} |", flush=True)


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every benchmark on labelled cases."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("folder", type=Path, help="labelled cases; see docs/performance.md")
    result.add_argument("tasks", nargs="+", help="files in FOLDER/tasks, without .json")
    result.add_argument("--box", action="store_true", help="give each method the box too")
    result.add_argument("--ball", action="store_true", help="deform a ball instead of growing")
    result.add_argument("--every", type=int, default=1, help="take every n-th case")
    return result


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.filterwarnings("ignore", module="peers|skimage")
    print("| Task | Method | Mean Dice | Worst | Median seconds |\n|---|---|---|---|---|")
    for task in options.tasks:
        cases = load(options.folder, task, box=options.box)[:: options.every]
        fit = shapefit(options.folder, task, options.ball)
        report(task, "shapefit", lambda case, fit=fit: fit(case).labels, cases)
        for name, method in peers_of(options.folder, task, cases[0]):
            report(task, name, method, cases)


if __name__ == "__main__":
    main()
