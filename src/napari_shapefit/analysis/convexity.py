"""Diameters and solidity, from the convex hull of an object's border.

As in scikit-image, the border runs through the middle of the voxels' outer faces. `steps` has a
row per array axis: how far one voxel along it goes in the world.
"""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist


def diameter_and_solidity(mask: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The greatest distance across the object, and its share of the voxels in its hull."""
    hull = _hull(mask)
    ends = _farthest(hull.points[hull.vertices] @ steps)
    solidity = np.count_nonzero(mask) / _voxels_in(hull, mask.shape)
    return float(np.linalg.norm(ends[1] - ends[0])), float(solidity)


def long_and_short_axis(mask: np.ndarray, steps: np.ndarray, axis: int) -> tuple[float, float]:
    """RECIST's greatest diameter in any slice across `axis`, and the width at right angles."""
    planes = np.moveaxis(mask, axis, 0) if mask.ndim == 3 else mask[None]
    steps = np.delete(steps, axis, 0) if mask.ndim == 3 else steps
    flat = np.linalg.cholesky(steps @ steps.T)  # the same lengths and angles, in two coordinates
    spans = np.transpose([planes.any(2).cumsum(1).argmax(1), planes.any(1).cumsum(1).argmax(1)])
    spans += 1 - np.transpose([planes.any(2).argmax(1), planes.any(1).argmax(1)])
    limits = np.sqrt(((spans @ abs(flat)) ** 2).sum(1)) * planes.any((1, 2))
    long = short = 0.0
    for n in np.argsort(-limits):
        if limits[n] <= long:  # no diameter is longer than the diagonal of the slice's box
            break
        hull = _hull(planes[n])
        points = hull.points[hull.vertices] @ flat
        x, y = np.diff(_farthest(points), axis=0)[0]
        if (length := float(np.hypot(x, y))) > long:
            long, short = length, float(np.ptp(points @ (-y, x)) / length)
    return long, short


def _hull(mask: np.ndarray) -> ConvexHull:
    """In voxels. Only the two ends of each line along an axis can give a corner."""
    points = []
    for axis, size in enumerate(mask.shape):
        lines = np.moveaxis(mask, axis, -1)
        filled = lines.any(-1)
        places, lines = np.argwhere(filled).astype(float), lines[filled]
        for end in (lines.argmax(1) - 0.5, size - lines[:, ::-1].argmax(1) - 0.5):
            points.append(np.column_stack([places[:, :axis], end, places[:, axis:]]))
    return ConvexHull(np.concatenate(points))


def _farthest(points: np.ndarray) -> np.ndarray:
    distances = cdist(points, points, "sqeuclidean")
    return points[list(np.unravel_index(distances.argmax(), distances.shape))]


def _voxels_in(hull: ConvexHull, shape: tuple[int, ...]) -> int:
    """How many centres of voxels lie in the hull, counted line by line along the last axis."""
    faces = np.unique(hull.equations.round(12), axis=0) if len(shape) == 3 else hull.equations
    lines = np.indices(shape[:-1]).reshape(len(shape) - 1, -1).T
    slopes = np.where(abs(faces[:, -2]) < 1e-12, 1e-12, faces[:, -2])
    total = 0
    for part in np.array_split(lines, 1 + len(lines) * len(faces) // 2**21):
        limits = (1e-8 - part @ faces[:, :-2].T - faces[:, -1]) / slopes
        first, last = np.ceil(limits[:, slopes < 0].max(1)), np.floor(limits[:, slopes > 0].min(1))
        total += int((last - first + 1).clip(0).sum())
    return total
