"""What the user is working on, and the commands that act on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from ..core import boxes
from ..core.errors import InputError
from ..core.seeds import nearest_voxels
from ..template.template import Template
from . import compiling
from .arrays import masks
from .arrays.frames import Frame
from .display import Display
from .document import Document
from .learning import Learner
from .operations.splitting import OneObject, Splitting
from .playback import FitQueue
from .request import Request, Result
from .saving.work_file import Work
from .settings import FREE, SegmentSettings
from .state import Aim, LabelMap, SeedPoints, StructureKey, Task


class Editor:
    """A piece of work: the displays of any number of documents, and the one in hand."""

    changed = Signal()  # the settings
    selected = Signal()  # another object
    edited = Signal()  # any of the documents

    def __init__(self) -> None:
        self.settings = SegmentSettings()
        self.displays: list[Any] = []
        self.display: Any = None  # the one in hand
        self.fits = FitQueue(self.displays, compiling.start())
        self.number = 1  # the current object
        self.structure = 0  # which of its labels a click marks, counted from the first
        self.inside = True  # whether a click means "this object"
        self.pose: Callable[[], np.ndarray | None] = lambda: None  # of a template placed by hand
        self.frames_ahead = 0  # when Propagate began
        self.painted: LabelMap | None = None  # the state after the latest stroke
        self.message = ""  # for the user, until the next edit
        self.progress: float | None = None  # of learning, while that runs
        self.plane: tuple[int, ...] = ()  # the axes of a further view, while the user works in it
        self.margin_voxels = 1.0  # by which to grow, shrink or smooth, in the smallest voxel side
        self.every = False  # whether such changes are for all structures
        self.learnt: Callable[[], Template] | None = None  # by the latest search for objects
        self.finder: Template | None = None  # what every search starts from
        self.learner = Learner()
        self._last_split: object = None  # the labels and the structure of the latest try
        self._refused: object = None  # the same, where the structure seemed to be one object
        self.fits.committed.connect(self._on_committed)
        self.fits.failed.connect(self._on_failed)

    @property
    def documents(self) -> list[Document]:
        return list(dict.fromkeys(display.document for display in self.displays))

    @property
    def current(self) -> Display:
        if self.display is None:
            raise InputError("open an image first")
        return self.display

    @property
    def frame(self) -> Frame:
        """The frame on show, with the axes of the next fit."""
        display, axes = self.current, self.current.grid.spatial
        if self.settings.slice_only:
            shown = tuple(axis for axis in axes if axis in (self.plane or display.shown_axes))
            axes = shown if len(shown) == 2 else axes[-2:]
        return Frame.through(display.position, axes)

    @property
    def key(self) -> StructureKey:
        """The current structure."""
        return self.current.map_id, self.number + self.structure

    @property
    def margin(self) -> float:
        return self.margin_voxels * min(self.current.grid.geometry.spacing)

    @property
    def begun(self) -> bool:
        """Whether the current object has a click inside it, or a voxel, in the frame on show."""
        state, frame = self.current.state, self.frame
        if (state.seeds.of(frame, [self.number]) & (state.seeds.labels > 0)).any():
            return True
        own = state.labels_of(frame, self.number)
        return any(masks.among(it.labels, own).any() for it in masks.pieces(state.labels, frame))

    def add(self, display: Display) -> None:
        self.displays.append(display)
        # Last, so that every display has followed the change.
        display.document.changed.connect(self._on_edited, unique=True, priority=-1)
        display.stroked.connect(self._on_stroke)
        display.held_back.connect(self._on_held_back)

    def remove(self, display: Display) -> None:
        self.displays.remove(display)
        display.stroked.disconnect(self._on_stroke)
        display.held_back.disconnect(self._on_held_back)
        if display.document not in self.documents:
            display.document.changed.disconnect(self._on_edited)
        if display is self.display:
            self.display = None

    def update(self, **settings: Any) -> None:
        if "shape" in settings:
            self.structure = 0
        self.settings = self.settings.changed(**settings)
        self.changed.emit()

    def tell(self, message: str) -> None:
        self.message = message
        self.changed.emit()

    def work(self) -> Work:
        """Every document that holds something, and the one in hand."""
        if not self.displays:
            raise InputError("there is no work to save: open an image first")
        own = self.display or self.displays[-1]
        for display in self.displays:
            display.absorb()
        held = [
            *dict.fromkeys(it.document for it in self.displays if it is own or not it.state.empty)
        ]
        current = held.index(own.document), own.map_id, self.number
        return Work([document.snapshot for document in held], self.settings, current)

    # Objects

    def select(self, label: int) -> None:
        self.current.make_room(label)
        self.number = self.current.state.owners(self.frame).get(label, label)
        self.current.selected, self.structure = label, label - self.number
        self.message = ""
        self.selected.emit()

    def next_object(self) -> None:
        self.current.absorb()
        self.select(self.current.document.snapshot.free_label())

    def reopen(self, label: int) -> None:
        """Go on with an object, and with the method that outlined it."""
        self.select(label)
        frame, row = self.frame, self.template_labels()
        outline = self.current.state.outlines.get((frame, self.number))
        if outline is None and len(row) > 1 and label in row:
            self.select(row[0])  # a mask made with this template, such as by a batch
            self.structure = label - row[0]
        elif outline and outline.model and not self.settings.made(outline.model, len(frame.axes)):
            self.settings = self.settings.going_on_with(outline.model, f"as object {self.number}")
            self.changed.emit()

    def kind_of_seed(self) -> tuple[int, int]:
        """The label and the object of a new seed."""
        return (self.number + self.structure if self.inside else 0), self.number

    # Templates

    def template_labels(self) -> tuple[int, ...]:
        """The chosen template's own labels; none if there is no template that suits the image."""
        return self.settings.template_labels(len(self.frame.axes)) if self.display else ()

    def use_template(self, template: Template, name: str, keep_examples: bool = False) -> None:
        """As the shape of each click or, if it knows only how a crowd looks, to find that.

        Learning goes on from its examples, or with `keep_examples` from any learnt so far.
        """
        self.finder = template if template.profile else None
        self.learnt = None if self.finder else self.learnt
        if template.profile and not template.has_appearance:
            return self.changed.emit()
        if template is not self.learner.template and not (keep_examples and self.learner.begun):
            self.learner = Learner(template)
        # Without its examples, since each autosave would write them.
        self.update(shape=f"Template: {name}", template=template.without_examples())
        first, several = template.labels[0], len(template.labels) > 1
        if self.display and several and self.display.state.free_label() <= first:
            self.select(first)  # so that the structures keep their labels
        return None

    def object_as_template(self) -> Template:
        display, frame = self._up_to_date(), self.frame
        own = display.state.labels_of(frame, self.number)
        mask = masks.extract(display.state.labels, frame, own)
        return Template.from_labels(mask.labels, display.grid.geometry_of(frame).spacing)

    # Actions

    def set_seeds(self, seeds: SeedPoints) -> None:
        display = self.current
        display.end_stroke()
        before, first = display.state, self._first_click(seeds)
        display.document.set_seeds(
            display.map_id, seeds, self.frame.axes, self.settings, self.number
        )
        if first is not None:
            self._begin_at(first)
        if display.state is not before and self.pose() is not None:
            self.fit(Aim.ANEW, join=True)

    def click(self, points: np.ndarray) -> None:
        """Add a click, or the points of a stroke, of the kind in hand."""
        self.prepare_click()
        label, number = (np.full(len(points), it) for it in self.kind_of_seed())
        self.set_seeds(self.current.state.seeds + SeedPoints(points, label, number))

    def prepare_click(self) -> None:
        if self.inside and self.settings.one_each and self.begun:
            self.next_object()

    def add_seeds(self, points: np.ndarray, labels: Any) -> None:
        """Seeds from a file or from other points."""
        self.set_seeds(self.current.state.seeds + self.seeds_at(points, labels))

    def seeds_at(self, points: np.ndarray, labels: Any) -> SeedPoints:
        """With their objects. Those of label 0 go with the first."""
        state = self.current.state
        if not boxes.contains(boxes.whole(state.labels.shape), np.round(points)).any():
            raise InputError(
                f"none of these seeds lies on '{self.current.document.snapshot.image.name}'"
            )
        try:
            labels = np.asarray(labels).astype(np.int64)
        except ValueError:
            raise InputError("the seeds' labels must be whole numbers") from None
        owners, positive = state.owners(self.frame), labels[labels > 0]
        several = len(self.template_labels()) > 1
        first = self.number if several or not len(positive) else int(positive[0])
        objects = [owners.get(n, n) if n and not several else first for n in labels.tolist()]
        return SeedPoints(points, labels, np.array(objects, np.int64))

    def set_rectangles(self, corners: np.ndarray) -> None:
        self.current.document.set_rectangles(self.current.map_id, corners)

    def enclose(self, vertices: np.ndarray, lasso: bool = False) -> None:
        """Add the box round a rectangle or a lasso. A lasso's line is also background.

        Round the current object it confines that. Anywhere else it outlines a new one.
        """
        display, frame, state = self.current, self.frame, self.current.state
        corners = np.concatenate([state.rectangles, [[vertices.min(0), vertices.max(0)]]])
        drawn = replace(state, rectangles=corners[-1:]).boxes_in(frame)
        if not (drawn and all(boxes.shape(box := drawn[0]))):
            raise InputError("draw the box or the lasso round an object in the image")
        own = state.seeds[state.seeds.of(frame, [self.number]) & (state.seeds.labels > 0)]
        present = masks.extract(state.labels, frame, state.labels_of(frame, self.number))
        if len(own):
            around = boxes.contains(box, own.voxels[:1, frame.axes])[0]
        else:
            around = bool(present.labels.size) and masks.share(present, box) > 0.5
        new = not around and self.settings.shape == FREE
        if new and (len(own) or present.labels.size):
            self.next_object()
        seeds = state.seeds + SeedPoints.along(vertices, self.number) if lasso else state.seeds
        display.document.set_rectangles(display.map_id, corners, seeds)
        if new:
            self._nest_at(nearest_voxels(corners[-1].mean(0)[None]))
        fitted = (frame, self.number) in state.outlines
        if new or (
            around and fitted and (lasso or boxes.intersection(box, present.box) != present.box)
        ):
            self.fit(Aim.BOX if new else Aim.ANEW, join=True)

    def fit(self, aim: Aim, join: bool = False) -> None:
        """Fit the current object although its seeds have not changed."""
        display, pose = self.current, self.pose()
        display.end_stroke()
        task = Task(aim if pose is None else Aim.ANEW, self.settings, pose)
        display.document.ask(display.map_id, (self.frame, self.number), task, join)

    def operate(self, operation: Callable[..., Request]) -> None:
        """Ask for an operation on the frame on show, after all that waits already."""
        display = self._up_to_date()
        number = min([0, *(number for _, number in display.state.tasks)]) - 1
        task = Task(Aim.REFIT, self.settings.changed(shape=FREE), operation=operation)
        display.document.ask(display.map_id, (self.frame, number), task)

    def propagate(self, direction: int) -> None:
        display = self._up_to_date()
        self.frames_ahead = display.document.propagate(
            display.map_id, self.frame, direction, self.settings, self.number
        )

    def trial_request(self) -> Request:
        display = self._up_to_date()
        return display.document.trial_request(
            display.map_id, (self.frame, self.number), self.settings
        )

    def release_pins(self) -> None:
        self.current.end_stroke()
        self.current.document.release_pins(self.current.map_id)

    def cancel(self) -> None:
        """Undo what waits for a fit in the document in hand or, if nothing does, in the others."""
        own = self.current.document
        for document in [own] if own.busy else self.documents:
            document.cancel()

    def _up_to_date(self) -> Display:
        """The display in hand, once all that was written into it is in its document."""
        self.current.absorb()
        return self.current

    def _first_click(self, seeds: SeedPoints) -> np.ndarray | None:
        """The voxel, shape (1, ndim), if `seeds` adds just one click that begins an object."""
        state = self.current.state
        if len(seeds) != len(state.seeds) + 1 or seeds.labels[-1] != self.key[1]:
            return None
        voxel = seeds.voxels[-1:]
        on_show = self.frame.holds(voxel) & boxes.contains(boxes.whole(state.labels.shape), voxel)
        return voxel if on_show[0] and not self.begun else None

    def _begin_at(self, voxel: np.ndarray) -> None:
        """A first click on a merged pair splits that."""
        self._nest_at(voxel)
        display = self.current
        merged = int(display.state.labels.at(voxel)[0])
        if merged > 0 and self.settings.shape == FREE:
            self._last_split = display.state.labels, merged
            split = partial(Splitting, merged=merged, insisted=self._last_split == self._refused)
            task = Task(Aim.FOLLOW, self.settings, operation=split)
            display.document.ask(display.map_id, (self.frame, self.number), task, join=True)

    def _nest_at(self, voxel: np.ndarray) -> None:
        """Among structures that have parents, a new one takes that in which it begins."""
        document, (map_id, label) = self.current.document, self.key
        outer, structure = document.snapshot.outer_map(map_id), document[map_id].structure(label)
        if outer is None or structure.parent:
            return
        if (parent := int(document[outer].labels.at(voxel)[0])) > 0:
            document.describe(
                map_id, {label: replace(structure, parent=(outer, parent))}, join=True
            )

    def _on_edited(self) -> None:
        self.message = ""
        self.fits.follow_edits()
        self.edited.emit()

    def _on_committed(self, result: Result) -> None:
        if found := result.changes.get("found"):
            self.learnt = lambda: found.detections.template
            in_hand = self.display and self.display.state.found is found
            in_hand = in_hand and result.request.task.source is None
            if in_hand and any(label == self.number for label, _ in found.drawn.values()):
                self.next_object()  # the one that waited for a click has been given out

    def _on_failed(self, error: Exception) -> None:
        if isinstance(error, OneObject):
            self._refused = self._last_split

    def _on_held_back(self) -> None:
        self.tell("A stroke leaves locked structures alone, and stops at a parent's border.")

    def _on_stroke(self, display: Display) -> None:
        if display is self.display:
            if self.settings.refit_strokes:
                self.fit(Aim.FOLLOW, join=True)
            self.painted = self.display.state
