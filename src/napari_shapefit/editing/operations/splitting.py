"""Parting a merged pair with a click in one of the two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage as ndi
from skimage.segmentation import watershed

from ...core import boxes
from ...core.errors import InputError
from ...core.fit import Patch, label_dtype, last
from ..arrays import masks
from ..arrays.frames import FrameView
from ..request import Barrier, Result
from ..state import LabelMap, Outline, SeedPoints
from .base import Operation


@dataclass(frozen=True, eq=False)
class Splitting(Operation):
    """A new object takes the part of the structure `merged` that its clicks lie in.

    Two objects are fitted side by side, one from the clicks and one from the likeliest middle of
    the other part. They then share out every voxel of the structure, whose own border stays.
    """

    merged: int

    def steps(self) -> Iterator[Result]:
        (number,), state = self.tasks, self.state
        state.check_unlocked([self.merged])
        whole = masks.extract(state.labels, self.frame, [self.merged])
        clicks = self._seeds.voxels[self._seeds.labels > 0][:, self.frame.axes]
        if not len(clicks := clicks[whole.at(clicks) > 0]):
            raise InputError(f"the click is no longer on {state.name_of(self.merged)}")
        corner, mask = boxes.low(whole.box), whole.labels > 0
        depth = _depth(mask, self.spacing)
        if (other := _other_middle(depth, clicks[0] - corner, self.spacing)) is None:
            raise InputError(f"{state.name_of(self.merged)} has no second part to split off")
        points = np.vstack([clicks, other + corner])
        sides = np.append(np.ones(len(clicks), int), 2)
        barrier = Barrier(FrameView(state.labels, self.frame), [self.merged], None)
        fit = last(self._fit(points, sides, barrier=barrier, box=boxes.whole(barrier.shape)))
        markers = (fit.patch.on(whole.box) * mask).astype(np.int32)
        markers[tuple((points - corner).T)] = sides
        # Of three that are merged, the third stays with the second.
        markers[_depth(mask & (markers == 0), self.spacing) > depth[markers == 1].max() / 2] = 2
        taken = watershed(-depth, markers, mask=mask) == 1
        taken &= ~FrameView(state.pinned, self.frame)[whole.box]
        taken &= ~self.held_by_children([self.merged], whole.box)
        labels = state.labels.widened(label_dtype(number))
        parted = FrameView(labels, self.frame)[whole.box]
        parted[taken] = number
        message = f"Split off from {state.name_of(self.merged)}."
        yield self.done(self.written(labels, Patch(whole.box, parted)), message)

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        """The seeds of the merged pair go with the part that they lie in."""
        (number,), seeds = self.tasks, state.seeds
        moved = seeds.of(self.frame, [self.merged]) & (seeds.labels > 0)
        moved &= boxes.contains(boxes.whole(state.labels.shape), seeds.voxels)
        moved[moved] = result.labels.at(seeds.voxels[moved]) == number
        labels, objects = (np.where(moved, number, it) for it in (seeds.labels, seeds.objects))
        patch = masks.extract(result.labels, self.frame, [number])
        outlines = state.outlines | {
            (self.frame, number): Outline((number,), patch, self._seeds.keys)
        }
        seeds = SeedPoints(seeds.points, labels, objects)
        return replace(state, labels=result.labels, seeds=seeds, outlines=outlines)


def _depth(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    return ndi.distance_transform_edt(np.pad(mask, 1), spacing)[(slice(1, -1),) * mask.ndim]


def _other_middle(
    depth: np.ndarray, click: np.ndarray, spacing: Sequence[float]
) -> np.ndarray | None:
    """A voxel that is both deep inside and far from the ball that fits round the click."""
    places: tuple[np.ndarray, ...] = np.indices(depth.shape, sparse=True)
    steps = zip(places, click.tolist(), spacing, strict=True)
    away = np.sqrt(sum(((along - at) * size) ** 2 for along, at, size in steps))
    merit = depth * (away - depth[tuple(click)])
    return np.array(np.unravel_index(merit.argmax(), merit.shape)) if merit.max() > 0 else None
