"""One fit: what it starts from, and what it may change."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from ..analysis.sensitivity import uncertainty
from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Fit, Patch, label_dtype, last
from .arrays import masks
from .arrays.frames import Channels, Frame, FrameView
from .arrays.tiles import MAX_DENSE, TiledArray
from .images import channels_of
from .settings import FREE, Method
from .state import (
    PART_OF,
    Aim,
    LabelMap,
    ObjectKey,
    Outline,
    SeedPoints,
    Snapshot,
    StructureKey,
    Task,
)

_CLEARLY = math.log(1.15)  # the least change of size that makes another reading
_MOSTLY = 0.7  # the painted share of an object's slice from which it is no mere stroke
_GUIDES, _GUIDES_SPAN = 8, 2**24  # the most objects that guide a click, and voxels round them
MAX_PINS = 300_000  # that inform one fit; all of them are protected from it


@dataclass(frozen=True, eq=False)
class Request:
    """Fits the objects of `tasks` in one frame of one map. It reads only its snapshot."""

    reads: ClassVar[tuple[str, ...]] = "labels", "pinned", "structures", "rectangles"  # of any map

    snapshot: Snapshot
    map_id: int
    frame: Frame
    tasks: dict[int, Task]  # by object

    @classmethod
    def first_of(cls, snapshot: Snapshot, map_id: int, tasks: dict[ObjectKey, Task]) -> Request:
        """For the first of `tasks`, and for the others that can compete with it in one fit."""
        state, ((frame, number), first) = snapshot.maps[map_id], next(iter(tasks.items()))
        if first.operation:
            return first.operation(snapshot, map_id, frame, {number: first})

        def kind(number: int, task: Task) -> object:
            structure = state.structure(number)
            alone = task.operation or task.aim not in (Aim.FOLLOW, Aim.REFIT, Aim.ANEW)
            if alone or task.settings.shape != FREE or structure.locked:
                return number
            method, images = task.settings.method(len(frame.axes)), state.outlined_on.get(number)
            return task.aim, task.source, structure.parent, method, images

        if math.prod(state.labels.shape) > MAX_DENSE or state.boxes_in(frame):
            return cls(snapshot, map_id, frame, {number: first})
        wanted = kind(number, first)
        chosen = {
            n: task for (at, n), task in tasks.items() if at == frame and kind(n, task) == wanted
        }
        return cls(snapshot, map_id, frame, dict(sorted(chosen.items())))

    @property
    def state(self) -> LabelMap:
        return self.snapshot.maps[self.map_id]

    @property
    def task(self) -> Task:
        """What the tasks have in common."""
        return next(iter(self.tasks.values()))

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        return self.snapshot.grid.geometry_of(self.frame).spacing

    @property
    def image(self) -> Channels:
        images = self.snapshot.images_of(self.map_id, min(self.tasks))
        if images[0].data is None:
            raise InputError(f"the image '{images[0].name}' is not open")
        return channels_of(images, self.snapshot.grid, self.frame)

    @cached_property
    def objects(self) -> dict[int, tuple[int, ...]]:
        """Each object's labels."""
        return {number: self._labels_for(number) for number in self.tasks}

    @cached_property
    def labels(self) -> list[int]:
        return [label for labels in self.objects.values() for label in labels]

    def steps(self) -> Iterator[Any]:
        """Each `Fit` on the way or, when propagating, only its result."""
        self.state.check_unlocked(self.labels)
        points, labels = self._with_pins(*self._clicks())
        asked = self.task.aim is not Aim.FOLLOW
        start = self._start(self._origins)
        if self.task.source is not None:
            guess = replace(self, frame=self.task.source)._present_fit()
            yield last(self._fit(points, labels, guess=guess))
        elif start or labels.any() or (asked and self._method.template):
            guides = {} if start else self._examples()
            yield from self._resized(self._fit(points, labels, start=start, **guides))
        elif asked and self._boxes and (self.task.aim is Aim.BOX or self._present.labels.size):
            yield from self._resized(self._from_box(points))
        elif asked:
            raise InputError("there is nothing to fit yet: click inside an object first")
        else:
            yield self._as_fit(Patch.empty(len(self.spacing)))

    def trials(self, count: int) -> Iterator[Patch]:
        """After each refit with the clicks moved a little, how often each voxel has changed."""

        def refit(points: np.ndarray, labels: np.ndarray) -> Fit:
            return last(self._fit(*self._with_pins(np.round(points).astype(int), labels)))

        return uncertainty(refit, self._present_fit(), *self._clicks(), trials=count)

    def result(self, fit: Fit) -> Result:
        """Draw a step. This is the one place that decides which voxels a fit may change."""
        labels = self.state.labels.widened(label_dtype(max(self.labels)))
        patch = self._sparing_painted_slices(masks.shifted(fit.patch, self._offset, labels.dtype))
        if self.task.source is not None:  # losing track of an object must not erase it
            lost = [
                self.objects[n]
                for n, it in masks.split(patch, self.objects).items()
                if not it.labels.size
            ]
            replaced = sorted(set(self.labels).difference(*lost))
        else:
            replaced = self.labels
        box = masks.spanning([patch.box, self._present.box])
        old = FrameView(labels, self.frame)[box]
        free = masks.among(old, [0, *replaced]) & ~FrameView(self.state.pinned, self.frame)[box]
        free &= (old == 0) | ~self.held_by_children(replaced, box)
        new, whole = np.where(free, patch.on(box), old), self.frame.embed_box(box)
        labels = labels.with_patch(Patch(whole, new.reshape(boxes.shape(whole))))
        return Result(self, fit, labels, patch)

    def held_by_children(self, labels: list[int], box: Box) -> np.ndarray:
        """The voxels that structures cannot give up, since others inside them are there."""
        held = np.zeros(boxes.shape(box), bool)
        for map_id, inner in self.snapshot.children(self.map_id, labels).items():
            held |= masks.among(
                FrameView(self.snapshot.maps[map_id].labels, self.frame)[box], inner
            )
        return held

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        """`state`, which differs from the request's only in its prompts, with a step kept."""
        drawn = {(self.frame, number): it for number, it in self._outlines(result).items()}
        outlines = {key: it for key, it in (state.outlines | drawn).items() if it}
        template, structures = self._method.template, state.structures
        for label, segment in template.segments.items() if template else ():
            own = state.structure(label + self._offset)
            if label + self._offset in self.labels and not own.name:
                parent = {PART_OF: segment.parent + self._offset} if segment.parent else {}
                own = replace(
                    own, name=segment.name, colour=segment.colour, features=own.features | parent
                )
                structures = structures | {label + self._offset: own}
        return replace(state, labels=result.labels, outlines=outlines, structures=structures)

    def abandoned(self, state: LabelMap) -> LabelMap:
        """`state` once the request has been given up. The seeds stay, for another try."""
        return state

    def successors(self) -> dict[int, int | None]:
        """The structures that this request removes from its frame, and which take their place."""
        return {}

    def _outlines(self, result: Result) -> dict[int, Outline | None]:
        """What to record of each object; None if nothing is left of it."""
        assert result.fit is not None
        keys: dict[int, list[tuple[int, ...]]] = {number: [] for number in self.tasks}
        for key in self._seeds.keys:
            keys[key[-1]].append(key)
        fit, shared, found = result.fit, len(self.tasks) > 1, dict[int, Outline | None]()
        for number, own in masks.split(result.patch, self.objects).items():
            labels, seeds = self.objects[number], frozenset(keys[number])
            origin = self._origins.get(number)
            outline = Outline(
                labels, own, seeds, fit.model, self._offset, shared, fit.converged, origin
            )
            if own.labels.size or self.task.source is None:
                found[number] = outline if own.labels.size or origin else None
        return found

    # What the method is given

    @cached_property
    def _method(self) -> Method:
        return self.task.settings.method(len(self.frame.axes))

    @cached_property
    def _offset(self) -> int:
        return self._method.offset(min(self.tasks))

    @cached_property
    def _barrier(self) -> Barrier:
        parent = self.state.structure(min(self.tasks)).parent
        inside = parent and (FrameView(self.snapshot.maps[parent[0]].labels, self.frame), parent[1])
        return Barrier(FrameView(self.state.labels, self.frame), self.labels, inside)

    def _fit(self, points: np.ndarray, labels: np.ndarray, **more: Any) -> Iterator[Fit]:
        snapshot, image = self.snapshot, self.image
        if self._method.template is not None:
            more["pose"] = self.task.pose
            if snapshot.probability is not None:
                views = snapshot.probability.views(snapshot.grid, self.frame)
                more["probability"] = next(iter(views.values()))
        more = {"spacing": self.spacing, "box": self._box, "barrier": self._barrier} | more
        return self._method.steps(image, points, labels, channel_axis=0, **more)

    def _examples(self) -> dict[str, Fit]:
        """The keyword for the latest finished objects. One with a name is of a kind of its own."""
        state, found = self.state, list[Patch]()
        if (
            self._method.template
            or not self.task.settings.guided
            or state.structure(min(self.tasks)).name
        ):
            return {}
        for (frame, number), outline in reversed(state.outlines.items()):
            other = frame == self.frame and number not in self.tasks and len(outline.labels) == 1
            if (
                other
                and outline.converged
                and outline.patch.labels.size
                and not state.structure(number).name
            ):
                span = boxes.union(it.box for it in (*found, outline.patch))
                if len(found) == _GUIDES or math.prod(boxes.shape(span)) > _GUIDES_SPAN:
                    break
                found.append(outline.patch)
        return (
            {"examples": Fit(self._barrier.shape, self.spacing, partial(masks.joined, found))}
            if found
            else {}
        )

    def _from_box(self, background: np.ndarray) -> Iterator[Fit]:
        """A rectangle in one slice of a volume is fitted there, and that slice gives the rest."""
        box, spans = self._box, np.equal(boxes.shape(self._box), self._barrier.shape)
        rectangle = self.state.rectangles_in(self.frame)[self._boxes[-1]]
        flat = np.flatnonzero(spans & (np.ptp(rectangle, axis=0) < 1e-6))
        if not len(flat):
            return self._fit(background, np.zeros(len(background), int))
        axis, at = flat[0], round(rectangle[0, flat[0]])
        plane = replace(self, frame=self.frame.moved(self.frame.axes[axis], at))
        line = np.delete(background[background[:, axis] == at], axis, 1)
        inner = box[:axis] + box[axis + 1 :]
        mask = last(plane._fit(line, np.zeros(len(line), int), box=inner)).patch.on(inner)
        points = np.argwhere(np.ones(mask.shape, bool)) + boxes.low(inner)
        return self._fit(np.insert(points, axis, at, 1), mask.ravel())

    def _resized(self, steps: Iterator[Fit]) -> Iterator[Fit]:
        """`steps` or, if that is the aim, the next larger or smaller reading of the prompts."""
        if self.task.aim not in (Aim.SMALLER, Aim.LARGER):
            return steps
        fit, now = last(steps), int(np.count_nonzero(self._present.labels)) + 1
        sign = 1 if self.task.aim is Aim.LARGER else -1
        sizes = {it: int(np.count_nonzero(it.patch.labels)) + 1 for it in (fit, *fit.alternatives)}
        changes = {it: sign * math.log(size / now) for it, size in sizes.items()}
        if not (others := [it for it, change in changes.items() if change > _CLEARLY]):
            raise InputError(f"there is no {self.task.aim.value} reading: correct it with a click")
        return iter([min(others, key=changes.__getitem__)])

    def _sparing_painted_slices(self, patch: Patch) -> Patch:
        """A slice that is mostly painted by hand was meant as it is, unless it has a click too."""
        if len(patch.box) < 3 or not self.state.pinned.stored_in(self.frame.embed_box(patch.box)):
            return patch
        drawn, pinned = patch.labels > 0, FrameView(self.state.pinned, self.frame)[patch.box]
        clicks = self._seeds.voxels[self._seeds.labels > 0][:, self.frame.axes]
        keep = np.ones(drawn.shape, bool)
        for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
            done = (drawn & pinned).sum(others) > _MOSTLY * drawn.sum(others)
            done &= ~np.isin(np.arange(len(done)) + patch.box[axis].start, clicks[:, axis])
            keep &= pinned | ~np.expand_dims(done, others)
        return Patch(patch.box, patch.labels * keep)

    def _labels_for(self, number: int) -> tuple[int, ...]:
        """A template of several structures takes a row of labels."""
        state, frame, template = self.state, self.task.source or self.frame, self._method.template
        own = state.labels_of(frame, number)
        if template is None:
            return own
        labels = tuple(label + self._offset for label in template.labels)
        if wanted := [label for label in labels if label not in own]:
            # A mask with the template's own labels, such as a result of a batch, is one object.
            reopened = not self._offset and masks.extract(state.labels, frame, [number]).labels.size
            taken = not reopened and masks.extract(state.labels, frame, wanted).labels.size
            if taken or set(wanted) & set(state.owners(frame)):
                raise InputError(
                    f"this template needs the labels {', '.join(map(str, labels))}, and other "
                    "objects have some of them: press 'New' first"
                )
        return labels

    @cached_property
    def _seeds(self) -> SeedPoints:
        return self.state.seeds[self.state.seeds.of(self.frame, list(self.tasks))]

    def _clicks(self) -> tuple[np.ndarray, np.ndarray]:
        """The seeds that a fit can honour, with the method's labels."""
        points, labels = self._seeds.voxels[:, self.frame.axes], self._seeds.labels
        usable = boxes.contains(self._box, points)
        usable[usable] = ~self._barrier.at(points[usable])
        return self._for_method(points[usable], labels[usable])

    def _with_pins(self, points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clicks, and then the pinned voxels, which overrule them."""
        pieces = list(masks.pieces(self.state.pinned, self.frame))
        every = sum(np.count_nonzero(piece.labels) for piece in pieces) // MAX_PINS + 1
        found = [np.argwhere(mask)[::every] + boxes.low(box) for box, mask in pieces]
        pins = np.concatenate([points[:0], *found])
        pins = pins[np.lexsort(pins.T[::-1])]
        pins = pins[boxes.contains(self._box, pins) & ~self._barrier.at(pins)]
        pins, values = self._for_method(pins, self.state.labels.at(self.frame.embed(pins)))
        return np.concatenate([points, pins]), np.concatenate([labels, values])

    def _for_method(self, points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen, labels = masks.among(labels, [0, *self.labels]), labels.astype(np.int64)
        return points[chosen], np.where(labels > 0, labels - self._offset, 0)[chosen]

    @cached_property
    def _boxes(self) -> list[int]:
        """Which of the frame's boxes are this object's. A neighbour's must not cut it."""
        first = self._seeds.voxels[self._seeds.labels > 0][:1, self.frame.axes]
        drawn = self.state.boxes_in(self.frame) if self.task.source is None else []
        if len(first) and not self._origins:
            return [n for n, box in enumerate(drawn) if boxes.contains(box, first)[0]]
        if self._present.labels.size and self.task.aim is not Aim.BOX:
            return [n for n, box in enumerate(drawn) if masks.share(self._present, box) > 0.5]
        return list(range(len(drawn)))[-1:]

    @cached_property
    def _box(self) -> Box:
        """What those boxes share."""
        result, drawn = boxes.whole(self._barrier.shape), self.state.boxes_in(self.frame)
        for index in reversed(self._boxes):
            if all(boxes.shape(shared := boxes.intersection(result, drawn[index]))):
                result = shared
        return result

    # What the fit starts from

    @cached_property
    def _present(self) -> Patch:
        return masks.extract(self.state.labels, self.frame, self.labels)

    @cached_property
    def _origins(self) -> dict[int, Outline]:
        if self.task.aim not in (Aim.FOLLOW, Aim.REFIT) or self.task.source is not None:
            return {}
        each = masks.split(self._present, self.objects).items()
        return {number: origin for number, now in each if (origin := self._origin(number, now))}

    def _origin(self, number: int, now: Patch) -> Outline | None:
        """The last outline of an object that rests on no deleted seed.

        It lacks the strokes made since, so that the fit sees them as corrections. An object that
        no outline accounts for starts from its own voxels.
        """
        labels, pinned = self.objects[number], FrameView(self.state.pinned, self.frame)
        latest = self.state.outlines.get((self.frame, number))
        if latest and latest.labels == labels:
            box = masks.spanning([latest.patch.box, now.box])
            if ((latest.patch.on(box) == now.on(box)) | pinned[box]).all():
                fitting = (it for it in latest.lineage() if it.seeds <= self._seeds.keys)
                resume = self.task.aim is Aim.REFIT
                return next((it for it in fitting if it.converged or not resume), None)
        before = masks.extract(self.state.unpainted, self.frame, labels)
        box = masks.spanning([now.box, before.box])
        restored = np.where(pinned[box], before.on(box), now.on(box))
        unpainted = masks.only(Patch(box, restored), labels)
        return Outline(labels, unpainted) if unpainted.labels.size else None

    def _start(self, outlines: dict[int, Outline]) -> Fit | None:
        found = [outline for outline in outlines.values() if outline.patch.labels.size]
        if not found:
            return None
        start = self._as_fit(masks.joined([outline.patch for outline in found]))
        alone = len(self.tasks) == 1 and not found[0].shared and found[0].offset == self._offset
        if alone and self._method.made(found[0].model):
            return replace(start, model=found[0].model)
        return start

    def _present_fit(self) -> Fit:
        """The objects as they are, strokes included; with their model while it matches."""
        present, outlines = self._as_fit(self._present), self.state.outlines
        known = {n: outlines[self.frame, n] for n in self.tasks if (self.frame, n) in outlines}
        fitted = self._start(known)
        same = fitted and fitted.patch.box == present.patch.box
        if fitted and same and np.array_equal(fitted.patch.labels, present.patch.labels):
            return fitted
        return present

    def _as_fit(self, patch: Patch) -> Fit:
        own = masks.shifted(patch, -self._offset, label_dtype(max(self.labels) - self._offset))
        return Fit(self._barrier.shape, self.spacing, lambda: own)


@dataclass(frozen=True, eq=False)
class Result:
    """One step of a fit: a preview, until the document commits it."""

    request: Request
    fit: Fit | None  # None for an operation that has none
    labels: TiledArray  # the whole map, with this step drawn
    patch: Patch  # the step alone, with the map's labels
    message: str = ""  # what an operation has done
    changes: dict[str, Any] = field(default_factory=dict)  # to the map's other parts
    progress: float | None = None  # from 0 to 1, if it is known
    parents: dict[StructureKey, StructureKey] = field(default_factory=dict)  # that have changed


class Barrier:
    """A lazy mask of the voxels that other objects hold, or that lie outside the parent."""

    dtype = np.dtype(bool)

    def __init__(
        self, view: FrameView, own: list[int], parent: tuple[FrameView, int] | None
    ) -> None:
        self._view, self._free, self._parent, self.shape = view, [0, *own], parent, view.shape

    def __getitem__(self, box: Box) -> np.ndarray:
        taken = ~masks.among(self._view[box], self._free)
        return taken | (self._parent[0][box] != self._parent[1]) if self._parent else taken

    def at(self, points: np.ndarray) -> np.ndarray:
        voxels = self._view.frame.embed(points)
        taken = ~masks.among(self._view.array.at(voxels), self._free)
        if self._parent:
            taken |= self._parent[0].array.at(voxels) != self._parent[1]
        return taken
