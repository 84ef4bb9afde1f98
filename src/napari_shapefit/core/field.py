"""Values on a regular grid in physical space, and their interpolation.

Arrays are float32 with channels first, and points have shape (ndim, ...).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .kernel import kernel

_BATCH = 256  # points that are interpolated at once


@dataclass(frozen=True, eq=False)
class Field:
    values: np.ndarray  # (channels, *shape)
    origin: np.ndarray  # where the centre of the first cell lies
    step: np.ndarray  # the size of a cell

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def holding(self, values: ArrayLike) -> "Field":
        """Other values on the same grid."""
        return replace(self, values=floats(values))

    def bordered(self, fill: ArrayLike) -> "Field":
        """With one more cell on each side, so that each channel is `fill` beyond the grid."""
        values = np.empty((len(self.values), *np.add(self.shape, 2)), np.float32)
        values.T[...] = fill
        values[:, *(slice(1, -1),) * len(self.shape)] = self.values
        return Field(values, self.origin - self.step, self.step)

    def points(self) -> np.ndarray:
        """The centre of each cell."""
        return moved(affine(np.diag(self.step), self.origin), indices(self.shape))

    def cells(self, points: np.ndarray) -> np.ndarray:
        """Physical points in the grid's own coordinates."""
        column = (-1,) + (1,) * (points.ndim - 1)
        return (points - floats(self.origin).reshape(column)) / floats(self.step).reshape(column)

    def at(self, points: np.ndarray) -> np.ndarray:
        return sample(self.values, self.cells(points))

    def on(self, origin: np.ndarray, step: np.ndarray, shape: Sequence[int]) -> "Field":
        """The same function on another grid."""
        matrices = []
        for axis, (old, new) in enumerate(zip(self.shape, shape, strict=True)):
            at = (origin[axis] + step[axis] * np.arange(new) - self.origin[axis]) / self.step[axis]
            offsets = np.clip(at, 0, old - 1)[:, None] - np.arange(old)
            matrices.append(floats(np.maximum(1 - abs(offsets), 0)))
        return Field(_along(self.values, matrices), origin, step)

    def blurred(self, sigma: float) -> "Field":
        return self.holding(blurred(self.values, sigma / self.step))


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


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` under a homogeneous matrix. A stack of matrices adds an axis after the first."""
    matrix = floats(matrix[..., :-1, :].swapaxes(0, -2))
    flat = floats(points).reshape(len(points), -1)
    result = np.einsum("...j,jn->...n", matrix[..., :-1], flat)  # too thin to gain from BLAS
    result += matrix[..., -1:]
    return result.reshape(*matrix.shape[:-1], *points.shape[1:])


def signed_distances(regions: np.ndarray, count: int, spacing: np.ndarray) -> np.ndarray:
    """For each of `count` regions, the distance to its surface: positive inside."""
    result = np.empty((count, *regions.shape), np.float32)
    for index in range(count):  # first the distance to each region
        outside = regions != index
        far = np.linalg.norm(regions.shape * spacing)
        result[index] = far if outside.all() else ndi.distance_transform_edt(outside, spacing)
    own = result == 0
    depth = np.where(own, np.inf, result).min(0)
    half = np.float32(spacing.min() / 2)
    return np.where(own, depth - half, half - result)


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


def sample(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Linear interpolation at `cells`; beyond the grid, its nearest value."""
    return _interpolated(values, cells, 1)[0]


def sample_with_slopes(values: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`sample`, and its derivatives as (ndim, channels, ...)."""
    result = _interpolated(values, cells, 4)
    return result[0], result[-len(cells) :]


def _interpolated(values: np.ndarray, cells: np.ndarray, rows: int) -> np.ndarray:
    if values.shape[-1] == 1:  # the kernel reads cells in pairs
        values = values.repeat(2, -1)
    flat = floats(cells).reshape(len(cells), -1)
    result = np.empty((rows, len(values), flat.shape[1]), np.float32)
    _sample(floats(values).reshape(len(values), -1), (1, *values.shape[1:])[-3:], flat, result)
    return result.reshape(rows, len(values), *cells.shape[1:])


def splat(values: np.ndarray, cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The transpose of `sample`: spread values (channels, n) at `cells` onto a grid."""
    result = np.zeros((len(values), *shape), np.float32)
    _splat(floats(values), (1, *shape)[-3:], floats(cells), result.reshape(len(values), -1))
    return result


@kernel
def _strides(shape: tuple[int, int, int]) -> tuple:
    """The offset to the next cell along each axis; 0 where there is only one."""
    depth, height, width = shape
    return (
        np.uint64(height * width * (depth > 1)),
        np.uint64(width * (height > 1)),
        np.uint64(width > 1),
    )


@kernel
def _locate(
    shape: tuple[int, int, int],
    cells: np.ndarray,
    start: int,
    corners: np.ndarray,
    shares: np.ndarray,
) -> int:
    """For a batch of points, find the first corner and the shares of the way to the next ones."""
    count = min(_BATCH, cells.shape[1] - start)
    corners.fill(0)
    for axis in range(3):
        row, size = cells[max(axis + len(cells) - 3, 0), start:], np.uint32(shape[axis])
        end, last = np.float32(shape[axis] - 1), np.float32(max(shape[axis] - 2, 0))
        for i in range(count):
            at = min(max(np.float32(0), row[i]), end)
            below = min(np.floor(at), last)
            shares[axis, i] = at - below
            corners[i] = corners[i] * size + np.uint32(np.int32(below))
    return count


@kernel
def _sample(
    values: np.ndarray, shape: tuple[int, int, int], cells: np.ndarray, out: np.ndarray
) -> None:
    """The scattered reads have a loop to themselves, so that the arithmetic vectorises."""
    corners, shares = np.empty(_BATCH, np.uint32), np.empty((3, _BATCH), np.float32)
    pairs = np.empty((4, 2 * _BATCH), np.float32)
    (dz, dy, _), one = _strides(shape), np.uint64(1)
    for start in range(0, cells.shape[1], _BATCH):
        count = _locate(shape, cells, start, corners, shares)
        for c in range(len(values)):
            for row, offset in enumerate((np.uint64(0), dy, dz, dz + dy)):
                for i in range(count):
                    at = np.uint64(corners[i]) + offset
                    pairs[row, 2 * i], pairs[row, 2 * i + 1] = values[c, at], values[c, at + one]
            for i in range(count):
                z, y, x, n = shares[0, i], shares[1, i], shares[2, i], np.uint64(start + i)
                v0, v1, v2, v3 = pairs[0, 2 * i], pairs[1, 2 * i], pairs[2, 2 * i], pairs[3, 2 * i]
                s0, s1 = pairs[0, 2 * i + 1] - v0, pairs[1, 2 * i + 1] - v1
                s2, s3 = pairs[2, 2 * i + 1] - v2, pairs[3, 2 * i + 1] - v3
                v0, v1, v2, v3 = v0 + x * s0, v1 + x * s1, v2 + x * s2, v3 + x * s3
                near, far = v0 + y * (v1 - v0), v2 + y * (v3 - v2)
                out[0, c, n] = near + z * (far - near)
                if len(out) > 1:
                    s0, s2 = s0 + y * (s1 - s0), s2 + y * (s3 - s2)
                    out[1, c, n] = far - near
                    out[2, c, n] = v1 - v0 + z * (v3 - v2 - v1 + v0)
                    out[3, c, n] = s0 + z * (s2 - s0)


@kernel
def _splat(
    values: np.ndarray, shape: tuple[int, int, int], cells: np.ndarray, out: np.ndarray
) -> None:
    corners, shares = np.empty(_BATCH, np.uint32), np.empty((3, _BATCH), np.float32)
    dz, dy, dx = _strides(shape)
    one = np.float32(1)
    for start in range(0, cells.shape[1], _BATCH):
        count = _locate(shape, cells, start, corners, shares)
        for c in range(len(values)):
            for i in range(count):
                z, y, x, at = shares[0, i], shares[1, i], shares[2, i], np.uint64(corners[i])
                value = values[c, np.uint64(start + i)]
                for plane, of_plane in ((at, value * (one - z)), (at + dz, value * z)):
                    for row, of_row in ((plane, of_plane * (one - y)), (plane + dy, of_plane * y)):
                        out[c, row] += of_row * (one - x)
                        out[c, row + dx] += of_row * x
