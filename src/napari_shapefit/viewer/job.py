"""One fit: what it may change in a labels array, and what it starts from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Fit, Patch, label_dtype
from ..editing.frames import Frame, View
from ..editing.state import Clicks, Marks, Outline, Pins, State
from . import masks
from .settings import Method

MAX_PINS = 300_000  # that inform one fit; all of them are protected from it


class Aim(Enum):
    FOLLOW = "follow the seeds that have changed"
    REFIT = "go on from the present shape"
    ANEW = "start from the seeds alone"
    DELETE = "remove the object"


class Others:
    """A lazy mask of the voxels that belong to other objects."""

    dtype = np.dtype(bool)

    def __init__(self, view: View, own: list[int]) -> None:
        self.view, self.own, self.shape = view, own, view.shape

    def __getitem__(self, box: Box) -> np.ndarray:
        return ~masks.among(self.view[box].copy(), [0, *self.own])  # a preview may be writing


@dataclass(eq=False)
class Job:
    """Fits `objects` (their labels, by number) in one frame. It only reads, and on any thread."""

    view: View
    image: Any
    spacing: tuple[float, ...]
    method: Method
    objects: dict[int, tuple[int, ...]]
    clicks: Clicks
    state: State
    aim: Aim = Aim.FOLLOW
    rectangles: list[Box] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def frame(self) -> Frame:
        return self.view.frame

    @property
    def labels(self) -> list[int]:
        return [label for labels in self.objects.values() for label in labels]

    @cached_property
    def offset(self) -> int:
        return self.method.offset(min(self.objects))

    def steps(self, guess: Fit | None = None) -> Iterator[Fit]:
        self.prepare(from_scratch=guess is not None or self.aim in (Aim.ANEW, Aim.DELETE))
        start = self._start()
        points, labels = self.seeds(*self.clicked())
        asked = self.aim in (Aim.REFIT, Aim.ANEW)
        placed = guess is not None or start is not None or labels.any()
        if self.aim is not Aim.DELETE and (placed or (asked and self.method.template)):
            yield from self.fit(points, labels, start=start, guess=guess)
        elif asked:
            raise InputError("there is nothing to fit yet: click inside an object first")
        else:
            yield self._as_fit(Patch.empty(len(self.spacing)))

    def fit(self, points: np.ndarray, labels: np.ndarray, **more: Any) -> Iterator[Fit]:
        return self.method.steps(
            self.image,
            points,
            labels,
            spacing=self.spacing,
            channel_axis=0,
            box=self.box,
            barrier=Others(self.view, self.labels),
            **self.options,
            **more,
        )

    def prepare(self, from_scratch: bool = False) -> None:
        """Read what the labels hold now. This comes before anything of the fit is shown."""
        pins = Pins.merged(() if self.aim is Aim.DELETE else self.state.strokes)
        voxels = pins.voxels(self.view.array.shape)
        here = self.frame.holds(voxels)
        self.pinned, self._before = voxels[here][:, self.frame.axes], pins.before[here]
        self._pinned_labels = self.view.at(self.pinned)
        self.present = masks.extract(self.view, self.labels)
        each = {} if from_scratch else masks.split(self.present, self.objects)
        found = {number: self._origin(number, now) for number, now in each.items()}
        self.origins = {number: outline for number, outline in found.items() if outline}
        self.box = self._confines()

    def clicked(self) -> tuple[np.ndarray, np.ndarray]:
        """The clicks that a fit can honour, with the method's labels."""
        points, labels = self.clicks.voxels[:, self.frame.axes], self.clicks.labels
        usable = boxes.contains(boxes.whole(self.view.shape), points)
        points, labels = points[usable], labels[usable]
        free = masks.among(self.view.at(points), [0, *self.labels])
        return self._usable(points[free], labels[free])

    def seeds(self, points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clicks, and then the pinned voxels, which overrule them."""
        pinned, values = self._usable(self.pinned, self._pinned_labels.astype(np.int64))
        every = slice(None, None, len(pinned) // MAX_PINS + 1)
        return np.concatenate([points, pinned[every]]), np.concatenate([labels, values[every]])

    def patch(self, fit: Fit) -> Patch:
        """A step's voxels, with the layer's labels."""
        return masks.shifted(fit.patch, self.offset, self.view.dtype)

    def outcome(self, state: State, fit: Fit | None) -> State:
        """`state` once this job's clicks have been acted on, and `fit` is kept."""
        state = state.acting_on(self.clicks, self.frame, list(self.objects))
        if fit is None:
            return state
        outlines = dict(state.outlines)
        for number, own in masks.split(self.patch(fit), self.objects).items():
            labels, marks = self.objects[number], self._marks[number]
            origin, shared = self.origins.get(number), len(self.objects) > 1
            outlines[self.frame, number] = Outline(
                labels, own, marks, fit.model, self.offset, shared, fit.converged, origin
            )
            if not own.labels.size and origin is None:
                del outlines[self.frame, number]
        strokes = self._strokes_without(state) if self.aim is Aim.DELETE else state.strokes
        return State(state.clicks, strokes, outlines)

    def _strokes_without(self, state: State) -> tuple[Pins, ...]:
        """The pins but for those that these objects hold or held."""
        pins = Pins.merged(state.strokes)
        voxels = pins.voxels(self.view.array.shape)
        held = (self.present.at(voxels[:, self.frame.axes]) > 0) | np.isin(pins.before, self.labels)
        kept = ~(held & self.frame.holds(voxels))
        return (Pins(pins.indices[kept], pins.before[kept]),) if kept.any() else ()

    @cached_property
    def _marks(self) -> dict[int, Marks]:
        """The seeds of each object."""
        found: dict[int, list[tuple[int, ...]]] = {}
        for mark in self.clicks.marks:
            found.setdefault(mark[-1], []).append(mark)
        return {number: frozenset(found.get(number, ())) for number in self.objects}

    def _usable(self, points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen = masks.among(labels, [0, *self.labels]) & boxes.contains(self.box, points)
        return points[chosen], np.where(labels > 0, labels - self.offset, 0)[chosen]

    def _origin(self, number: int, now: Patch) -> Outline | None:
        """The last outline of an object that rests on no deleted seed.

        It lacks the strokes made since, so that the fit sees them as corrections. The layer is
        the truth: an object that no outline accounts for starts from its own voxels.
        """
        labels = self.objects[number]
        latest = self.state.outlines.get((self.frame, number))
        if latest and latest.labels == labels and masks.agree(latest.patch, now, self.pinned):
            marks, resume = self._marks[number], self.aim is Aim.REFIT
            fitting = (it for it in latest.lineage() if it.marks <= marks)
            return next((it for it in fitting if it.converged or not resume), None)
        before = self._before * masks.among(self._before, labels)
        unpainted = masks.only(masks.overwritten(now, self.pinned, before), labels)
        return Outline(labels, unpainted) if unpainted.labels.size else None

    def _confines(self) -> Box:
        """What this object's rectangles share. A neighbour's may touch it, and must not cut it."""
        first = self.clicks.voxels[self.clicks.labels > 0][:1, self.frame.axes]
        present = self.present
        if len(first) and not self.origins:
            chosen = [box for box in self.rectangles if boxes.contains(box, first)[0]]
        elif present.labels.size:
            chosen = [box for box in self.rectangles if masks.share(present, box) > 0.5]
        else:
            chosen = self.rectangles[-1:]
        result = boxes.whole(self.view.shape)
        for box in reversed(chosen):
            if all(boxes.shape(shared := boxes.intersection(result, box))):
                result = shared
        return result

    def _start(self) -> Fit | None:
        origins = [outline for outline in self.origins.values() if outline.patch.labels.size]
        if not origins:
            return None
        start = self._as_fit(masks.joined([outline.patch for outline in origins]))
        first = origins[0]
        if len(self.objects) == 1 and not first.shared and self.method.made(first.model):
            return replace(start, model=first.model)
        return start

    def _as_fit(self, patch: Patch) -> Fit:
        own = masks.shifted(patch, -self.offset, label_dtype(max(self.labels) - self.offset))
        return Fit(self.view.shape, self.spacing, lambda: own)

    def present_fit(self) -> Fit:
        """The objects as they are in the layer, strokes included."""
        self.prepare()
        start = self._start()
        if start and masks.agree(self.patch(start), self.present, self.pinned[:0]):
            return start
        return self._as_fit(self.present)
