"""Saved work: documents and settings in one file. docs/saved-work.md gives the format."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...core import archive, boxes
from ...core.fit import Model, Patch
from ...dnsm.polytopes import Polytopes
from ...io import Geometry
from ...template.deformed import Deformed
from ...template.template import Template
from ..arrays.frames import Frame
from ..arrays.tiles import TiledArray
from ..grid import Grid
from ..images import SourceImage
from ..settings import SegmentSettings
from ..state import Aim, LabelMap, ObjectKey, Outline, SeedPoints, Snapshot, Structure, Task
from .migration import from_version_1, from_version_2

SUFFIX = ".shapefit-work"
VERSION = 3
_MODELS: dict[str, Any] = {Polytopes.kind: Polytopes, Deformed.kind: Deformed}
_VOXELS = ("labels", "pinned", "unpainted")


@dataclass(frozen=True, eq=False)
class Work:
    """The documents of several images. Once loaded, their images have no voxels yet.

    `current` is the document, the map and the object that the user was working on.
    """

    documents: list[Snapshot]
    settings: SegmentSettings
    current: tuple[int, int, int]

    def save(self, path: str | os.PathLike[str]) -> None:
        writer = _Writer()
        contents = {
            "documents": [writer.document(snapshot) for snapshot in self.documents],
            "settings": writer.settings(self.settings),
            "current": self.current,
            "models": [model.kind for model in writer.models],
        }
        text = np.frombuffer(json.dumps(contents).encode(), np.uint8)
        archive.save(path, "work", VERSION, {"contents": text, **writer.arrays})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Work:
        return archive.load(path, "work", VERSION, cls._from_arrays)

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> Work:
        contents = json.loads(arrays["contents"].tobytes())
        if "documents" not in contents:
            contents, arrays = from_version_1(contents, arrays)
        if "other_images" not in contents["documents"][0]:
            contents = from_version_2(contents)
        reader = _Reader(arrays, contents["models"])
        documents = [reader.document(entry) for entry in contents["documents"]]
        document, map_id, number = contents["current"]
        if map_id not in documents[document].maps:
            raise KeyError("current")
        return cls(documents, reader.settings(contents["settings"]), (document, map_id, number))


class _Writer:
    """Turns each part into JSON, which refers by name to the `arrays` that it collects."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.models: dict[Model, int] = {}
        self._templates: dict[int, str] = {}

    def document(self, snapshot: Snapshot) -> dict[str, Any]:
        grid, labels = snapshot.grid, [state.labels for state in snapshot.maps.values()]
        filed = grid.of_file and json.loads(grid.of_file.note()) | {"frames": grid.of_file.frames}
        used = {
            it.number: it.reference(labels) | {"number": it.number}
            for it in snapshot.images_in_use()
        }
        image, *channels = (used.pop(number) for number in snapshot.in_hand)
        return {
            "image": image,
            "channels": channels,
            "other_images": list(used.values()),
            "probability": snapshot.probability and snapshot.probability.reference(labels),
            "axes": grid.letters,
            "shape": grid.image_shape,
            "matrix": grid.matrix.tolist(),
            "units": grid.units,
            "geometry": filed,
            "maps": [
                {"id": map_id, "notes": snapshot.notes[map_id], **self._map(state)}
                for map_id, state in snapshot.maps.items()
            ],
        }

    def settings(self, settings: SegmentSettings) -> dict[str, Any]:
        if (template := settings.template) is None:
            return settings.model_dump()
        if id(template) not in self._templates:
            prefix = f"template_{len(self._templates)}"
            self._templates[id(template)] = self._parts(prefix, template)
        return settings.model_dump() | {"template": self._templates[id(template)]}

    def _map(self, state: LabelMap) -> dict[str, Any]:
        # Earlier outlines are kept to go back to, for which their voxels are enough.
        outlines = [
            (frame, outline, outline.model if outline is latest else None)
            for (frame, _), latest in state.outlines.items()
            for outline in reversed(list(latest.lineage()))
        ]
        seeds = state.seeds
        return {
            "dtype": state.labels.dtype.name,
            **{name: self._patches(list(getattr(state, name).patches())) for name in _VOXELS},
            "seeds": [self._array(it) for it in (seeds.points, seeds.labels, seeds.objects)],
            "rectangles": self._array(state.rectangles),
            "structures": [
                {"label": label, **asdict(it)} for label, it in state.structures.items()
            ],
            "outlined_on": list(state.outlined_on.items()),
            "outlines": [self._outline(*entry) for entry in outlines],
            "outline_patches": self._patches([outline.patch for _, outline, _ in outlines]),
            "tasks": [
                self._task(key, task)
                for key, task in state.tasks.items()
                if key[1] > 0 and not task.source
            ],
        }

    def _outline(self, frame: Frame, outline: Outline, model: Model | None) -> dict[str, Any]:
        if model is not None and model not in self.models:
            self._parts(f"model_{len(self.models)}", model)
            self.models[model] = len(self.models)
        return {
            "frame": frame,
            "labels": outline.labels,
            "seeds": sorted(outline.seeds),
            "model": None if model is None else self.models[model],
            "offset": outline.offset,
            "shared": outline.shared,
            "converged": bool(outline.converged),
        }

    def _task(self, key: ObjectKey, task: Task) -> dict[str, Any]:
        pose = None if task.pose is None else task.pose.tolist()
        entry = {"frame": key[0], "object": key[1], "aim": task.aim.value, "pose": pose}
        return entry | {"settings": self.settings(task.settings)}

    def _patches(self, patches: list[Patch]) -> dict[str, Any]:
        values = [patch.labels.ravel() for patch in patches] or [np.empty(0, np.uint8)]
        sides = [[[side.start, side.stop] for side in patch.box] for patch in patches]
        return {"boxes": sides, "values": self._array(np.concatenate(values))}

    def _array(self, array: np.ndarray) -> str:
        self.arrays[name := f"array_{len(self.arrays)}"] = array
        return name

    def _parts(self, prefix: str, source: Model | Template) -> str:
        self.arrays |= {f"{prefix}/{name}": array for name, array in source.to_arrays().items()}
        return prefix


