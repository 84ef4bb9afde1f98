"""Seeds: voxels that must end up with a given label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import boxes
from .boxes import Box
from .errors import InputError

MAX_LABEL = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Seeds:
    """Distinct voxels in the order given, each with the label that it must get (0: background)."""

    points: np.ndarray  # (n, ndim) integers
    labels: np.ndarray  # (n,)
    rows: np.ndarray  # (n,) where each stood in the caller's list

    @classmethod
    def checked(
        cls, seeds: ArrayLike | None, labels: ArrayLike | None, shape: tuple[int, ...], box: Box
    ) -> Seeds:
        """A user's seeds, rounded to voxels. Of several on one voxel, the last counts."""
        points = _checked_points(seeds, shape)
        wanted = _checked_labels(labels, len(points))
        voxels = np.ravel_multi_index(tuple(points.T), shape)
        rows = np.sort(len(points) - 1 - np.unique(voxels[::-1], return_index=True)[1])
        result = cls(points[rows], wanted[rows], rows)
        outside = result[(result.labels > 0) & ~boxes.contains(box, result.points)]
        if len(outside):
            raise InputError(f"the seed at {outside.points[0].tolist()} lies outside the box")
        return result

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> Seeds:
        return Seeds(self.points[chosen], self.labels[chosen], self.rows[chosen])

    def inside(self, box: Box) -> Seeds:
        return self[boxes.contains(box, self.points)]

    @property
    def strokes(self) -> bool:
        """Whether most seeds touch another."""
        if len(self) < 4:
            return False
        points = self.points - self.points.min(0)
        strides = np.cumprod([1, *(points.max(0)[:0:-1] + 2)])[::-1]
        keys = np.sort(points @ strides)
        steps = (np.argwhere(np.ones((3,) * len(strides))) - 1) @ strides
        near = keys[:: len(keys) // 64 + 1, None] + steps[steps != 0]
        touch = keys.take(np.searchsorted(keys, near), mode="clip") == near
        return bool(touch.any(1).mean() > 0.5)

    @property
    def objects(self) -> list[int]:
        """The labels other than background, in rising order."""
        return np.unique(self.labels[self.labels > 0]).tolist()


def nearest_voxels(points: np.ndarray) -> np.ndarray:
    """The voxels that hold `points`. Unlike `np.round`, it takes every half upwards."""
    return np.floor(points + 0.5).astype(np.int64)


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of numbers") from None


def _checked_points(seeds: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    points = np.atleast_2d(_numbers([] if seeds is None else seeds, "seeds"))
    if not points.size:
        return np.empty((0, len(shape)), np.int64)
    if points.ndim != 2 or points.shape[1] != len(shape):
        raise InputError(
            f"seeds must have shape (n, {len(shape)}) for an image of shape {shape}, but have "
            f"shape {points.shape}; if one of the image's axes holds channels, give channel_axis"
        )
    if not np.isfinite(points).all():
        raise InputError("seeds must be finite, but hold NaN or infinity")
    outside = points[~boxes.contains(boxes.whole(shape), points + 0.5)]
    if len(outside):
        raise InputError(
            f"the seed at {outside[0].tolist()} lies outside the image of shape {shape}; "
            "seeds are voxel coordinates in array order"
        )
    return nearest_voxels(points)


def _checked_labels(labels: ArrayLike | None, count: int) -> np.ndarray:
    if labels is None:
        return np.ones(count, np.int64)
    wanted = np.atleast_1d(_numbers(labels, "labels"))
    if wanted.shape != (count,):
        raise InputError(f"labels must be one per seed: {count} seeds, but shape {wanted.shape}")
    bad = wanted[~((wanted >= 0) & (wanted <= MAX_LABEL) & (wanted == np.floor(wanted)))]
    if len(bad):
        raise InputError(f"labels must be whole numbers from 0 to {MAX_LABEL}; got {bad[0]:g}")
    return wanted.astype(np.int64)


def spread_out(points: np.ndarray, spacing: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `points`: each is the farthest from those picked before it."""
    if len(points) <= most:
        return points
    places = points * spacing
    picked = [int(((places - places.mean(0)) ** 2).sum(1).argmin())]
    away = np.full(len(points), np.inf)
    while len(picked) < most:
        away = np.minimum(away, ((places - places[picked[-1]]) ** 2).sum(1))
        picked.append(int(away.argmax()))
    return points[picked]
