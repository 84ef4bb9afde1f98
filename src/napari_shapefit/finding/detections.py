"""The objects that were found, of which a threshold picks those that count."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Fit, Patch, label_dtype
from ..template.template import Template

_SHARED = 0.3  # an outline that has more than this share of its voxels in others is dropped


class Outline(NamedTuple):
    mask: Patch
    score: float  # the chance that it is an object of the examples' kind


class Occupied:
    """The voxels that objects hold. It keeps masks, and no array of the image's size."""

    def __init__(self, side: np.ndarray, arrays: Sequence[Any]) -> None:
        """`side` is about that of an object, in voxels. `arrays` are non-zero where taken."""
        self._side, self._arrays = side, arrays
        self._masks: defaultdict[tuple[int, ...], list[Patch]] = defaultdict(list)

    def _keys(self, box: Box) -> Iterator[tuple[int, ...]]:
        low, high = boxes.low(box) // self._side, -(-boxes.high(box) // self._side)
        return product(*map(range, low, high, strict=True))

    def add(self, mask: Patch) -> None:
        for key in self._keys(mask.box):
            self._masks[key].append(mask)

    def on(self, box: Box) -> np.ndarray:
        taken = np.zeros(boxes.shape(box), bool)
        for array in self._arrays:
            taken |= np.asarray(array[box]) != 0
        near = {id(mask): mask for key in self._keys(box) for mask in self._masks.get(key, ())}
        for mask in near.values():
            shared = boxes.intersection(mask.box, box)
            if all(boxes.shape(shared)):
                taken[boxes.within(shared, box)] |= mask.labels[boxes.within(shared, mask.box)]
        return taken

    def at(self, points: np.ndarray) -> np.ndarray:
        return np.array([self.on(boxes.around(point[None])).any() for point in points], bool)


def apart(outlines: Sequence[Outline], occupied: Occupied) -> list[Outline]:
    """The best first, each without the voxels of better ones. So a threshold only cuts the list."""
    kept = []
    for mask, score in sorted(outlines, key=lambda outline: -outline.score):
        free, size = mask.labels & ~occupied.on(mask.box), np.count_nonzero(mask.labels)
        if np.count_nonzero(free) < size:
            pieces = ndi.label(free)[0]
            free &= pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
        if np.count_nonzero(free) >= (1 - _SHARED) * size:
            kept.append(Outline(Patch(mask.box, free), score))
            occupied.add(kept[-1].mask)
    return kept


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(Fit):
    """A `Fit` that holds the examples as they were, and the objects that are like them.

    The new labels run from the likeliest object to the least likely.

    Attributes
    ----------
    threshold : float
        The least score of a new object.
    progress : float
        The share of the image that has been searched, from 0 to 1.
    """

    draw: Callable[[], Patch] = field(init=False, repr=False)
    threshold: float
    progress: float
    examples: Patch = field(repr=False)
    first_label: int = field(repr=False)
    outlines: Callable[[], list[Outline]] = field(repr=False)
    learnt: Callable[[], Template] = field(repr=False)

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        object.__setattr__(self, "draw", partial(Detections._drawn, self))

    def with_threshold(self, threshold: float) -> Detections:
        """Trade missed objects against false ones, without searching again.

        Parameters
        ----------
        threshold : float
            From 0 to 1. Raising it drops the least likely objects.

        Returns
        -------
        Detections
            The objects that stay keep their labels and their voxels.
        """
        return replace(self, threshold=threshold)

    @cached_property
    def scores(self) -> dict[int, float]:
        """For each new label, the estimated chance that it is an object of the examples' kind."""
        found = enumerate(self.outlines(), self.first_label)
        return {label: score for label, (_, score) in found if score >= self.threshold}

    @cached_property
    def masks(self) -> dict[int, Patch]:
        """For each new label, a `box` and its boolean `labels`, which even a huge image affords."""
        return {label: mask for label, (mask, _) in zip(self.scores, self.outlines(), strict=False)}

    @cached_property
    def template(self) -> Template:
        """What was learnt, with which `find` works on other images."""
        return self.learnt()

    def _drawn(self) -> Patch:
        box = boxes.union([self.examples.box, *(mask.box for mask in self.masks.values())])
        largest = max([int(self.examples.labels.max(initial=0)), *self.masks])
        labels = self.examples._replace(labels=self.examples.labels.astype(label_dtype(largest)))
        patch = Patch(box, labels.on(box))
        for label, mask in self.masks.items():
            patch.labels[boxes.within(mask.box, box)][mask.labels] = label
        return patch


def check_threshold(threshold: float) -> None:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"threshold must be a number from 0 to 1; got {threshold!r}")
