"""The record beside the weights: where they come from, and which inputs they were trained on."""

import hashlib
import json
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from napari_shapefit.core import boxes
from napari_shapefit.core.atomic import atomic
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.volume import Volume
from napari_shapefit.core.window import Window
from napari_shapefit.evidence.prediction import NetworkInput
from napari_shapefit.evidence.scene import Scene
from napari_shapefit.evidence.window_data import Target

from . import pool


def commit() -> str:
    """Of this code, with "-dirty" if it has been edited since."""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()
    except OSError, subprocess.CalledProcessError:
        return "unknown"


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def data(cases: pool.Pool, ndim: int) -> dict[str, Any]:
    """How many images of each kind take part."""
    training = Counter(case.kind for case in cases.training if len(case.spacing) >= ndim)
    validation = Counter(case.kind for case in cases.validation if len(case.spacing) == ndim)
    photographs = list(pool.PHOTOGRAPHS) if ndim == 2 and training else []
    return {"training": training, "validation": validation, "scikit-image": photographs}


def inputs(ndim: int) -> list[list[float]]:
    """A fingerprint of the cues: a weighted mean of each, for a click, a correction and a box.

    It is numbers and not a hash, as their last digits depend on the processor.
    """
    shape = (20, 30, 36)[-ndim:]
    places, middle = np.indices(shape), np.array(shape) // 2
    away = np.sqrt(np.square(places.T - middle).sum(-1)).T
    ripple = np.sin(np.arange(away.size) ** 1.5).reshape(shape)
    image = np.array([(away < 8) + 0.2 * ripple, np.cos(places[-1] / 5), np.sin(away) - ripple])
    volume, whole = Volume(image, (2, 1, 1)[-ndim:], 0), boxes.whole(shape)
    points = middle + np.outer([0, 7, -6, 9], np.ones(ndim, int))
    seeds = Seeds(points, np.array([1, 1, 0, 2]), np.arange(4))
    box = boxes.padded(boxes.around(middle[None]), 8, whole)
    window = Window.over(boxes.padded(box, 5, whole), volume.spacing, 4000)
    before = 2 * window.mean((away < 9)[window.box]) - 1
    examples = (
        (Target(Scene(volume, seeds[:1], whole, places[-1] < 8), 1, points[:1]), None),
        (Target(Scene(volume, seeds, whole), 1, points[:2], missed=seeds[1:3]), before),
        (Target(Scene(volume, seeds[:0], box), 1, points[:0], texture=True), None),
    )
    found = []
    for target, last in examples:
        cues = NetworkInput(target, window, last).cues
        rows = cues.reshape(len(cues), -1).astype(float)
        found.append(
            ((rows + rows**2) @ np.linspace(0, 2, rows.shape[1]) / rows.shape[1]).round(4).tolist()
        )
    return found


def write(weights_file: Path, record: dict[str, Any]) -> None:
    with atomic(weights_file.with_suffix(".json")) as draft:
        draft.write_text(json.dumps({"sha256": digest(weights_file), **record}, indent=1) + "\n")
