"""Three objects of an image are outlined: find the rest, and click single ones with their help.

docs/performance.md explains the columns. Without FOLDER, it times generated images of rising size.
With --lazy, it measures memory and seams on images that are never held whole.
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from cases import Case, load
from scipy import ndimage as ndi

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.volume import Volume
from napari_shapefit.evidence.descriptors import Looks
from napari_shapefit.finding.centres import tiles
from napari_shapefit.workflows import samples

CLICKED = 60  # objects of each kind
# The number of axes, the balls' radius and their distance, and how many lie along a side.
LAZY = (2, 8, 102, 16), (2, 8, 102, 48), (2, 100, 1880, 12), (3, 7, 55, 7), (3, 25, 170, 6)
THRESHOLDS = (0.3, 0.7)  # beside the default


def given(case: Case) -> np.ndarray:
    return case.truth * np.isin(case.truth, case.examples)


def f1(case: Case, found: sf.Detections) -> float:
    """Over the objects that were not given. A pair shares more than half of its union."""
    sizes, matches = np.bincount(case.truth.ravel()), 0
    for mask in found.masks.values():
        shared = np.bincount(case.truth[mask.box][mask.labels], minlength=len(sizes))
        matches += (3 * shared > sizes + shared.sum())[1:].any()
    return 2 * matches / (len(found.masks) + np.count_nonzero(sizes[1:]) - len(case.examples))


def timed(case: Case) -> tuple[sf.Detections, float]:
    examples, start = given(case), time.perf_counter()
    found = sf.find(case.image, examples, spacing=case.spacing, channel_axis=case.channel_axis)
    _ = found.labels
    return found, time.perf_counter() - start


def clicks(case: Case, count: int) -> list[list[float]]:
    """The Dice of one click among an object's deepest 30%, without and with the examples."""
    rng, rows = np.random.default_rng(0), []
    masks = Patch(boxes.whole(case.shape), case.truth).masks()
    options = {"spacing": case.spacing, "channel_axis": case.channel_axis}
    for label in rng.permutation([k for k in masks if k not in case.examples])[:count]:
        box, inside = masks[label]
        depth = ndi.distance_transform_edt(np.pad(inside, 1), case.spacing)
        deep = np.argwhere(depth >= np.quantile(depth[depth > 0], 0.7))
        seed = [rng.choice(deep) - 1 + boxes.low(box)]
        fits = [sf.grow(case.image, seed, examples=e, **options) for e in (None, given(case))]
        sizes = [np.count_nonzero(fit.patch.labels) + inside.sum() for fit in fits]
        rows.append(
            [2 * f.patch.on(box)[inside].sum() / n for f, n in zip(fits, sizes, strict=True)]
        )
    return rows


def accuracy(folder: Path, kinds: list[str]) -> None:
    print("| Kind | F1 |", *(f"At {t} |" for t in THRESHOLDS), "Seconds | Click | Guided |")
    rows = []
    for kind in kinds or sorted(path.stem for path in folder.glob("tasks/crowds/*.json")):
        cases, scores, seconds = load(folder, f"crowds/{kind}"), [], []
        for case in cases:
            found, spent = timed(case)
            scores.append(
                [f1(case, found.with_threshold(t)) for t in (found.threshold, *THRESHOLDS)]
            )
            seconds.append(spent)
        dices = [row for case in cases for row in clicks(case, -(-CLICKED // len(cases)))]
        rows.append([*np.mean(scores, 0), np.median(seconds), *np.mean(dices, 0)])
        print(f"| {kind} |", *(f"{value:.3f} |" for value in rows[-1]), flush=True)
    print("| Mean |", *(f"{value:.3f} |" for value in np.mean(rows, 0)))


def field(side: int) -> Case:
    image, truth, seeds = samples.crowded_nuclei(side)
    examples = 1 + np.abs(seeds - side / 2).sum(1).argsort()[:3]
    return Case("field", image.data, (1, 1), seeds, seeds[:, 0], None, truth, tuple(examples))


class Repeated:
    """A lazy image of one block over and over."""

    def __init__(self, block: np.ndarray, side: int) -> None:
        self.block, self.shape, self.dtype = block, (side,) * block.ndim, block.dtype

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        pairs = zip(box, self.block.shape, strict=True)
        return self.block[np.ix_(*(np.arange(it.start, it.stop) % n for it, n in pairs))]


def lazy(ndim: int, radius: int, period: int, count: int) -> None:
    """Balls on a lattice, of which those across the border of a tile count apart."""
    side = period * count
    ball = sum((it - period // 2) ** 2 for it in np.ogrid[(slice(period),) * ndim]) < radius**2
    block = np.random.default_rng(0).integers(0, 40, ball.shape, np.uint8) + np.uint8(100) * ball
    template, image = sf.find(block, ball).template, Repeated(block, side)
    tracemalloc.start()
    found = sf.find(image, template).masks.values()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    parts = tiles(Looks.of(Volume(image)), template.profile)
    dices: dict[bool, list[float]] = {False: [], True: []}
    for box, mask in found:
        shared = np.count_nonzero(mask & Repeated(ball, side)[box])
        across = sum(boxes.overlap(box, part) for part in parts) > 1
        dices[across].append(2 * shared / (np.count_nonzero(mask) + np.count_nonzero(ball)))
    cells = [" x ".join(map(str, image.shape)), radius, len(parts), f"{peak / 1e6:.0f}"]
    cells += [f"{len(found)} of {count**ndim}"]
    cells += [f"{len(it)}; {min(it, default=np.nan):.3f}" for it in dices.values()]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("kinds", nargs="*", help="by default, all in FOLDER/tasks/crowds")
    parser.add_argument("--lazy", action="store_true")
    options = parser.parse_args()
    timed(field(96))  # warm up
    if options.lazy:
        print("| Image | Radius | Tiles | Peak MB | Found | Within a tile; least Dice | Across |")
        for sizes in LAZY:
            lazy(*sizes)
        return None
    if options.folder:
        return accuracy(options.folder, options.kinds)
    for side in (512, 1620):
        found, seconds = timed(case := field(side))
        print(
            f"{side} x {side}, {len(case.seeds)} objects: {seconds:.1f} s, F1 {f1(case, found):.3f}"
        )


if __name__ == "__main__":
    main()
