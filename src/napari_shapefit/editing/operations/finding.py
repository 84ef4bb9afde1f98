"""Find the rest: outlining every object that is like the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...core.errors import InputError
from ...core.fit import Fit, Patch, label_dtype
from ...finding import finding
from ...finding.detections import Detections
from ...template.template import Template
from ..arrays import masks
from ..arrays.frames import FrameView
from ..arrays.tiles import TiledArray
from ..request import Barrier, Result
from ..state import Found, LabelMap, Structure
from .base import Operation


@dataclass(frozen=True, eq=False)
class _Placing(Operation):
    """Draws found objects in place of those that were found before and have not been touched."""

    reads: ClassVar = (*Operation.reads, "seeds")  # a click may take a label that this gives out

    @cached_property
    def before(self) -> Found | None:
        found = self.state.found
        return found if found and found.frame == self.frame else None

    @cached_property
    def untouched(self) -> dict[int, tuple[int, Patch]]:
        """Those of `Found.drawn` that have not been edited, named, coloured or locked."""
        state, view = self.state, FrameView(self.state.labels, self.frame)
        now = masks.extents(state.labels, self.frame) if self.before else {}
        used = {*state.seeds.objects.tolist()}
        used |= {n for n, it in state.structures.items() if it.name or it.locked or it.colour}
        used |= {
            it.parent[1]
            for other in self.snapshot.maps.values()
            for it in other.structures.values()
            if it.parent and it.parent[0] == self.map_id
        }
        return {
            rank: (label, mask)
            for rank, (label, mask) in (self.before.drawn if self.before else {}).items()
            if label not in used
            and now.get(label) == mask.box
            and np.array_equal(view[mask.box] == label, mask.labels)
            and not FrameView(state.pinned, self.frame)[mask.box][mask.labels].any()
        }

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        found, free = result.changes["found"], {label for label, _ in self.untouched.values()}
        images = {label: found.images for label, _ in found.drawn.values()}
        images |= {n: it for n, it in state.outlined_on.items() if n not in free}
        return replace(super().applied(state, result), outlined_on=images)

    def without(self, ranks: list[int]) -> TiledArray:
        labels = self.state.labels
        if not ranks:
            return labels
        gone = masks.where(labels, self.frame, [self.untouched[rank][0] for rank in ranks])
        return labels.with_masked(gone, TiledArray.zeros(labels.shape, labels.dtype))

    def placed(self, found: Found, labels: TiledArray, new: dict[int, Patch], first: int) -> Result:
        """With the `new` masks added under the labels from `first` on, wherever there is room."""
        state, outer = self.state, self.snapshot.outer_map(self.map_id)
        labels, drawn = labels.widened(label_dtype(first + len(new))), dict(found.drawn)
        gone = {it[0] for rank, it in self.untouched.items() if rank not in drawn}
        structures = {n: it for n, it in state.structures.items() if n not in gone}
        for rank, (box, mask) in new.items():
            now = FrameView(labels, self.frame)[box]
            free, parent = mask & (now == 0) & ~FrameView(state.pinned, self.frame)[box], None
            if outer is not None and free.any():
                around = FrameView(self.snapshot.maps[outer].labels, self.frame)[box]
                values, counts = np.unique(around[free], return_counts=True)
                parent = outer, int(values[counts.argmax()])
                free &= (around == parent[1]) & (around > 0)
            if 2 * np.count_nonzero(free) > np.count_nonzero(mask):
                now[free], drawn[rank] = first, (first, Patch(box, free).trimmed())
                labels = self.written(labels, Patch(box, now))
                structures |= {first: Structure(parent=parent)} if parent else {}
                first += 1
        changes: dict[str, Any] = {"found": replace(found, drawn=drawn)}
        changes |= {"structures": structures} if structures != state.structures else {}
        message = f"Found {len(drawn):,} more."
        return replace(self.done(labels, message), changes=changes)


@dataclass(frozen=True, eq=False)
class Finding(_Placing):
    """The examples are the frame's objects, but for those that an earlier search left.

    What the user has deleted of those counts against its like. `template` was learnt elsewhere.
    """

    template: Template | None

    def steps(self) -> Iterator[Detections]:
        state, view = self.state, FrameView(self._kept, self.frame)
        shown = [n for n in masks.extents(self._kept, self.frame) if state.structure(n).visible]
        if not (shown or self.template):
            raise InputError("outline a few objects first, as examples of those to find")
        examples: Any = self.template
        if shown:
            examples = self._fit_of(masks.extract(self._kept, self.frame, shown))
        rejected = [
            Patch(box, mask * np.uint32(n)) for n, (box, mask) in enumerate(self._rejected, 1)
        ]
        yield from finding.find_steps(
            self.image,
            examples,
            spacing=self.spacing,
            channel_axis=0,
            threshold=self.before.threshold if self.before else finding.THRESHOLD,
            rejected=self._fit_of(masks.joined(rejected)) if rejected else None,
            barrier=Barrier(view, [], None),
            template=self.template if shown else None,
        )

    def result(self, fit: Any) -> Result:
        rejected, images = tuple(self._rejected), self.snapshot.in_hand
        found = Found(self.frame, fit, fit.threshold, {}, rejected, self.template, images)
        result = self.placed(found, self._kept, fit.masks, self._first)
        early = fit.progress < 1 and not fit.masks
        return replace(
            result, progress=fit.progress, message="Searching…" if early else result.message
        )

    @cached_property
    def _kept(self) -> TiledArray:
        return self.without(list(self.untouched))

    @cached_property
    def _first(self) -> int:
        gone = {label for label, _ in self.untouched.values()}
        structures = {n: it for n, it in self.state.structures.items() if n not in gone}
        state = replace(self.state, labels=self._kept, structures=structures)
        return replace(self.snapshot, maps=self.snapshot.maps | {self.map_id: state}).free_label()

    @cached_property
    def _rejected(self) -> list[Patch]:
        if self.before is None:
            return []
        view = FrameView(self.state.labels, self.frame)
        offered = [*self.before.rejected, *(mask for _, mask in self.before.drawn.values())]
        return [it for it in offered if not view[it.box][it.labels].any()]

    def _fit_of(self, patch: Patch) -> Fit:
        return Fit(FrameView(self._kept, self.frame).shape, self.spacing, lambda: patch)


@dataclass(frozen=True, eq=False)
class Thresholding(_Placing):
    """Keeps more or fewer of the objects that the last search found. Edited ones stay."""

    threshold: float

    def steps(self) -> Iterator[Result]:
        if (before := self.before) is None:
            raise InputError("press 'Find the rest' in this frame first")
        wanted = before.detections.with_threshold(self.threshold).masks
        gone = [rank for rank in self.untouched if rank not in wanted]
        drawn = {rank: before.drawn[rank] for rank in before.drawn.keys() - gone}
        new = {rank: mask for rank, mask in wanted.items() if rank not in drawn}
        found = replace(before, threshold=self.threshold, drawn=drawn)
        yield self.placed(found, self.without(gone), new, self.snapshot.free_label())
