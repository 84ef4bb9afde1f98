"""Small filters on windows.

A window is a flat float32 array with a 3D `shape`; a 2D window is one slice. A link joins a block
to the next one along an axis, so values on links are (3, blocks). The last block of a row has no
link: its cost there is infinite and its weight is 0.
"""

import numpy as np

from ..core.kernel import kernel

type Shape = tuple[int, int, int]
FAR = np.float32(1e6)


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
    """A Gaussian filter that repeats the border's blocks."""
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
def blur_rows(rows: np.ndarray, shape: Shape, sigma: float, spacing: np.ndarray) -> np.ndarray:
    result = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        smooth = blur(rows[row], shape, sigma, spacing)
        for i in range(len(smooth)):
            result[row, i] = smooth[i]
    return result


@kernel
def distance(sources: np.ndarray, shape: Shape, spacing: np.ndarray) -> np.ndarray:
    """The Euclidean distance from the blocks where `sources` is set.

    Along each axis, it takes the lower envelope of parabolas (Felzenszwalb and Huttenlocher 2012).
    """
    squares = np.empty(len(sources), np.float32)
    for i in range(len(sources)):
        squares[i] = 0 if sources[i] else FAR
    for axis in range(3):
        size, unit = shape[axis], spacing[axis] ** 2
        if size == 1:
            continue
        rows = squares.reshape(size, -1)
        result = np.empty((rows.shape[1], size), np.float32)  # the next axis comes first
        places, heights, starts = np.empty(size, np.int64), np.empty(size), np.empty(size + 1)
        for b in range(len(result)):
            count = 0
            for i in range(size):
                if rows[i, b] < FAR:
                    height, start = rows[i, b] + unit * i * i, -1e30
                    while count:
                        start = (height - heights[count - 1]) / (2 * unit * (i - places[count - 1]))
                        if start > starts[count - 1]:
                            break
                        count, start = count - 1, -1e30
                    places[count], heights[count], starts[count] = i, height, start
                    count += 1
            k, starts[count] = 0, 1e30
            if not count:
                result[b].fill(FAR)
            for i in range(size if count else 0):
                while starts[k + 1] < i:
                    k += 1
                result[b, i] = rows[places[k], b] + unit * (i - places[k]) ** 2
        squares = result.reshape(rows.size)
    for i in range(len(sources)):
        squares[i] = np.sqrt(squares[i])
    return squares


def signed_distances(regions: np.ndarray, count: int, spacing: np.ndarray) -> np.ndarray:
    """For each of `count` regions of an array, the distance to its surface: positive inside."""
    far = float(np.linalg.norm(regions.shape * spacing))
    grid = (1, *regions.shape)[-3:], np.array([1, *spacing / far])[-3:]
    result = np.empty((count, *regions.shape), np.float32)
    for index in range(count):  # first the distance to each region
        away = distance((regions == index).ravel(), *grid).reshape(regions.shape)
        result[index] = far * np.minimum(away, 1)
    own = result == 0
    depth = np.where(own, np.inf, result).min(0)
    half = np.float32(spacing.min() / 2)
    return np.where(own, depth - half, half - result)


@kernel
def links_of(shape: Shape) -> np.ndarray:
    """Which links exist."""
    size = shape[0] * shape[1] * shape[2]
    links = np.ones((3, size), np.bool_)
    for axis in range(3):
        stride = strides_of(shape)[axis]
        for end in range(stride * shape[axis], size + 1, stride * shape[axis]):
            for i in range(end - stride, end):
                links[axis, i] = False
    return links


@kernel
def jumps_of(rows: np.ndarray, shape: Shape) -> np.ndarray:
    """The length of the change of `rows` (features, blocks) along each link."""
    size, links = rows.shape[1], links_of(shape)
    jumps = np.zeros((3, size), np.float32)
    for axis in range(3):
        stride, link, jump = strides_of(shape)[axis], links[axis], jumps[axis]
        for feature in range(len(rows)):
            here, there = rows[feature], rows[feature, stride:]
            for i in range(size - stride):
                jump[i] += (there[i] - here[i]) ** 2
        for i in range(size):
            jump[i] = np.sqrt(jump[i]) * link[i]
    return jumps


def outline_contrast(rows: np.ndarray, mask: np.ndarray, shape: Shape) -> float:
    """The median jump of `rows` across the outline of `mask`, over that inside it."""
    jumps = jumps_of(blur_rows(rows, shape, 0.7, np.ones(3)), shape)
    outline = jumps_of(mask.astype(np.float32)[None], shape) > 0
    inner = links_of(shape) & mask & ~outline
    if not (outline.any() and inner.any()):
        return 0.0
    return float(np.median(jumps[outline]) / (np.median(jumps[inner]) + 1e-4))


@kernel
def geodesic(sources: np.ndarray, costs: np.ndarray, shape: Shape) -> np.ndarray:
    """The cost of the cheapest path from `sources`, by four raster sweeps."""
    size, width = len(sources), shape[2]
    result = np.empty(size, np.float32)
    for i in range(size):
        result[i] = 0 if sources[i] else FAR
    for sweep in range(4):
        for count in range(size // width):
            first = count * width if sweep % 2 == 0 else size - (count + 1) * width
            for axis in range(2):
                stride = strides_of(shape)[axis]
                other = first - stride if sweep % 2 == 0 else first + stride
                if 0 <= other < size:
                    here, near, link = (
                        np.uint64(first),
                        np.uint64(other),
                        np.uint64(min(first, other)),
                    )
                    for x in range(np.uint64(width)):
                        path = result[near + x] + costs[axis, link + x]
                        result[here + x] = min(result[here + x], path)
            # Along the row both ways at once, as each step must wait for the one before.
            ahead, behind = result[first], result[first + width - 1]
            for x in range(width - 1):
                on, back = np.uint64(first + x + 1), np.uint64(first + width - 2 - x)
                result[on] = ahead = min(result[on], ahead + costs[2, np.uint64(first + x)])
                result[back] = behind = min(result[back], behind + costs[2, back])
    return result


@kernel
def connected(values: np.ndarray, sources: np.ndarray, shape: Shape) -> np.ndarray:
    """The `sources`, and the blocks above 0.5 that are joined to them by faces."""
    result, links = sources.copy(), links_of(shape)
    stack, count = np.empty(len(values), np.int64), 0
    for i in range(len(values)):
        if sources[i]:
            stack[count] = i
            count += 1
    strides = strides_of(shape)
    while count:
        count -= 1
        i = stack[count]
        for axis in range(3):
            for j in (i - strides[axis], i + strides[axis]):
                if j >= 0 and links[axis, min(i, j)] and values[j] > 0.5 and not result[j]:
                    result[j], stack[count] = True, j
                    count += 1
    return result
