"""Changes to the shape of one mask. Margins are physical lengths."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi

_SLACK = 1.01  # so that a margin rounded for display still reaches its voxel


def reach(margin: float, spacing: Sequence[float]) -> np.ndarray:
    """How many voxels a margin spans along each axis."""
    return (_SLACK * margin / np.asarray(spacing)).astype(int)


def distances(mask: np.ndarray, margin: float, spacing: Sequence[float]) -> np.ndarray:
    """The squared distance to the mask, in margins; infinite beyond one margin.

    For margins of a few voxels this is many times faster than a whole distance transform.
    """
    result = np.where(mask, np.float32(0), np.float32(np.inf))
    for axis, count in enumerate(reach(margin, spacing).tolist()):
        before, after = np.moveaxis(result.copy(), axis, 0), np.moveaxis(result, axis, 0)
        for step in range(1, min(count + 1, len(after))):
            further = before + np.float32((step * spacing[axis] / margin) ** 2)
            np.minimum(after[step:], further[:-step], out=after[step:])
            np.minimum(after[:-step], further[step:], out=after[:-step])
    result[result > _SLACK**2] = np.inf
    return result


def grown(
    mask: np.ndarray, rivals: np.ndarray, margin: float, spacing: Sequence[float]
) -> np.ndarray:
    """With the voxels within the margin, but for those that are nearer to `rivals`."""
    own = distances(mask, margin, spacing)
    near = np.isfinite(own)
    return near & (own <= distances(rivals, margin, spacing)) if rivals.any() else near


def shrunk(mask: np.ndarray, margin: float, spacing: Sequence[float]) -> np.ndarray:
    """The array's own sides are no border: the image has cut the object off there."""
    return np.isinf(distances(~mask, margin, spacing))


def smoothed(mask: np.ndarray, margin: float, spacing: Sequence[float]) -> np.ndarray:
    """Blurred by a Gaussian of the margin's width, and cut at the level that keeps its size."""
    sigmas = margin / np.asarray(spacing)
    blurred = ndi.gaussian_filter(mask, sigmas, output=np.float32, mode="nearest", truncate=3)
    values, count = blurred[blurred > 0], np.count_nonzero(mask)
    return blurred >= np.partition(values, -count)[-count]


def filled(mask: np.ndarray) -> np.ndarray:
    pieces = ndi.label(np.pad(~mask, 1, constant_values=True))[0]
    return pieces[(slice(1, -1),) * mask.ndim] != pieces.flat[0]


def largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces = ndi.label(mask, np.ones((3,) * mask.ndim))[0]
    return pieces == np.bincount(pieces[mask]).argmax()
