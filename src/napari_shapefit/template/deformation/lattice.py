"""A map from the template to the image, held as the position of each node of a regular lattice.

`nodes` has shape (ndim, *lattice). Each element (the square or cube between neighbouring nodes) is
cut into simplices, on which the map is affine. So its Jacobian can be checked everywhere, and its
inverse is exact.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from ...core.field import floats
from ...core.kernel import kernel

# Each simplex walks from an element's first corner to its last along the axes in one order.
_ORDERS = np.array(list(permutations(range(3))))
_SIGNS = floats(np.linalg.det(np.eye(3)[_ORDERS]))


def jacobians(nodes: np.ndarray, sign: float = 1) -> np.ndarray:
    """The least Jacobian determinant, times `sign`, in the element that starts at each node."""
    nodes_3d = _as_3d(nodes)
    result = np.full(nodes_3d.shape[1:], np.inf, np.float32)
    _jacobians(
        nodes_3d.reshape(3, -1), _offsets(nodes_3d), _SIGNS * np.float32(sign), result.ravel()
    )
    result[:, -1] = result[:, :, -1] = np.inf
    return result if len(nodes) == 3 else result[0]


def inverse(nodes: np.ndarray, shape: Sequence[int], wanted: np.ndarray) -> np.ndarray:
    """For each voxel of a grid, the lattice point that lands on it; -1 where none does.

    `nodes` is in the grid's coordinates, and `wanted` marks the elements to draw, by first node.
    """
    nodes_3d = _as_3d(nodes)
    elements = np.argwhere(
        wanted[(slice(-1),) * len(nodes)].reshape(-1, *np.add(nodes_3d.shape[2:], -1))
    )
    result = np.full((3, *(1, *shape)[-3:]), -1, np.float32)
    _rasterise(nodes_3d.reshape(3, -1), _offsets(nodes_3d), np.ascontiguousarray(elements), result)
    return result[-len(nodes) :].reshape(len(nodes), *shape)


def _as_3d(nodes: np.ndarray) -> np.ndarray:
    """A 2D lattice as one layer of elements round the plane z = 0."""
    if len(nodes) == 3:
        return floats(nodes)
    nodes_3d = np.empty((3, 2, *nodes.shape[1:]), np.float32)
    nodes_3d[0, 0], nodes_3d[0, 1], nodes_3d[1:] = -0.5, 0.5, nodes[:, None]
    return nodes_3d


def _offsets(nodes_3d: np.ndarray) -> np.ndarray:
    return np.array(nodes_3d.strides[1:]) // nodes_3d.itemsize


@kernel
def _jacobians(nodes: np.ndarray, offsets: np.ndarray, signs: np.ndarray, out: np.ndarray) -> None:
    z, y, x = nodes[0], nodes[1], nodes[2]
    end = np.uint64(offsets[0] + offsets[1] + offsets[2])
    for s in range(6):
        first = np.uint64(offsets[_ORDERS[s, 0]])
        second, sign = first + np.uint64(offsets[_ORDERS[s, 1]]), signs[s]
        for i in range(np.uint64(len(out)) - end):
            a, b, c = i + first, i + second, i + end
            az, ay, ax = z[a] - z[i], y[a] - y[i], x[a] - x[i]
            bz, by, bx = z[b] - z[a], y[b] - y[a], x[b] - x[a]
            cz, cy, cx = z[c] - z[b], y[c] - y[b], x[c] - x[b]
            volume = az * (by * cx - bx * cy) + ay * (bx * cz - bz * cx) + ax * (bz * cy - by * cz)
            out[i] = min(out[i], sign * volume)


@kernel
def _rasterise(
    nodes: np.ndarray, offsets: np.ndarray, elements: np.ndarray, out: np.ndarray
) -> None:
    edges, rows = np.empty((3, 3)), np.empty((3, 3))
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for n in range(len(elements)):
        start = elements[n, 0] * offsets[0] + elements[n, 1] * offsets[1] + elements[n, 2]
        for s in range(6):
            for axis in range(3):
                node = start
                least = most = nodes[axis, node]
                for e in range(3):
                    following = node + offsets[_ORDERS[s, e]]
                    edges[e, axis] = nodes[axis, following] - nodes[axis, node]
                    node = following
                    least, most = min(least, nodes[axis, node]), max(most, nodes[axis, node])
                low[axis] = max(np.ceil(least - 1e-3), 0)
                high[axis] = min(np.floor(most + 1e-3) + 1, out.shape[axis + 1])
            if low[0] >= high[0] or low[1] >= high[1] or low[2] >= high[2]:
                continue
            for e in range(3):  # cofactors: the rows of the inverse, times the volume
                f, g = (e + 1) % 3, (e + 2) % 3
                for axis in range(3):
                    p, q = (axis + 1) % 3, (axis + 2) % 3
                    rows[e, axis] = edges[f, p] * edges[g, q] - edges[f, q] * edges[g, p]
            volume = rows[0, 0] * edges[0, 0] + rows[0, 1] * edges[0, 1] + rows[0, 2] * edges[0, 2]
            for k in range(low[0], high[0]):
                for j in range(low[1], high[1]):
                    for i in range(low[2], high[2]):
                        z, y, x = k - nodes[0, start], j - nodes[1, start], i - nodes[2, start]
                        a = (rows[0, 0] * z + rows[0, 1] * y + rows[0, 2] * x) / volume
                        b = (rows[1, 0] * z + rows[1, 1] * y + rows[1, 2] * x) / volume
                        c = (rows[2, 0] * z + rows[2, 1] * y + rows[2, 2] * x) / volume
                        if min(min(1 - a, a - b), min(b - c, c)) > -1e-3:
                            for e, along in enumerate((a, b, c)):
                                out[_ORDERS[s, e], k, j, i] = elements[n, _ORDERS[s, e]] + along
