"""What the mouse does on the canvas, and the commands behind buttons and keys."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points
from qtpy.QtCore import QTimer

from ..core import boxes
from ..core.errors import InputError
from ..editing.state import Clicks
from ..template.template import Template
from ..workflows import pipeline
from . import geometry, guides, masks, planning, rays, roles
from .director import Director
from .job import Aim
from .notices import reporting
from .readers import seeds_for
from .session import Session
from .settings import FREE, template_of
from .workspace import Workspace


class Tools:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.viewer = workspace, workspace.viewer
        self._picking = False
        self.viewer.mouse_drag_callbacks.append(self._on_drag)

    def close(self) -> None:
        self.viewer.mouse_drag_callbacks.remove(self._on_drag)

    @property
    def director(self) -> Director:
        if self.workspace.director is None:
            self.workspace.open_any()
        if self.workspace.director is None:
            raise InputError("open an image first")
        return self.workspace.director

    @property
    def session(self) -> Session:
        return self.director.session

    @property
    def current(self) -> str | None:
        """The tool in hand. It follows from napari's selected layer and that layer's mode."""
        session, layer = self.workspace.session, self.viewer.layers.selection.active
        if session is None or layer is None:
            return None
        if session.seeds and layer is session.seeds.layer:
            if layer.mode == "pan_zoom" and self._picking:
                return "pick"
            return {"add": "inside" if session.inside else "outside"}.get(layer.mode)
        if layer is session.labels:
            return {"paint": "brush", "erase": "eraser"}.get(layer.mode)
        return "box" if roles.role(layer) == roles.BOX and layer.mode == "add_rectangle" else None

    def take(self, tool: str) -> None:
        session, self._picking = self.session, tool == "pick"
        if tool in ("inside", "outside", "pick"):
            session.inside = tool != "outside"
            layer, mode = session.offer_seeds().layer, "pan_zoom" if self._picking else "add"
        elif tool == "box":
            layer, mode = guides.box_layer(self.viewer, session.labels), "add_rectangle"
        else:
            layer, mode = session.labels, "paint" if tool == "brush" else "erase"
            if (label := session.number + session.structure) in session.labels_of(
                session.frame, session.number
            ):
                session.select(label)
        self.viewer.layers.selection.active = layer
        layer.visible, layer.mode = True, mode
        self.workspace.changed.emit()

    def switch_kind(self) -> None:
        self.take("outside" if self.current == "inside" else "inside")

    def switch_brush(self) -> None:
        self.take("inside" if self.current in ("brush", "eraser") else "brush")

    def next_object(self) -> None:
        run = self.director.run
        label = max([self.session.free_label(), *(n + 1 for n in (run.job.labels if run else []))])
        self.session.select(label)
        self.take("inside")

    def pick(self, position: Any = None, direction: Any = None) -> None:
        """Reopen the object under the mouse, in whichever visible Labels layer it is."""
        dims = self.viewer.dims
        if position is None:
            position = self.viewer.cursor.position
            camera = self.viewer.scene.camera
            direction = camera.calculate_nd_view_direction(dims.ndim, dims.displayed)
        own = self.session.labels
        for layer in [own, *(it for it in roles.choices(self.viewer, Labels)[::-1] if it.visible)]:
            values = rays.values(layer, rays.through(self.viewer, layer, position, direction))
            if (values > 0).any():
                if layer is not own:
                    self.workspace.use_labels(layer)
                self.reopen(int(values[values > 0][0]))
                return
        raise InputError("there is no object under the mouse")

    def reopen(self, label: int) -> None:
        """Go on with an object, and with the method that outlined it."""
        session, settings = self.session, self.workspace.settings
        session.select(label)
        outline = session.ledger.state.outlines.get((session.frame, session.number))
        structures = planning.template_labels(session)
        if outline is None and len(structures) > 1 and label in structures:
            session.select(structures[0])  # a mask made with this template, such as by a batch
            session.structure = label - structures[0]
        elif outline and outline.model is not None:
            template = template_of(outline.model)
            try:
                same = settings.method(len(session.frame.axes)).made(outline.model)
            except InputError:
                same = False
            if not same:
                name = FREE if template is None else f"as object {session.number}"
                self.workspace.update(shape=name, template=template, mirror=False)
                session.structure = label - session.number
        self.take("inside")

    def use_template(self, template: Template, name: str) -> None:
        self.workspace.update(shape=f"Template: {name}", template=template)
        session = self.workspace.session
        first, several = template.labels[0], len(template.labels) > 1
        if session and several and session.free_label() <= first:
            session.select(first)  # so that the structures keep their labels

    def load_template(self, path: str | Path) -> None:
        """Use a template file, or the structures in a mask file."""
        ndim = len(session.spatial) if (session := self.workspace.session) else 2
        self.use_template(pipeline.load_template(path, ndim), Path(path).stem)

    def template_from(self, layer: Labels) -> None:
        """Make a template of a layer's present frame or, in our own, of the current object."""
        session = self.session
        ndim = min(layer.ndim, len(session.spatial))
        if layer is session.labels:
            self.director.keep()
            frame = session.frame
            mask = masks.extract(session.view(frame), session.labels_of(frame, session.number))
            data, axes = mask.labels, frame.axes
        else:
            point = geometry.to_data(self.viewer, layer, self.viewer.dims.point)[:-ndim]
            at = np.clip(np.round(point), 0, np.subtract(geometry.shape_of(layer)[:-ndim], 1))
            data = np.asarray(geometry.data_of(layer)[(*at.astype(int).tolist(), ...)])
            axes = tuple(range(layer.ndim))[-ndim:]
        template = Template.from_labels(data, geometry.spacing(layer, axes)[0])
        self.use_template(template, layer.name)

    def place_template(self) -> None:
        """Show the template in the middle of the canvas, to be moved before it is fitted."""
        session, frame = self.session, self.session.frame
        template = session.settings.method(len(frame.axes)).template
        if template is None:
            raise InputError("choose a template first")
        dims, spacing = self.viewer.dims, session.spacing(frame)[0]
        middle = np.array(dims.point)
        middle[list(dims.displayed)] = self.viewer.scene.camera.center[-dims.ndisplay :]
        centre = geometry.to_data(self.viewer, session.labels, middle)[list(frame.axes)]
        span = (np.take(session.axes.shape, frame.axes) * spacing)[-2:].min()
        pose = template.pose_at(centre, spacing, None if template.sized else span / 6)
        guides.place(self.viewer, session.labels, frame, template, pose)

    def load_seeds(self, path: str | Path) -> None:
        self._add_seeds(self.session.labels, *seeds_for(self.session.labels, path))

    def take_seeds(self, layer: Points) -> None:
        """Use another layer's points as seeds: with their `label`, or else one object each."""
        labels = layer.features.get("label", self.session.free_label() + np.arange(len(layer.data)))
        self._add_seeds(layer, layer.data, labels)
        layer.visible = False

    def _add_seeds(self, source: Any, points: np.ndarray, labels: Any) -> None:
        session = self.session
        if source.ndim < session.labels.ndim:  # such points are on every slice
            raise InputError(f"the seeds have {source.ndim} axes; {session.labels.ndim} are needed")
        points = geometry.apply(
            geometry.between(source, session.labels), points[:, -session.labels.ndim :]
        )
        if not boxes.contains(boxes.whole(session.axes.shape), np.round(points)).any():
            raise InputError(f"none of these seeds lies on '{session.image.name}'")
        try:
            labels = np.asarray(labels).astype(np.int64)
        except ValueError:
            raise InputError("the seeds' labels must be whole numbers") from None
        owners = session.ledger.state.owners(session.frame)
        positive = labels[labels > 0]
        several = len(planning.template_labels(session)) > 1
        first = session.number if several or not len(positive) else int(positive[0])
        objects = [owners.get(n, n) if n and not several else first for n in labels.tolist()]
        seeds = session.offer_seeds()
        seeds.write(seeds.read() + Clicks(points, labels, np.array(objects, np.int64)))

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        tool, start = self.current, np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        dragged = np.abs(event.pos - start).max() > 4
        if tool == "pick" and not dragged:
            with reporting():
                self.pick(event.position, event.view_direction)
        elif tool == "box" and dragged:
            QTimer.singleShot(0, self._on_boxed)  # by then napari has finished the rectangle

    def _on_boxed(self) -> None:
        """Go back to clicking, and fit the current object anew if it sticks out of its box."""
        if (session := self.workspace.session) is None:
            return
        self.take("inside")
        frame, clicks = session.frame, session.ledger.state.clicks
        outline = session.ledger.state.outlines.get((frame, session.number))
        box = guides.confines(self.viewer, session.labels, frame)[-1:]
        mine = clicks[clicks.of(frame, [session.number]) & (clicks.labels > 0)]
        boxed = box and boxes.contains(box[0], mine.voxels[:1, frame.axes]).any()
        if outline and boxed and boxes.intersection(box[0], outline.patch.box) != outline.patch.box:
            self.director.request(Aim.ANEW)
