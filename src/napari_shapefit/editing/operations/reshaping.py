"""Growing, shrinking, smoothing and cleaning structures."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ...core import boxes
from ...core.boxes import Box
from ...core.errors import InputError
from ...core.fit import Patch
from ..arrays import masks
from ..arrays.frames import FrameView
from ..request import Result
from . import morphology
from .base import Operation


class Change(Enum):
    """Each value says what has been done."""

    GROW, SHRINK, SMOOTH = "Grown", "Shrunk", "Smoothed"
    FILL, LARGEST = "Holes filled", "Largest piece kept"


@dataclass(frozen=True, eq=False)
class Reshaping(Operation):
    """Of the structures `chosen` or, if that is None, of all that are visible and not locked."""

    change: Change
    margin: float
    chosen: tuple[int, ...] | None

    def steps(self) -> Iterator[Result]:
        state, labels = self.state, self.state.labels
        state.check_unlocked(self.chosen or ())
        found = masks.extents(labels, self.frame, self.chosen)
        if not found:
            raise InputError("there is nothing to change yet: click inside an object first")
        if self.chosen is None:
            found = {
                n: it
                for n, it in found.items()
                if state.structure(n).visible and not state.structure(n).locked
            }
        changed, members = 0, np.array(list(found))
        for label, box in found.items():
            mask = self._changed(label, box, members)
            if mask.labels.any():  # no change makes a structure vanish
                before, labels = labels, self.redrawn(labels, label, mask)
                changed += labels is not before
        if not changed:
            raise InputError(f"nothing has changed: {_WHY_NOT[self.change]}")
        count = f" {changed:,} structures" if changed > 1 else ""
        yield self.done(labels, f"{self.change.value}{':' * bool(count)}{count}.")

    def _changed(self, label: int, box: Box, members: np.ndarray) -> Patch:
        view, sizes = FrameView(self.state.labels, self.frame), (self.margin, self.spacing)
        # Rivals up to two margins away compete for a voxel, and a blur spreads as far.
        reach = morphology.reach(2 * self.margin, self.spacing) + 1
        room = reach if self.change in (Change.GROW, Change.SMOOTH) else 1
        box = masks.spanning([boxes.padded(box, room, boxes.whole(view.shape))])
        mask = masks.among(near := view[box], self.with_parts(label))
        match self.change:
            case Change.GROW:
                rivals = np.isin(near, members) & ~mask if len(members) > 1 else np.zeros(0, bool)
                mask = morphology.grown(mask, rivals, *sizes)
            case Change.SHRINK:
                mask = morphology.shrunk(mask, *sizes)
            case Change.SMOOTH:
                mask = morphology.smoothed(mask, *sizes)
            case Change.FILL:
                mask = morphology.filled(mask)
            case Change.LARGEST:
                mask = morphology.largest_piece(mask)
        return Patch(box, mask)


_WHY_NOT = {
    Change.GROW: "the margin is below one voxel, or there is no room",
    Change.SHRINK: "the margin is below one voxel, or would leave nothing",
    Change.SMOOTH: "it is smooth at this margin",
    Change.FILL: "there is no free hole",
    Change.LARGEST: "there is no other piece that is not pinned",
}
