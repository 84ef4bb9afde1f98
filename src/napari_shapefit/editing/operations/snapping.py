"""Moving a structure's border to the image's edges, one slice at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core import boxes
from ...core.errors import InputError
from ...core.fit import Fit, Patch, last
from ..arrays import masks
from ..arrays.frames import FrameView
from ..request import Barrier, Result
from . import morphology
from .base import Operation

_REACH = 3  # margins by which the border may move


@dataclass(frozen=True, eq=False)
class Snapping(Operation):
    """Fits the structure `label` anew in each slice across the coarsest axis.

    A fit in 3D is smooth from slice to slice, which thick slices are not: the subject moves between
    them, or an organ ends within one.
    """

    label: int
    margin: float

    def steps(self) -> Iterator[Result]:
        state, frame = self.state, self.frame
        state.check_unlocked([self.label])
        if not (extents := masks.extents(state.labels, frame, [self.label])):
            raise InputError("there is nothing to change yet: click inside an object first")
        planes, labels = [self], state.labels
        if len(frame.axes) == 3:
            across = int(np.argmax(np.round(np.divide(self.spacing, min(self.spacing)), 2)))
            side = extents[self.label][across]
            frames = (frame.moved(frame.axes[across], at) for at in range(side.start, side.stop))
            planes = [replace(self, frame=it) for it in frames]
        for count, plane in enumerate(planes, 1):
            if mask := plane._snapped():
                labels = plane.redrawn(labels, self.label, mask)
            yield replace(self.done(labels, ""), progress=count / len(planes))
        if labels is state.labels:
            raise InputError("nothing has changed: the border lies on the edges already")
        yield self.done(labels, "Snapped to the edges in each slice.")

    def _snapped(self) -> Patch | None:
        """Of a request for one plane. None where the structure is not, or is not found again."""
        view, reach = FrameView(self.state.labels, self.frame), _REACH * self.margin
        old = masks.extract(self.state.labels, self.frame, own := self.with_parts(self.label))
        if not old.labels.size:
            return None
        guess = Fit(
            view.shape, self.spacing, lambda: Patch(old.box, np.uint8(1) * (old.labels > 0))
        )
        none = np.empty((0, 2), int), np.empty(0, int)
        whole, barrier = boxes.whole(view.shape), Barrier(view, own, None)
        new = last(self._fit(*none, guess=guess, box=whole, barrier=barrier)).patch
        box = boxes.padded(old.box, morphology.reach(reach, self.spacing) + 1, whole)
        before, after = old.on(box) > 0, new.on(box) > 0
        most = morphology.grown(before, np.zeros(0, bool), reach, self.spacing)
        least = morphology.shrunk(before, reach, self.spacing)
        return Patch(box, after & most | least) if (after & most).any() else None
