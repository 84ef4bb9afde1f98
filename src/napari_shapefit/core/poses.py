"""Similarities (rotation or reflection, scale and shift) as homogeneous matrices."""

from itertools import permutations, product

import numpy as np

from .field import affine


def similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The similarity that best takes points to points, both (ndim, n)."""
    start, end = (points.sum(1) / points.shape[1] for points in (source, target))
    centred = source - start[:, None]
    moments = np.einsum("in,jn->ij", target - end[:, None], centred).astype(float)
    left, values, right = np.linalg.svd(moments)
    linear = left @ right * (values.sum() / np.square(centred).sum())
    return affine(linear, end - linear @ start)


def pose_through(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The matrices with these linear parts that take the points `source` to `target`."""
    return affine(linear, target - np.einsum("...ij,...j->...i", linear, source))


def scales(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses[..., :-1, 0], axis=-1)


def turns_of(poses: np.ndarray) -> np.ndarray:
    """The rotations or reflections alone, as (..., ndim, ndim)."""
    return poses[..., :-1, :-1] / scales(poses)[..., None, None]


def turned_from(poses: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """One less the cosine of each pose's angle to the nearest of `turns`; 1 for a mirror image."""
    traces = np.einsum("pij,tij->pt", turns_of(poses), turns)
    return (turns.shape[-1] - traces.max(1)) / 2


def rotations(vectors: np.ndarray) -> np.ndarray:
    """Rotations by angles (n, 1) in the plane, or by rotation vectors (n, 3) in space."""
    ndim = 2 if vectors.shape[1] == 1 else 3
    skew = np.zeros((len(vectors), ndim, ndim))
    skew[:, *np.triu_indices(ndim, 1)] = vectors
    skew -= skew.swapaxes(1, 2)
    turns = np.linalg.norm(vectors, axis=1)[:, None, None] / np.pi
    return np.eye(ndim) + np.sinc(turns) * skew + np.sinc(turns / 2) ** 2 / 2 * (skew @ skew)


def jitters(
    rng: np.random.Generator, count: int, centre: np.ndarray, radius: float, amount: float
) -> np.ndarray:
    """Random similarities that move a ball's points by about `amount` radii."""
    ndim = len(centre)
    angles = rng.normal(0, 1.5 * amount / (ndim - 1), (count, 2 * ndim - 3))
    linear = rotations(angles) * np.exp(rng.normal(0, 0.7 * amount, (count, 1, 1)))
    return pose_through(
        linear, centre, centre + rng.normal(0, 0.7 * amount * radius, (count, ndim))
    )


def orientations(rng: np.random.Generator, count: int, ndim: int, reflect: bool) -> np.ndarray:
    """Orientations to try: each swap and flip of the axes, as it is and turned at random."""
    upright = np.array(
        [
            np.diag(signs)[list(order)]
            for order in permutations(range(ndim))
            for signs in product((1.0, -1.0), repeat=ndim)
        ]
    )
    upright = upright[reflect | (np.linalg.det(upright) > 0)]
    result = upright[np.arange(count) // 2 % len(upright)]
    result[count - count // 6 :] = np.eye(ndim)
    result[1::2] = result[1::2] @ rotations(rng.normal(0, 0.6, (count // 2, 2 * ndim - 3)))
    return result
