"""The tool in hand, and what the user takes from other layers and files."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points

from ..core import boxes
from ..core.errors import InputError
from ..editing import structures
from ..editing.arrays.frames import Frame, FrameView
from ..editing.grid import plain_letters
from ..editing.state import StructureKey
from ..template.template import Template
from ..workflows import pipeline
from .controller import Controller
from .layers import geometry, guides, navigation, rays, roles
from .layers.image import grid_of
from .workspace import Workspace

CLICKING, PAINTING = ("inside", "outside"), {"brush": "paint", "eraser": "erase"}
ENCLOSING = "box", "lasso"


class Tools:
    def __init__(self, workspace: Workspace, controller: Controller) -> None:
        self.workspace, self.controller = workspace, controller
        self.viewer, self.editor = workspace.viewer, workspace.editor
        self._held = "inside"

    @property
    def current(self) -> str | None:
        """The tool in hand: the last one taken, unless the selected layer's mode says otherwise."""
        layer, seeds = self.viewer.layers.selection.active, self.controller.seeds
        if self.editor.display is None:
            return None
        if layer is None or layer.mode == "pan_zoom":
            put_down = self._held in PAINTING and layer is self.editor.display.layer
            return None if put_down else self._held
        if seeds and layer is seeds.layer and layer.mode == "add":
            self._held = "inside" if self.editor.inside else "outside"
        elif layer is self.editor.display.layer and layer.mode in PAINTING.values():
            self._held = "brush" if layer.mode == "paint" else "eraser"
        else:
            return None
        return self._held

    def take(self, tool: str) -> None:
        if self.editor.display is None:
            self.workspace.open_any()
        editor, link, self._held = self.editor, self.workspace.current, tool
        if tool in PAINTING:
            own = link.state.labels_of(editor.frame, editor.number)
            if editor.number + editor.structure in own:
                editor.select(editor.number + editor.structure)
            self.workspace.list_layers()
            roles.hand_to(self.viewer, link.layer, PAINTING[tool])
        else:
            editor.inside = tool != "outside"
            self.controller.offer_seeds("add" if tool in CLICKING else "pan_zoom")
        editor.changed.emit()

    def next_object(self) -> None:
        """Beside the current one. A box or a lasso stays in hand."""
        if self.current not in ("inside", *ENCLOSING):
            self.take("inside")
        self.editor.next_object()

    def next_inside(self) -> None:
        """Begin a structure inside the current one."""
        parent, inner = self.editor.key, structures.inner_map(self.editor)
        if not self.editor.begun:
            raise InputError("outline the outer structure first, or choose it in the list")
        if inner is None:
            outer = self.workspace.current.layer
            self.workspace.use_new_labels()
            self.workspace.current.layer.name = f"inside {outer.name}"
        else:
            self.workspace.switch(self.workspace.link_of(inner))
        structures.begin_inside(self.editor, parent)
        self.take("inside")

    def next_overlapping(self) -> None:
        self.workspace.use_new_labels()
        self.take("inside")

    def choose(self, key: StructureKey) -> None:
        """Go on with a structure of the document in hand, and show a slice that has it."""
        tool, link = self.current, self.workspace.link_of(key[0])
        held = self.editor.display, self.editor.number
        if link is not self.editor.display:
            self.workspace.switch(link)
        self._reopen(key[1], held)
        self.take(tool if tool in (*PAINTING, "merge") else "inside")
        navigation.reveal(self.viewer, link, self.editor.frame, key[1])

    def pick(self, position: Any = None, direction: Any = None) -> None:
        """Reopen the object under the mouse. A second pick goes on to one that overlaps it."""
        viewer, dims, own = self.viewer, self.viewer.dims, self.workspace.current.layer
        if position is None:
            position = viewer.cursor.position
            direction = viewer.scene.camera.calculate_nd_view_direction(dims.ndim, dims.displayed)
        found = []
        for layer in roles.choices(viewer, Labels)[::-1]:
            if layer.visible or layer is own:
                values = rays.values(layer, rays.through(viewer, layer, position, direction))
                found += [(layer, label) for label in values[values > 0][:1].tolist()]
        if not found:
            raise InputError("there is no object under the mouse")
        held = own, self.editor.key[1]
        layer, label = found[(found.index(held) + 1) % len(found) if held in found else 0]
        before = self.editor.display, self.editor.number
        if known := next((it for it in self.workspace.links if it.layer is layer), None):
            self.workspace.switch(known)  # with its own image
        else:
            self.workspace.use_labels(layer)
        self._reopen(label, before)
        self.take("inside")

    def _reopen(self, label: int, before: object = None) -> None:
        """The object that was in hand `before` stays on the image that the user has chosen."""
        self.editor.reopen(label)
        if (
            self.editor.display,
            self.editor.number,
        ) != before or not self.editor.display.image.layer:
            self.workspace.recall_images()

    def merge(self, position: Any, direction: Any) -> None:
        """Make the object under the mouse a part of the current one, or the current one."""
        link = self.workspace.current
        labels = link.state.labels.at(rays.through(self.viewer, link.layer, position, direction))
        if not (labels > 0).any():
            raise InputError("there is no object of this layer under the mouse")
        label = int(labels[labels > 0][0])
        if not self.editor.begun:
            self._reopen(label)
        else:
            structures.merge(self.editor, [(link.map_id, label)])
            self.take("inside")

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
        each = link.document.snapshot.free_label() + np.arange(len(points))
        self.editor.add_seeds(points, layer.features.get("label", each))
        layer.visible = False
