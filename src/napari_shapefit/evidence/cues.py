"""What the network is shown of a window. docs/image-term.md lists the cues.

The trained weights depend on every number here: after a change, train them again.
"""

import numpy as np

from ..core import boxes
from ..core.kernel import kernel
from ..core.window import Window
from .filters import FAR, blur, blur_rows, distance, geodesic, jumps_of, links_of
from .likelihood import log_odds
from .scene import Scene
from .window_data import WindowData

COUNT = 16
_BINS = 512  # for ranks
_ZERO, _ONE = np.float32(0), np.float32(1)


def in_box(scene: Scene, window: Window) -> np.ndarray:
    """From 2 in the middle of a user's box round one object to 0 at its sides; else 0."""
    if not scene.boxed or len(scene.labels) > 1:
        return np.zeros(window.shape, np.float32)
    low, high = boxes.low(scene.box) - 0.5, boxes.high(scene.box) - 0.5
    first, step = (2 * window.origin - low - high) / (high - low), 2 * window.step / (high - low)
    axes = zip(first, step, window.shape, strict=True)
    powers = np.ix_(*((a + b * np.arange(n)).astype(np.float32) ** 4 for a, b, n in axes))
    return np.maximum(2 - 2 * np.sqrt(np.sqrt(sum(powers))), -1)


@kernel
def _mean(values: np.ndarray, weights: np.ndarray) -> np.float32:
    total, count = _ZERO, np.float32(1e-20)
    for i in range(len(values)):
        total += values[i] * weights[i]
        count += weights[i]
    return total / count


@kernel
def _nearness(marks: np.ndarray, data: WindowData, out: np.ndarray) -> None:
    if marks.any():
        away = distance(marks, data.shape, data.spacing)
        for i in range(len(out)):
            out[i] = np.float32(6) / (np.float32(3) + away[i])


@kernel
def _values(rows: np.ndarray, near: np.ndarray, noise: np.float32, out: np.ndarray) -> None:
    """The image less its value at the seeds, turned so that inverting it changes nothing."""
    first, second, everywhere = rows[0], rows[-1], np.ones(len(near), np.float32)
    two = np.float32(len(rows) - 1)
    x, y = _mean(first, near), _mean(second, near)
    dx, dy = x - _mean(first, everywhere), two * (y - _mean(second, everywhere))
    length = np.float32(np.hypot(dx, dy))
    dx, dy = (dx / length, dy / length) if length > 0 else (_ONE, _ZERO)
    skew = _ZERO
    for i in range(len(near)):
        along = (first[i] - x) * dx + (second[i] - y) * dy
        across = two * ((second[i] - y) * dx - (first[i] - x) * dy)
        out[0, i], out[1, i] = np.float32(3) * along, np.float32(3) * across
        out[2, i] = np.float32(2) * along / (abs(along) + np.float32(5) * noise)
        skew += across * across * across
    for i in range(len(near) if skew < 0 else 0):
        out[1, i] = -out[1, i]


