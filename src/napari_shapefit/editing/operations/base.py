"""What all operations share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core import boxes
from ...core.fit import Patch, label_dtype
from ..arrays.frames import FrameView
from ..arrays.tiles import TiledArray
from ..request import Request, Result
from ..state import LabelMap


@dataclass(frozen=True, eq=False)
class Operation(Request):
    """Its `steps` are results already."""

    def result(self, fit: Any) -> Result:
        return fit

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        return replace(state, labels=result.labels, **result.changes)

    def done(self, labels: TiledArray, message: str) -> Result:
        nothing = Patch.empty(len(self.spacing))
        return Result(self, None, labels, nothing, message)

    def with_parts(self, label: int) -> list[int]:
        """The labels that make up a structure: a template draws inner ones into the same map."""
        return [label, *self._parts.get(label, ())]

    @cached_property
    def _parts(self) -> dict[int, list[int]]:
        return self.state.parts()

    def redrawn(self, labels: TiledArray, label: int, mask: Patch) -> TiledArray:
        """With `label` as `mask` has it in its box, as far as pins, neighbours and nesting let."""
        box, labels = mask.box, labels.widened(label_dtype(label))
        old = FrameView(labels, self.frame)[box]
        free = ~FrameView(self.state.pinned, self.frame)[box]
        around = next((whole for whole, own in self._parts.items() if label in own), 0)
        gained = mask.labels & (old == around) & free
        if parent := self.state.structure(label).parent:
            gained &= FrameView(self.snapshot.maps[parent[0]].labels, self.frame)[box] == parent[1]
        lost = ~mask.labels & (old == label) & free & ~self.held_by_children([label], box)
        old[gained], old[lost] = label, around
        return self.written(labels, Patch(box, old))

    def written(self, labels: TiledArray, patch: Patch) -> TiledArray:
        whole = self.frame.embed_box(patch.box)
        return labels.with_patch(Patch(whole, np.reshape(patch.labels, boxes.shape(whole))))
