"""Placing a template by hand before it is fitted."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from ...editing.arrays.frames import Frame
from ...template.template import Template
from .. import patches
from . import geometry, roles

_EDGE = 8  # screen pixels inside a template's box that still count as its edge


def place(
    viewer: ViewerModel, labels: Labels, frame: Frame, template: Template, pose: np.ndarray
) -> Labels:
    """Show a template at `pose`, ready to be dragged, turned and scaled."""
    kept = [*frame.axes, len(frame)]
    to_labels = np.eye(len(frame) + 1)
    to_labels[:-1, -1] = [at or 0 for at in frame]
    to_labels[np.ix_(kept, kept)] = pose
    fixed = [axis for axis, at in enumerate(frame) if at is not None]
    data = np.expand_dims(template.shape_at(), tuple(fixed))
    where = geometry.placement(labels, to_labels, viewer.dims.units)
    layer = Labels(data, opacity=0.6, colormap=labels.colormap, **where)
    viewer.layers.selection.active = roles.add(viewer, roles.PLACEMENT, layer)
    patches.replace_transform_drag(layer, partial(_drag, viewer, list(frame.axes)))
    return layer


def pose(layer: Labels, labels: Labels, frame: Frame) -> np.ndarray:
    """Where the user has put the template in `layer`."""
    kept = [*frame.axes, len(frame)]
    return geometry.between(layer, labels)[np.ix_(kept, kept)]


def _drag(viewer: ViewerModel, spatial: list[int], layer: Labels, event: Any) -> Iterator[None]:
    """A drag inside the box moves `layer`. Any other turns it, and scales its `spatial` axes."""
    shown = [axis - viewer.dims.ndim + layer.ndim for axis in viewer.dims.displayed]
    if layer.mode != "transform" or len(shown) != 2 or not set(shown) <= set(spatial):
        return
    first, world = layer.affine.affine_matrix.copy(), geometry.matrix(layer)
    middle = np.subtract(layer.data.shape, 1) / 2
    centre, start = geometry.apply(world, middle), np.array(event.position)[-layer.ndim :]
    pixels = np.linalg.norm(world[:-1, shown], axis=0) * viewer.scene.camera.zoom  # per voxel
    half = (middle[shown] + 0.5) * pixels
    offset = np.abs(layer.world_to_data(start) - middle)[shown] * pixels
    inside = (offset < half - np.minimum(_EDGE, half / 2)).all()
    yield
    while event.type == "mouse_move":
        here, change = np.array(event.position)[-layer.ndim :], np.eye(layer.ndim + 1)
        if inside:
            change[shown, -1] = (here - start)[shown]
        else:
            ratio = complex(*(here - centre)[shown]) / complex(*(start - centre)[shown])
            ratio = ratio if abs(ratio) > 0.05 else 0.05  # it must not shrink to nothing
            change[spatial, spatial] = abs(ratio)
            change[np.ix_(shown, shown)] = [[ratio.real, -ratio.imag], [ratio.imag, ratio.real]]
            change[:-1, -1] = centre - change[:-1, :-1] @ centre
        layer.affine = change @ first
        yield
