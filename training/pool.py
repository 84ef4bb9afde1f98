"""The real images that training may use. docs/training.md describes the folder."""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
import skimage.data

from napari_shapefit.core import boxes
from napari_shapefit.core.boxes import Box
from napari_shapefit.core.fit import Patch

# scikit-image ships these itself, under CC0 or without known restrictions.
PHOTOGRAPHS = (
    "astronaut", "brick", "camera", "cell", "chelsea", "coffee", "coins", "grass", "gravel",
    "hubble_deep_field", "immunohistochemistry", "retina", "rocket",
)  # fmt: skip
_HELD_OUT = 6  # one name in so many validates
_FEWEST = 4  # a kind with fewer images only trains


class Case(NamedTuple):
    kind: str
    image: np.ndarray  # (channels, *shape)
    labels: np.ndarray  # one value per object
    spacing: np.ndarray  # in units of its smallest
    extents: dict[int, Box]  # of each object


class Pool(NamedTuple):
    training: list[Case]
    validation: list[Case]


def case(kind: str, image: np.ndarray, labels: np.ndarray, spacing: np.ndarray) -> Case:
    extents = Patch(boxes.whole(labels.shape), labels).extents()
    return Case(kind, image, labels, spacing / spacing.min(), extents)


def load(folder: Path) -> Pool:
    """The split goes by name, so a patient who appears in several kinds is on one side only."""
    entries = json.loads((folder / "tasks" / "open.json").read_text())["train"]
    kinds, pool = [entry["kind"] for entry in entries], Pool([], [])
    for entry in entries:
        labels = _read(folder / entry["label"])
        images = [_read(folder / name).reshape(*labels.shape, -1) for name in entry["images"]]
        image = np.moveaxis(np.concatenate(images, -1), -1, 0)
        held = zlib.crc32(entry["name"].encode()) % _HELD_OUT == 0
        side = pool.validation if held and kinds.count(entry["kind"]) >= _FEWEST else pool.training
        side.append(case(entry["kind"], image, labels, np.array(entry["spacing"], float)))
    return pool


def photographs() -> list[Case]:
    """Images without labels."""
    images = [np.moveaxis(np.atleast_3d(getattr(skimage.data, n)()), -1, 0) for n in PHOTOGRAPHS]
    return [case("photograph", i, np.zeros(i.shape[1:], np.uint8), np.ones(2)) for i in images]


def _read(path: Path) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.ReadImage(path))
