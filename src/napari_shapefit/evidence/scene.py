"""Everything that a fit is told."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Patch
from ..core.seeds import Seeds
from ..core.volume import Volume
from . import settings
from .descriptors import Looks
from .profile import Profile, objects_in

MAX_VOXELS = 2**29  # in the box round one object


def check_size(box: Box, limit: int = MAX_VOXELS) -> None:
    if math.prod(boxes.shape(box)) > limit:
        raise InputError(
            f"the object spans {' x '.join(map(str, boxes.shape(box)))} voxels, and the limit is "
            f"{limit:,}: use a coarser level of the image, or fit its parts one by one"
        )


def check_barrier(barrier: Any, shape: tuple[int, ...]) -> None:
    if barrier is not None and np.shape(barrier) != shape:
        raise InputError(f"barrier has shape {np.shape(barrier)}, but the image has shape {shape}")


@dataclass(frozen=True, eq=False)
class Scene:
    """An image with seeds, a box, and optionally other objects and an earlier result."""

    volume: Volume
    seeds: Seeds
    box: Box
    barrier: Any = None
    start: Patch | None = None
    guess: Patch | None = None
    # Of networks other than the package's: the one that outlines, and the one that corrects.
    weights: Sequence[np.ndarray] | None = None
    correction_weights: Sequence[np.ndarray] | None = None
    examples: Patch | None = None  # finished objects, which a new one may be like
    free_form: bool = True  # False where a template spreads each correction further

    def __post_init__(self) -> None:
        if self.start and self.guess:
            raise InputError("give either start or guess, not both")
        check_barrier(self.barrier, self.volume.shape)

    @cached_property
    def box_alone(self) -> bool:
        """Whether only the box says where the object is. That object gets the label 1."""
        return not (self.start or self.guess or self.seeds.objects)

    @cached_property
    def boxed(self) -> bool:
        return self.box_alone or self.box != boxes.whole(self.volume.shape)

    @cached_property
    def earlier(self) -> dict[int, Patch]:
        """The mask of each label of `start` or `guess`."""
        patch = self.start or self.guess
        return patch.masks() if patch else {}

    @cached_property
    def guides(self) -> tuple[Looks, Profile, list[Patch]]:
        """The looks and the profile of the examples nearest to the seeds, and their masks."""
        assert self.examples
        middle, masks = self.seeds.points.mean(0), list(self.examples.masks().values())
        masks.sort(key=lambda mask: np.linalg.norm(boxes.low(mask.box) - middle))
        near = boxes.padded(masks[0].box, boxes.shape(masks[0].box), boxes.whole(self.volume.shape))
        looks = Looks.of(self.volume, near)
        masks = objects_in(masks[: settings.GUIDES])[: settings.GUIDES]
        return looks, Profile.of(looks, masks), masks

    @cached_property
    def labels(self) -> list[int]:
        """The labels of all objects, in rising order."""
        return [1] if self.box_alone else sorted({*self.earlier, *self.seeds.objects})

    @cached_property
    def _had(self) -> np.ndarray:
        return self.start.at(self.seeds.points) if self.start else 0 * self.seeds.labels

    @cached_property
    def losing(self) -> set[int]:
        """The labels of `start` that hold a seed of another label, or of the background."""
        return set(np.unique(self._had[self._had != self.seeds.labels]).tolist()) - {0}

    @cached_property
    def corrected(self) -> set[int]:
        """The labels that must gain or lose a seed's voxel, compared with `start`."""
        return self.losing | set(self.seeds[self._had != self.seeds.labels].objects)

    @cached_property
    def initial(self) -> np.ndarray:
        """Which seeds say where objects are; the others are corrections, to be made in order.

        Corrections are the clicks from the first background click on, except for each label's
        first. Strokes have no order that means anything, so with strokes all seeds are prompts.
        """
        late = np.logical_or.accumulate(self.seeds.labels == 0)
        # Clicks on a stubborn error may touch too, but they are few.
        if not late.any() or self.box_alone or (len(self.seeds) > 16 and self.seeds.strokes):
            return np.ones(len(self.seeds), bool)
        labels, first = np.unique(self.seeds.labels, return_index=True)
        late[first[labels > 0]] = False
        return ~late
