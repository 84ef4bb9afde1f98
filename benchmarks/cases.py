"""A folder of labelled cases, in the layout that docs/performance.md describes."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage as ndi

from napari_shapefit.core import boxes


@dataclass(frozen=True)
class Case:
    """An image with its prompts. Only scoring may look at `truth`."""

    name: str
    image: np.ndarray  # channels last
    spacing: tuple[float, ...]
    seeds: np.ndarray
    labels: np.ndarray
    box: tuple[slice, ...] | None
    truth: np.ndarray
    examples: tuple[int, ...] = ()  # in a crowd, the labels of the objects that are given

    @property
    def shape(self) -> tuple[int, ...]:
        return self.truth.shape

    @property
    def channel_axis(self) -> int | None:
        return -1 if self.image.ndim > len(self.spacing) else None

    @property
    def prompts(self) -> dict:
        """The keyword arguments of `grow` and `deform`."""
        names = ("seeds", "labels", "spacing", "channel_axis", "box")
        return {name: getattr(self, name) for name in names}

    def dice(self, result: np.ndarray) -> np.ndarray:
        """Dice of each label that the truth holds."""
        count = int(self.truth.max()) + 1
        wanted, found, shared = (
            np.bincount(labels[labels > 0], minlength=count)[1:count]
            for labels in (self.truth, result, result[result == self.truth])
        )
        return 2 * shared[wanted > 0] / (wanted + found)[wanted > 0]

    def corrected(self, result: np.ndarray) -> Case:
        """With one more click, as deep as can be in an error of `result`."""
        wrong = result != self.truth
        if not wrong.any():
            return self
        box = boxes.bounds(wrong)
        # One wrong thick slice is not a deep error.
        sampling = np.minimum(self.spacing, 2 * min(self.spacing))
        depth = ndi.distance_transform_edt(np.pad(wrong[box], 1), sampling)
        point = np.unravel_index(depth.argmax(), depth.shape) + boxes.low(box) - 1
        seeds, labels = [*self.seeds, point], [*self.labels, self.truth[tuple(point)]]
        return replace(self, seeds=np.array(seeds), labels=np.array(labels, int))


def load(
    folder: Path, task: str, part: str = "cases", box: bool = False, ndim: int | None = None
) -> list[Case]:
    """The `cases` or the `train` cases of a task, with or without their boxes."""

    @cache
    def read(name: str) -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.ReadImage(folder / name))

    def case(entry: dict) -> Case:
        images, truth = [read(name) for name in entry["images"]], read(entry["label"])
        seeds, labels = (
            np.array(entry.get("seeds", []), int),
            np.array(entry.get("labels", []), int),
        )
        if "scribble" in entry:
            marks = read(entry["scribble"]).astype(int)
            seeds, labels = np.argwhere(marks), marks[marks > 0] - 1
        return Case(
            entry["name"],
            np.stack(images, -1) if len(images) > 1 else images[0],
            tuple(entry["spacing"]),
            seeds,
            labels,
            boxes.checked(boxes.between(*entry["box"]), truth.shape)
            if box and "box" in entry
            else None,
            np.isin(truth, entry["values"]).astype(np.uint8) if "values" in entry else truth,
            tuple(entry.get("examples", ())),
        )

    entries = json.loads((folder / "tasks" / f"{task}.json").read_text(encoding="utf-8"))
    return [case(entry) for entry in entries.get(part, []) if ndim in (None, len(entry["spacing"]))]
