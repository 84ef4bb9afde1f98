"""The model's value and gradient on a grid, and the descent that follows the gradient.

Everything here is 3D; a 2D grid is one slice. `weights` is (polytopes, 4, faces): a face's soft
half-space is `1 / (1 + exp(w . (z, y, x, 1)))`, in the grid's own coordinates.

The grid is cut into tiles. A bound per tile and face tells which faces are saturated there, so
only the band round the surface costs anything, and only for the few faces that cut it. As
`exp(w . x) = exp(w . centre) * exp(w . offset)`, the inner loops need a table and no `exp`.
"""

import numpy as np

from ..core.kernel import kernel
from ..nn.simd import LANES, load, multiply_add, repeated, store, total

TILE = 64  # voxels; a constant, so that the inner loops unroll
SATURATED = 7.0  # beyond this exponent a half-space counts as 0 or 1
SHARPNESS = 3.0  # the length of a face's weights: the slope of its sigmoid per block

# The columns of `moments`. Each is a sum over the voxels that a face bounds.
PUSH = 0  # 4 columns: evidence times (z, y, x, 1), which is the energy's gradient
AREA = 4  # 4 columns: the same with the evidence's size, so the face's centroid and area
SPREAD = 8  # the same weights times the squared distance from the grid's origin

_ONE = np.float32(1)
_TINY = np.float32(1e-6)
_HUGE = np.float32(1e12)
_FLOOR = np.float32(0.02)  # keeps the area of a covered face, or one without evidence, above 0


def tile_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    return (1, 8, 8) if len(shape) == 2 or shape[0] == 1 else (4, 4, 4)


