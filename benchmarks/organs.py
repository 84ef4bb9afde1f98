"""Count the actions that bring every structure of a scan to a Dice, in the Segment widget's editor.

    python benchmarks/organs.py FOLDER [TASK] [--by click|stroke|loop|all]

The structures are all the labels in the reference of each of the task's images. The simulated user
knows where they lie and when one is good enough, but tries nothing out for free:

- The first click is anywhere among the structure's deepest 30%.
- While the Dice is below 0.87, the user drags a stroke along the middle of the largest error in any
  one slice. Then the user presses Snap, and draws a loop round each largest error with the brush or
  the eraser, about a pixel off. `--by` allows one kind of correction alone, and no Snap.
- If most of the border lies too far in or out, the user presses Grow or Shrink, once.
- Errors less than three pixels wide go unseen.
- An action that lowers the Dice by more than 0.005 is undone, and not tried again.

New, clicks, drags, Snap (N), Grow, Shrink and Undo count. Scrolling and taking a tool do not.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from skimage.graph import route_through_array

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.editing import structures
from napari_shapefit.editing.editor import Editor
from napari_shapefit.editing.operations.reshaping import Change

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from editing_tools import Bench, document_of
from shapes import dice

GOAL, BUDGET, PATIENCE, HARM, ROUGH = 0.93, 20, 14, 0.005, 0.87
IN_SLICE = np.pad(ndi.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


def scans(folder, task):
    """Each of a task's images once, with its name, its whole reference and its spacing."""
    entries = json.loads((folder / "tasks" / f"{task}.json").read_text())["cases"]
    for path, entry in {Path(it["images"][0]): it for it in entries}.items():
        image, reference = sf.read_image(folder / path), sf.read_labels(folder / entry["label"])
        yield path.parent.name, image.data, reference.data, entry["spacing"]


def first_click(truth, spacing, random):
    box = boxes.bounds(truth)
    depth = ndi.distance_transform_edt(np.pad(truth[box], 1), spacing)
    deep = np.argwhere(depth >= np.percentile(depth[depth > 0], 70))
    return random.choice(deep)[None] + boxes.low(box) - 1


def margin_change(mask, truth):
    outside = ndi.binary_dilation(mask, IN_SLICE) & ~mask
    inside = mask & ~ndi.binary_erosion(mask, IN_SLICE)
    if truth[outside].mean() > 0.55:
        return Change.GROW
    return Change.SHRINK if truth[inside].mean() < 0.4 else None


def largest_error(mask, truth, tried):
    """Its slice and its pixels there; None if there is none to be seen."""
    seen = [ndi.binary_opening(it & ~tried, IN_SLICE) for it in (truth & ~mask, mask & ~truth)]
    pieces = [ndi.label(it, IN_SLICE)[0] for it in seen]
    sizes = [np.bincount(it[it > 0], minlength=1) for it in pieces]
    kind = int(sizes[1].max() > sizes[0].max())
    if not sizes[kind].any():
        return None
    error = pieces[kind] == sizes[kind].argmax()
    return (at := int(error.any((1, 2)).argmax())), error[at]


def along(error, stroke):
    """The deepest pixel of an error, or a line from one of its ends to the other."""
    depth = ndi.distance_transform_edt(error)
    if not stroke:
        return np.argwhere(depth == depth.max())[:1]
    core = np.argwhere(depth >= min(2, depth.max()))
    first = core[np.linalg.norm(core - core.mean(0), axis=1).argmax()]
    second = core[np.linalg.norm(core - first, axis=1).argmax()]
    costs = np.where(error, 1 / np.maximum(depth, 1) ** 2, -1)
    return np.array(route_through_array(costs, first, second)[0])


def loop_round(error, mask, truth, random):
    """The pixels that a loop changes. Only where it follows the true border must it be exact."""
    wobble = ndi.gaussian_filter(random.normal(size=error.shape), 5)
    depth = ndi.distance_transform_edt(truth) - ndi.distance_transform_edt(~truth)
    drawn = depth - 0.5 * np.sign(depth) + wobble / wobble.std() > 0 if truth.any() else truth
    adding = truth[error].any()
    return ndi.binary_dilation(error, iterations=3) & (drawn == adding) & (mask != adding)


def outline(bench, truth, spacing, by, random):
    """Work on the current structure. Return the Dice after each action, and a letter for each."""

    def mask():
        bench.finish()
        return bench.labels == bench.number

    def prompt(points, inside):
        bench.inside = inside
        Editor.click(bench, points.astype(float))

    prompt(first_click(truth, spacing, random), True)
    scores, letters = [dice(mask(), truth)], "c"
    tried, margins = np.zeros_like(truth), {Change.GROW, Change.SHRINK}
    while scores[-1] < GOAL and len(letters) < PATIENCE:
        rough = scores[-1] < ROUGH
        letter = ("s" if rough else "l") if by == "all" else by[0]
        if by == "all" and not rough and "N" not in letters:
            structures.snap(bench)
            letters += "N"
        elif scores[-1] > 0.8 and (change := margin_change(mask(), truth)) in margins:
            structures.reshape(bench, change)
            margins.clear()
            letters += change.name[0]
        elif found := largest_error(mask(), truth, tried):
            at, error = found
            inside = bool(truth[at][error].any())
            if letter == "l":
                pixels = np.argwhere(loop_round(error, mask()[at], truth[at], random))
                bench.display.fill(np.insert(pixels, 0, at, 1), erase=not inside)
                bench.display.end_stroke()
            else:
                prompt(np.insert(along(error, letter == "s"), 0, at, 1), inside)
            tried[at] |= error
            letters += letter
        else:
            break
        scores.append(dice(mask(), truth))
        if scores[-1] < scores[-2] - HARM:
            bench.display.undo()
            scores.append(scores[-2])
            letters += "u"
    return scores, letters


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", nargs="?", default="abdomen")
    parser.add_argument("--by", choices=["click", "stroke", "loop", "all"], default="all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("Per structure: the first Dice, the initial of each action, and the last Dice")
    totals, reached, random = [], [], np.random.default_rng(options.seed)
    for name, image, reference, spacing in scans(options.folder, options.task):
        bench = Bench()
        bench.new_map(document_of(image, spacing=spacing))
        labels, sizes = np.unique(reference[reference > 0], return_counts=True)
        actions, texts = len(labels) - 1, {}
        for label in labels[sizes.argsort()].tolist():  # small ones first, which bound the large
            bench.next_object()
            scores, letters = outline(bench, reference == label, spacing, options.by, random)
            actions += len(letters)
            reached.append(scores[-1] >= GOAL)
            texts[label] = f"{scores[0]:.3f} {letters:{PATIENCE + 1}}{scores[-1]:.3f}"
        totals.append(actions if all(reached[-len(labels) :]) else np.inf)
        print(f"{name:14}{totals[-1]:4}  ", " | ".join(map(texts.get, labels.tolist())), flush=True)
    print(
        f"{sum(np.less_equal(totals, BUDGET))} of {len(totals)} scans within {BUDGET} actions; "
        f"median {np.median(totals)}; {sum(reached)} of {len(reached)} structures reach {GOAL}"
    )


if __name__ == "__main__":
    main()
