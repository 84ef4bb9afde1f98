"""Everything that a fit is told, and how it is read on a window."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from .. import boxes
from ..boxes import Box
from ..errors import InputError
from ..fit import Patch
from ..seeds import Seeds
from ..volume import Volume
from .window import Window

MAX_VOXELS = 2**29  # in the box round one object


def check_size(box: Box) -> None:
    if math.prod(boxes.shape(box)) > MAX_VOXELS:
        raise InputError(
            f"the object spans {' x '.join(map(str, boxes.shape(box)))} voxels, and the limit is "
            f"{MAX_VOXELS:,}: use a coarser level of the image, or fit its parts one by one"
        )


@dataclass(frozen=True, eq=False)
class Scene:
    """An image with seeds, a box, and optionally other objects and an earlier result."""

    volume: Volume
    seeds: Seeds
    box: Box
    barrier: Any = None
    start: Patch | None = None
    guess: Patch | None = None

    def __post_init__(self) -> None:
        if self.start and self.guess:
            raise InputError("give either start or guess, not both")
        if self.barrier is not None and np.shape(self.barrier) != self.volume.shape:
            raise InputError(
                f"barrier has shape {np.shape(self.barrier)}, "
                f"but the image has shape {self.volume.shape}"
            )
        if not (self.seeds.objects or self.start or self.guess):
            cause = "all seeds are background" if len(self.seeds) else "there are no seeds"
            raise InputError(f"{cause}: put at least one inside the object")
        marked = self.seeds.points[self.seeds.labels > 0]
        if len(marked):
            check_size(boxes.around(marked))

    @cached_property
    def labels(self) -> list[int]:
        """The labels of all objects, in rising order."""
        earlier = self.start or self.guess
        held = np.unique(earlier.labels[earlier.labels > 0]).tolist() if earlier else []
        return sorted({*held, *self.seeds.objects})

    @cached_property
    def corrected(self) -> set[int]:
        """The labels that must gain or lose a seed's voxel, compared with `start`."""
        had = self.start.at(self.seeds.points) if self.start else 0 * self.seeds.labels
        wrong = had != self.seeds.labels
        return {*had[wrong].tolist(), *self.seeds.labels[wrong].tolist()} - {0}

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The channels on `window`, each scaled to 0..1, and the cells that are off limits.

        Those are other objects, and wide areas without data. Narrow gaps take their
        neighbours' values.
        """
        voxels = self.volume.read(window.box)
        with np.errstate(all="ignore"):
            channels = window.mean(voxels)
        closed = np.zeros(window.shape, bool)
        missing = ~np.isfinite(channels).all(0)
        if missing.any():
            known = np.isfinite(voxels).all(0)
            share = window.mean(known)
            channels = window.mean(np.where(known, voxels, 0)) / np.maximum(share, 1e-6)
            if share.any():
                away, nearest = ndi.distance_transform_edt(share == 0, return_indices=True)
                channels, closed = channels[(slice(None), *nearest)], away > 1.5
        if self.barrier is not None:
            closed |= window.mean(np.asarray(self.barrier[window.box]) != 0) > 0.5
        flat = channels.reshape(len(channels), -1)
        flat -= flat.min(1, keepdims=True)
        flat /= np.maximum(flat.max(1, keepdims=True), np.finfo(flat.dtype).tiny)
        return flat.astype(np.float32, copy=False).reshape(channels.shape), closed
