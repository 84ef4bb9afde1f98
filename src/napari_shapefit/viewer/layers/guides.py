"""What the user draws or places before a fit: boxes, and a template's first position."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Shapes

from ...editing.arrays.frames import Frame
from ...editing.editor import Editor
from ...template.template import Template
from .. import patches
from ..connections import Connections, deferred
from . import geometry, roles
from .labels import LabelsLink

_EDGE = 8  # screen pixels inside a template's box that still count as its edge


class BoxLayer:
    """Shows a map's rectangles, and tells the editor the user's. A new one calls `drawn`."""

    def __init__(self, viewer: ViewerModel, editor: Editor, drawn: Callable[[], None]) -> None:
        self._viewer, self._editor, self._on_drawn = viewer, editor, drawn
        self._connections = Connections()
        self._link: LabelsLink | None = None
        self.shown: tuple[object, object] = (None, None)  # the rectangles, and the grid
        self._drawn = False
        self.pending = deferred(self._tell)  # napari finishes a rectangle only after its events

    def offer(self, link: LabelsLink) -> Shapes:
        """The layer, which is added if there is none."""
        if (layer := roles.find(self._viewer, roles.BOX)) is None:
            look = {"face_color": "transparent", "edge_color": "cyan", "opacity": 1}
            look |= {"ndim": link.layer.ndim, "edge_width": max(link.grid.shape[-2:]) / 400}
            layer = Shapes(**look, **geometry.for_tools(self._viewer, link.layer))
            roles.add(self._viewer, roles.BOX, layer)
            self.release()
        if self._link is None:
            self._link = link
            patches.convert_units(self._viewer, layer)
            self._connections.on_undo(layer, link.undo, link.redo)
            self._connections.connect(self._on_data, layer.events.data)
            self._connections.connect(self._on_removed, self._viewer.layers.events.removed)
        return layer

    def release(self) -> None:
        self._connections.close()
        self.pending.stop()
        self._link, self.shown = None, (None, None)

    def show(self, link: LabelsLink) -> None:
        corners = link.state.rectangles
        if self.pending.isActive():
            return
        if len(corners) or roles.find(self._viewer, roles.BOX) is not None:
            layer, shapes = self.offer(link), []
            geometry.place(layer, geometry.for_tools(self._viewer, link.layer))
            for low, high in corners:
                first = np.arange(len(low)) == np.argmax(high - low > 1e-6)
                second, fourth = np.where(first, high, low), np.where(first, low, high)
                shapes.append(np.array([low, second, high, fourth]))
            with layer.events.data.blocker(self._on_data):
                layer.data = [(it, "rectangle") for it in shapes]
        self.shown = corners, link.grid

    def _on_data(self, event: Any) -> None:
        if event.action in ("added", "changed", "removed"):
            self._drawn = event.action == "added" and event.source.mode.startswith("add")
            self.pending.start(0)

    def _on_removed(self, event: Any) -> None:
        if roles.role(event.value) == roles.BOX:
            self._drawn = False
            self.pending.start(0)

    def _tell(self) -> None:
        assert self._link is not None
        link, layer = self._link, roles.find(self._viewer, roles.BOX)
        to_labels = layer and geometry.between(layer, link.layer)
        shapes = [geometry.apply(to_labels, it) for it in layer.data] if layer else []
        if self._drawn and shapes:
            self._editor.enclose(shapes[-1], lasso=layer.shape_type[-1] == "polygon")
            self._on_drawn()
            return self.show(link)  # as a rectangle, or not at all
        corners = np.reshape([[it.min(0), it.max(0)] for it in shapes], (-1, 2, link.layer.ndim))
        self.shown = corners, link.grid
        return self._editor.set_rectangles(corners)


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
