"""Diameters and solidity, from the convex hull of a mask in the smallest box round it.

As in scikit-image, the hull runs through the middle of the voxels' outer faces. `steps` has a
row per array axis: how far one voxel along it goes in the world.
"""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist


def measured(mask: np.ndarray, steps: np.ndarray, slice_axis: int) -> dict[str, float]:
    """The greatest diameter, RECIST's two in the slices across `slice_axis`, and the solidity."""
    hull = _hull(mask)
    if mask.ndim == 2:
        long, short = _long_and_short(hull, _flat(steps))
        diameter = long
    else:
        diameter = float(np.linalg.norm(_farthest(hull.points[hull.vertices] @ steps)))
        flat = _flat(np.delete(steps, slice_axis, 0))
        long, short = _in_widest_slice(np.moveaxis(mask, slice_axis, 0), flat)
    solidity = float(np.count_nonzero(mask) / _voxels_in(hull, mask.shape))
    return {"max_diameter": diameter, "long_axis": long, "short_axis": short, "solidity": solidity}


def _flat(steps: np.ndarray) -> np.ndarray:
    """Two steps with the same lengths and angle, in two coordinates."""
    return np.linalg.cholesky(steps @ steps.T)


def _long_and_short(hull: ConvexHull, flat: np.ndarray) -> tuple[float, float]:
    points = hull.points[hull.vertices] @ flat
    x, y = _farthest(points)
    return float(np.hypot(x, y)), float(np.ptp(points @ (-y, x)) / np.hypot(x, y))


def _in_widest_slice(planes: np.ndarray, flat: np.ndarray) -> tuple[float, float]:
    filled = [np.asarray(planes.any(axis)) for axis in (2, 1)]
    spans = np.transpose([it.shape[1] - it.argmax(1) - it[:, ::-1].argmax(1) for it in filled])
    limits = np.linalg.norm(spans @ abs(flat), axis=1) * filled[0].any(1)
    best = 0.0, 0.0
    for n in np.argsort(-limits):
        if limits[n] <= best[0]:  # no diameter is longer than the diagonal of the slice's box
            break
        best = max(best, _long_and_short(_hull(planes[n]), flat))
    return best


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
    """The step between the two that lie farthest apart."""
    distances = cdist(points, points, "sqeuclidean")
    first, second = np.unravel_index(distances.argmax(), distances.shape)
    return points[second] - points[first]


def _voxels_in(hull: ConvexHull, shape: tuple[int, ...]) -> int:
    """How many centres of voxels lie in the hull, counted row by row."""
    heights, rows = hull.points[hull.simplices, 0], np.arange(shape[-2])[:, None]
    total = 0
    for z in range(shape[0]) if len(shape) == 3 else [None]:
        faces = hull.equations
        if z is not None:  # only the faces that cross a slice bound it
            faces = faces[(heights.min(1) <= z) & (heights.max(1) >= z)]
            faces = faces[:, 1:] + z * faces[:, :1] * (0, 0, 1)
        slopes = np.where(abs(faces[:, 1]) < 1e-12, 1e-12, faces[:, 1])
        limits = (1e-8 - rows * faces[:, 0] - faces[:, 2]) / slopes
        first, last = np.ceil(limits[:, slopes < 0].max(1)), np.floor(limits[:, slopes > 0].min(1))
        total += int((last - first + 1).clip(0).sum())
    return total
