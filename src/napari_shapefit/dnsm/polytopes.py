"""The fitted model: polytopes in an image's voxel coordinates."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Patch, label_dtype
from ..core.kernel import thread_map
from ..core.window import Window
from . import kernels

_SLAB = 2**18  # voxels that are drawn at once: they stay in the cache, and bound the memory
_NO_EVIDENCE = np.empty((0, 0, 0), np.float32)


def packed(weights: np.ndarray) -> np.ndarray:
    """(polytopes, faces, ndim + 1) in the layout that the kernels take."""
    result = np.zeros((len(weights), 4, weights.shape[1]), np.float32)
    result[:, -weights.shape[2] :] = weights.transpose(0, 2, 1)
    return result


def untiled(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view of the blocks of `shape` in a grid of whole tiles."""
    return grid.reshape(grid.shape[-len(shape) :])[boxes.whole(shape)]


def in_blocks(weights: np.ndarray, window: Window) -> np.ndarray:
    """Weights in voxel coordinates, as those in the block coordinates of `window`."""
    offsets = weights[..., -1] + weights[..., :-1] @ window.origin
    return np.dstack([weights[..., :-1] * window.step, offsets])


def cover(weights: np.ndarray, box: Box) -> np.ndarray:
    """The model's value f on the voxels of `box`."""
    shape = boxes.shape(box)
    shifted = weights.copy()
    shifted[..., -1] += weights[..., :-1] @ boxes.low(box)
    result = np.empty(kernels.tiled(shape), np.float32)
    unused = np.empty((0, 0, 0)), np.empty(0)
    kernels.sweep(packed(shifted), kernels.tile_shape(shape), _NO_EVIDENCE, result, *unused)
    return untiled(result, shape)


class Part(NamedTuple):
    """The polytopes of one object, and the box outside which their value counts as 0."""

    label: int
    box: Box
    weights: np.ndarray  # (polytopes, faces, ndim + 1)


@dataclass(frozen=True, eq=False)
class Polytopes:
    """A disjunctive normal shape model for each object.

    A part's value is `f = 1 - prod_i (1 - prod_j sigma_ij)` over its polytopes i and their
    faces j, with `sigma_ij = 1 / (1 + exp(weights[i, j] . (*voxel, 1)))`. It holds the voxels
    where f is above 0.5 and above the f of every other part. Objects that lie apart are
    separate parts even if they share a label.
    """

    kind: ClassVar[str] = "dnsm"
    parts: tuple[Part, ...]

    def __len__(self) -> int:
        return sum(len(part.weights) for part in self.parts)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "labels": np.array([part.label for part in self.parts]),
            "bounds": np.array([[boxes.low(p.box), boxes.high(p.box)] for p in self.parts]),
            "counts": np.array([len(part.weights) for part in self.parts], int),
            "weights": np.array([faces for part in self.parts for faces in part.weights]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Polytopes:
        weights = np.split(arrays["weights"], arrays["counts"].cumsum())[:-1]
        rows = zip(arrays["labels"].tolist(), arrays["bounds"], weights, strict=True)
        return cls(tuple(Part(label, boxes.between(*ends), own) for label, ends, own in rows))

    def implicit(self, label: int, box: Box) -> np.ndarray:
        """f - 0.5 of `label` on the voxels of `box`."""
        result = np.zeros(boxes.shape(box), np.float32)
        for part in self.parts:
            if part.label == label and boxes.overlap(part.box, box):
                shared = boxes.intersection(part.box, box)
                view = result[boxes.within(shared, box)]
                np.maximum(view, cover(part.weights, shared), out=view)
        return result - np.float32(0.5)

    def draw(self, box: Box) -> Patch:
        """The labels of the voxels of `box`."""
        largest = max((part.label for part in self.parts), default=0)
        result = np.zeros(boxes.shape(box), label_dtype(largest))
        rows = 8 * max(1, _SLAB // (8 * max(1, result[:1].size)))

        def draw_slab(top: int) -> None:
            slab = (slice(top, min(top + rows, box[0].stop)), *box[1:])
            best = np.full(boxes.shape(slab), 0.5, np.float32)
            for part in self.parts:
                if boxes.overlap(part.box, slab):
                    shared = boxes.intersection(part.box, slab)
                    value, rival = cover(part.weights, shared), best[boxes.within(shared, slab)]
                    np.copyto(result[boxes.within(shared, box)], part.label, where=value > rival)
                    np.maximum(rival, value, out=rival)

        thread_map(draw_slab, range(box[0].start, box[0].stop, rows))
        return Patch(box, result)

    def outlines(self, axis: int | None = None, index: float = 0) -> list[np.ndarray]:
        """The corners (n, ndim) of each polytope's polygon; in 3D, on slice `index` of `axis`."""
        polygons = []
        for part in self.parts:
            low, high = boxes.low(part.box) - 0.5, boxes.high(part.box) - 0.5
            if axis is not None and not low[axis] < index < high[axis]:
                continue
            (y0, x0), (y1, x1) = np.delete([low, high], [] if axis is None else axis, 1)
            frame = np.array([[y0, x0], [y0, x1], [y1, x1], [y1, x0]])
            if axis is not None:
                frame = np.insert(frame, axis, index, 1)
            polygons += [reduce(_clipped, faces, frame) for faces in part.weights]
        return [corners for corners in polygons if len(corners) > 2]


def _clipped(corners: np.ndarray, face: np.ndarray) -> np.ndarray:
    """The part of a convex polygon that lies inside a face."""
    level = corners @ face[:-1] + face[-1]
    inside = level <= 0
    if inside.all():
        return corners
    ahead = (np.arange(len(corners)) + 1) % len(corners)
    crosses = inside != inside[ahead]
    share = level / np.where(crosses, level - level[ahead], 1)
    crossings = corners + share[:, None] * (corners[ahead] - corners)
    return np.stack([corners, crossings], 1)[np.stack([inside, crosses], 1)]
