"""The planes through a volume as they lie on a screen, and what is drawn in one."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from skimage.draw import line_nd, polygon2mask

from ..core import boxes
from ..core.fit import Patch
from .grid import Grid

# By the patient's axis (left, back, up) that a plane cuts: its name, then down and right.
_RADIOLOGICAL = (
    ("Sagittal", (0, 0, -1), (0, 1, 0)),
    ("Coronal", (0, 0, -1), (1, 0, 0)),
    ("Axial", (0, 1, 0), (1, 0, 0)),
)
_LETTERS = "RL", "AP", "IS"


class Plane(NamedTuple):
    """`axes` are those of the labels that run down and right, backwards where `signs` has -1."""

    name: str
    across: int
    axes: tuple[int, int]
    signs: tuple[int, int]


def planes(grid: Grid) -> list[Plane]:
    """One across each spatial axis of a volume. Those of a scan are as radiologists read them."""
    if len(spatial := grid.spatial) != 3:
        return []
    if not grid.geometry.patient:
        z, y, x = spatial
        plain = ("XY", z, (y, x)), ("XZ", y, (z, x)), ("YZ", x, (z, y))
        return [Plane(*it, (1, 1)) for it in plain]
    directions, found = _directions(grid), []
    nearest = max(permutations(range(3)), key=lambda it: abs(directions[range(3), it]).sum())
    for axis, cut in zip(spatial, nearest, strict=True):
        name, *screen = _RADIOLOGICAL[cut]
        down, right = (nearest.index(int(np.flatnonzero(it)[0])) for it in screen)
        signs = [
            1 if directions[n] @ it > 0 else -1 for n, it in zip((down, right), screen, strict=True)
        ]
        found.append(Plane(name, axis, (spatial[down], spatial[right]), (signs[0], signs[1])))
    return found


def side_letter(grid: Grid, step: np.ndarray) -> str:
    """Towards which side of the patient a step in the labels' voxels leads; none for no scan."""
    if not grid.geometry.patient:
        return ""
    way = (step[list(grid.spatial)] * grid.geometry.spacing) @ _directions(grid)
    axis = int(np.abs(way).argmax())
    return _LETTERS[axis][int(way[axis] > 0)]


def edges(mask: Patch) -> np.ndarray:
    """The sides of pixels that part a 2D mask from the rest, shape (n, 2 ends, 2)."""
    padded, found = np.pad(mask.labels > 0, 1), []
    for axis in (0, 1):
        along = np.eye(2)[1 - axis]
        starts = np.argwhere(np.diff(padded, axis=axis)) - along - 0.5 + boxes.low(mask.box)
        found.append(np.stack([starts, starts + along], 1))
    return np.concatenate(found)


def under_brush(
    grid: Grid, axes: tuple[int, ...], size: float, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """The voxels that a round brush passes in a plane. `size` is in the smaller of their sides."""
    sides = np.array([grid.geometry.spacing[grid.spatial.index(axis)] for axis in axes])
    disc = np.zeros((len(flat := disc_offsets(size, sides)), len(start)), int)
    disc[:, axes] = flat
    path = np.column_stack(line_nd(start, end, endpoint=True)) if (start != end).any() else [start]
    voxels = np.unique((np.round(path).astype(int)[:, None] + disc).reshape(-1, len(start)), axis=0)
    return voxels[boxes.contains(boxes.whole(grid.shape), voxels)]


def inside_loop(grid: Grid, axes: tuple[int, ...], loop: np.ndarray) -> np.ndarray:
    """The voxels that a line through the points `loop` encloses in a plane, once it is closed."""
    flat, plane = loop[:, axes], boxes.whole([grid.shape[axis] for axis in axes])
    box = boxes.padded(boxes.around(flat), 1, plane)
    pixels = np.argwhere(polygon2mask(boxes.shape(box), flat - boxes.low(box))) + boxes.low(box)
    voxels = np.tile(np.round(loop[0]).astype(int), (len(pixels), 1))
    voxels[:, axes] = pixels
    return voxels


def disc_offsets(size: float, sides: np.ndarray) -> np.ndarray:
    """From its middle to each voxel under napari's brush."""
    sides, radius = sides / sides.min(), size // 2 + 0.5
    reach = (radius // sides).astype(int)
    steps = np.indices(2 * reach + 1).reshape(len(sides), -1).T - reach
    return steps[((steps * sides) ** 2).sum(1) <= radius**2]


def _directions(grid: Grid) -> np.ndarray:
    """In the patient, of each spatial axis."""
    geometry = grid.geometry
    return (geometry.affine[:3, :3] / geometry.sizes).T[: geometry.ndim][::-1]
