"""Masks of the built-in templates."""

import numpy as np

from ..core.errors import InputError

RADIUS = 20


def _offsets(ndim: int, reach: int) -> np.ndarray:
    if ndim not in (2, 3):
        raise InputError(f"ndim must be 2 or 3; got {ndim!r}")
    return np.indices((2 * reach + 1,) * ndim) - reach


def ball(ndim: int) -> np.ndarray:
    return np.linalg.norm(_offsets(ndim, RADIUS), axis=0) < RADIUS + 0.4


def shell(ndim: int) -> np.ndarray:
    return ball(ndim) & (np.linalg.norm(_offsets(ndim, RADIUS), axis=0) > 0.72 * RADIUS)


def heart(ndim: int) -> np.ndarray:
    """A thick ring round the left ventricle, and a thinner arc round the right one."""
    if ndim != 2:
        raise InputError("the built-in heart is 2D: fit it to one short-axis slice")
    y, x = _offsets(2, 5 * RADIUS) / (2 * RADIUS)
    left, right = np.hypot(y, x), np.hypot(y, x + 0.75)
    return np.where(left < 1, left > 0.72, (right > 0.95) & (right < 1.1))
