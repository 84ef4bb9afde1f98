"""Linear interpolation on a regular grid: at scattered points, or onto another such grid.

Positions are grid coordinates, in which grid point i lies at i. Results are float32.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .kernel import kernel

_BATCH = 256  # points that are interpolated at once


def resample(
    values: np.ndarray, coordinates: Sequence[np.ndarray], fill: float | None = None
) -> np.ndarray:
    """`values` on the grid with these `coordinates` along each of its last axes.

    It gives what `sample` would, but one axis at a time, which reads two neighbours and not eight.
    More than half a step beyond the grid the result is `fill`, or by default the nearest value.
    """
    result = _writable(values)
    axes = list(enumerate(coordinates, values.ndim - len(coordinates)))
    for axis, along in axes:
        before, after = result.shape[:axis], result.shape[axis + 1 :]
        rows = result.reshape(math.prod(before), result.shape[axis], math.prod(after))
        result = _resample_axis(rows, np.array(along, float)).reshape(*before, len(along), *after)
    if fill is not None:
        for axis, along in axes:
            size = values.shape[axis]
            result.swapaxes(0, axis)[abs(along - (size - 1) / 2) > size / 2] = fill
    return result


def sample(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Linear interpolation at `coordinates`; beyond the grid, its nearest value."""
    return _interpolated(values, coordinates, 1)[0]


def sample_with_slopes(
    values: np.ndarray, coordinates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`sample`, and its derivatives as (ndim, channels, ...)."""
    result = _interpolated(values, coordinates, 4)
    return result[0], result[-len(coordinates) :]


def _interpolated(values: np.ndarray, coordinates: np.ndarray, rows: int) -> np.ndarray:
    if values.shape[-1] == 1:  # the kernel reads neighbours in pairs
        values = values.repeat(2, -1)
    flat = _writable(coordinates).reshape(len(coordinates), -1)
    result = np.empty((rows, len(values), flat.shape[1]), np.float32)
    _sample(_writable(values).reshape(len(values), -1), (1, *values.shape[1:])[-3:], flat, result)
    return result.reshape(rows, len(values), *coordinates.shape[1:])


def splat(values: np.ndarray, coordinates: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The transpose of `sample`: spread values (channels, n) at `coordinates` onto a grid."""
    result = np.zeros((len(values), *shape), np.float32)
    _splat(
        _writable(values), (1, *shape)[-3:], _writable(coordinates), result.reshape(len(values), -1)
    )
    return result


def _writable(values: np.ndarray) -> np.ndarray:
    """Contiguous float32. A read-only array would make numba compile each kernel a second time."""
    values = np.ascontiguousarray(values, np.float32)
    return values if values.flags.writeable else values.copy()


@kernel
def _bracket(coordinate: Any, size: int) -> tuple:
    """The grid point below a coordinate, and the share of the way from it to the next one."""
    inside = min(max(np.float32(0), coordinate), np.float32(size - 1))
    below = min(np.floor(inside), np.float32(max(size - 2, 0)))
    return np.int32(below), inside - below


@kernel
def _resample_axis(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Interpolate along the middle one of three axes."""
    outer, size, inner = values.shape
    count, step = len(coordinates), np.uint64(size > 1)
    belows, weights = np.empty(count, np.uint64), np.empty((2, count), np.float32)
    for j in range(count):
        belows[j], share = _bracket(coordinates[j], size)
        weights[0, j], weights[1, j] = 1 - share, share
    out = np.empty((outer, count, inner), np.float32)
    for i in range(outer):
        if inner == 1:  # setting up a loop of one round would cost more than the round
            for j in range(count):
                lower, upper = values[i, belows[j], 0], values[i, belows[j] + step, 0]
                out[i, j, 0] = weights[0, j] * lower + weights[1, j] * upper
            continue
        for j in range(count):
            below, near, far = belows[j], weights[0, j], weights[1, j]
            for k in range(inner):
                out[i, j, k] = near * values[i, below, k] + far * values[i, below + step, k]
    return out


@kernel
def _strides(shape: tuple[int, int, int]) -> tuple:
    """The offset to the next grid point along each axis; 0 where there is only one."""
    depth, height, width = shape
    return (
        np.uint64(height * width * (depth > 1)),
        np.uint64(width * (height > 1)),
        np.uint64(width > 1),
    )


@kernel
def _locate(
    shape: tuple[int, int, int],
    coordinates: np.ndarray,
    start: int,
    corners: np.ndarray,
    shares: np.ndarray,
) -> int:
    """For a batch of points, find the first corner and the shares of the way to the next ones."""
    count = min(_BATCH, coordinates.shape[1] - start)
    corners.fill(0)
    for axis in range(3):
        row, size = coordinates[max(axis + len(coordinates) - 3, 0), start:], np.uint32(shape[axis])
        length = shape[axis]
        for i in range(count):
            below, shares[axis, i] = _bracket(row[i], length)
            corners[i] = corners[i] * size + np.uint32(below)
    return count


@kernel
def _sample(
    values: np.ndarray, shape: tuple[int, int, int], coordinates: np.ndarray, out: np.ndarray
) -> None:
    """The scattered reads have a loop to themselves, so that the arithmetic vectorises."""
    corners, shares = np.empty(_BATCH, np.uint32), np.empty((3, _BATCH), np.float32)
    pairs = np.empty((4, 2 * _BATCH), np.float32)
    (dz, dy, _), one = _strides(shape), np.uint64(1)
    for start in range(0, coordinates.shape[1], _BATCH):
        count = _locate(shape, coordinates, start, corners, shares)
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
    values: np.ndarray, shape: tuple[int, int, int], coordinates: np.ndarray, out: np.ndarray
) -> None:
    corners, shares = np.empty(_BATCH, np.uint32), np.empty((3, _BATCH), np.float32)
    dz, dy, dx = _strides(shape)
    one = np.float32(1)
    for start in range(0, coordinates.shape[1], _BATCH):
        count = _locate(shape, coordinates, start, corners, shares)
        for c in range(len(values)):
            for i in range(count):
                z, y, x, at = shares[0, i], shares[1, i], shares[2, i], np.uint64(corners[i])
                value = values[c, np.uint64(start + i)]
                for plane, of_plane in ((at, value * (one - z)), (at + dz, value * z)):
                    for row, of_row in ((plane, of_plane * (one - y)), (plane + dy, of_plane * y)):
                        out[c, row] += of_row * (one - x)
                        out[c, row + dx] += of_row * x