@kernel
def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of `weights` that lies at lower values. These are within 4.5 of 0."""
    places, counts = np.empty(len(values), np.float32), np.zeros(_BINS + 1)
    for i in range(len(values)):
        places[i] = (values[i] + np.float32(4.5)) * np.float32(_BINS / 9) + np.float32(0.5)
        counts[int(places[i]) + 1] += weights[i]
    below = (np.cumsum(counts) / (counts.sum() + 1e-20)).astype(np.float32)
    for i in range(len(values)):
        at = np.uint16(places[i])
        places[i] = below[at] + (places[i] - np.float32(at)) * (below[at + 1] - below[at])
    return places


@kernel
def _locally(data: WindowData, weights: np.ndarray, haze: np.ndarray, cues: np.ndarray) -> None:
    """Ranks and odds among the blocks near the outline so far, or else near the seeds.

    They show a faint edge even where air or bone takes up most of the window's range.
    """
    near, local, inside, outside = weights[0], weights[1], weights[2], weights[3]
    for i in range(len(near)):
        local[i] = max(_ONE - haze[i] ** 2, _ZERO) + np.float32(0.03) * cues[5, i] ** 2
        inside[i] *= local[i]
        outside[i] *= local[i]
    ranks = np.empty(data.rows.shape, np.float32)
    for row in range(len(ranks)):
        found = _ranks(cues[row], local)
        at_seeds = _mean(found, near)
        for i in range(len(near)):
            ranks[row, i], cues[10 + row, i] = found[i], np.float32(4) * (found[i] - at_seeds)
    odds = log_odds(ranks, inside, outside)
    for i in range(len(near)):
        cues[12, i] = np.float32(0.5) * odds[i]


@kernel
def _lead(
    data: WindowData, anchor: np.ndarray, jumps: np.ndarray, noise: np.float32, out: np.ndarray
) -> None:
    """From 1 where paths from the seeds cross fewer edges, to -1 where those from outside do."""
    links = links_of(data.shape)
    costs, outer = np.empty(jumps.shape, np.float32), np.empty(len(out), np.bool_)
    for axis in range(3):
        plain = np.float32(0.06 * data.spacing[axis])
        for i in range(len(out)):
            edge = max(jumps[axis, i] / noise - np.float32(0.7), _ZERO)
            costs[axis, i] = plain + edge if links[axis, i] else FAR
    for i in range(len(out)):
        outer[i] = (data.rivals[i] | data.ground[i] | data.rim[i]) & ~data.barred[i]
    there = geodesic(anchor, costs, data.shape)
    back = geodesic(outer, costs, data.shape)
    for i in range(len(out)):
        out[i] = np.float32(1.5) * (back[i] - there[i]) / (back[i] + there[i] + _ONE)


@kernel
def _anchor(data: WindowData, guide: np.ndarray) -> np.ndarray:
    """The blocks that show how the object looks: its seeds, or else the top of `guide`."""
    if data.own.any():
        return data.own
    anchor, least = np.empty(len(guide), np.bool_), guide.max() - np.float32(0.3)
    for i in range(len(guide)):
        anchor[i] = guide[i] >= least
    return anchor


@kernel
def _correction(data: WindowData, smooth: np.ndarray, before: np.ndarray, out: np.ndarray) -> None:
    """Nearness to the missed seeds, the same in units of their depth, and the odds of their looks.

    All three are positive where the object is to gain and negative where it is to lose.
    """
    size = len(before)
    marks, right = np.empty(size, np.bool_), np.empty(size, np.bool_)
    weights = np.empty((2, size), np.float32)
    for adding in (True, False):
        for i in range(size):
            marks[i] = data.missed[i] and data.own[i] == adding
            right[i] = (before[i] > 0) == adding
        if not marks.any():
            continue
        away = distance(marks, data.shape, data.spacing)
        depths, depth = distance(right, data.shape, data.spacing), _ONE
        for i in range(size):
            if marks[i]:
                depth = max(depth, min(depths[i], np.float32(100)))
        sign = _ONE if adding else -_ONE
        for i in range(size):
            share = _ONE / (_ONE + (away[i] / depth) ** 2)
            out[0, i] += sign * np.float32(6) / (np.float32(3) + away[i])
            out[1, i] += sign * np.float32(2) * share
            weights[0, i] = _ZERO if right[i] else share**6
            weights[1, i] = share if right[i] else np.float32(0.2) * share * (_ONE - share)
        odds = log_odds(smooth, weights[0], weights[1])
        for i in range(size):
            out[2, i] += sign * (np.float32(0.3) * odds[i] + np.float32(0.5))


@kernel
def cues_of(data: WindowData, before: np.ndarray, boxed: np.ndarray) -> np.ndarray:
    """(COUNT, blocks). `before` is the object so far, from -1 to 1, or 0 throughout."""
    size = len(before)
    cues = np.zeros((COUNT, size), np.float32)
    known = before.any()
    haze = blur(before, data.shape, 2.5, data.spacing) if known else np.ones(size, np.float32)
    anchor = _anchor(data, haze if known else boxed)
    _nearness(anchor, data, cues[5])
    _nearness(data.rivals, data, cues[6])
    _nearness(data.ground, data, cues[7])
    weights = np.empty((4, size), np.float32)
    near, round_about, inside, outside = weights[0], weights[1], weights[2], weights[3]
    for i in range(size):
        close = cues[5, i] / np.float32(2)
        round_about[i] = close**4 + np.float32(30 / size)
        near[i] = max(close - np.float32(0.55), _ZERO)
        inside[i] = near[i] + max(before[i], _ZERO)
        outside[i] = _ZERO if data.barred[i] or before[i] > 0 else _ONE
        cues[7, i] = -_ONE if data.barred[i] else cues[7, i]
        cues[8, i], cues[9, i] = before[i], boxed[i]

    smooth = blur_rows(data.rows, data.shape, 0.6, data.spacing)
    jumps, odds = jumps_of(smooth, data.shape), log_odds(smooth, inside, outside)
    noise, across = np.float32(0.003), 0 if data.shape[0] == 1 else data.spacing.argmax()
    for axis in range(3):  # within the slices
        noise += np.float32(0.5 * (axis != across)) * _mean(jumps[axis], round_about)
    _values(data.rows, near, noise, cues)
    for i in range(size):
        cues[3, i] = np.float32(0.4) * odds[i]
    _lead(data, anchor, jumps, noise, cues[4])
    _locally(data, weights, haze, cues)
    if not data.own.any():
        cues[5].fill(0)
    _correction(data, smooth, before, cues[13:])
    return cues
