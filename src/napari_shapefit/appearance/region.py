"""The image term: which cells of a window belong with the seeds."""

from typing import NamedTuple

import numpy as np

from ..kernel import kernel
from .filters import FAR, Shape, blur, connected, enclosure, geodesic, relaxed_cut, strides_of
from .likelihood import FLOOR, density


class Weights(NamedTuple):
    """The balance of the terms. Lengths are shares of the object's radius, so no scale is special."""

    smoothing: float = 0.52
    shell: float = 1.09
    near: float = 0.16
    anchor: float = 0.33
    wide: float = 0.11
    gain: float = 0.41
    bias: float = -0.07
    ein: float = 0.41
    eall: float = 0.26
    el: float = 0.37
    w0: float = 0.145
    lam: float = 0.54
    dirn: float = 0.82
    keep: float = 0.36
    seed: float = 0.76
    seedr: float = 1.2
    geo: float = 0.64
    geu: float = 0.26
    gj: float = 0.69
    gt: float = 0.56
    gl: float = 4.65
    go: float = 0.24
    gk: float = 0.41
    gb: float = 0.03
    riv: float = 1.6
    riv0: float = 0.18
    cvx: float = 0.28
    cvm: float = 0.28
    rim: float = 1.9
    ca: float = 0.3
    cb: float = 0.5
    cc: float = 0.5
    cvk: float = 1.0
    lam0: float = 0.3
    lin2: float = 0.05


class Cells(NamedTuple):
    """A window as the kernels see it; see `filters` for the layout."""

    shape: Shape
    spacing: np.ndarray  # (3,), of geometric mean 1 over the window's real axes
    links: np.ndarray  # (3, cells), whether the link exists
    jumps: np.ndarray  # (3, cells), the change of the features along each link
    bins: np.ndarray
    histogram: Shape
    own: np.ndarray  # the cells with the object's seeds
    foreign: np.ndarray  # the cells with other seeds, or that are off limits
    rim: np.ndarray  # the window's border, except where it is the image's
    to_own: np.ndarray  # distances
    to_foreign: np.ndarray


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
def radius_of(mask: np.ndarray, shape: Shape) -> float:
    """The radius of the ball that is as large as `mask`."""
    size = np.float32(0)
    for i in range(len(mask)):
        size += mask[i]
    return max(1.5, (size / np.pi) ** 0.5 if shape[0] == 1 else (size / 4.19) ** (1 / 3))


@kernel
def compactness(mask: np.ndarray, shape: Shape, spacing: np.ndarray, links: np.ndarray) -> float:
    """The surface of a ball as large as `mask`, over the surface of `mask`."""
    area = 0.0
    for axis in range(3):
        stride, link, cut = strides_of(shape)[axis], links[axis], np.float32(0)
        there = mask[stride:]
        for i in range(len(mask) - stride):
            cut += abs(there[i] - mask[i]) * link[i]
        area += cut / spacing[axis]
    radius = radius_of(mask, shape)
    return min((8 * radius if shape[0] == 1 else 6 * np.pi * radius**2) / (area + 1e-6), 1.0)


@kernel
def _bell(x: np.float32) -> np.float32:
    """Close to `exp(-x ** 2)`, and it vectorises."""
    return max(np.float32(1) - x * x / np.float32(4), np.float32(0)) ** 4


@kernel
def _odds(
    cells: Cells, mask: np.ndarray, haze: np.ndarray, radius: float, w: Weights, wide: float
) -> np.ndarray:
    """Per cell, from -1 to 1: whether its value is likelier inside `mask` or round it."""
    size, one = len(mask), np.float32(1)
    bins, to_own, foreign = cells.bins, cells.to_own, cells.foreign
    shares = np.empty((4, size), np.float32)
    scale = np.float32(1 / (w.near * radius))
    for i in range(size):
        shares[0, i] = mask[i] * _bell(to_own[i] * scale)
    for i in range(size):
        shares[1, i] = mask[i] * haze[i]
    for i in range(size):
        shares[3, i] = one - mask[i]
    for i in range(size):
        shares[2, i] = shares[3, i] * haze[i] * (one - haze[i]) ** 2
    near = density(bins, shares[0], cells.histogram)
    within = density(bins, shares[1], cells.histogram)
    shell = density(bins, shares[2], cells.histogram)
    beyond = density(bins, shares[3], cells.histogram)
    table, floor = np.empty(len(near), np.float32), FLOOR / len(near)
    for b in range(len(table)):
        inside = (w.anchor * near[b] + within[b]) / (1 + w.anchor) + floor
        outside = wide * beyond[b] + (1 - wide) * shell[b] + floor
        ratio = np.log(inside / outside) + w.bias
        table[b] = np.tanh(w.gain * ratio) + w.lin2 * min(ratio, 0)
    odds = np.empty(size, np.float32)
    for i in range(size):
        odds[i] = table[bins[i]]
    return odds


