"""What is known about a labels array besides its voxels. Every part is immutable."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..core.fit import Model, Patch
from ..core.seeds import nearest_voxels
from .frames import Frame

Marks = frozenset[tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Clicks:
    """Seeds in the labels' coordinates, each with its label (0: not this) and its object."""

    points: np.ndarray
    labels: np.ndarray
    objects: np.ndarray

    @classmethod
    def none(cls, ndim: int) -> "Clicks":
        return cls(np.empty((0, ndim)), np.empty(0, np.int64), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> "Clicks":
        return Clicks(self.points[chosen], self.labels[chosen], self.objects[chosen])

    def __add__(self, other: "Clicks") -> "Clicks":
        return Clicks(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.objects, other.objects]),
        )

    @property
    def voxels(self) -> np.ndarray:
        return nearest_voxels(self.points)

    @property
    def marks(self) -> Marks:
        """Each seed as (*voxel, label, object), to compare sets of seeds."""
        return frozenset(
            map(tuple, np.column_stack([self.voxels, self.labels, self.objects]).tolist())
        )

    def of(self, frame: Frame, objects: list[int]) -> np.ndarray:
        """Which seeds belong to `objects` in `frame`."""
        return frame.holds(self.voxels) & np.isin(self.objects, objects)


class Pins(NamedTuple):
    """Voxels set by hand, as flat indices, with the labels that they had before."""

    indices: np.ndarray
    before: np.ndarray

    @classmethod
    def merged(cls, strokes: "tuple[Pins, ...] | list[Pins]") -> "Pins":
        """Each voxel once, with its label before the first stroke."""
        if not strokes:
            return cls(np.empty(0, np.int64), np.empty(0, np.int64))
        indices, before = map(np.concatenate, zip(*strokes, strict=True))
        indices, first = np.unique(indices, return_index=True)
        return cls(indices, before[first])

    def voxels(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.column_stack(np.unravel_index(self.indices, shape))


@dataclass(frozen=True, eq=False)
class Outline:
    """One object in one frame, as a fit left it.

    Attributes
    ----------
    labels
        Its labels: several for a template of several structures. The first names the object.
    patch
        Its voxels.
    marks
        The seeds that it was fitted to.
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
    marks: Marks = frozenset()
    model: Model | None = None
    offset: int = 0
    shared: bool = False
    converged: bool = True
    previous: "Outline | None" = field(default=None, repr=False)

    def lineage(self) -> "Iterator[Outline]":
        """This outline, the one before it, and so on."""
        outline: Outline | None = self
        while outline is not None:
            yield outline
            outline = outline.previous


@dataclass(frozen=True, eq=False)
class State:
    """The seeds that have been acted on, the strokes made by hand, and the fitted outlines."""

    clicks: Clicks
    strokes: tuple[Pins, ...] = ()
    outlines: dict[tuple[Frame, int], Outline] = field(default_factory=dict)

    def owners(self, frame: Frame) -> dict[int, int]:
        """The object that each fitted label of a frame is a part of."""
        here = (it for (at, _), it in self.outlines.items() if at == frame)
        return {label: outline.labels[0] for outline in here for label in outline.labels}

    def acting_on(self, clicks: Clicks, frame: Frame, objects: list[int]) -> "State":
        """The state in which `objects` have the seeds that they have among `clicks`."""
        others = self.clicks[~self.clicks.of(frame, objects)]
        return replace(self, clicks=others + clicks[clicks.of(frame, objects)])
