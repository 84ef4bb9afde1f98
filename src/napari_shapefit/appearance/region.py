"""The image term: which cells of a window belong with the seeds. See docs/image-term.md."""

from typing import NamedTuple

import numpy as np

from ..kernel import kernel
from .filters import FAR, Shape, blur, connected, enclosure, geodesic, relaxed_cut, strides_of
from .likelihood import FLOOR, density

_ZERO, _ONE = np.float32(0), np.float32(1)
_CERTAIN = np.float32(20)  # the gain of a seed's cell
_CUT_STEPS = 25  # per round; the cut carries on from round to round


class Weights(NamedTuple):
    """The balance of the terms. Lengths count radii of the object, so no size is special."""

    smoothing: float = 0.2  # of the image, in cells
    # Odds: histograms inside and outside.
    odds: float = 0.3  # the slope with which the log-likelihood ratio saturates
    lean: float = -0.05  # added to that ratio
    veto: float = 0.17  # how much a ratio against the object counts beyond saturation
    anchor: float = 0.2  # the share of the inside that the seeds' surroundings stand for
    shell: float = 1.8  # the width of the shell that stands for the outside
    rivals: float = 0.4  # the weight in that shell of cells that lie nearer to other seeds
    # Edges.
    inner_noise: float = 0.33  # the jump that counts as an edge, in mean jumps inside the object
    outer_noise: float = 0.23  # plus this many mean jumps of the window
    odds_edge: float = 0.47  # how much a change of odds adds to an edge
    area: float = 0.6  # the cost of surface where there is no edge
    stiffness: float = 0.16  # the share of that cost which remains on an edge
    shared: float = 0.3  # and halfway to another seed
    thin: float = 1.15  # the power of compactness by which thin objects pay less
    # Paths: from the seeds against from outside.
    paths: float = 5.5
    head_start: float = 0.29
    path_length: float = 0.25
    path_edge: float = 1.25
    path_unlike: float = 2.9
    # Priors.
    memory: float = 0.2  # for staying near the last round's shape
    convex: float = 1.0  # for cells that the shape encloses
    seeds: float = 0.72  # for cells near the object's seeds
    seed_reach: float = 0.9
    repel: float = 2.2  # against cells much nearer to other seeds
    repel_from: float = 0.17
    rim: float = 2.5  # against the window's border


class Cells(NamedTuple):
    """A window as the kernels see it; `filters` describes the layout."""

    shape: Shape
    spacing: np.ndarray  # (3,), with a geometric mean of 1 over the window's real axes
    links: np.ndarray  # (3, cells): whether the link exists
    jumps: np.ndarray  # (3, cells): how much the image changes along it
    bins: np.ndarray  # of each cell's value
    histogram: Shape
    own: np.ndarray  # the cells with the object's seeds
    other: np.ndarray  # those with other seeds
    barred: np.ndarray  # those that are off limits
    rim: np.ndarray  # the cells on the border that stand for the outside
    to_own: np.ndarray  # the distance to the object's seeds
    to_other: np.ndarray  # and to other seeds