@kernel
def refine(
    cells: Cells, mask: np.ndarray, prior: np.ndarray, w: Weights, rounds: int, fresh: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate between learning the object's looks from `mask` and cutting it out anew.

    `prior` adds to each cell's gain. A `fresh` mask is only a ball, whose shape means nothing.
    Returns the new mask, and the cells' odds.
    """
    shape, spacing, links, jumps = cells.shape, cells.spacing, cells.links, cells.jumps
    own, foreign, rim, to_own, to_foreign = (
        cells.own,
        cells.foreign,
        cells.rim,
        cells.to_own,
        cells.to_foreign,
    )
    size, first = len(mask), 1 if shape[0] == 1 else 0
    zero, one = np.float32(0), np.float32(1)
    inside, flow = mask.copy(), np.zeros((3, size), np.float32)
    cuts, paths = np.zeros((2, 3, size), np.float32), np.full((2, 3, size), FAR, np.float32)
    gain, edge, outer = (
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.bool_),
    )
    for i in range(size):
        outer[i] = rim[i] | foreign[i]
    odds = gain
    for turn in range(rounds):
        trust = 0.0 if fresh and turn == 0 else 1.0
        radius = radius_of(mask, shape)
        compact = compactness(mask, shape, spacing, links) if trust else 1.0
        thick = radius * compact**w.ca
        haze = blur(mask, shape, w.shell * thick, spacing)
        odds = _odds(cells, mask, haze, thick, w, w.wide if trust else 1.0)

        within, overall, count = zero, zero, zero
        for axis in range(first, 3):
            for i in range(size):
                within += jumps[axis, i] * mask[i]
                overall += jumps[axis, i]
                count += mask[i]
        scale = np.float32(
            1 / (w.ein * within / count + w.eall * overall / size / (3 - first) + 1e-4)
        )
        el, w0, dirn, gj, gt = (
            np.float32(w.el),
            np.float32(w.w0),
            np.float32(w.dirn),
            np.float32(w.gj),
            np.float32(w.gt),
        )
        for axis in range(first, 3):
            stride = strides_of(shape)[axis]
            there, link, jump = odds[stride:], links[axis], jumps[axis]
            area, length = (
                np.float32((w.lam0 + w.lam * radius * compact**w.cb) / spacing[axis]),
                spacing[axis] / radius,
            )
            plain = np.float32(w.geu * length)
            for i in range(size - stride):
                edge[i] = jump[i] * scale + el * abs(there[i] - odds[i])
            for side in range(2):
                sign = np.float32(2 * side - 1)
                unlike = np.float32((w.go if side else w.gl) * length)
                cut, path = cuts[side, axis], paths[side, axis]
                for i in range(size - stride):
                    cost = one / (one + edge[i] * edge[i])
                    cost += dirn * (one - cost) * (sign * (there[i] - odds[i]) > 0)
                    cut[i] = (w0 + cost) * area * link[i]
                for i in range(size - stride):
                    cost = (
                        plain
                        + gj * max(edge[i] - gt, zero)
                        + unlike * max(sign * np.float32(0.5) * (odds[i] + there[i]), zero)
                    )
                    path[i] = cost if link[i] else FAR
        from_own, from_outer = geodesic(own, paths[0], shape), geodesic(outer, paths[1], shape)
        enclosed = enclosure(mask, shape) if trust else mask

        keep, cvx, cvm = (
            np.float32(trust * w.keep),
            np.float32(trust * w.cvx * compact**w.cc),
            np.float32(w.cvm),
        )
        cvk = np.float32(w.cvk)
        seed, seedr = np.float32(w.seed), np.float32(1 / (w.seedr * thick))
        geo, gk, gb = np.float32(w.geo), np.float32(w.gk), np.float32(w.gb)
        riv, riv0, rimw = np.float32(w.riv), np.float32(w.riv0), np.float32(w.rim)
        for i in range(size):
            value = (
                odds[i]
                + prior[i]
                + keep * (haze[i] + haze[i] - one)
                + seed * _bell(to_own[i] * seedr)
            )
            value += cvx * min(cvk * enclosed[i], one) * (one - cvm * mask[i])
            value += geo * ((from_outer[i] - from_own[i]) / (from_outer[i] + from_own[i] + gk) + gb)
            value -= riv * max(
                (to_own[i] - to_foreign[i]) / (to_own[i] + to_foreign[i] + np.float32(1e-6)) - riv0,
                zero,
            )
            value -= rimw * rim[i]
            gain[i] = np.float32(20) if own[i] else np.float32(-20) if foreign[i] else value
        relaxed_cut(gain, cuts, shape, inside, flow, 25)
        mask = connected(inside, own, links, shape)
    return mask, odds, gain
