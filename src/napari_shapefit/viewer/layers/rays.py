"""The depth of a click in 3D display."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from scipy import ndimage

from ...core import boxes
from ...core.seeds import nearest_voxels
from ...editing.arrays.frames import Frame
from ...editing.arrays.sparse import SparseLabels
from ...editing.editor import Editor
from . import geometry
from .image import ImageLink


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


def clicked(viewer: ViewerModel, editor: Editor, position: Any, direction: Any) -> np.ndarray:
    """The point of the labels that a click means. napari's own has no depth."""
    labels = editor.display.layer
    if viewer.dims.ndisplay == 3 and len(ray := through(viewer, labels, position, direction)):
        return _depth(editor, ray).astype(float)
    return geometry.to_data(viewer, labels, position)


def _depth(editor: Editor, ray: np.ndarray) -> np.ndarray:
    """The voxel that a click means: for "not this", in the nearest part of the current object."""
    link, own = editor.display, editor.display.state.labels_of(editor.frame, editor.number)
    if not editor.inside and (hit := np.isin(link.state.labels.at(ray), own)).any():
        return ray[_middle(hit, int(hit.argmax()))]
    return _on_image(link.image, Frame.through(ray[0], link.shown_axes), ray)


def _on_image(link: ImageLink, frame: Frame, ray: np.ndarray) -> np.ndarray:
    """The middle of what the rendering shows along the ray: the brightest, or darkest, stretch."""
    if (image := link.layer) is None:
        return ray[len(ray) // 2]
    data = image.data[-1] if image.multiscale else image.data  # the level that 3D display shows
    shown = replace(link.document.snapshot.image, data=data)
    view = next(iter(shown.views(link.grid, frame).values()))
    voxels = ray[:, frame.axes] * view.shape // np.take(link.grid.shape, frame.axes)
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
    if isinstance(data, SparseLabels):
        return data[tuple(ray.T)]
    return np.asarray(data[box])[tuple((ray - boxes.low(box)).T)]