@kernel
def jumps_of(rows: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Which links exist, and the length of the change of `rows` (features, cells) along each."""
    size = rows.shape[1]
    links, jumps = np.ones((3, size), np.bool_), np.zeros((3, size), np.float32)
    for axis in range(3):
        stride, link, jump = strides_of(shape)[axis], links[axis], jumps[axis]
        for end in range(stride * shape[axis], size + 1, stride * shape[axis]):
            for i in range(end - stride, end):
                link[i] = False
        for feature in range(len(rows)):
            here, there = rows[feature], rows[feature, stride:]
            for i in range(size - stride):
                jump[i] += (there[i] - here[i]) ** 2
        for i in range(size):
            jump[i] = np.sqrt(jump[i]) * link[i]
    return links, jumps


@kernel
def proportions(cells: Cells, mask: np.ndarray) -> tuple[float, float]:
    """The radius of the ball that is as large as `mask`, and its surface over that of `mask`."""
    size, area = _ZERO, 1e-6
    for i in range(len(mask)):
        size += mask[i]
    for axis in range(3):
        stride, link, cut = strides_of(cells.shape)[axis], cells.links[axis], _ZERO
        there = mask[stride:]
        for i in range(len(mask) - stride):
            cut += abs(there[i] - mask[i]) * link[i]
        area += cut / cells.spacing[axis]
    flat = cells.shape[0] == 1
    radius = max(1.5, (float(size) / np.pi) ** 0.5 if flat else (float(size) / 4.19) ** (1 / 3))
    ball = 8 * radius if flat else 6 * np.pi * radius**2  # counted in faces of cells, like `area`
    return radius, min(ball / area, 1.0)


@kernel
def bell(x: np.float32) -> np.float32:
    """Close to `exp(-x ** 2)`, and it vectorises."""
    return max(_ONE - x * x / np.float32(4), _ZERO) ** 4


@kernel
def _odds(
    cells: Cells, mask: np.ndarray, haze: np.ndarray, radius: float, w: Weights, wide: float
) -> np.ndarray:
    """Whether each cell's value is likelier inside `mask` or round it, from about -1 to 1.

    `wide` is the share of the outside that is the whole window, and not the shell.
    """
    size, bins, to_own, to_other = len(mask), cells.bins, cells.to_own, cells.to_other
    shares, barred = np.empty((4, size), np.float32), cells.barred
    scale, rivals = np.float32(1 / (0.23 * radius)), np.float32(w.rivals)
    for i in range(size):
        shares[0, i] = mask[i] * bell(to_own[i] * scale)
    for i in range(size):
        shares[1, i] = mask[i] * haze[i]
    for i in range(size):
        share = rivals if to_other[i] < to_own[i] else _ONE
        shares[3, i] = _ZERO if barred[i] else share * (_ONE - mask[i])
    for i in range(size):
        shares[2, i] = shares[3, i] * haze[i] * (_ONE - haze[i]) ** 2
    near = density(bins, shares[0], cells.histogram)
    within = density(bins, shares[1], cells.histogram)
    shell = density(bins, shares[2], cells.histogram)
    beyond = density(bins, shares[3], cells.histogram)
    table, floor = np.empty(len(near), np.float32), FLOOR / len(near)
    for b in range(len(table)):
        inside = w.anchor * near[b] + (1 - w.anchor) * within[b] + floor
        ratio = np.log(inside / (wide * beyond[b] + (1 - wide) * shell[b] + floor)) + w.lean
        table[b] = np.tanh(w.odds * ratio) + w.veto * min(ratio, 0)
    odds = np.empty(size, np.float32)
    for i in range(size):
        odds[i] = table[bins[i]]
    return odds


@kernel
def _link_costs(
    cells: Cells, mask: np.ndarray, odds: np.ndarray, radius: float, area: float, w: Weights
) -> tuple[np.ndarray, np.ndarray]:
    """The costs of cutting each link, either way, and of walking it, from inside and outside."""
    size, first, jumps = len(mask), 1 if cells.shape[0] == 1 else 0, cells.jumps
    within = overall = count = _ZERO
    for axis in range(first, 3):
        for i in range(size):
            within += jumps[axis, i] * mask[i]
            overall += jumps[axis, i]
            count += mask[i]
    noise = w.inner_noise * within / count + w.outer_noise * overall / size / (3 - first)
    scale, odds_edge = np.float32(1 / (noise + 1e-4)), np.float32(w.odds_edge)
    stiffness, path_edge = np.float32(w.stiffness), np.float32(w.path_edge)
    cuts, paths = np.zeros((2, 3, size), np.float32), np.full((2, 3, size), FAR, np.float32)
    edge, toll = np.empty(size, np.float32), np.empty(size, np.float32)
    to_own, to_other, barred, shared = (
        cells.to_own,
        cells.to_other,
        cells.barred,
        np.float32(w.shared),
    )
    for i in range(size):  # where another object begins, no edge is to be expected
        toll[i] = _ZERO if barred[i] else shared if abs(to_own[i] - to_other[i]) < 2 else _ONE
    for axis in range(first, 3):
        stride = strides_of(cells.shape)[axis]
        there, next_toll, link, jump = odds[stride:], toll[stride:], cells.links[axis], jumps[axis]
        face, length = np.float32(area / cells.spacing[axis]), cells.spacing[axis] / radius
        plain = np.float32(w.path_length * length)
        for i in range(size - stride):
            edge[i] = jump[i] * scale + odds_edge * abs(there[i] - odds[i])
        for side in range(2):
            sign, cut, path = np.float32(2 * side - 1), cuts[side, axis], paths[side, axis]
            unlike = np.float32(w.path_unlike * length * (0.075 if side else -0.5))
            for i in range(size - stride):
                cost = _ONE / (_ONE + edge[i] * edge[i])
                # An edge at which the odds rise outwards is another object's, and helps less.
                cost += np.float32(0.67) * (_ONE - cost) * (sign * (there[i] - odds[i]) > 0)
                cut[i] = (stiffness + cost) * face * link[i] * min(toll[i], next_toll[i])
            for i in range(size - stride):
                cost = plain + path_edge * max(edge[i] - np.float32(0.4), _ZERO)
                path[i] = cost + max(unlike * (odds[i] + there[i]), _ZERO) if link[i] else FAR
    return cuts, paths


@kernel
def refine(
    cells: Cells, mask: np.ndarray, prior: np.ndarray, w: Weights, rounds: int, fresh: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate between learning the object's looks from `mask` and cutting it out anew.

    `prior` adds to each cell's gain. A `fresh` mask is only a ball, whose shape means nothing.
    Returns the new mask, and the gain of each cell for being in it.
    """
    shape, size, to_own, to_other = cells.shape, len(mask), cells.to_own, cells.to_other
    own, other, barred, rim = cells.own, cells.other, cells.barred, cells.rim
    inside, flow = mask.copy(), np.zeros((3, size), np.float32)
    gain, outer = np.empty(size, np.float32), np.empty(size, np.bool_)
    for i in range(size):
        outer[i] = other[i] or (rim[i] and not barred[i])
    for turn in range(rounds):
        trust = not fresh or turn > 0
        radius, compactness = proportions(cells, mask)
        slim = compactness**w.thin if trust else 1.0
        thickness = radius * slim ** (1.0 if fresh else 0.2)
        haze = blur(mask, shape, w.shell * thickness, cells.spacing)
        odds = _odds(cells, mask, haze, thickness, w, 0.17 if trust else 1.0)
        cuts, paths = _link_costs(cells, mask, odds, radius, 0.3 + w.area * radius * slim, w)
        out, back = geodesic(own, paths[0], shape, True), geodesic(outer, paths[1], shape, True)
        enclosed = enclosure(mask, shape) if trust else mask

        memory, convex = np.float32(trust * w.memory), np.float32(trust * w.convex * slim)
        seeds, reach = np.float32(w.seeds), np.float32(1 / (w.seed_reach * thickness))
        weight, head_start = np.float32(w.paths), np.float32(w.head_start)
        repel, repel_from, border = np.float32(w.repel), np.float32(w.repel_from), np.float32(w.rim)
        for i in range(size):
            lead = (back[i] - out[i]) / (back[i] + out[i] + np.float32(0.25))
            nearer = (to_own[i] - to_other[i]) / (to_own[i] + to_other[i] + np.float32(1e-6))
            value = odds[i] + prior[i] + weight * (lead + head_start)
            value += memory * (haze[i] + haze[i] - _ONE) + seeds * bell(to_own[i] * reach)
            value += (
                convex * min(enclosed[i] + enclosed[i], _ONE) * (_ONE - mask[i] / np.float32(2))
            )
            value -= repel * max(nearer - repel_from, _ZERO) + border * rim[i]
            gain[i] = _CERTAIN if own[i] else -_CERTAIN if other[i] | barred[i] else value
        relaxed_cut(gain, cuts, shape, inside, flow, _CUT_STEPS)
        mask = connected(inside, own, cells.links, shape)
    return mask, gain
