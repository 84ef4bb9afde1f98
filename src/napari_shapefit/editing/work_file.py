"""Saved work: labels, seeds, pins, models and settings in one file. See docs/viewer.md."""

import json
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import archive, boxes
from ..core.fit import Model, Patch
from ..dnsm.polytopes import Polytopes
from ..template.deformed import Deformed
from ..template.template import Template
from .frames import Frame
from .state import Clicks, Outline, Pins, State

SUFFIX = ".shapefit-work"
VERSION = 1
_MODELS: dict[str, Any] = {Polytopes.kind: Polytopes, Deformed.kind: Deformed}


@dataclass(frozen=True, eq=False)
class Work:
    """Everything about one image's labels. `image` and `settings` are plain JSON."""

    image: dict[str, Any]
    settings: dict[str, Any]
    shape: tuple[int, ...]
    tiles: list[Patch]
    state: State
    rectangles: np.ndarray
    template: Template | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        outlines, models = _listed(self.state)
        pins, clicks = Pins.merged(self.state.strokes), self.state.clicks
        patches = [*self.tiles, *(patch for patch, _ in outlines)]
        contents = {
            "image": self.image,
            "settings": self.settings,
            "shape": self.shape,
            "patches": [[[s.start, s.stop] for s in patch.box] for patch in patches],
            "tiles": len(self.tiles),
            "outlines": [entry for _, entry in outlines],
            "models": [model.kind for model in models],
        }
        values = [patch.labels.ravel() for patch in patches]
        arrays = {
            "contents": np.frombuffer(json.dumps(contents).encode(), np.uint8),
            "patch_values": np.concatenate([np.empty(0, np.uint8), *values]),
            "seed_points": clicks.points,
            "seed_labels": clicks.labels,
            "seed_objects": clicks.objects,
            "pin_indices": pins.indices,
            "pin_before": pins.before,
            "rectangles": self.rectangles,
        }
        parts: dict[str, Any] = {f"model_{i}": model for i, model in enumerate(models)}
        for prefix, part in (parts | {"template": self.template}).items():
            if part is not None:
                arrays |= {f"{prefix}/{name}": array for name, array in part.to_arrays().items()}
        archive.save(path, "work", VERSION, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Work":
        return archive.load(path, "work", VERSION, cls._from_arrays)

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Work":
        contents = json.loads(arrays["contents"].tobytes())
        parts: dict[str, dict[str, np.ndarray]] = {}
        for key, array in arrays.items():
            prefix, _, name = key.rpartition("/")
            parts.setdefault(prefix, {})[name] = array
        models = [
            _MODELS[kind].from_arrays(parts[f"model_{i}"])
            for i, kind in enumerate(contents["models"])
        ]
        patches, end = [], 0
        for sides in contents["patches"]:
            box = tuple(slice(*side) for side in sides)
            start, end = end, end + math.prod(boxes.shape(box))
            patches.append(Patch(box, arrays["patch_values"][start:end].reshape(boxes.shape(box))))
        outlines: dict[tuple[Frame, int], Outline] = {}
        for entry, patch in zip(contents["outlines"], patches[contents["tiles"] :], strict=True):
            place = Frame(entry["frame"]), entry["labels"][0]
            outlines[place] = Outline(
                tuple(entry["labels"]),
                patch,
                frozenset(map(tuple, entry["seeds"])),
                None if entry["model"] is None else models[entry["model"]],
                entry["offset"],
                entry["shared"],
                entry["converged"],
                outlines.get(place),
            )
        pins = Pins(arrays["pin_indices"], arrays["pin_before"])
        clicks = Clicks(arrays["seed_points"], arrays["seed_labels"], arrays["seed_objects"])
        return cls(
            contents["image"],
            contents["settings"],
            tuple(contents["shape"]),
            patches[: contents["tiles"]],
            State(clicks, (pins,) if len(pins.indices) else (), outlines),
            arrays["rectangles"],
            Template.from_arrays(parts["template"]) if "template" in parts else None,
        )


def _listed(state: State) -> tuple[list[tuple[Patch, dict[str, Any]]], list[Model]]:
    """Each object's outlines from first to last, and the models of the last ones."""
    listed, models = [], dict[Model, int]()
    for (frame, _), latest in state.outlines.items():
        for outline in reversed(list(latest.lineage())):
            model = outline.model if outline is latest else None
            entry = {
                "frame": frame,
                "labels": outline.labels,
                "seeds": sorted(outline.marks),
                "model": None if model is None else models.setdefault(model, len(models)),
                "offset": outline.offset,
                "shared": outline.shared,
                "converged": bool(outline.converged),
            }
            listed.append((outline.patch, entry))
    return listed, list(models)
