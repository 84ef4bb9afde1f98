"""Moving the sliders and the camera to a place in a layer."""

from itertools import product

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...core import boxes
from ...editing.arrays import masks
from ...editing.arrays.frames import Frame
from . import geometry
from .labels import LabelsLink


def show_frame(viewer: ViewerModel, layer: Layer, frame: Frame) -> None:
    point = frame.embed(geometry.position(viewer, layer)[list(frame.axes)])
    viewer.dims.point = _in_world(viewer, layer, point)


def go_to(viewer: ViewerModel, layer: Layer, point: np.ndarray) -> None:
    """Show a point of the layer in the middle of the canvas."""
    viewer.dims.point = place = _in_world(viewer, layer, np.round(point))
    viewer.scene.camera.center = tuple(place[axis] for axis in viewer.dims.displayed)


def go_to_first(viewer: ViewerModel, link: LabelsLink) -> None:
    """Select and show the first object of the frame on show, if it has one."""
    frame = Frame.through(link.position, link.grid.spatial)
    if found := masks.extents(link.state.labels, frame):
        box = found[min(found)]
        go_to(viewer, link.layer, frame.embed((boxes.low(box) + boxes.high(box) - 1) / 2))
        link.layer.selected_label = min(found)


def bring_into_view(viewer: ViewerModel, link: LabelsLink) -> None:
    """Fill the canvas with the image, at the middle slice of its first frame."""
    shape, spatial, camera = link.grid.shape, list(link.grid.spatial), viewer.scene.camera
    middle = np.zeros(len(shape))
    middle[spatial] = (np.take(shape, spatial) - 1) // 2
    viewer.dims.point = _in_world(viewer, link.layer, middle)
    # `fit_to_view(layers=)` minds neither the other layers' axes nor their units.
    corners = product(*((-0.5, size - 0.5) for size in shape))
    shown = np.array([_in_world(viewer, link.layer, np.array(it)) for it in corners])
    shown = shown[:, viewer.dims.displayed]
    camera.center = tuple(shown.mean(0))
    if (sizes := np.ptp(shown, axis=0)[-2:]).all():
        camera.zoom = 0.95 * np.divide(viewer.canvas.size, sizes).min()


def _in_world(viewer: ViewerModel, layer: Layer, point: np.ndarray) -> tuple[float, ...]:
    world = geometry.apply(geometry.matrix(layer, viewer.dims.units), point)
    return (*viewer.dims.point[: viewer.dims.ndim - len(world)], *world)
