"""The result of a fit, and of each step towards it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage as ndi

from . import boxes
from .boxes import Box
from .errors import InputError
from .volume import checked_spacing

if TYPE_CHECKING:
    from ..dnsm.polytopes import Polytopes


class Patch(NamedTuple):
    """The labels in one box of an image that is background everywhere else."""

    box: Box
    labels: np.ndarray

    @classmethod
    def empty(cls, ndim: int, dtype: DTypeLike = np.uint8) -> Patch:
        return cls(boxes.whole([0] * ndim), np.zeros([0] * ndim, dtype))

    @property
    def bounds(self) -> Box:
        """The smallest box of the image that holds all but the background."""
        return boxes.moved(boxes.bounds(self.labels), boxes.low(self.box))

    def trimmed(self) -> Patch:
        """A copy in that box."""
        box = self.bounds
        return Patch(box, self.on(box))

    def on(self, box: Box) -> np.ndarray:
        """A new array with the labels in any other box."""
        result = np.zeros(boxes.shape(box), self.labels.dtype)
        shared = boxes.intersection(box, self.box)
        if all(boxes.shape(shared)):
            result[boxes.within(shared, box)] = self.labels[boxes.within(shared, self.box)]
        return result

    def at(self, points: np.ndarray) -> np.ndarray:
        """The labels of the voxels `points`, shape (n, ndim)."""
        result = np.zeros(len(points), self.labels.dtype)
        inside = boxes.contains(self.box, points)
        result[inside] = self.labels[tuple((points[inside] - boxes.low(self.box)).T)]
        return result

    def masks(self) -> dict[int, Patch]:
        """Each label's own voxels, in the smallest box round them."""
        return {
            label: Patch(box, self.labels[boxes.within(box, self.box)] == label)
            for label, box in self.extents().items()
        }

    def extents(self) -> dict[int, Box]:
        """The smallest box round each label, by rising label."""
        if not self.labels.size:
            return {}
        largest = int(self.labels.max())
        ranks: np.ndarray
        if largest < 2**16:
            values, ranks = np.arange(largest + 1), self.labels.astype(np.uint16, copy=False)
        else:  # find_objects makes a list as long as the largest label
            values = np.union1d(self.labels, np.zeros(1, self.labels.dtype))
            ranks = np.searchsorted(values, self.labels)
        return {
            label: tuple(
                slice(s.start + o.start, s.stop + o.start)
                for s, o in zip(box, self.box, strict=True)
            )
            for label, box in zip(values[1:].tolist(), ndi.find_objects(ranks), strict=True)
            if box is not None
        }

    def groups(self) -> list[Patch]:
        """A mask cut into groups of pieces whose boxes lie within a few voxels of each other."""
        from .pieces import piece_boxes, piece_count  # reading a file must not wait for numba

        held = np.zeros(self.labels.shape, bool)
        if not held.size:
            return []
        for box in piece_boxes(self.labels):
            held[boxes.padded(box, 3, boxes.whole(held.shape))] = True
        if piece_count(held) == 1:
            return [Patch(self.box, self.labels != 0).trimmed()]
        return list(Patch(self.box, ndi.label(held)[0] * self.labels).masks().values())


def merged(masks: Sequence[Patch]) -> Patch:
    """The voxels that are in any of at least one mask."""
    box = boxes.union(mask.box for mask in masks)
    result = np.zeros(boxes.shape(box), bool)
    for mask in masks:
        if mask.labels.size:
            result[boxes.within(mask.box, box)] |= mask.labels
    return Patch(box, result)


def label_dtype(largest: int) -> np.dtype:
    """The smallest unsigned type that holds labels up to `largest`."""
    return np.min_scalar_type(int(largest))