class _Reader:
    """The inverse of `_Writer`."""

    def __init__(self, arrays: dict[str, np.ndarray], kinds: list[str]) -> None:
        self._arrays, self._parts = arrays, dict[str, dict[str, np.ndarray]]()
        for key, array in arrays.items():
            prefix, _, name = key.rpartition("/")
            self._parts.setdefault(prefix, {})[name] = array
        self._models = [
            _MODELS[kind].from_arrays(self._parts[f"model_{n}"]) for n, kind in enumerate(kinds)
        ]

    def document(self, entry: dict[str, Any]) -> Snapshot:
        shape, filed = tuple(entry["shape"]), entry["geometry"]
        if filed:
            plain = {
                name: filed[name] for name in ("unit", "patient", "frames", "interval", "sliced")
            }
            filed = Geometry(tuple(filed["shape"]), np.array(filed["affine"]), **plain)
        grid = Grid(entry["axes"], shape, np.array(entry["matrix"]), tuple(entry["units"]), filed)

        def image(origin: dict[str, Any]) -> SourceImage:
            return SourceImage(origin, shape, number=origin["number"])

        snapshot = Snapshot(
            image(entry["image"]),
            grid,
            {it["id"]: self._map(it, grid.shape) for it in entry["maps"]},
            {it["id"]: it["notes"] for it in entry["maps"]},
            tuple(map(image, entry["channels"])),
            entry["probability"] and SourceImage(entry["probability"], shape),
            other_images=tuple(map(image, entry["other_images"])),
        )
        wanted = {n for it in entry["maps"] for _, numbers in it["outlined_on"] for n in numbers}
        if wanted - snapshot.images.keys():
            raise KeyError("outlined_on")
        return snapshot

    def settings(self, entry: dict[str, Any]) -> SegmentSettings:
        prefix = entry.get("template")
        template = Template.from_arrays(self._parts[prefix]) if prefix else None
        return SegmentSettings.model_validate(entry | {"template": template})

    def _map(self, entry: dict[str, Any], shape: tuple[int, ...]) -> LabelMap:
        voxels = []
        for name in _VOXELS:
            array = TiledArray.zeros(shape, bool if name == "pinned" else entry["dtype"])
            voxels.append(array.with_patches(self._patches(entry[name])))
        outlines: dict[ObjectKey, Outline] = {}
        patches = self._patches(entry["outline_patches"])
        for it, patch in zip(entry["outlines"], patches, strict=True):
            key = Frame(it["frame"]), it["labels"][0]
            model = None if it["model"] is None else self._models[it["model"]]
            seeds, flags = frozenset(map(tuple, it["seeds"])), (it["shared"], it["converged"])
            outlines[key] = Outline(
                tuple(it["labels"]), patch, seeds, model, it["offset"], *flags, outlines.get(key)
            )
        structures = {}
        for it in entry["structures"]:
            pairs = {name: tuple(it[name]) for name in ("colour", "parent") if it[name]}
            label = it.pop("label")
            structures[label] = Structure(**it | pairs)
        tasks = {
            (Frame(it["frame"]), it["object"]): Task(
                Aim(it["aim"]), self.settings(it["settings"]), it["pose"] and np.array(it["pose"])
            )
            for it in entry["tasks"]
        }
        points = SeedPoints(*(self._arrays[name] for name in entry["seeds"]))
        labels, pinned, unpainted = voxels
        rectangles = self._arrays[entry["rectangles"]]
        state = LabelMap(labels, pinned, unpainted, points, rectangles, outlines, structures, tasks)
        return replace(state, outlined_on={n: tuple(it) for n, it in entry["outlined_on"]})

    def _patches(self, entry: dict[str, Any]) -> list[Patch]:
        values, patches, end = self._arrays[entry["values"]], [], 0
        for sides in entry["boxes"]:
            box = tuple(slice(*side) for side in sides)
            start, end = end, end + math.prod(boxes.shape(box))
            patches.append(Patch(box, values[start:end].reshape(boxes.shape(box))))
        return patches
