"""The tool in hand, and what the user takes from other layers and files."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points

from ..core import boxes
from ..core.errors import InputError
from ..editing.arrays.frames import Frame, FrameView
from ..editing.grid import plain_letters
from ..template.template import Template
from ..workflows import pipeline
from .controller import Controller
from .layers import geometry, guides, rays, roles
from .layers.image import grid_of
from .worker import reporting
from .workspace import Workspace

_DRAWING = {"box": "add_rectangle", "lasso": "add_polygon_lasso"}


class Tools:
    def __init__(self, workspace: Workspace, controller: Controller) -> None:
        self.workspace, self.controller = workspace, controller
        self.viewer, self.editor, self._picking = workspace.viewer, workspace.editor, False
        controller.picked.connect(self._on_picked)

    @property
    def current(self) -> str | None:
        """The tool in hand. It follows from napari's selected layer and that layer's mode."""
        layer, seeds = self.viewer.layers.selection.active, self.controller.seeds
        if self.editor.display is None or layer is None:
            return None
        if seeds and layer is seeds.layer:
            clicking = "inside" if self.editor.inside else "outside"
            return {"add": clicking, "pan_zoom": "pick" if self._picking else None}.get(layer.mode)
        if layer is self.editor.display.layer:
            return {"paint": "brush", "erase": "eraser"}.get(layer.mode)
        drawing = (tool for tool, mode in _DRAWING.items() if layer.mode == mode)
        return next(drawing, None) if roles.role(layer) == roles.BOX else None

    def take(self, tool: str) -> None:
        if self.editor.display is None:
            self.workspace.open_any()
        editor, link, self._picking = self.editor, self.workspace.current, tool == "pick"
        if tool in ("inside", "outside", "pick"):
            editor.inside = tool != "outside"
            layer = self.controller.offer_seeds().layer
            mode = "pan_zoom" if self._picking else "add"
        elif tool in _DRAWING:
            layer, mode = self.controller.boxes.offer(link), _DRAWING[tool]
        else:
            layer, mode = link.layer, "paint" if tool == "brush" else "erase"
            own = link.state.labels_of(editor.frame, editor.number)
            if editor.number + editor.structure in own:
                editor.select(editor.number + editor.structure)
        self.viewer.layers.selection.active = layer
        layer.visible, layer.mode = True, mode
        editor.changed.emit()

    def next_object(self) -> None:
        self.take("inside")
        self.editor.next_object()

    def pick(self, position: Any = None, direction: Any = None) -> None:
        """Reopen the object under the mouse, in whichever visible Labels layer it is."""
        viewer, dims, own = self.viewer, self.viewer.dims, self.workspace.current.layer
        if position is None:
            position = viewer.cursor.position
            direction = viewer.scene.camera.calculate_nd_view_direction(dims.ndim, dims.displayed)
        for layer in [own, *(it for it in roles.choices(viewer, Labels)[::-1] if it.visible)]:
            values = rays.values(layer, rays.through(viewer, layer, position, direction))
            if (values > 0).any():
                if known := next((it for it in self.workspace.links if it.layer is layer), None):
                    self.workspace.switch(known)  # with its own image
                else:
                    self.workspace.use_labels(layer)
                self.editor.reopen(int(values[values > 0][0]))
                return self.take("inside")
        raise InputError("there is no object under the mouse")

    def load_template(self, path: str | Path) -> None:
        """Use a template file, or the structures in a mask file."""
        ndim = len(self.editor.frame.axes) if self.editor.display else 2
        self.editor.use_template(pipeline.load_template(path, ndim), Path(path).stem)

    def template_from(self, layer: Labels) -> None:
        """Make a template of a layer's present frame or, in our own, of the current object."""
        if layer is self.workspace.current.layer:
            return self.editor.use_template(self.editor.object_as_template(), layer.name)
        axes = tuple(range(layer.ndim))[-len(self.editor.frame.axes) :]
        frame = Frame.through(geometry.position(self.viewer, layer), axes)
        data = layer.data[0] if layer.multiscale else layer.as_layer_data_tuple()[0]  # no preview
        view = FrameView(data, frame)
        spacing = grid_of(layer, plain_letters(layer.ndim)).geometry_of(frame).spacing
        template = Template.from_labels(view[boxes.whole(view.shape)], spacing)
        return self.editor.use_template(template, layer.name)

    def place_template(self) -> None:
        """Show the template in the middle of the canvas, to be moved before it is fitted."""
        link, frame, dims = self.workspace.current, self.editor.frame, self.viewer.dims
        if (template := self.editor.settings.method(len(frame.axes)).template) is None:
            raise InputError("choose a template first")
        middle, grid = np.array(dims.point), link.grid.geometry_of(frame)
        middle[list(dims.displayed)] = self.viewer.scene.camera.center[-dims.ndisplay :]
        centre = geometry.to_data(self.viewer, link.layer, middle)[list(frame.axes)]
        span = np.multiply(grid.shape, grid.spacing)[-2:].min()
        pose = template.pose_at(centre, grid.spacing, None if template.sized else span / 6)
        guides.place(self.viewer, link.layer, frame, template, pose)

    def load_seeds(self, path: str | Path) -> None:
        self.editor.add_seeds(*self.editor.current.grid.read_seeds(path))

    def take_seeds(self, layer: Points) -> None:
        """Use another layer's points as seeds: with their `label`, or else one object each."""
        link = self.workspace.current
        if layer.ndim < (ndim := link.layer.ndim):  # such points are on every slice
            raise InputError(f"the seeds have {layer.ndim} axes; {ndim} are needed")
        points = geometry.apply(geometry.between(layer, link.layer), layer.data[:, -ndim:])
        each = link.state.free_label() + np.arange(len(points))
        self.editor.add_seeds(points, layer.features.get("label", each))
        layer.visible = False

    def _on_picked(self, position: Any, direction: Any) -> None:
        if self._picking:
            with reporting():
                self.pick(position, direction)