def tiled(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The 3D shape of whole tiles that holds a grid of `shape`."""
    return tuple(-(-n // t) * t for n, t in zip((1, *shape)[-3:], tile_shape(shape), strict=True))


@kernel
def _tables(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`exp(w . offset)` for each face. Tiles' sides are powers of two, so the table doubles."""
    count, _, faces = weights.shape
    table = np.empty((count, faces, TILE), np.float32)
    for i in range(count):
        for j in range(faces):
            wz, wy, wx = weights[i, 0, j], weights[i, 1, j], weights[i, 2, j]
            table[i, j, 0] = np.exp(wz * offsets[0, 0] + wy * offsets[1, 0] + wx * offsets[2, 0])
            done = 1
            while done < TILE:
                factor = np.exp(
                    wz * (offsets[0, done] - offsets[0, 0])
                    + wy * (offsets[1, done] - offsets[1, 0])
                    + wx * (offsets[2, done] - offsets[2, 0])
                )
                for v in range(done):
                    table[i, j, done + v] = table[i, j, v] * factor
                done *= 2
    return table


@kernel
def _exp(x: np.float32) -> np.float32:
    """Within float32's range. Unlike `np.exp`, it lets a loop vectorise."""
    x = min(max(x, np.float32(-87)), np.float32(87))
    doublings = np.floor(x * np.float32(1 / np.log(2)) + np.float32(0.5))
    rest, series = x - doublings * np.float32(np.log(2)), _ONE
    for n in range(6, 0, -1):
        series = _ONE + series * rest * np.float32(1 / n)
    return series * np.int32((np.int32(doublings) + 127) << 23).view(np.float32)


@kernel
def _four(values: np.ndarray, at: int, step: int) -> tuple:
    first, second = load(values, at), load(values, at + step)
    return first, second, load(values, at + 2 * step), load(values, at + 3 * step)


@kernel
def _plus(sums: tuple, weight: tuple, place: tuple) -> tuple:
    """`weight` times (z, y, x, 1) added to four sums."""
    z, y = multiply_add(weight, place[0], sums[0]), multiply_add(weight, place[1], sums[1])
    return z, y, multiply_add(weight, place[2], sums[2]), sums[3] + weight


@kernel
def sweep(
    weights: np.ndarray,
    tile: tuple[int, int, int],
    evidence: np.ndarray,
    cover: np.ndarray,
    moments: np.ndarray,
    removal_costs: np.ndarray,
) -> float:
    """Write the model's value f to `cover`, and return the energy `-sum(evidence * f)`.

    Also fills `moments` (polytopes, faces, 9), and `removal_costs` with the rise in energy if each
    polytope were dropped. With an empty `evidence` only `cover` is written. `moments` may be empty.
    """
    count, _, faces = weights.shape
    _, height, width = cover.shape
    tz, ty, tx = tile
    hz, hy, hx = np.float32((tz - 1) / 2), np.float32((ty - 1) / 2), np.float32((tx - 1) / 2)
    offsets = np.empty((3, TILE), np.float32)
    flat = np.empty(TILE, np.uint64)
    for v in range(TILE):
        z, y, x = v // (ty * tx), v // tx % ty, v % tx
        offsets[0, v], offsets[1, v], offsets[2, v] = z - hz, y - hy, x - hx
        flat[v] = (z * height + y) * width + x
    table = _tables(weights, offsets)
    reach = np.empty((count, faces), np.float32)
    for i in range(count):
        for j in range(faces):
            tilt = abs(weights[i, 0, j]) * hz + abs(weights[i, 1, j]) * hy
            reach[i, j] = tilt + abs(weights[i, 2, j]) * hx + SATURATED

    level = np.empty((count, faces), np.float32)  # at the tile's centre: first w . x, then its exp
    cutting = np.empty((count, faces), np.uint32)
    cuts = np.empty(count, np.int64)
    present = np.empty(count, np.uint32)
    g, one = np.empty((count, TILE), np.float32), repeated(_ONE)
    places = np.empty((4, TILE), np.float32)  # z, y, x and the squared distance from the origin
    sums = np.zeros(moments.size * LANES, np.float32)  # the lanes are added up only at the end
    outside, force = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    push, area = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    values, covered = evidence.reshape(evidence.size), cover.reshape(cover.size)
    removal_costs.fill(0)
    covered.fill(0)
    energy = 0.0

    for t in range(cover.size // TILE):
        z0 = t // (width // tx * (height // ty)) * tz
        y0, x0 = t // (width // tx) % (height // ty) * ty, t % (width // tx) * tx
        cz, cy, cx = np.float32(z0) + hz, np.float32(y0) + hy, np.float32(x0) + hx
        found = 0
        for i in range(count):
            beyond = False
            for j in range(faces):
                here = weights[i, 0, j] * cz + weights[i, 1, j] * cy + weights[i, 2, j] * cx
                here += weights[i, 3, j]
                level[i, j] = here
                beyond |= here > reach[i, j]
            if not beyond:
                present[found] = i
                found += 1
        if not found:
            continue

        outside.fill(1)
        for p in range(found):
            i = present[p]
            cut = 0
            for j in range(faces):
                cutting[i, cut] = j
                cut += level[i, j] > -reach[i, j]
            cuts[i] = cut
            for j in range(faces):
                level[i, j] = _exp(level[i, j])
            for v in range(0, TILE, 4 * LANES):
                g0 = g1 = g2 = g3 = one
                for c in range(cut):
                    j = cutting[i, c]
                    scale, e = (
                        repeated(level[i, j]),
                        _four(table, (i * faces + j) * TILE + v, LANES),
                    )
                    g0, g1 = (
                        g0 * multiply_add(scale, e[0], one),
                        g1 * multiply_add(scale, e[1], one),
                    )
                    g2, g3 = (
                        g2 * multiply_add(scale, e[2], one),
                        g3 * multiply_add(scale, e[3], one),
                    )
                for part, product in enumerate((g0, g1, g2, g3)):
                    store(g, i * TILE + v + part * LANES, product)
            for v in range(TILE):
                g[i, v] = _ONE / min(g[i, v], _HUGE)
                outside[v] = max(outside[v] * max(_ONE - g[i, v], _TINY), _TINY * _TINY)
        corner = np.uint64((z0 * height + y0) * width + x0)
        for v in range(TILE):
            covered[corner + flat[v]] = _ONE - outside[v]
        if not values.size:
            continue

        gain = np.float32(0)
        for v in range(TILE):
            force[v] = values[corner + flat[v]]
        for v in range(TILE):
            gain += force[v] * (_ONE - outside[v])
        energy -= float(gain)
        for v in range(TILE):
            pz, py, px = cz + offsets[0, v], cy + offsets[1, v], cx + offsets[2, v]
            places[0, v], places[1, v], places[2, v] = pz, py, px
            places[3, v] = pz * pz + py * py + px * px
        for p in range(found):
            i = present[p]
            alone, size = np.float32(0), np.float32(0)
            for v in range(TILE):
                exposed = g[i, v] * outside[v] / max(_ONE - g[i, v], _TINY)
                push[v] = exposed * force[v]
                area[v] = abs(push[v]) + _FLOOR * g[i, v]
                alone += push[v]
                size += g[i, v]
            removal_costs[i] += alone
            for c in range(cuts[i] if size > 1e-3 and moments.size else 0):
                j = cutting[i, c]
                scale, at = repeated(level[i, j]), (i * faces + j) * 9 * LANES
                pushes, areas = _four(sums, at, LANES), _four(sums, at + AREA * LANES, LANES)
                spread = load(sums, at + SPREAD * LANES)
                for v in range(0, TILE, LANES):
                    odds = scale * load(table, (i * faces + j) * TILE + v)
                    share, place = odds / (one + odds), _four(places, v, TILE)
                    weight = share * load(area, v)
                    pushes = _plus(pushes, share * load(push, v), place)
                    areas, spread = (
                        _plus(areas, weight, place),
                        multiply_add(weight, place[3], spread),
                    )
                for column, lanes in enumerate((*pushes, *areas, spread)):
                    store(sums, at + column * LANES, lanes)
    totals = moments.reshape(moments.size)
    for k in range(moments.size):
        totals[k] = total(load(sums, k * LANES))
    return energy


@kernel
def move(weights: np.ndarray, moments: np.ndarray, step_sizes: np.ndarray) -> None:
    """One step down the gradient, scaled so that there is no step size to choose.

    Each face moves by the mean evidence on it, and tilts about its own centroid. `step_sizes`
    (polytopes, faces) is the step in blocks, signed by the last direction: it grows while a
    face keeps its direction, and halves when it turns.
    """
    tilt, centre = np.empty(3), np.empty(3)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[2]):
            area = moments[i, j, AREA + 3]
            if area < 2e-4:  # off the surface a face has no gradient, so bring it back
                weights[i, 3, j] += 0.3 * SHARPNESS
                continue
            shift = moments[i, j, PUSH + 3] / area
            step = abs(step_sizes[i, j])
            step = min(1.25 * step, 1.5) if shift * step_sizes[i, j] >= 0 else 0.5 * step
            step_sizes[i, j] = step if shift >= 0 else -step
            spread, along = moments[i, j, SPREAD] / area, 0.0
            for axis in range(3):
                centre[axis] = moments[i, j, AREA + axis] / area
                tilt[axis] = moments[i, j, PUSH + axis] / area - shift * centre[axis]
                spread -= centre[axis] ** 2
                along += tilt[axis] * weights[i, axis, j] / SHARPNESS**2
            weights[i, 3, j] -= SHARPNESS * step * shift
            length = 0.0
            for axis in range(3):
                turn = SHARPNESS * (tilt[axis] - along * weights[i, axis, j]) / (abs(spread) + 1)
                weights[i, axis, j] -= turn
                weights[i, 3, j] += turn * centre[axis]
                length += weights[i, axis, j] ** 2
            for axis in range(4):
                weights[i, axis, j] *= SHARPNESS / np.sqrt(length)
