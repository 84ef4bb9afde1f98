"""One object at a time, as in the viewer: each kind of first prompt, then corrective clicks.

Each task is one kind of image, whose cases have one click and a tight box. docs/performance.md
explains the columns.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import Case, load
from scipy import ndimage as ndi
from scipy.stats import spearmanr

import napari_shapefit as sf
from napari_shapefit.core import boxes

SHOWN = [1, 2, 3, 5, 10]  # clicks
HARM = 0.02  # a fall in Dice that counts as making the result worse
DOUBTFUL = 0.8  # a Dice or a confidence below this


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


def measure(boxed: Case) -> tuple[dict[str, float], list[tuple[float, float]]]:
    """One object's row, and the confidence and Dice after each click."""
    case, fit, fits, seconds = replace(boxed, box=None), None, [], []
    for _ in range(max(SHOWN)):
        start = time.perf_counter()
        fit = sf.grow(case.image, **case.prompts, start=fit)
        _ = fit.patch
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
    row |= {name: dice(c, sf.grow(c.image, **c.prompts)) for name, c in others.items()}
    times = {"first, s": seconds[0], "later, s": np.median(seconds[1:])}
    return row | {"harm": np.mean(np.diff(dices) < -HARM)} | times, fits


def mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def show(name: str, row: dict[str, float]) -> None:
    print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row.values()), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ndim", type=int, choices=[2, 3])
    parser.add_argument("kinds", nargs="*", help="by default, all in FOLDER/tasks/kinds")
    parser.add_argument("--every", type=int, default=1, help="take every n-th object")
    options = parser.parse_args()
    kinds = options.kinds or sorted(p.stem for p in options.folder.glob("tasks/kinds/*.json"))
    rows, pairs = [], []
    for kind in kinds:
        cases = load(options.folder, f"kinds/{kind}", box=True, ndim=options.ndim)[:: options.every]
        if not cases:
            continue
        cases = [replace(case, truth=(case.truth > 0).astype(np.uint8)) for case in cases]
        sf.grow(cases[0].image, **cases[0].prompts)  # warm up
        objects, fits = zip(*map(measure, cases), strict=True)
        if not rows:
            print("| Kind |", " | ".join(objects[0]), "|\n" + "|---" * (len(objects[0]) + 1) + "|")
        rows.append(mean(objects))
        pairs += fits
        show(kind, rows[-1])
    if not rows:
        parser.error(f"{options.folder} has no such tasks of {options.ndim}D images")
    show("Mean", mean(rows))
    for name, clicks in (("the first click", slice(1)), ("all clicks", slice(None))):
        estimates, dices = np.array(pairs)[:, clicks].reshape(-1, 2).T
        print(
            f"Confidence against Dice, after {name}: rank correlation "
            f"{spearmanr(estimates, dices).statistic:.2f}, mean error "
            f"{abs(estimates - dices).mean():.3f}, bias {(estimates - dices).mean():+.3f}, same "
            f"side of {DOUBTFUL} in {np.mean((estimates < DOUBTFUL) == (dices < DOUBTFUL)):.0%}"
        )


if __name__ == "__main__":
    main()
