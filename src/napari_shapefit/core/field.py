"""Values on a regular grid in physical space.

Arrays are float32 with channels first, and points have shape (ndim, ...).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .interpolation import resample, sample


@dataclass(frozen=True, eq=False)
class Field:
    values: np.ndarray  # (channels, *shape)
    origin: np.ndarray  # where the first grid point lies
    step: np.ndarray  # from one grid point to the next, along each axis

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def with_values(self, values: ArrayLike) -> Field:
        """Other values on the same grid."""
        return replace(self, values=floats(values))

    def bordered(self, fill: ArrayLike) -> Field:
        """With one more grid point on each side, so that each channel is `fill` beyond the grid."""
        values = np.empty((len(self.values), *np.add(self.shape, 2)), np.float32)
        values.T[...] = fill
        values[:, *(slice(1, -1),) * len(self.shape)] = self.values
        return Field(values, self.origin - self.step, self.step)

    def points(self) -> np.ndarray:
        """Where each grid point lies."""
        return transformed(affine(np.diag(self.step), self.origin), indices(self.shape))

    def grid_coordinates(self, points: np.ndarray) -> np.ndarray:
        """Physical points as grid coordinates, in which grid point i lies at i."""
        column = (-1,) + (1,) * (points.ndim - 1)
        return (points - floats(self.origin).reshape(column)) / floats(self.step).reshape(column)

    def at(self, points: np.ndarray) -> np.ndarray:
        return sample(self.values, self.grid_coordinates(points))

    def on(self, origin: np.ndarray, step: np.ndarray, shape: Sequence[int]) -> Field:
        """The same function on another grid."""
        coordinates = [
            (origin[axis] + step[axis] * np.arange(size) - self.origin[axis]) / self.step[axis]
            for axis, size in enumerate(shape)
        ]
        return Field(resample(self.values, coordinates), origin, step)

    def blurred(self, sigma: float) -> Field:
        return self.with_values(blurred(self.values, sigma / self.step))


def floats(values: ArrayLike) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def indices(shape: Sequence[int]) -> np.ndarray:
    return np.indices(shape, np.float32)


def affine(linear: np.ndarray, shift: ArrayLike) -> np.ndarray:
    """Homogeneous matrices, from linear parts (..., ndim, ndim) and shifts (..., ndim)."""
    ndim = linear.shape[-1]
    matrix = np.zeros((*linear.shape[:-2], ndim + 1, ndim + 1))
    matrix[..., :ndim, :ndim], matrix[..., :ndim, ndim], matrix[..., ndim, ndim] = linear, shift, 1
    return matrix


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` under a homogeneous matrix. A stack of matrices adds an axis after the first."""
    matrix = floats(matrix[..., :-1, :].swapaxes(0, -2))
    flat = floats(points).reshape(len(points), -1)
    result = np.einsum("...j,jn->...n", matrix[..., :-1], flat)  # too thin to gain from BLAS
    result += matrix[..., -1:]
    return result.reshape(*matrix.shape[:-1], *points.shape[1:])


def dilated(mask: np.ndarray, size: ArrayLike) -> np.ndarray:
    """`ndi.maximum_filter` of a boolean array, several times faster for small sizes."""
    for axis, width in enumerate(np.full(mask.ndim, size).tolist()):
        old, mask = mask.swapaxes(0, axis), mask.copy()
        new = mask.swapaxes(0, axis)
        for shift in range(1, width // 2 + 1):
            new[shift:] |= old[:-shift]
            if 2 * shift < width:
                new[:-shift] |= old[shift:]
    return mask


def blurred(values: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """Each channel under a Gaussian filter, for the small grids where matrices do it fastest."""
    shape = values.shape[1:]
    widths = np.full(len(shape), sigma, float).round(2).tolist()
    return _along(values, [_gaussian(n, width) for n, width in zip(shape, widths, strict=True)])


@lru_cache(64)
def _gaussian(size: int, sigma: float) -> np.ndarray:
    return ndi.gaussian_filter(np.eye(size, dtype=np.float32), (sigma, 0), mode="reflect")


def _along(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each spatial axis by its matrix."""
    values = floats(values)
    shape = (len(values), *map(len, matrices))
    for axis, matrix in enumerate(matrices[:-1], 1):
        values = matrix @ values.reshape(math.prod(shape[:axis]), matrix.shape[1], -1)
    rows = values.reshape(math.prod(shape[:-2]), shape[-2], -1)
    return (rows @ floats(matrices[-1].T)).reshape(shape)
