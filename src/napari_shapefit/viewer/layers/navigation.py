"""Moving the sliders and the camera to a place in a layer."""

from itertools import product

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...editing.arrays import masks
from ...editing.arrays.frames import Frame
from ...editing.planes import Plane
from . import geometry
from .labels import LabelsLink


def show_frame(viewer: ViewerModel, layer: Layer, frame: Frame) -> None:
    point = frame.embed(geometry.position(viewer, layer)[list(frame.axes)])
    viewer.dims.point = in_world(viewer, layer, point)


def move_to(viewer: ViewerModel, layer: Layer, point: np.ndarray) -> None:
    """Put the sliders, and with them the crosshair, at the voxel nearest to a point."""
    voxel = np.clip(np.round(point), 0, np.subtract(geometry.shape_of(layer), 1))
    viewer.dims.point = in_world(viewer, layer, voxel)


def reveal(viewer: ViewerModel, link: LabelsLink, frame: Frame, label: int) -> None:
    """Move to a structure, unless the canvas shows it already."""
    labels, shown = link.state.labels, tuple(sorted(link.shown_axes))
    voxel = masks.middle(labels, Frame.through(link.position, shown), label)
    if voxel is None and (voxel := masks.middle(labels, frame, label)) is not None:
        move_to(viewer, link.layer, voxel)
    if voxel is not None and viewer.dims.ndisplay == 2:
        camera, place = (
            viewer.scene.camera,
            np.take(in_world(viewer, link.layer, voxel), viewer.dims.displayed),
        )
        if (
            np.abs(place - camera.center[-2:]) * camera.zoom > 0.5 * np.array(viewer.canvas.size)
        ).any():
            camera.center = tuple(place)


def show_plane(viewer: ViewerModel, link: LabelsLink, plane: Plane) -> None:
    """Show one of a volume's planes on the canvas, upright."""
    dims, extra = viewer.dims, viewer.dims.ndim - link.layer.ndim
    shown = [axis + extra for axis in plane.axes]
    dims.order = (*(axis for axis in range(dims.ndim) if axis not in shown), *shown)
    down, right = np.diag(geometry.matrix(link.layer))[list(plane.axes)] * plane.signs > 0
    viewer.scene.camera.orientation2d = "down" if down else "up", "right" if right else "left"


def go_to(viewer: ViewerModel, layer: Layer, point: np.ndarray) -> None:
    """Show a point of the layer in the middle of the canvas."""
    viewer.dims.point = place = in_world(viewer, layer, np.round(point))
    viewer.scene.camera.center = tuple(place[axis] for axis in viewer.dims.displayed)


def go_to_first(viewer: ViewerModel, link: LabelsLink) -> bool:
    """Select and show the first object of the frame on show. Return whether it has one."""
    labels, frame = link.state.labels, Frame.through(link.position, link.grid.spatial)
    present = (it.labels[it.labels > 0] for it in masks.pieces(labels, frame))
    first = min((int(it.min()) for it in present if it.size), default=0)
    if first and (voxel := masks.middle(labels, frame, first)) is not None:
        go_to(viewer, link.layer, voxel)
        link.layer.selected_label = first
    return bool(first)


def bring_into_view(viewer: ViewerModel, link: LabelsLink) -> None:
    """Fill the canvas with the image, at the middle slice of its first frame."""
    shape, spatial = link.grid.shape, list(link.grid.spatial)
    middle = np.zeros(len(shape))
    middle[spatial] = (np.take(shape, spatial) - 1) // 2
    viewer.dims.point = in_world(viewer, link.layer, middle)
    fill_canvas(viewer, link)


def fill_canvas(viewer: ViewerModel, link: LabelsLink) -> None:
    shape, camera = link.grid.shape, viewer.scene.camera
    # `fit_to_view(layers=)` minds neither the other layers' axes nor their units.
    corners = product(*((-0.5, size - 0.5) for size in shape))
    shown = np.array([in_world(viewer, link.layer, np.array(it)) for it in corners])
    shown = shown[:, viewer.dims.displayed]
    camera.center = tuple(shown.mean(0))
    if (sizes := np.ptp(shown, axis=0)[-2:]).all():
        camera.zoom = 0.95 * np.divide(viewer.canvas.size, sizes).min()


def in_world(viewer: ViewerModel, layer: Layer, point: np.ndarray) -> tuple[float, ...]:
    world = geometry.apply(geometry.matrix(layer, viewer.dims.units), point)
    return (*viewer.dims.point[: viewer.dims.ndim - len(world)], *world)
