"""What the user draws or places before a fit: boxes, and a template's first position."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Shapes

from ..core import boxes
from ..core.boxes import Box
from ..editing.frames import Frame
from ..template.template import Template
from . import geometry, handles, roles


def box_layer(viewer: ViewerModel, labels: Labels) -> Shapes:
    """The layer of rectangles, which is added if there is none."""
    if (layer := roles.find(viewer, roles.BOX)) is not None:
        return layer
    look = {"face_color": "transparent", "edge_color": "cyan", "opacity": 1}
    width = max(labels.data.shape[-2:]) / 400
    where = geometry.for_tools(viewer, labels)
    shapes = Shapes(ndim=labels.ndim, edge_width=width, **look, **where)
    return roles.add(viewer, roles.BOX, shapes)


def rectangles(viewer: ViewerModel, labels: Labels) -> np.ndarray:
    """The low and high corner of each box in the labels' coordinates, shape (n, 2, ndim)."""
    layer, found = roles.find(viewer, roles.BOX), []
    for shape in [] if layer is None else layer.data:
        corners = geometry.apply(geometry.between(layer, labels), shape)
        found.append([corners.min(0), corners.max(0)])
    return np.reshape(found, (-1, 2, labels.ndim))


def draw_rectangles(viewer: ViewerModel, labels: Labels, corners: np.ndarray) -> None:
    for low, high in corners:
        first = np.arange(len(low)) == np.argmax(high - low > 1e-6)
        four = [low, np.where(first, high, low), high, np.where(first, low, high)]
        box_layer(viewer, labels).add_rectangles(np.array(four))


def confines(viewer: ViewerModel, labels: Labels, frame: Frame) -> list[Box]:
    """Each rectangle of `frame` as a box, which reaches through every slice."""
    shape, found = np.take(labels.data.shape, frame.axes), []
    corners = rectangles(viewer, labels)
    for low, high in corners[frame.holds(corners[:, 0].round())][..., frame.axes]:
        flat = high - low < 1e-6
        box = boxes.between(np.where(flat, 0, np.ceil(low)), np.where(flat, shape, high // 1 + 1))
        if (~flat).sum() >= 2:
            found.append(boxes.intersection(box, boxes.whole(shape.tolist())))
    return found


def place(
    viewer: ViewerModel, labels: Labels, frame: Frame, template: Template, pose: np.ndarray
) -> Labels:
    """Show a template at `pose`, ready to be dragged, turned and scaled."""
    kept = [*frame.axes, len(frame)]
    to_labels = np.eye(len(frame) + 1)
    to_labels[:-1, -1] = [at or 0 for at in frame]
    to_labels[np.ix_(kept, kept)] = pose
    fixed = [axis for axis, at in enumerate(frame) if at is not None]
    data = np.expand_dims(template.shape_at(), fixed)
    where = geometry.placement(labels, to_labels, viewer.dims.units)
    layer = Labels(data, opacity=0.6, colormap=labels.colormap, **where)
    viewer.layers.selection.active = roles.add(viewer, roles.PLACEMENT, layer)
    handles.offer(viewer, layer, frame.axes)
    return layer


def pose(viewer: ViewerModel, labels: Labels, frame: Frame) -> np.ndarray | None:
    """Where the user has put the template, if it is being placed."""
    layer, kept = roles.find(viewer, roles.PLACEMENT), [*frame.axes, len(frame)]
    return None if layer is None else geometry.between(layer, labels)[np.ix_(kept, kept)]
