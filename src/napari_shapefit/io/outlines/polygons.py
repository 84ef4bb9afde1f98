"""Objects as polygons along their pixels' edges, which other programs fill to the same pixels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from skimage.measure import find_contours

from ...core import boxes
from ..geometry import Geometry
from ..layering import extents


class Outline(NamedTuple):
    """One label in one plane. `frame` and `slice` count from 0, and are None without that axis.

    Each polygon is a list of rings, the outer one first and then its holes. A ring has corners
    (x, y), where the first pixel spans 0 to 1, and does not repeat its first.
    """

    label: int
    frame: int | None
    slice: int | None
    polygons: list[list[np.ndarray]]


def outlines_in(layers: Sequence[np.ndarray], geometry: Geometry) -> Iterator[Outline]:
    for layer in layers:
        for label, box in extents(layer).items():
            mask, corner = layer[box] == label, boxes.low(box)
            for index in np.ndindex(mask.shape[:-2]):
                if mask[index].any():
                    at = (corner[:-2] + index).astype(int).tolist()
                    frame = None if geometry.frames is None else at[0]
                    plane = at[-1] if geometry.ndim == 3 else None
                    yield Outline(label, frame, plane, _polygons(mask[index], corner[-2:]))


def _polygons(mask: np.ndarray, corner: np.ndarray) -> list[list[np.ndarray]]:
    pieces, polygons = ndi.label(mask)[0], []
    for n, box in enumerate(ndi.find_objects(pieces), 1):
        rings: list[np.ndarray] = []
        for line in find_contours(np.pad(pieces[box] == n, 1), 0.5, fully_connected="low"):
            # Each step of marching squares passes one corner of a pixel.
            corners = np.floor((line[1:] + line[:-1]) / 2).astype(int) + corner + boxes.low(box)
            rings += _simple(corners[:, ::-1])
        rings.sort(key=lambda ring: -abs(_area(ring)))
        polygons.append([it if (_area(it) > 0) == (it is rings[0]) else it[::-1] for it in rings])
    return polygons


def _simple(corners: np.ndarray) -> Iterator[np.ndarray]:
    """The ring cut wherever it touches itself, without the points along its straight sides."""
    path: dict[tuple[int, ...], None] = {}
    for point in map(tuple, [*corners.tolist(), corners[0].tolist()]):
        if point in path:
            loop = [path.popitem()[0]]
            while loop[-1] != point:
                loop.append(path.popitem()[0])
            ring = np.array(loop)
            yield ring[(np.roll(ring, 1, 0) != np.roll(ring, -1, 0)).all(1)]
        path[point] = None


def _area(ring: np.ndarray) -> float:
    x, y = ring.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
