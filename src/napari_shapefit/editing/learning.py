"""A template that learns from each image as the user finishes it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.fit import Patch
from ..core.segments import Segment, lineage
from ..io.units import ratio
from ..template.learning import Learning
from ..template.template import Template
from ..workflows import examples
from ..workflows.examples import Cutout
from . import results
from .arrays import masks
from .images import channels_of
from .state import Snapshot

_MOST_STRUCTURES = 8  # more labels without names are objects of one kind, each an example


class _Case(NamedTuple):
    basis: object  # what its examples were cut from
    cutouts: list[Cutout]


class Learner:
    """It keeps each image's examples after the image is closed, and learns only what is new."""

    def __init__(self, start: Template | None = None) -> None:
        """The examples join those of `start`, if it has some."""
        self.template = start
        self._cases: dict[Hashable, _Case] = {}
        self._learnt: list[tuple[dict[Hashable, _Case], Template | None]]
        self._learnt = [({}, start if start and start.examples else None)]  # and from which cases
        self._labels = {it.name.casefold(): n for n, it in start.segments.items()} if start else {}
        self._unit: str | None = None

    @property
    def count(self) -> int:
        return len(self.template.examples) if self.template else 0

    @property
    def begun(self) -> bool:
        return bool(self._cases)

    def steps(self, documents: Sequence[Snapshot]) -> Iterator[Learning]:
        """Learn from these too. One that has changed since the last time replaces its old self."""
        cases = dict(self._cases)
        for snapshot in documents:
            others = (it for it in snapshot.images_in_use() if it.data is not None)
            keys = [(it.origin["path"], it.fingerprint()) for it in (snapshot.image, *others)]
            key = next((it for it in keys if it in cases), keys[0])  # whichever was in hand then
            basis = [(it.labels, it.structures) for it in snapshot.maps.values() if it.labels.tiles]
            if key not in cases or cases[key].basis != basis:
                cases[key] = _Case(basis, self._cut_out(snapshot))
        known, start = next(
            pair
            for pair in reversed(self._learnt)
            if all(cases[key] is case for key, case in pair[0].items())
        )
        new = [it for key, case in cases.items() if key not in known for it in case.cutouts]
        if not (new or start):
            raise InputError("outline the structures in one image first")
        if new:
            for step in examples.learn_steps(new, start=start):
                yield step
            start = step.template
            self._learnt = [self._learnt[0], *self._learnt[1:][-2:], (cases, start)]
        self._cases, self.template = cases, start

    def _cut_out(self, snapshot: Snapshot) -> list[Cutout]:
        """Each frame's structures as one label image, in which those inside cover their parents."""
        grid, (offsets, segments), found = snapshot.grid, results.segments(snapshot.maps), []
        self._unit = self._unit or grid.geometry.unit
        spacing = tuple(it * ratio(grid.geometry.unit, self._unit) for it in grid.geometry.spacing)
        crowd = len(segments) > _MOST_STRUCTURES and not any(it.name for it in segments.values())
        own = self._common_labels(segments)
        described = {
            own[n]: it._replace(parent=own.get(it.parent or 0)) for n, it in segments.items()
        }
        frames = {
            it for n in snapshot.maps.values() for it in masks.frames_in_use(n.labels, grid.spatial)
        }
        for frame in sorted(frames):
            parts = {
                label + offsets[map_id]: mask
                for map_id, state in snapshot.maps.items()
                if (present := list(masks.extents(state.labels, frame)))
                for label, mask in masks.extract(state.labels, frame, present).masks().items()
            }
            order = sorted(parts, key=lambda label: len(lineage(label, segments)))
            drawn = [
                Patch(parts[n].box, parts[n].labels * np.uint16(1 if crowd else own[n]))
                for n in order
            ]
            image = channels_of([snapshot.image, *snapshot.channels], grid, frame)
            for patch in drawn if crowd or not drawn else [masks.joined(drawn)]:
                cutout = examples.cut_out(
                    snapshot.image.name, patch, grid.geometry.shape, spacing, image
                )
                found.append(cutout if crowd else cutout._replace(segments=described))
        return found

    def _common_labels(self, segments: dict[int, Segment]) -> dict[int, int]:
        """A name has one label in all images, in whichever order they were outlined."""
        names = {label: it.name.casefold() for label, it in segments.items()}
        found = {label: label for label in segments}
        if all(names.values()) and len(set(names.values())) == len(names):
            for label, name in names.items():
                taken = self._labels.values()
                free = max(taken) + 1 if label in taken else label
                found[label] = self._labels.setdefault(name, free)
        return found
