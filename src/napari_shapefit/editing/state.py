"""What a document holds at one moment. Every part is immutable."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from skimage.draw import line_nd

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Model, Patch
from ..core.seeds import nearest_voxels
from ..finding.detections import Detections
from ..template.template import Template
from .arrays.frames import Frame
from .arrays.tiles import TiledArray
from .grid import Grid
from .images import SourceImage
from .settings import SegmentSettings

PART_OF = "part_of_label"  # a feature; a user's own column `parent` may mean a cell's mother

SeedKeys = frozenset[tuple[int, ...]]
type ObjectKey = tuple[Frame, int]  # an object's number is its first label
type StructureKey = tuple[int, int]  # a map and a label
type ImageNumbers = tuple[int, ...]  # of an image and its further channels


@dataclass(frozen=True, eq=False)
class SeedPoints:
    """Seeds in the labels' coordinates, each with its label (0: not this) and its object."""

    points: np.ndarray
    labels: np.ndarray
    objects: np.ndarray

    @classmethod
    def none(cls, ndim: int) -> SeedPoints:
        return cls(np.empty((0, ndim)), np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def along(cls, vertices: np.ndarray, number: int) -> SeedPoints:
        """Background seeds of object `number`, on the closed line through `vertices`."""
        ends = zip(vertices, np.roll(vertices, -1, 0), strict=True)
        points = np.unique(np.concatenate([np.column_stack(line_nd(*it)) for it in ends]), axis=0)
        return cls(
            points.astype(float), np.zeros(len(points), np.int64), np.full(len(points), number)
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> SeedPoints:
        return SeedPoints(self.points[chosen], self.labels[chosen], self.objects[chosen])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SeedPoints) and len(self) == len(other) and self.keys == other.keys

    def __add__(self, other: SeedPoints) -> SeedPoints:
        return SeedPoints(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.objects, other.objects]),
        )

    @property
    def voxels(self) -> np.ndarray:
        return nearest_voxels(self.points)

    @cached_property
    def keys(self) -> SeedKeys:
        """Each seed as (*voxel, label, object), to compare sets of seeds."""
        rows = np.column_stack([self.voxels, self.labels, self.objects])
        return frozenset(map(tuple, rows.tolist()))

    def of(self, frame: Frame, objects: list[int]) -> np.ndarray:
        """Which seeds belong to `objects` in `frame`."""
        return frame.holds(self.voxels) & np.isin(self.objects, objects)


@dataclass(frozen=True)
class Structure:
    """What a label stands for, in every frame.

    Attributes
    ----------
    colour
        Red, green and blue from 0 to 1; None leaves it to the viewer.
    locked
        Nothing changes the voxels of a locked structure.
    parent
        The label map and the label of a structure inside which its fits stay.
    features
        The further columns of a user's table of labels, as plain JSON.
    """

    name: str = ""
    colour: tuple[float, ...] | None = None
    visible: bool = True
    locked: bool = False
    parent: StructureKey | None = None
    features: dict[str, Any] = field(default_factory=dict)

    @property
    def reserved(self) -> bool:
        """Whether its label is taken although it may have no voxel."""
        return bool(self.name or self.parent or self.locked or not self.visible)

    @property
    def part_of(self) -> int | None:
        """The label of a parent in the same map, where a template has drawn both."""
        label = self.features.get(PART_OF)
        return int(label) if isinstance(label, int | float) else None


_PLAIN = Structure()


@dataclass(frozen=True, eq=False)
class Outline:
    """One object in one frame, as a fit left it.

    Attributes
    ----------
    labels
        Its labels: several for a template of several structures.
    patch
        Its voxels.
    seeds
        Those that it was fitted to.
    model, offset
        The fitted model, which calls each label `label - offset`.
    shared
        Whether `model` holds other objects too.
    converged
        False if the fit was stopped early.
    previous
        The outline that the fit started from, to go back to when a seed is deleted.
    """

    labels: tuple[int, ...]
    patch: Patch
    seeds: SeedKeys = frozenset()
    model: Model | None = None
    offset: int = 0
    shared: bool = False
    converged: bool = True
    previous: Outline | None = field(default=None, repr=False)

    def lineage(self) -> Iterator[Outline]:
        """This outline, the one before it, and so on."""
        outline: Outline | None = self
        while outline is not None:
            yield outline
            outline = outline.previous


