"""Small filters on windows.

A window is a flat float32 array with a 3D `shape`; a 2D window is one slice. A link joins a cell
to the next one along an axis, so values on links are (3, cells). The last cell of a row has no
link: its cost there is infinite and its weight is 0.
"""

import numpy as np

from ..kernel import kernel

Shape = tuple[int, int, int]
FAR = np.float32(1e6)

# The lines along which `enclosure` looks. Those of a slice come first.
_LINES = np.array(
    [(0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, -1),
     (1, 0, 0), (1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1)]
)  # fmt: skip


@kernel
def strides_of(shape: Shape) -> Shape:
    return shape[1] * shape[2], shape[2], 1


@kernel
def _rotated(rows: np.ndarray) -> np.ndarray:
    """The first axis moved last. After three of these, each axis has had long rows to work on."""
    count, length = rows.shape
    result = np.empty((length, count), np.float32)
    for b in range(length):
        for i in range(count):
            result[b, i] = rows[i, b]
    return result.reshape(rows.size)


@kernel
def blur(values: np.ndarray, shape: Shape, sigma: float, spacing: np.ndarray) -> np.ndarray:
    """A Gaussian filter that repeats the border's cells."""
    for axis in range(3):
        size, width = shape[axis], sigma / spacing[axis]
        if size == 1:
            continue
        reach = int(2.5 * width + 0.5)
        rows = values.reshape(size, -1)
        result = np.zeros(rows.shape, np.float32)
        bell, taps = np.empty(2 * reach + 1), np.empty(size, np.float32)
        total = 0.0
        for k in range(-reach, reach + 1):
            bell[k] = np.exp(-0.5 * (k / max(width, 1e-3)) ** 2)
            total += bell[k]
        for i in range(size):
            taps.fill(0)
            for k in range(-reach, reach + 1):
                taps[min(max(i + k, 0), size - 1)] += bell[k] / total
            for source in range(max(i - reach, 0), min(i + reach + 1, size)):
                tap = taps[source]
                for b in range(rows.shape[1]):
                    result[i, b] += tap * rows[source, b]
        values = _rotated(result)
    return values


@kernel
def distance(sources: np.ndarray, shape: Shape, spacing: np.ndarray) -> np.ndarray:
    """The Euclidean distance from the cells where `sources` is set."""
    squares = np.empty(len(sources), np.float32)
    for i in range(len(sources)):
        squares[i] = 0 if sources[i] else FAR
    for axis in range(3):
        rows = squares.reshape(shape[axis], -1)
        result = rows.copy()
        for source in range(shape[axis]):
            reached = False
            for b in range(rows.shape[1]):
                reached |= rows[source, b] < FAR
            for i in range(shape[axis] if reached else 0):
                gap = np.float32(((i - source) * spacing[axis]) ** 2)
                for b in range(rows.shape[1]):
                    result[i, b] = min(result[i, b], rows[source, b] + gap)
        squares = _rotated(result)
    for i in range(len(sources)):
        squares[i] = np.sqrt(squares[i])
    return squares


@kernel
def geodesic(sources: np.ndarray, costs: np.ndarray, shape: Shape, summed: bool) -> np.ndarray:
    """The cost of the cheapest path from `sources`, by four raster sweeps.

    A path costs the sum of its links if `summed`, and else its dearest link.
    """
    size, width = len(sources), shape[2]
    result = np.empty(size, np.float32)
    for i in range(size):
        result[i] = 0 if sources[i] else FAR
    for sweep in range(4):
        for count in range(size // width):
            first = count * width if sweep % 2 == 0 else size - (count + 1) * width
            row = result[first : first + width]
            for axis in range(2):
                stride = strides_of(shape)[axis]
                other = first - stride if sweep % 2 == 0 else first + stride
                if 0 <= other < size:
                    near, cost = result[other:], costs[axis, min(first, other) :]
                    for x in range(width):
                        row[x] = min(row[x], near[x] + cost[x] if summed else max(near[x], cost[x]))
            cost, best = costs[2, first:], row[0]
            for x in range(width - 1):
                row[x + 1] = best = min(
                    row[x + 1], best + cost[x] if summed else max(best, cost[x])
                )
            for back in range(width - 1):
                at = np.uint64(width - 2 - back)
                row[at] = best = min(row[at], best + cost[at] if summed else max(best, cost[at]))
    return result


@kernel
def lines_of(shape: Shape) -> np.ndarray:
    return _LINES[: 4 if shape[0] == 1 else len(_LINES)]


@kernel
def enclosure(mask: np.ndarray, shape: Shape) -> np.ndarray:
    """The share of straight lines through each cell that meet `mask` on both sides."""
    depth, height, width = shape
    plane = (height + 1) * (width + 1)
    size = (depth + 2) * plane if depth > 1 else plane + 2 * (width + 2)
    first = plane + width + 2 if depth > 1 else width + 2
    size += first
    # Bit 0 is the mask and bit 1 the window, so that no line runs on through the margin.
    padded, count = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    ahead, behind = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    for row in range(depth * height):
        at = first + row // height * plane + row % height * (width + 1)
        for x in range(width):
            padded[at + x] = 2 + (mask[row * width + x] > 0.5)
    lines = lines_of(shape)
    for line in lines:
        step = np.uint64(line[0] * plane + line[1] * (width + 1) + line[2])
        for i in range(step, np.uint64(size)):
            back = np.uint64(size - 1) - i
            ahead[i] = (padded[i] | ahead[i - step]) & (padded[i] >> 1)
            behind[back] = (padded[back] | behind[back + step]) & (padded[back] >> 1)
        for j in range(size):
            count[j] += ahead[j] & behind[j]
    result = np.empty(len(mask), np.float32)
    for row in range(depth * height):
        at = first + row // height * plane + row % height * (width + 1)
        for x in range(width):
            result[row * width + x] = count[at + x] / len(lines)
    return result


@kernel
def relaxed_cut(
    gain: np.ndarray,
    costs: np.ndarray,
    shape: Shape,
    inside: np.ndarray,
    flow: np.ndarray,
    steps: int,
) -> None:
    """Move `inside` (0..1) towards the maximum of `sum(gain * inside)` less the links it cuts.

    `costs[0]` is paid where `inside` rises along a link and `costs[1]` where it falls. These are
    Chambolle and Pock's primal-dual steps; `flow` (3, cells) is the dual, and carries over.
    """
    size, first = len(gain), 1 if shape[0] == 1 else 0
    typical = np.float32(1e-3)
    for i in range(size):
        typical += costs[0, 2, i] / size
    rate = np.float32(0.25 / (3 - first) / typical)
    ahead, pull = inside.copy(), np.empty(size, np.float32)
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


@kernel
def connected(
    values: np.ndarray, sources: np.ndarray, links: np.ndarray, shape: Shape
) -> np.ndarray:
    """1 on `sources` and on the cells above 0.5 that `links` join to them; 0 elsewhere."""
    result = np.zeros(len(values), np.float32)
    stack, count = np.empty(len(values), np.int64), 0
    for i in range(len(values)):
        if sources[i]:
            result[i], stack[count] = 1, i
            count += 1
    strides = strides_of(shape)
    while count:
        count -= 1
        i = stack[count]
        for axis in range(3):
            for j in (i - strides[axis], i + strides[axis]):
                if j >= 0 and links[axis, min(i, j)] and values[j] > 0.5 and not result[j]:
                    result[j], stack[count] = 1, j
                    count += 1
    return result
