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
from ..state import LabelMap, Outline, SeedPoints, StructureKey
from .base import Operation

_WAIST = 0.9  # a cut below this share of the thinner part's width runs through a waist
_LITTLE = 0.1  # the share of a structure that is no part of its own, or of a part that is no leak


class OneObject(InputError):
    """Neither a structure's shape nor the image shows two objects."""


@dataclass(frozen=True, eq=False)
class Splitting(Operation):
    """A new object takes the part of the structure `merged` that its clicks lie in.

    Two objects are fitted side by side, one from the clicks and one from the likeliest middle of
    the other part. They then share out every voxel of the structure, whose own border stays.
    What seems to be one object is split only if the user has `insisted`.
    """

    merged: int
    insisted: bool = False

    def steps(self) -> Iterator[Result]:
        (number,), state, name = self.tasks, self.state, self.state.name_of(self.merged)
        state.check_unlocked([self.merged])
        whole = masks.extract(state.labels, self.frame, [self.merged])
        clicks = self._seeds.voxels[self._seeds.labels > 0][:, self.frame.axes]
        if not len(clicks := clicks[whole.at(clicks) > 0]):
            raise InputError(f"the click is no longer on {name}")
        if state.pinned.at(self.frame.embed(clicks)).all():
            raise InputError(
                f"{name} is painted by hand there: release the brush's pins to split it"
            )
        corner, mask = boxes.low(whole.box), whole.labels > 0
        depth = _depth(mask, self.spacing)
        if (other := _other_middle(depth, clicks[0] - corner, self.spacing)) is None:
            raise InputError(f"{name} has no second part to split off")
        points = np.vstack([clicks, other + corner])
        sides = np.append(np.ones(len(clicks), int), 2)
        markers = (self._fitted(points, sides).on(whole.box) * mask).astype(np.int32)
        markers[tuple((points - corner).T)] = sides
        # Of three that are merged, the third stays with the second.
        markers[_depth(mask & (markers == 0), self.spacing) > depth[markers == 1].max() / 2] = 2
        taken = watershed(-depth, markers, mask=mask) == 1
        if not (self.insisted or self._are_two(Patch(whole.box, taken), depth, clicks)):
            raise OneObject(f"{name} looks like one object: click it again to split it anyway")
        taken &= ~FrameView(state.pinned, self.frame)[whole.box]
        moved = self._share_children(Patch(whole.box, taken), mask)
        labels = state.labels.widened(label_dtype(number))
        parted = FrameView(labels, self.frame)[whole.box]
        parted[taken] = number
        result = self.done(
            self.written(labels, Patch(whole.box, parted)), f"Split off from {name}."
        )
        yield replace(result, parents=dict.fromkeys(moved, (self.map_id, number)))

    def abandoned(self, state: LabelMap) -> LabelMap:
        """A click that has split nothing must not stay behind as a seed."""
        (number,) = self.tasks
        return replace(state, seeds=state.seeds[~self._lying_on(state, number, self.merged)])

    def applied(self, state: LabelMap, result: Result) -> LabelMap:
        """The seeds of the merged pair go with the part that they lie in."""
        (number,), seeds = self.tasks, state.seeds
        moved = self._lying_on(replace(state, labels=result.labels), self.merged, number)
        labels, objects = (np.where(moved, number, it) for it in (seeds.labels, seeds.objects))
        patch = masks.extract(result.labels, self.frame, [number])
        outlines = state.outlines | {
            (self.frame, number): Outline((number,), patch, self._seeds.keys)
        }
        seeds = SeedPoints(seeds.points, labels, objects)
        return replace(state, labels=result.labels, seeds=seeds, outlines=outlines)

    def _lying_on(self, state: LabelMap, number: int, label: int) -> np.ndarray:
        """Which seeds are clicks inside the object `number` on voxels that have `label`."""
        seeds = state.seeds
        found = seeds.of(self.frame, [number]) & (seeds.labels > 0)
        found &= boxes.contains(boxes.whole(state.labels.shape), seeds.voxels)
        found[found] = state.labels.at(seeds.voxels[found]) == label
        return found

    def _fitted(self, points: np.ndarray, labels: np.ndarray) -> Patch:
        barrier = Barrier(FrameView(self.state.labels, self.frame), [self.merged], None)
        return last(
            self._fit(points, labels, barrier=barrier, box=boxes.whole(barrier.shape))
        ).patch

    def _are_two(self, part: Patch, depth: np.ndarray, clicks: np.ndarray) -> bool:
        """Whether the cut runs through a waist, or along a border that the clicks alone stop at."""
        taken, rest = part.labels, (depth > 0) & ~part.labels
        cut = taken & ndi.binary_dilation(rest) | rest & ndi.binary_dilation(taken)
        if not cut.any():
            return bool(rest.any())  # separate pieces
        if min(taken.sum(), rest.sum()) < _LITTLE * (taken.sum() + rest.sum()):
            return False
        if depth[cut].max() < _WAIST * min(depth[taken].max(), depth[rest].max()):
            return True
        alone = self._fitted(clicks, np.ones(len(clicks), int)).on(part.box)
        return (alone[rest] > 0).mean() < _LITTLE

    def _share_children(self, part: Patch, whole: np.ndarray) -> list[StructureKey]:
        """Put each inner structure wholly on one side of the cut. Return those now in `part`."""
        pinned, moved = FrameView(self.state.pinned, self.frame)[part.box], []
        for map_id, children in self.snapshot.children(self.map_id, [self.merged]).items():
            labels = self.snapshot.maps[map_id].labels
            here = FrameView(labels, self.frame)[part.box]
            for child in children:
                own = (here == child) & whole
                # A structure has one parent in all frames, so one that is in others stays.
                total = sum(np.count_nonzero(tile == child) for tile in labels.tiles.values())
                free = own.sum() == total and not pinned[own].any()
                part.labels[own] = goes = free and 2 * part.labels[own].sum() > total
                moved += [(map_id, child)] if goes else []
        return moved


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