class Aim(Enum):
    FOLLOW = "follow"  # the seeds that have changed
    REFIT = "refit"  # go on from the present shape
    ANEW = "anew"  # start from the seeds alone
    BOX = "box"  # start from the latest box
    SMALLER, LARGER = "smaller", "larger"  # take another reading of the seeds


@dataclass(frozen=True, eq=False)
class Task:
    """A fit that an object waits for.

    `pose` is where the user has put the template. When propagating, `source` is the frame from
    which the object is carried over. An `operation` makes the request in place of a fit's; one
    that is for no single object waits under a number below 1.
    """

    aim: Aim
    settings: SegmentSettings
    pose: np.ndarray | None = None
    source: Frame | None = None
    operation: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False)
class Found:
    """What the latest search for further objects has left. It is no part of saved work.

    Attributes
    ----------
    drawn
        The label and the mask that each object was given, by its label in `detections`.
    rejected
        The objects of earlier searches that the user has deleted.
    template
        What the search knew from other images.
    images
        Those that were searched.
    """

    frame: Frame
    detections: Detections
    threshold: float
    drawn: dict[int, tuple[int, Patch]]
    rejected: tuple[Patch, ...]
    template: Template | None
    images: ImageNumbers


@dataclass(frozen=True, eq=False)
class LabelMap:
    """One label per voxel, and all that led to it. Structures that overlap are in different maps.

    Attributes
    ----------
    pinned, unpainted
        The voxels that were set by hand, and the labels that they had before.
    rectangles
        The low and high corner of each of the user's boxes, shape (n, 2, ndim).
    structures
        By label. One that is not listed has the defaults.
    outlined_on
        The images of each object, by its number. One that is not listed has those in hand.
    """

    labels: TiledArray
    pinned: TiledArray
    unpainted: TiledArray
    seeds: SeedPoints
    rectangles: np.ndarray
    outlines: dict[ObjectKey, Outline] = field(default_factory=dict)
    structures: dict[int, Structure] = field(default_factory=dict)
    tasks: dict[ObjectKey, Task] = field(default_factory=dict)
    found: Found | None = None
    outlined_on: dict[int, ImageNumbers] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: TiledArray, structures: dict[int, Structure] | None = None) -> LabelMap:
        pins = (TiledArray.zeros(labels.shape, dtype) for dtype in (bool, labels.dtype))
        ndim = len(labels.shape)
        seeds, rectangles = SeedPoints.none(ndim), np.empty((0, 2, ndim))
        return cls(labels, next(pins), next(pins), seeds, rectangles, {}, structures or {})

    @property
    def empty(self) -> bool:
        return not (
            self.labels.tiles or self.pinned.tiles or len(self.seeds) or len(self.rectangles)
        )

    def structure(self, label: int) -> Structure:
        return self.structures.get(label, _PLAIN)

    def name_of(self, label: int) -> str:
        return self.structure(label).name or f"Object {label}"

    def parts(self) -> dict[int, list[int]]:
        """The labels that count as parts of another in this very map, as a template's may."""
        found: dict[int, list[int]] = {}
        for label, it in self.structures.items():
            whole = it.part_of
            if whole and whole != label and whole in self.structures:
                found.setdefault(whole, []).append(label)
        return found

    def check_unlocked(self, labels: Iterable[int]) -> None:
        for label in labels:
            if self.structure(label).locked:
                raise InputError(f"{self.name_of(label)} is locked")

    def labels_of(self, frame: Frame, number: int) -> tuple[int, ...]:
        outline = self.outlines.get((frame, number))
        return outline.labels if outline else (number,)

    def owners(self, frame: Frame | None = None) -> dict[int, int]:
        """The object that each fitted label is a part of, in one frame or in any."""
        here = (it for (at, _), it in self.outlines.items() if frame in (None, at))
        return {label: outline.labels[0] for outline in here for label in outline.labels}

    def free_label(self) -> int:
        """A label above all that are in use, or about to be."""
        used = [self.labels.largest, int(self.seeds.labels.max(initial=0)), *self.owners()]
        used += [label for label, it in self.structures.items() if it.reserved]
        for (frame, number), task in self.tasks.items():
            row = task.settings.template_labels(len(frame.axes)) or (0,)
            used.append(number + row[-1] - row[0])
        return max(used) + 1

    def rectangles_in(self, frame: Frame) -> np.ndarray:
        """Those that have an area in `frame`, in its coordinates."""
        corners = self.rectangles[frame.holds(self.rectangles[:, 0].round())][..., frame.axes]
        return corners[(np.ptp(corners, axis=1) >= 1e-6).sum(1) >= 2]

    def boxes_in(self, frame: Frame) -> list[Box]:
        """Each of those as a box, which reaches through every slice."""
        shape, found = np.take(self.labels.shape, frame.axes), []
        for low, high in self.rectangles_in(frame):
            flat = high - low < 1e-6
            first, end = np.where(flat, 0, np.ceil(low)), np.where(flat, shape, high // 1 + 1)
            found.append(boxes.intersection(boxes.between(first, end), boxes.whole(shape.tolist())))
        return found

    def unmet(self, seeds: SeedPoints) -> np.ndarray:
        """Which of `seeds` do not have the label that they ask for."""
        voxels, owners = seeds.voxels, self.owners()
        inside = boxes.contains(boxes.whole(self.labels.shape), voxels)
        now = np.zeros(len(seeds), np.int64)
        now[inside] = self.labels.at(voxels[inside])
        owner = np.array([owners.get(label, label) for label in now.tolist()])
        return np.where(seeds.labels > 0, now != seeds.labels, owner == seeds.objects)


@dataclass(frozen=True)
class Snapshot:
    """A whole document. Fits, measurements and files read nothing else, and on any thread.

    `channels` are further images on the same grid, and `probability` is one for templates to
    follow. `notes` has plain JSON for each map, such as its name. `outer_maps` has, for
    a map whose structures lie or lay inside others, the map of those. `other_images` have been
    the image or a channel before, so that objects may have been outlined on them.
    """

    image: SourceImage
    grid: Grid
    maps: dict[int, LabelMap] = field(default_factory=dict)
    notes: dict[int, dict[str, Any]] = field(default_factory=dict)
    channels: tuple[SourceImage, ...] = ()
    probability: SourceImage | None = None
    outer_maps: dict[int, int] = field(default_factory=dict)
    other_images: tuple[SourceImage, ...] = ()

    @property
    def in_hand(self) -> ImageNumbers:
        return tuple(it.number for it in (self.image, *self.channels))

    @property
    def images(self) -> dict[int, SourceImage]:
        """By number."""
        return {it.number: it for it in (self.image, *self.channels, *self.other_images)}

    def images_in_use(self) -> list[SourceImage]:
        """Those in hand and those that an object was outlined on, in the order of their numbers."""
        sets = {it for state in self.maps.values() for it in state.outlined_on.values()}
        used = set(self.in_hand).union(*sets)
        return [image for number, image in sorted(self.images.items()) if number in used]

    def images_of(self, map_id: int, number: int) -> list[SourceImage]:
        """The open ones that an object was outlined on or, without their first, those in hand."""
        own = [self.images[n] for n in self.maps[map_id].outlined_on.get(number, ())]
        if own and own[0].data is not None:
            return [it for it in own if it.data is not None]
        return [self.image, *self.channels]

    def free_label(self) -> int:
        """One that no map uses, so that a label names its structure in a table or a file."""
        return max(state.free_label() for state in self.maps.values())

    def outer_map(self, map_id: int) -> int | None:
        """The map in which the parents of a map's structures are."""
        structures, known = self.maps[map_id].structures.values(), self.outer_maps.get(map_id)
        parents = (it.parent[0] for it in structures if it.parent)
        return next(parents, known if known in self.maps else None)

    def nested(self, structures: dict[int, Structure]) -> dict[int, Structure]:
        """Those of a mask's further layer, inside the ones that their feature `parent` names."""
        known = {label: (n, label) for n, it in self.maps.items() for label in it.structures}
        return {
            label: replace(it, parent=known.get(it.features.get("parent", 0)))
            for label, it in structures.items()
        }

    def children(self, map_id: int, labels: Iterable[int]) -> dict[int, list[int]]:
        """The labels, by map, of the structures that lie inside some of one map."""
        parents = {(map_id, label) for label in labels}
        found = {
            index: [label for label, it in state.structures.items() if it.parent in parents]
            for index, state in self.maps.items()
        }
        return {index: inner for index, inner in found.items() if inner}
