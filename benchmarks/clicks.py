"""One object at a time, as in the viewer: each kind of first prompt, then corrective clicks.

Each task is one kind of image, whose cases have one click and a tight box. docs/performance.md
explains the columns.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, load
from scipy import ndimage as ndi
from scipy.stats import spearmanr

import napari_shapefit as sf
from napari_shapefit.core import boxes

SHOWN = [1, 2, 3, 5, 10]  # clicks
HARM = 0.02  # a fall in Dice that counts as making the result worse
DOUBTFUL = 0.8  # a Dice or a confidence below this

type Method = Callable[[Case, Any], Any]  # from prompts and the last result to one like a `Fit`
type Estimates = list[tuple[float, float]]  # the confidence and the Dice after each click


def shapefit(case: Case, last: sf.Fit | None) -> sf.Fit:
    fit = sf.grow(case.image, **case.prompts, start=last)
    _ = fit.patch  # drawing is a part of its time
    return fit


def dice(case: Case, fit: sf.Fit) -> float:
    return float(case.dice(fit.labels)[0])


def with_correction(case: Case, fit: sf.Fit) -> Case:
    """With a click at the deepest point of what is missing, or of what is too much."""
    # One wrong thick slice is not a deep error.
    sampling, deepest = np.minimum(case.spacing, 2 * min(case.spacing)), 0.0
    result = case
    for label, error in ((1, case.truth > fit.labels), (0, case.truth < fit.labels)):
        box = boxes.bounds(error)
        depths = ndi.distance_transform_edt(np.pad(error[box], 1), sampling)
        if depths.max() > deepest:
            deepest = depths.max()
            point = np.unravel_index(depths.argmax(), depths.shape) + boxes.low(box) - 1
            result = replace(
                case, seeds=np.vstack([case.seeds, point]), labels=np.append(case.labels, label)
            )
    return result


def with_painted_slice(case: Case) -> Case:
    """The click's slice as seeds: the object, and the background to three voxels beyond its box."""
    index = case.seeds[0, 0]
    area = (slice(index, index + 1), *boxes.padded(case.box, 3, boxes.whole(case.shape))[1:])
    seeds = np.argwhere(np.ones(boxes.shape(area))) + boxes.low(area)
    return replace(case, seeds=seeds, labels=case.truth[area].ravel(), box=None)


def measure(method: Method, boxed: Case) -> tuple[dict[str, float], Estimates]:
    """One object's row of the table."""
    case, fit, fits, seconds = replace(boxed, box=None), None, [], []
    for _ in range(max(SHOWN)):
        start = time.perf_counter()
        fit = method(case, fit)
        seconds.append(time.perf_counter() - start)
        if not fits:
            choice = max(dice(case, other) for other in (fit, *fit.alternatives))
        fits.append((fit.confidence, dice(case, fit)))
        case = with_correction(case, fit)
    dices = np.array(fits)[:, 1]
    row = {str(count): dices[count - 1] for count in SHOWN} | {"choice": choice}
    others = {"box": boxed, "box alone": replace(boxed, seeds=None, labels=None)}
    if len(boxed.shape) == 3:
        others["slice"] = with_painted_slice(boxed)
    row |= {name: dice(c, method(c, None)) for name, c in others.items()}
    times = {"first, s": seconds[0], "later, s": np.median(seconds[1:])}
    return row | {"harm": np.mean(np.diff(dices) < -HARM)} | times, fits


def mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def report(name: str, kinds: dict[str, list[tuple[dict[str, float], Estimates]]]) -> None:
    rows = {kind: mean([row for row, _ in objects]) for kind, objects in kinds.items()}
    rows["Mean"] = mean(list(rows.values()))
    print(f"\n| {name} |", " | ".join(rows["Mean"]), "|")
    print("|---" * (len(rows["Mean"]) + 1) + "|")
    for kind, row in rows.items():
        print(f"| {kind} |", " | ".join(f"{value:.3f}" for value in row.values()), "|")
    pairs = np.array([estimates for objects in kinds.values() for _, estimates in objects])
    for after, clicks in (("the first click", slice(1)), ("all clicks", slice(None))):
        estimates, dices = pairs[:, clicks].reshape(-1, 2).T
        print(
            f"Confidence against Dice, after {after}: rank correlation "
            f"{spearmanr(estimates, dices).statistic:.2f}, mean error "
            f"{abs(estimates - dices).mean():.3f}, bias {(estimates - dices).mean():+.3f}, same "
            f"side of {DOUBTFUL} in {np.mean((estimates < DOUBTFUL) == (dices < DOUBTFUL)):.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ndim", type=int, choices=[2, 3])
    parser.add_argument("kinds", nargs="*", help="by default, all in FOLDER/tasks/kinds")
    parser.add_argument("--every", type=int, default=1, help="take every n-th object")
    parser.add_argument("--sam", action="store_true", help="give each object to SAM 2.1 as well")
    options = parser.parse_args()
    methods: dict[str, Method] = {"Shapefit": shapefit}
    if options.sam:
        if options.ndim == 3:
            parser.error("SAM takes only 2D images")
        from sam import Sam  # only this needs torch

        methods["SAM 2.1"] = sam = Sam()
    kinds = options.kinds or sorted(p.stem for p in options.folder.glob("tasks/kinds/*.json"))
    results = {name: defaultdict(list) for name in methods}
    for kind in kinds:
        cases = load(options.folder, f"kinds/{kind}", box=True, ndim=options.ndim)[:: options.every]
        for case in cases:
            case = replace(case, truth=(case.truth > 0).astype(np.uint8))
            if options.sam:
                sam.encode(case)
            for name, method in methods.items():
                if not results[name]:
                    measure(method, case)  # warm up
                results[name][kind].append(measure(method, case))
    if not results["Shapefit"]:
        parser.error(f"{options.folder} has no such tasks of {options.ndim}D images")
    for name, found in results.items():
        report(name, found)
    if options.sam:
        print(f"SAM first takes {np.median(sam.encoding_seconds):.1f} s to encode an image")


if __name__ == "__main__":
    main()
