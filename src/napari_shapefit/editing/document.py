"""The owner of everything that is committed for one image."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from ..core import boxes
from ..core.errors import InputError
from . import edits
from .arrays import masks
from .arrays.frames import Frame
from .arrays.tiles import TiledArray
from .grid import Grid
from .operations.finding import Finding
from .request import Request, Result
from .settings import SegmentSettings
from .state import Aim, ImageNumbers, LabelMap, ObjectKey, SeedPoints, Snapshot, Structure, Task

UNDO_STEPS = 100


@dataclass(eq=False)
class Step:
    """The label maps after one action. A `prompt` changed only seeds, boxes or tasks."""

    maps: dict[int, LabelMap]
    prompt: bool = False


class Document:
    """Each of the user's actions is one undo step at once, even if it needs a fit.

    Such an action leaves a task in its step. `next_request` hands the task out, and `commit`
    writes the result into that same step. So a click that waits is saved, undone and redone like
    anything else, and no fit ever sees another's unfinished work.

    A step keeps any task that had no result by the time of the next edit of its voxels. Undoing
    to that step runs the task then, unless it is a propagation that the user has stopped.
    """

    changed = Signal()

    def __init__(self, snapshot: Snapshot) -> None:
        self._base = replace(snapshot, maps={})
        self._steps, self._at = [Step(dict(snapshot.maps))], 0
        self._note_nesting()
        self._asked_in: Step | None = None  # the step from which the last request was made

    @property
    def snapshot(self) -> Snapshot:
        return replace(self._base, maps=dict(self._steps[self._at].maps))

    @property
    def grid(self) -> Grid:
        return self._base.grid

    def __getitem__(self, map_id: int) -> LabelMap:
        return self._steps[self._at].maps[map_id]

    @property
    def busy(self) -> bool:
        """Whether any object waits for a fit."""
        return any(state.tasks for state in self._steps[self._at].maps.values())

    @property
    def edited(self) -> bool:
        return len(self._steps) > 1

    def can_move(self, by: int) -> bool:
        """Whether there is a step to undo (-1) or to redo (1)."""
        return 0 <= self._at + by < len(self._steps)

    def has_history(self, map_id: int) -> bool:
        return any(step.maps[map_id] is not self[map_id] for step in self._steps)

    # Changes that are no undo steps

    def update(self, **parts: Any) -> None:
        """Set the snapshot's `image`, `grid`, `channels`, `probability` or `other_images`."""
        new = replace(self._base, **parts)
        if new.grid.shape != self._base.grid.shape:
            raise InputError(f"the labels have shape {self._base.grid.shape}, not {new.grid.shape}")
        if new != self._base:
            self._base = new
            self.changed.emit()

    def annotate(self, map_id: int, notes: dict[str, Any]) -> None:
        self.update(notes=self._base.notes | {map_id: notes})

    def add_map(self, state: LabelMap, notes: dict[str, Any] | None = None) -> int:
        if state.labels.shape != self._base.grid.shape:
            raise InputError(f"labels for this image need the shape {self._base.grid.shape}")
        map_id = max(self._base.notes, default=-1) + 1
        for step in self._steps:
            step.maps[map_id] = state
        self._note_nesting()
        self.annotate(map_id, notes or {})
        return map_id

    def restore_seeds(self, map_id: int, seeds: SeedPoints) -> None:
        """Note the seeds from which a map's labels were fitted elsewhere."""
        for step in self._steps:
            step.maps[map_id] = replace(step.maps[map_id], seeds=seeds + step.maps[map_id].seeds)
        self.changed.emit()

    def remove_map(self, map_id: int) -> None:
        """Structures that lay inside one of its own become free."""
        for step in self._steps:
            del step.maps[map_id]
            for other, state in step.maps.items():
                inside = {
                    n: it
                    for n, it in state.structures.items()
                    if it.parent and it.parent[0] == map_id
                }
                if freed := {label: replace(it, parent=None) for label, it in inside.items()}:
                    step.maps[other] = replace(state, structures=state.structures | freed)
        self._drop_idle_steps()
        self.changed.emit()

    # Actions

    def set_seeds(
        self,
        map_id: int,
        seeds: SeedPoints,
        spatial: tuple[int, ...],
        settings: SegmentSettings,
        current: int,
    ) -> None:
        """Ask for a fit, along the axes `spatial`, of each object whose seeds have changed.

        `settings` are for the `current` object and for new ones. Any other keeps its method,
        and its images.
        """
        state = self[map_id]
        if seeds == state.seeds:
            return
        tasks = dict(state.tasks)
        rows = np.array(sorted(state.seeds.keys ^ seeds.keys), int)
        rows = rows.reshape(-1, seeds.points.shape[1] + 2)
        rows = rows[boxes.contains(boxes.whole(state.labels.shape), rows[:, :-2])]
        # A seed that goes belongs to the fit that used it, whichever axes are chosen now.
        gone = state.seeds.keys - seeds.keys
        users = {seed: key for key, it in state.outlines.items() for seed in it.seeds & gone}
        changed = map(tuple, rows.tolist())
        keys = [
            users.get(it) or (Frame.through(np.array(it[:-2]), spatial), it[-1]) for it in changed
        ]
        for key in dict.fromkeys(keys):
            # A new task even if one waits, since a fit under way has not seen these seeds.
            new = Task(Aim.FOLLOW, _settings_for(state, key, settings, current))
            tasks[key] = replace(tasks[key]) if key in tasks and not tasks[key].source else new
        images = self._outlined_on(map_id, [number for _, number in keys], current)
        self._act(map_id, prompt=True, seeds=seeds, tasks=tasks, outlined_on=images)

    def set_rectangles(
        self, map_id: int, corners: np.ndarray, seeds: SeedPoints | None = None
    ) -> None:
        """Set the boxes, and with them the `seeds` of a lasso. Neither starts a fit."""
        state = self[map_id]
        if state.rectangles.shape != corners.shape or not np.allclose(state.rectangles, corners):
            seeds = state.seeds if seeds is None else seeds
            self._act(map_id, prompt=True, rectangles=corners, seeds=seeds)

    def ask(self, map_id: int, key: ObjectKey, task: Task, join: bool = False) -> None:
        """Ask for a fit of one object; with `join`, as a part of the last undo step."""
        tasks, images = self[map_id].tasks | {key: task}, self._outlined_on(map_id, key[1:], key[1])
        self._act(map_id, prompt=True, join=join, tasks=tasks, outlined_on=images)

    def propagate(
        self, map_id: int, frame: Frame, direction: int, settings: SegmentSettings, current: int
    ) -> int:
        """Carry a frame's objects on, one way or the other, and return how many frames lie ahead.

        Objects that the next frame has already stay as they are, but for the `current` one.
        """
        state = self[map_id]
        if not (across := self._base.grid.across(frame.axes)):
            raise InputError("there are no further frames; for slices, tick 'This slice only'")
        axis, at = across[-1], frame[across[-1]] or 0
        ahead = range(at + direction, state.labels.shape[axis] if direction > 0 else -1, direction)
        if not ahead:
            raise InputError(f"this is the {'last' if direction > 0 else 'first'} frame")
        following, owners = frame.moved(axis, ahead[0]), state.owners(frame)
        here, there = (
            {owners.get(label, label) for label in masks.extents(state.labels, it)}
            for it in (frame, following)
        )
        here |= {number for at, number in state.tasks if at == frame and number > 0}
        numbers = [n for n in sorted(here - (there - {current})) if not state.structure(n).locked]
        if not numbers:
            raise InputError(
                "there is nothing to propagate: outline or pick an object in this frame"
            )
        tasks = {
            (following, n): Task(
                Aim.FOLLOW, _settings_for(state, (frame, n), settings, current), source=frame
            )
            for n in numbers
        }
        images = self._outlined_on(map_id, numbers, current)
        self._act(map_id, prompt=True, tasks=state.tasks | tasks, outlined_on=images)
        return len(ahead)

    def paint(self, map_id: int, touched: TiledArray, values: Any, pin: bool = True) -> None:
        """Give the voxels `touched` the labels that the array `values` has there."""
        self._add_step(edits.painted(self.snapshot, map_id, touched, values, pin))

    def release_pins(self, map_id: int) -> None:
        self._change(map_id, edits.without_pins(self[map_id]))

    def delete(self, frame: Frame, numbers: Mapping[int, Sequence[int]]) -> None:
        """Remove objects, by map, from a frame. One that is then in no frame is forgotten."""
        maps = self.snapshot.maps
        for map_id, own in numbers.items():
            labels = [label for n in own for label in maps[map_id].labels_of(frame, n)]
            maps[map_id] = edits.without_objects(maps[map_id], frame, own)
            maps = edits.succeeded(maps, map_id, dict.fromkeys(labels))
        self._add_step(maps)

    def describe(self, map_id: int, structures: dict[int, Structure], join: bool = False) -> None:
        """Name, colour, hide, lock or nest the structures with these labels."""
        state, maps = self[map_id], self._steps[self._at].maps
        for label, structure in structures.items():
            parent = structure.parent
            if parent and (parent[0] == map_id or parent[0] not in maps):
                raise InputError("a structure's parent must be in another of this image's layers")
            while parent and parent != (map_id, label):
                parent = maps[parent[0]].structure(parent[1]).parent
            if parent:
                raise InputError("a structure cannot lie inside itself")
        if (merged := state.structures | structures) != state.structures:
            self._act(map_id, join=join, structures=merged)
            self._note_nesting()

    def undo(self) -> bool:
        return self._move(-1)

    def redo(self) -> bool:
        return self._move(1)

    def cancel(self, keep_frames: bool = False) -> None:
        """Undo the actions that still wait for a fit; with `keep_frames`, not a propagation."""
        while self.busy and self._at and (step := self._steps[self._at]).prompt:
            tasks = (task for state in step.maps.values() for task in state.tasks.values())
            if keep_frames and any(task.source for task in tasks):
                break
            self._at -= 1
        maps = self._steps[self._at].maps
        maps |= {map_id: replace(it, tasks={}) for map_id, it in maps.items() if it.tasks}
        self._end_propagation()
        self.changed.emit()

    # Fits

    def next_request(self) -> Request | None:
        """The fit to run now. Only the latest request can be committed."""
        for map_id, state in self._steps[self._at].maps.items():
            if state.tasks:
                self._asked_in = self._steps[self._at]
                return Request.first_of(self.snapshot, map_id, state.tasks)
        return None

    def trial_request(self, map_id: int, key: ObjectKey, settings: SegmentSettings) -> Request:
        """For `Request.trials`: an object, and those in its frame that can be fitted with it."""
        state, (frame, current) = self[map_id], key
        inside = frame.holds(state.seeds.voxels) & (state.seeds.labels > 0)
        clicked = set(state.seeds.objects[inside].tolist())
        if not clicked:
            raise InputError("there is nothing to check yet: click inside an object first")
        keys = [(frame, n) for n in sorted(clicked, key=lambda n: (n != current, -n))]
        tasks = {it: Task(Aim.ANEW, _settings_for(state, it, settings, current)) for it in keys}
        return Request.first_of(self.snapshot, map_id, tasks)

    def awaits(self, request: Request) -> bool:
        """Whether a request is still wanted, and what it has read is still so."""
        return self._steps[self._at] in self._steps_awaiting(request)

    def commit(self, result: Result, stop: bool = False) -> None:
        """Keep a step of a fit. A propagation goes on to the next frame, unless told to `stop`."""
        request = result.request
        if not self.awaits(request):
            return
        for step in self._steps_awaiting(request):
            state = request.applied(step.maps[request.map_id], result)
            tasks = (
                _without(state.tasks, request) | _search(request, state) | _onward(request, state)
            )
            step.maps[request.map_id] = replace(state, tasks=tasks)
            step.maps = edits.succeeded(step.maps, request.map_id, request.successors())
            step.maps = edits.with_parents(step.maps, result.parents)
        if stop:
            self._end_propagation()
        self.changed.emit()

    def abandon(self, request: Request) -> None:
        """Give up a fit, and any propagation."""
        for step in self._steps_awaiting(request):
            state = request.abandoned(step.maps[request.map_id])
            step.maps[request.map_id] = replace(state, tasks=_without(state.tasks, request))
        self._end_propagation()
        self._drop_idle_steps()
        self.changed.emit()

    def _outlined_on(
        self, map_id: int, numbers: Iterable[int], current: int
    ) -> dict[int, ImageNumbers]:
        """Of these objects, the `current` one and any that has no images take those in hand."""
        known = self[map_id].outlined_on
        new = (n for n in numbers if n > 0 and (n == current or n not in known))
        return known | dict.fromkeys(new, self._base.in_hand)

    def _note_nesting(self) -> None:
        """So that a map stays inside another when its last structure is deleted or undone."""
        now = self.snapshot
        outer = {n: it for n in now.maps if (it := now.outer_map(n)) is not None}
        self._base = replace(self._base, outer_maps=outer)

    def _end_propagation(self) -> None:
        for step in self._steps:
            for map_id, state in step.maps.items():
                others = {key: task for key, task in state.tasks.items() if task.source is None}
                if len(others) < len(state.tasks):
                    step.maps[map_id] = replace(state, tasks=others)

    def _steps_awaiting(self, request: Request) -> list[Step]:
        """The step that a request was made from, and those after it that only added seeds."""
        old, found = request.snapshot, list[Step]()
        if self._asked_in not in self._steps or old.grid is not self._base.grid:
            return found
        for step in self._steps[self._steps.index(self._asked_in) :]:
            state = step.maps.get(request.map_id)
            if state is None or not all((request.frame, n) in state.tasks for n in request.tasks):
                break
            if not all(
                _same(it, old.maps.get(n, it), request.reads) for n, it in step.maps.items()
            ):
                break
            found.append(step)
        return found

    def _act(self, map_id: int, prompt: bool = False, join: bool = False, **changes: Any) -> None:
        state = replace(self[map_id], **changes)
        if join:
            self._steps[self._at].maps[map_id] = state
            self.changed.emit()
        else:
            self._change(map_id, state, prompt)

    def _change(self, map_id: int, state: LabelMap, prompt: bool = False) -> None:
        self._add_step(self._steps[self._at].maps | {map_id: state}, prompt)

    def _add_step(self, maps: dict[int, LabelMap], prompt: bool = False) -> None:
        if maps != self._steps[self._at].maps:
            self._steps = [*self._steps[: self._at + 1][-UNDO_STEPS:], Step(maps, prompt)]
            self._at = len(self._steps) - 1
            self.changed.emit()

    def _move(self, by: int) -> bool:
        if possible := self.can_move(by):
            self._at += by
            self.changed.emit()
        return possible

    def _drop_idle_steps(self) -> None:
        """Undo must not seem to do nothing."""
        asking = "tasks", "seeds", "outlined_on"
        parts = [part.name for part in fields(LabelMap) if part.name not in asking]
        for index in range(len(self._steps) - 1, 0, -1):
            before, after = self._steps[index - 1].maps, self._steps[index].maps
            pairs = [(before[map_id], state) for map_id, state in after.items()]
            if all(
                _same(old, new, parts) and (old.tasks, old.seeds) == (new.tasks, new.seeds)
                for old, new in pairs
            ):
                del self._steps[index]
                self._at -= index <= self._at


