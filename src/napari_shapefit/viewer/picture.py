"""One step of a fit as it appears in the labels, and how to take it off again."""

from dataclasses import dataclass

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Fit
from . import masks
from .job import Job


@dataclass(frozen=True, eq=False)
class Picture:
    """A box of the labels: without the fit, as last shown, and with this step."""

    job: Job
    fit: Fit
    box: Box
    base: np.ndarray
    shown: np.ndarray
    labels: np.ndarray
    voxels: int

    @classmethod
    def of(cls, job: Job, fit: Fit, previous: "Picture | None") -> "Picture":
        """Draw a step. This only reads, and is the one place that decides what a fit may change."""
        patch = job.patch(fit)
        box = masks.spanning([patch.box, previous.box if previous else job.present.box])
        shown = job.view[box].copy()
        base = shown.copy()
        if previous and previous.base.size:
            part = boxes.within(previous.box, box)
            np.copyto(base[part], previous.base, where=shown[part] == previous.labels)
        free = masks.among(base, [0, *job.labels])
        free[tuple((job.pinned[boxes.contains(box, job.pinned)] - boxes.low(box)).T)] = False
        labels = np.where(free, patch.on(box), base)
        voxels = np.count_nonzero(masks.among(labels, job.labels))
        return cls(job, fit, box, base, shown, labels, int(voxels))

    def show(self) -> None:
        self._swap(self.shown, self.labels)

    def lift(self) -> None:
        self._swap(self.labels, self.base)

    def changes(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Once lifted, the indices in the whole array of the voxels to change, and their labels."""
        changed = (self.labels != self.base) & (self.job.view[self.box] == self.base)
        flat = np.flatnonzero(changed)
        within = iter(np.unravel_index(flat, changed.shape) if flat.size else [flat] * changed.ndim)
        indices = tuple(
            (next(within) + part.start).astype(np.int32)
            if isinstance(part, slice)
            else np.full(len(flat), part, np.int32)
            for part in self.job.frame.key(self.box)
        )
        return indices, self.labels.ravel()[flat]

    def _swap(self, old: np.ndarray, new: np.ndarray) -> None:
        """Write `new`, but spare any voxel that a script has changed meanwhile."""
        region = self.job.view[self.box]
        np.copyto(region, new, where=region == old)
        self.job.view[self.box] = region
