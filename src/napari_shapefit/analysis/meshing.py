"""Smooth outlines and watertight surfaces of labelled objects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from skimage import measure

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Fit, Model

_SLAB = 2**18  # voxels
_MARGIN = 4  # voxels that the smoothing reaches


class Mesh(NamedTuple):
    """Triangles that run anticlockwise seen from outside, if the axes are taken as x, y, z."""

    vertices: np.ndarray  # (n, 3)
    faces: np.ndarray  # (m, 3) indices of vertices


class Object(NamedTuple):
    """One object: its voxels in the box round them, and the model that drew them, if any."""

    label: int
    box: Box
    mask: np.ndarray
    model: Model | None

    def level_set(self) -> np.ndarray:
        """A smooth function on the box and one voxel round it, positive on exactly the mask."""
        inside = np.pad(self.mask, _MARGIN)
        once = ndi.gaussian_filter(np.where(inside, 1, -1).astype(np.float32), 1.2, radius=3)
        # A Gaussian shrinks curved parts. In this difference of two, the shrinking cancels.
        smooth = (2**0.5 * once - ndi.gaussian_filter(once, 1.2, radius=3)) / (2**0.5 - 1)
        crop = (slice(_MARGIN - 1, 1 - _MARGIN),) * inside.ndim
        inside, size = inside[crop], abs(smooth[crop])
        if self.model is not None:
            box = boxes.between(boxes.low(self.box) - 1, boxes.high(self.box) + 1)
            size = _blended(self.model.implicit(self.label, box), size, inside)
        # Only sizes come from the smooth functions, so thin parts and hand-painted voxels stay.
        # Outside weighs a little more, which keeps touching objects from sharing vertices.
        return np.maximum(size, 0.02) * np.where(inside, 1, -1.01).astype(np.float32)

    def mesh(self) -> Mesh:
        vertices, faces = _zero_level(self.level_set())
        return Mesh(vertices + (boxes.low(self.box) - 1), faces)

    def outlines(self) -> list[np.ndarray]:
        lines = measure.find_contours(self.level_set(), 0, fully_connected="high")
        return [line + (boxes.low(self.box) - 1) for line in lines]


def objects_in(labels: Fit | ArrayLike) -> Iterator[Object]:
    """The objects in a fit or a mask, by rising label."""
    fit = labels if isinstance(labels, Fit) else Fit.from_labels(np.asarray(labels))
    return (Object(label, *own, fit.model) for label, own in fit.patch.masks().items())


def surfaces(labels: Fit | ArrayLike) -> dict[int, Mesh]:
    """Make a watertight surface round each object in 3D.

    It follows a fit's implicit function between the voxels. For a plain mask, and wherever a fit
    was corrected by hand, it is smoothed instead. It always encloses exactly the object's voxels.

    Parameters
    ----------
    labels : Fit or array
        A fit or a mask in 3D.

    Returns
    -------
    dict of int to Mesh
        By label: `vertices` (n, 3) in voxel coordinates, and `faces` (m, 3) that index them.
    """
    if len(np.shape(labels)) != 3:
        raise InputError("surfaces need a 3D mask; a 2D one has outlines")
    return {obj.label: obj.mesh() for obj in objects_in(labels)}


def outlines(labels: Fit | ArrayLike) -> dict[int, list[np.ndarray]]:
    """Make smooth closed lines round each object in 2D, as `surfaces` does in 3D.

    Parameters
    ----------
    labels : Fit or array
        A fit or a mask in 2D.

    Returns
    -------
    dict of int to list of (n, 2) array
        By label, a line in voxel coordinates for each piece and each hole.
    """
    if len(np.shape(labels)) != 2:
        raise InputError("outlines need a 2D mask; a 3D one has surfaces")
    return {obj.label: obj.outlines() for obj in objects_in(labels)}


def _zero_level(values: np.ndarray) -> Mesh:
    """Marching cubes in slabs, since it holds the GIL and would stall a window."""
    step, count = max(_SLAB // values[0].size, 1), 0
    points, triangles = [], []
    for start in range(0, len(values) - 1, step):
        if (slab := values[start : start + step + 1]).max() > 0:
            # Lorensen's table never pinches an edge between four triangles, as Lewiner's can.
            vertices, faces, *_ = measure.marching_cubes(
                slab, 0, gradient_direction="ascent", method="lorensen"
            )
            points.append(vertices + np.array([start, 0, 0]))
            triangles.append(faces + count)
            count += len(vertices)
    # A vertex lies within an edge of the grid, by which those that two slabs share are known.
    joined = np.concatenate(points)
    doubled = (np.floor(joined) + np.ceil(joined)).astype(int)
    edges = np.ravel_multi_index(tuple(doubled.T), tuple(2 * np.array(values.shape)))
    _, first, places = np.unique(edges, return_index=True, return_inverse=True)
    return Mesh(joined[first], places[np.concatenate(triangles)])


def _blended(implicit: np.ndarray, smoothed: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The size of `implicit` where it describes the voxels, and `smoothed` near where not."""
    rim = ndi.minimum_filter(inside, 3) != ndi.maximum_filter(inside, 3)
    edited = ndi.maximum_filter((implicit > 0) != inside, 3)
    trusted = rim & ~edited
    typical = np.median(abs(implicit[trusted])) if trusted.any() else 0
    if not 0 < typical < np.inf:
        return smoothed
    scaled = np.minimum(abs(implicit) * (np.median(smoothed[trusted]) / typical), 4)
    return np.where(edited, smoothed, scaled)
