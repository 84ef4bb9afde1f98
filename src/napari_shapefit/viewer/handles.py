"""Moving, turning and scaling a layer with the mouse.

napari draws the box and its handles, but takes a handle only within 1% of the box's diagonal,
which for most templates is less than a pixel of the screen.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from . import geometry

_REACH = 8  # screen pixels inside the box that still count as its edge


def offer(viewer: ViewerModel, layer: Labels, spatial: Sequence[int]) -> None:
    """A drag inside the box moves `layer`. Any other turns it, and scales its `spatial` axes."""
    usual, drag = list(layer.mouse_drag_callbacks), partial(_drag, viewer, list(spatial))

    def on_mode() -> None:
        if layer.mode == "transform":
            layer.mouse_drag_callbacks[:] = [*usual, drag]
        elif drag in layer.mouse_drag_callbacks:
            layer.mouse_drag_callbacks.remove(drag)

    layer.events.mode.connect(on_mode)
    layer.mode = "transform"


def _drag(viewer: ViewerModel, spatial: list[int], layer: Labels, event: Any) -> Iterator[None]:
    shown = [axis - viewer.dims.ndim + layer.ndim for axis in viewer.dims.displayed]
    if len(shown) != 2 or not set(shown) <= set(spatial):
        return
    first, world = layer.affine.affine_matrix.copy(), geometry.matrix(layer)
    middle = np.subtract(layer.data.shape, 1) / 2
    centre, start = geometry.apply(world, middle), np.array(event.position)[-layer.ndim :]
    pixels = np.linalg.norm(world[:-1, shown], axis=0) * viewer.scene.camera.zoom  # per voxel
    half = (middle[shown] + 0.5) * pixels
    offset = np.abs(layer.world_to_data(start) - middle)[shown] * pixels
    inside = (offset < half - np.minimum(_REACH, half / 2)).all()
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
