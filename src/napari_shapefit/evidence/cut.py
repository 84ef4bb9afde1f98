"""A minimum cut that moves a mask's surface to the image's edges."""

import numpy as np

from ..core.directions import ball_radius
from ..core.kernel import kernel
from .filters import Shape, blur, strides_of
from .likelihood import log_odds
from .window_data import WindowData

_SHELL = 1.2  # the width of the shell that stands for the outside, in radii
_SLOPE, _ODDS_BIAS, _VETO = 0.68, 0.46, 0.17  # of the gain against the log-odds: see `cut`
_INNER, _OUTER = 0.33, 0.23  # an edge's jump, in mean jumps of the mask plus those of the window
_ODDS_EDGE = 0.24  # how much a change of the gain adds to an edge
_AREA = 0.15  # the cost of surface where there is no edge, per radius
_STIFFNESS = 0.36  # the share of that cost which remains on an edge
_MEMORY = 0.2  # the gain for staying near the mask
_STEPS = 25


def cut(
    data: WindowData, links: np.ndarray, jumps: np.ndarray, mask: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The blocks with the most gain, less the cost of their surface, which is low along edges.

    A block gains `prior`, and more if its value is likelier in `mask` than round it.
    """
    ndim, inside = 2 + (data.shape[0] > 1), mask.astype(np.float32)
    radius = max(ball_radius(float(inside.sum()), ndim), 1.5)
    haze = blur(inside, data.shape, _SHELL * radius, data.spacing)
    shell = (1 - inside) * haze * (1 - haze) ** 2 * ~data.barred
    odds = log_odds(data.rows, inside * haze, shell) + _ODDS_BIAS
    odds = np.tanh(_SLOPE * odds) + _VETO * np.minimum(odds, 0)

    usual = _INNER * (jumps * inside).sum() / (inside.sum() + 1) + _OUTER * jumps.sum() / mask.size
    rise = np.array([np.roll(odds, -stride) for stride in strides_of(data.shape)]) - odds
    plain = 1 / (1 + (jumps / (usual / ndim + 1e-4) + _ODDS_EDGE * abs(rise)) ** 2)
    # An edge at which the odds rise outwards is another object's, and helps less.
    costs = _STIFFNESS + plain + 0.67 * (1 - plain) * np.array([rise < 0, rise > 0])
    costs *= links * (0.3 + _AREA * radius) / data.spacing[:, None]

    gain = odds + prior + _MEMORY * (2 * haze - 1)
    relaxed_cut(gain.astype(np.float32), costs.astype(np.float32), data.shape, inside, _STEPS)
    return inside > 0.5


@kernel
def relaxed_cut(
    gain: np.ndarray, costs: np.ndarray, shape: Shape, inside: np.ndarray, steps: int
) -> None:
    """Move `inside` (0..1) towards the maximum of `sum(gain * inside)` less the links it cuts.

    `costs[0]` is paid where `inside` rises along a link and `costs[1]` where it falls. These are
    Chambolle and Pock's primal-dual steps, and `flow` is the dual.
    """
    size, first = len(gain), 1 if shape[0] == 1 else 0
    typical = np.float32(1e-3)
    for i in range(size):
        typical += costs[0, 2, i] / size
    rate = np.float32(0.25 / (3 - first) / typical)
    ahead, pull = inside.copy(), np.empty(size, np.float32)
    flow = np.zeros((3, size), np.float32)
    for _ in range(steps):
        for i in range(size):
            pull[i] = gain[i]
        for axis in range(first, 3):
            stride = strides_of(shape)[axis]
            rising, falling, through = costs[0, axis], costs[1, axis], flow[axis]
            next_ahead, next_pull = ahead[stride:], pull[stride:]
            for i in range(size - stride):
                wanted = through[i] + typical * (next_ahead[i] - ahead[i])
                through[i] = min(max(wanted, -falling[i]), rising[i])
            for i in range(size - stride):
                pull[i] += through[i]
            for i in range(size - stride):
                next_pull[i] -= through[i]
        for i in range(size):
            value = min(max(inside[i] + rate * pull[i], np.float32(0)), np.float32(1))
            ahead[i] = value + value - inside[i]
            inside[i] = value
