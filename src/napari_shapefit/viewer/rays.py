"""The depth of a click in 3D display."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from scipy import ndimage

from ..core import boxes
from ..core.seeds import nearest_voxels
from ..editing.frames import Frame, View
from . import geometry
from .axes import Axes
from .chunked import Chunked


def through(viewer: ViewerModel, labels: Labels, position: Any, direction: Any) -> np.ndarray:
    """The voxels under the mouse, from front to back; in 2D display there is at most one."""
    points = geometry.to_data(viewer, labels, position)[None]
    if viewer.dims.ndisplay == 3 and labels.ndim > 2 and direction is not None:
        step = geometry.to_data(viewer, labels, np.add(position, direction)) - points[0]
        axis = np.abs(step).argmax()
        depths = (np.arange(geometry.shape_of(labels)[axis]) - points[0, axis]) / step[axis]
        points = points + np.sort(depths)[:, None] * step
    voxels = nearest_voxels(points)
    return voxels[boxes.contains(boxes.whole(geometry.shape_of(labels)), voxels)]


def _middle(hit: np.ndarray, at: int) -> int:
    """The middle of the run of true values that holds `at`."""
    runs = ndimage.label(hit)[0]
    return int(np.flatnonzero(runs == runs[at]).mean())


def on_object(labels: Labels, ray: np.ndarray, own: Sequence[int]) -> np.ndarray | None:
    """The middle of the nearest part of an object that the ray crosses."""
    hit = np.isin(values(labels, ray), own)
    return ray[_middle(hit, int(hit.argmax()))] if hit.any() else None


def on_image(axes: Axes, frame: Frame, ray: np.ndarray) -> np.ndarray:
    """The middle of what the rendering shows along the ray: the brightest, or darkest, stretch."""
    image = axes.image
    data = image.data[-1] if image.multiscale else image.data  # the level that 3D display shows
    view: View = next(iter(axes.views(image, frame, data).values()))
    voxels = ray[:, frame.axes] * view.shape // np.take(axes.shape, frame.axes)
    box = boxes.around(voxels)
    values = np.nan_to_num(view[box][tuple((voxels - boxes.low(box)).T)].astype(float))
    values = ndimage.uniform_filter1d(-values if image.rendering == "minip" else values, 3)
    # Halfway twice: the first step only tells the body from the air round it.
    body = values[values >= (values.max() + values.min()) / 2]
    return ray[_middle(values >= (body.max() + body.min()) / 2, int(values.argmax()))]


def values(layer: Labels, ray: np.ndarray) -> np.ndarray:
    """The labels along a ray, of a layer that may be lazy."""
    if not len(ray):
        return np.empty(0, int)
    data, box = geometry.data_of(layer), boxes.around(ray)
    if isinstance(data, Chunked):
        return data[tuple(ray.T)]
    return np.asarray(data[box])[tuple((ray - boxes.low(box)).T)]