class Model(Protocol):
    """What a method has fitted. It never changes once it is part of a `Fit`."""

    kind: ClassVar[str]

    def implicit(self, label: int, box: Box) -> np.ndarray:
        """A smooth function on the voxels of `box`: positive inside `label`, 0 on its surface."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, from which the class's `from_arrays` makes the same model."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Outlined objects. Voxels are drawn on first use, so a step that nobody views is cheap.

    Attributes
    ----------
    shape : tuple of int
        The image's spatial shape.
    spacing : tuple of float
        The physical size of its voxels.
    model : Model or None
        The polytopes or the deformed template; None for labels that were not fitted.
    energy : tuple of float
        The energy after each step so far.
    unmet : tuple of int
        In the last step, the rows of the seeds that did not get their label.
    cut_off : tuple of int
        In the last step of a template's fit, the labels that lack a part of its shape.
    notes : tuple of str
        In the last step, what the user should know about the result.
    converged : bool
        Whether this is the last step.
    confidence
        An estimate, from 0 to 1, of the Dice of the objects that this fit found or corrected: the
        mean over them. None before the last step, and where the network took no part.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    draw: Callable[[], Patch] = field(repr=False)
    model: Model | None = field(default=None, repr=False)
    energy: tuple[float, ...] = field(default=(), repr=False)
    unmet: tuple[int, ...] = ()
    converged: bool = True
    confidence: float | None = None
    find_alternatives: Callable[[], tuple[Fit, ...]] = field(default=tuple, repr=False)
    cut_off: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def from_labels(cls, labels: np.ndarray, spacing: Sequence[float] | None = None) -> Fit:
        """Wrap existing labels, for a fit to use as `start` or `guess`.

        Parameters
        ----------
        labels : array
            Whole numbers in the image's spatial shape; 0 is background.
        spacing : sequence of float, optional
            The physical size of a voxel along each axis.

        Returns
        -------
        Fit
            A copy of the labels, without a model.
        """
        labels = np.asarray(labels)
        box = boxes.bounds(labels)
        crop = labels[box]
        if not ((crop >= 0) & (crop % 1 == 0)).all():
            raise InputError("labels must be whole numbers that are not negative")
        patch = Patch(box, crop.astype(label_dtype(crop.max(initial=0))))
        sizes = tuple(checked_spacing(spacing, labels.ndim).tolist())
        return cls(labels.shape, sizes, lambda: patch)

    @property
    def polytopes(self) -> Polytopes | None:
        """The model, if `grow` fitted it."""
        return (
            cast("Polytopes", self.model)
            if self.model is not None and self.model.kind == "dnsm"
            else None
        )

    @cached_property
    def alternatives(self) -> tuple[Fit, ...]:
        """Up to three other fits of the same prompts, of clearly other sizes, the smallest first.

        They are made on first use, and each may be the `start` of a correction. Only the last step
        of a `grow` that found one new object has any.
        """
        return self.find_alternatives()

    @cached_property
    def patch(self) -> Patch:
        """The labels in a box round the objects, which is all that a huge image can afford."""
        return self.draw()

    @cached_property
    def labels(self) -> np.ndarray:
        """Unsigned integers in the image's spatial shape; 0 is background."""
        return self.patch.on(boxes.whole(self.shape))


def patch_of(fit: Fit | None, name: str, shape: tuple[int, ...]) -> Patch | None:
    """The labels of a user's `start` or `guess`, which must be a fit of an image of `shape`."""
    if fit is None:
        return None
    if not isinstance(fit, Fit):
        raise InputError(f"{name} must be a Fit; Fit.from_labels makes one from a mask")
    if tuple(fit.shape) != shape:
        raise InputError(f"{name} has shape {fit.shape}, but the image has shape {shape}")
    return fit.patch


def objects_of(labels: Any, name: str, shape: tuple[int, ...]) -> Patch:
    """A user's label image or `Fit` of an image of `shape`. None stands for no object."""
    if labels is not None and not isinstance(labels, Fit):
        if np.shape(labels) != shape:
            raise InputError(
                f"{name} has shape {np.shape(labels)}, but the image has shape {shape}"
            )
        labels = Fit.from_labels(labels)
    return patch_of(labels, name, shape) or Patch.empty(len(shape))


def last[T](steps: Iterable[T]) -> T:
    """Run `steps` to the end, and return the last one."""
    return deque(steps, maxlen=1)[0]
