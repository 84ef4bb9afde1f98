"""Making one structure of several."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import InputError
from ...core.fit import label_dtype
from ..arrays import masks
from ..arrays.tiles import TiledArray
from ..request import Result
from ..state import LabelMap, SeedPoints
from .base import Operation


@dataclass(frozen=True, eq=False)
class Merging(Operation):
    """Gives the voxels, pins and seeds of `others` to the structure `into`, in one frame."""

    into: int
    others: tuple[int, ...]

    def steps(self) -> Iterator[Result]:
        self.state.check_unlocked([self.into, *self.others])
        if len({self.state.structure(n).parent for n in (self.into, *self.others)}) > 1:
            raise InputError("structures can be merged only if they lie inside the same one")
        yield self.done(self._relabelled(self.state.labels), "Merged.")

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        seeds, merged = state.seeds, [self.into, *self.others]
        own = seeds.of(self.frame, merged)
        labels = np.where(own & np.isin(seeds.labels, self.others), self.into, seeds.labels)
        number = state.owners(self.frame).get(self.into, self.into)
        seeds = SeedPoints(seeds.points, labels, np.where(own, number, seeds.objects))
        # A "not this" on the other part would tear them apart again at the next fit.
        refuted = own & (labels == 0) & replace(state, labels=result.labels).unmet(seeds)
        gone = {(self.frame, n) for n in self.others}
        return replace(
            state,
            labels=result.labels,
            unpainted=self._relabelled(state.unpainted),
            seeds=seeds[~refuted],
            outlines={key: it for key, it in state.outlines.items() if key not in gone},
        )

    def successors(self) -> dict[int, int | None]:
        return dict.fromkeys(self.others, self.into)

    def _relabelled(self, array: TiledArray) -> TiledArray:
        array, where = (
            array.widened(label_dtype(self.into)),
            masks.where(array, self.frame, self.others),
        )
        return array.with_masked(where, np.broadcast_to(array.dtype.type(self.into), array.shape))
