"""Boxes: tuples of slices with explicit bounds, which name a part of an image."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError

type Box = tuple[slice, ...]


def between(low: ArrayLike, high: ArrayLike) -> Box:
    """The box from `low` up to but without `high`; empty where `high` is the smaller."""
    pairs = zip(np.asarray(low).tolist(), np.asarray(high).tolist(), strict=True)
    return tuple(slice(int(a), int(max(a, b))) for a, b in pairs)


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, int(n)) for n in shape)


def low(box: Box) -> np.ndarray:
    return np.array([s.start for s in box])


def high(box: Box) -> np.ndarray:
    return np.array([s.stop for s in box])


def shape(box: Box) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in box)


def intersection(first: Box, second: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), max(min(a.stop, b.stop), a.start, b.start))
        for a, b in zip(first, second, strict=True)
    )


def overlap(first: Box, second: Box) -> bool:
    return all(
        max(a.start, b.start) < min(a.stop, b.stop) for a, b in zip(first, second, strict=True)
    )


def union(boxes: Iterable[Box]) -> Box:
    """The smallest box round all that are not empty. There must be at least one box."""
    boxes = list(boxes)
    full = [box for box in boxes if all(shape(box))] or boxes[:1]
    return tuple(
        slice(min(s.start for s in axis), max(s.stop for s in axis))
        for axis in zip(*full, strict=True)
    )


def padded(box: Box, margin: ArrayLike, limits: Box) -> Box:
    """The box with each side moved out by `margin` voxels, but not beyond `limits`."""
    voxels = np.ceil(margin)
    return intersection(between(low(box) - voxels, high(box) + voxels), limits)


def around(points: np.ndarray) -> Box:
    """The smallest box that holds the voxels `points`, shape (n, ndim)."""
    return between(points.min(0), points.max(0) + 1)


def bounds(mask: np.ndarray) -> Box:
    """The smallest box that holds the non-zero voxels; empty if there are none."""
    box: list[slice] = []
    while mask.ndim:
        hit = np.flatnonzero(mask.any(tuple(range(1, mask.ndim))))
        box.append(slice(int(hit[0]), int(hit[-1]) + 1) if len(hit) else slice(0, 0))
        mask = np.asarray(mask[box[-1]].any(0))
    return tuple(box)


def within(box: Box, outer: Box) -> Box:
    """`box` as an index into an array that covers `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True)
    )


def moved(box: Box, offset: ArrayLike) -> Box:
    return between(np.add(low(box), offset), np.add(high(box), offset))


def contains(box: Box, points: np.ndarray) -> np.ndarray:
    """For each of `points`, shape (n, ndim), whether it lies in the box."""
    return np.logical_and.reduce((points >= low(box)) & (points < high(box)), 1)


def checked(box: Sequence[slice] | None, image_shape: Sequence[int]) -> Box:
    """A user's box, read as numpy would read it, with explicit bounds."""
    if box is None:
        return whole(image_shape)
    ndim = len(image_shape)
    if not (
        isinstance(box, Sequence)
        and len(box) == ndim
        and all(isinstance(s, slice) and s.step in (None, 1) for s in box)
    ):
        raise InputError(f"box must be {ndim} slices without a step, one per axis; got {box!r}")
    try:
        limits = [s.indices(n)[:2] for s, n in zip(box, image_shape, strict=True)]
    except TypeError:
        raise InputError(f"the bounds of box must be whole numbers; got {box!r}") from None
    result = between(*zip(*limits, strict=True))
    if not all(shape(result)):
        raise InputError(f"box {box!r} holds no voxel of an image of shape {tuple(image_shape)}")
    return result