def _same(first: LabelMap, second: LabelMap, parts: Iterable[str]) -> bool:
    return all(getattr(first, name) is getattr(second, name) for name in parts)


def _settings_for(
    state: LabelMap, key: ObjectKey, settings: SegmentSettings, current: int
) -> SegmentSettings:
    outline = state.outlines.get(key)
    if key[1] != current and outline and outline.model is not None:
        return settings.going_on_with(outline.model)
    return settings


def _without(tasks: dict[ObjectKey, Task], request: Request) -> dict[ObjectKey, Task]:
    done = set(request.tasks.values())
    return {key: task for key, task in tasks.items() if task not in done}


def _search(request: Request, state: LabelMap) -> dict[ObjectKey, Task]:
    """The task that looks for new objects in a frame that a propagation has reached."""
    task = request.task
    if task.source is None or task.operation or not task.settings.find_new:
        return {}
    if not masks.extents(state.labels, request.frame):
        return {}
    return {(request.frame, 0): replace(task, operation=partial(Finding, template=None))}


def _onward(request: Request, state: LabelMap) -> dict[ObjectKey, Task]:
    """The tasks that carry the objects which a propagation has found one frame further."""
    frame, source = request.frame, request.task.source
    if source is None:
        return {}
    pairs = zip(frame, source, strict=True)
    following = Frame(None if at is None else 2 * at - (was or 0) for at, was in pairs)
    voxel = np.array([[at or 0 for at in following]])
    if not boxes.contains(boxes.whole(request.state.labels.shape), voxel)[0]:
        return {}
    if request.task.operation:
        new = state.found.drawn.values() if state.found else ()
        return {(following, n): replace(request.task, source=frame, operation=None) for n, _ in new}
    before = request.state.outlines
    found = [
        n for n in request.tasks if state.outlines.get((frame, n)) is not before.get((frame, n))
    ]
    return {(following, n): replace(request.tasks[n], source=frame) for n in found}
