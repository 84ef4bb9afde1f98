"""One image and its labels in the viewer: the objects, and which one the user is working on."""

import weakref
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from psygnal import Signal

from ..core import boxes
from ..core.fit import Model, Patch
from ..editing.frames import Frame, View
from ..editing.state import Clicks
from . import geometry, masks, rays, roles
from .axes import Axes, Channels
from .chunked import frames_in_use, viewable
from .ledger import Ledger
from .seed_layer import SeedLayer
from .settings import Settings


class Found(NamedTuple):
    """The mask of one label in one frame and, while it matches, the model that drew it."""

    frame: Frame
    label: int
    patch: Patch
    model: Model | None
    model_label: int


class Session:
    """The current object is the labels layer's selected label, so napari's picker reopens one."""

    changed = Signal()  # another object, kind of click or structure
    seeded = Signal()  # the seeds may have changed

    def __init__(
        self, viewer: ViewerModel, axes: Axes, labels: Labels, settings: Callable[[], Settings]
    ) -> None:
        self.viewer, self.axes, self.image, self.labels = viewer, axes, axes.image, labels
        self.image_shape = geometry.shape_of(axes.image)
        self._settings = settings
        self.inside = True
        self.number = 1  # the current object
        self.structure = 0  # which of its labels a click marks, counted from the first
        self._seeds: SeedLayer | None = None
        known = Ledger.of(labels)
        self.ledger = known or Ledger(labels, viewer.dims)
        self.ledger.image, self.ledger.letters = weakref.ref(axes.image), axes.letters
        self._matrix = geometry.matrix(labels)
        geometry.mind_units(viewer, labels)
        self.select(max(labels.selected_label, 1) if known else self.free_label())
        labels.events.selected_label.connect(self._on_selected)
        self._moves = [getattr(self.image.events, name) for name in geometry.TRANSFORMS]
        for emitter in self._moves:
            emitter.connect(self.align)
        viewer.dims.events.ndisplay.connect(self._on_ndisplay)
        self.offer_seeds()

    def close(self) -> None:
        self.labels.events.selected_label.disconnect(self._on_selected)
        for emitter in self._moves:
            emitter.disconnect(self.align)
        self.viewer.dims.events.ndisplay.disconnect(self._on_ndisplay)
        self.drop_seeds()

    @property
    def settings(self) -> Settings:
        return self._settings()

    @property
    def seeds(self) -> SeedLayer | None:
        """None while the user has deleted the layer; the seeds themselves are in the ledger."""
        return self._seeds

    def offer_seeds(self) -> SeedLayer:
        """Make the seeds layer ready for a click, adding it if need be."""
        if self._seeds is None:
            self._seeds = SeedLayer(self.viewer, self.labels, self._kind, self._depth)
            self._seeds.write(self.ledger.state.clicks)
            self._seeds.changed.connect(self.seeded.emit)
            self._seeds.clicking.connect(self._on_clicking)
            layer, ledger = self._seeds.layer, self.ledger
            layer.bind_key("Control-Z", lambda _: ledger.undo(), overwrite=True)
            layer.bind_key("Control-Shift-Z", lambda _: ledger.redo(), overwrite=True)
        self.viewer.layers.selection.active = self._seeds.layer
        self._seeds.layer.visible = True
        self._seeds.layer.mode = "add"
        return self._seeds

    def drop_seeds(self) -> None:
        if self._seeds is not None:
            self._seeds.close()
            self._seeds = None

    def align(self) -> None:
        """Put our layers on the image, whose scale the user may set at any time."""
        geometry.place(self.labels, self.axes.placement())
        self._matrix = geometry.matrix(self.labels)
        for layer in self.viewer.layers:
            if roles.role(layer) in roles.ON_GRID:
                geometry.place(layer, geometry.for_tools(self.viewer, self.labels))

    def stay_aligned(self) -> None:
        """Put the labels back if they were moved, since their voxels are those of the image."""
        if not np.allclose(geometry.matrix(self.labels), self._matrix):
            geometry.place(self.labels, self.axes.placement())

    # Frames

    @property
    def spatial(self) -> tuple[int, ...]:
        """The axes of the next fit."""
        axes = self.axes.spatial
        if not self.settings.slice_only:
            return axes
        shown = tuple(axis for axis in axes if axis in self.displayed)
        return shown if len(shown) == 2 else axes[-2:]

    @property
    def displayed(self) -> tuple[int, ...]:
        """The labels' axes that the canvas shows."""
        dims = self.viewer.dims
        return tuple(axis - dims.ndim + self.labels.ndim for axis in dims.displayed)

    @property
    def position(self) -> np.ndarray:
        """The voxel at which the sliders stand."""
        point = geometry.to_data(self.viewer, self.labels, self.viewer.dims.point)
        return np.clip(np.round(point), 0, np.subtract(self.axes.shape, 1)).astype(int)

    @property
    def frame(self) -> Frame:
        """The frame on show."""
        return Frame.through(self.position, self.spatial)

    def view(self, frame: Frame) -> View:
        return View(self.labels.data, frame)

    def channels(self, frame: Frame) -> Channels:
        more = [layer for layer in self.settings.channels if layer is not self.image]
        return self.axes.channels(frame, more)

    def spacing(self, frame: Frame) -> tuple[tuple[float, ...], str]:
        return geometry.spacing(self.labels, frame.axes)

    def go_to(self, point: np.ndarray, label: int | None = None) -> None:
        """Show a point of the labels in the middle of the canvas, and reopen `label`."""
        dims = self.viewer.dims
        dims.point = place = self._world(np.round(point))
        self.viewer.scene.camera.center = tuple(place[axis] for axis in dims.displayed)
        if label is not None:
            self.select(label)

    def bring_into_view(self) -> None:
        """Fill the canvas with the image, at the middle slice of its first frame."""
        middle, spatial = np.zeros(self.labels.ndim), list(self.axes.spatial)
        middle[spatial] = (np.take(self.axes.shape, spatial) - 1) // 2
        self.viewer.dims.point = self._world(middle)
        # `fit_to_view(layers=)` minds neither the other layers' axes nor their units.
        corners = product(*((-0.5, size - 0.5) for size in self.axes.shape))
        shown = np.array([self._world(np.array(it)) for it in corners])
        shown, camera = shown[:, self.viewer.dims.displayed], self.viewer.scene.camera
        camera.center = tuple(shown.mean(0))
        sizes = np.ptp(shown, axis=0)[-2:]
        if sizes.all():
            camera.zoom = 0.95 * np.divide(self.viewer.canvas.size, sizes).min()

    def go_to_first(self) -> None:
        """Reopen the frame's first object, if it has one."""
        frame = self.frame
        if found := masks.extents(self.view(frame)):
            box = found[min(found)]
            self.go_to(frame.embed((boxes.low(box) + boxes.high(box) - 1) / 2), min(found))

    def show(self, frame: Frame) -> None:
        """Move the sliders to a frame."""
        self.viewer.dims.point = self._world(frame.embed(self.position[list(frame.axes)]))

    def _world(self, point: np.ndarray) -> tuple[float, ...]:
        dims = self.viewer.dims
        world = geometry.apply(geometry.matrix(self.labels, dims.units), point)
        return (*dims.point[: dims.ndim - len(world)], *world)

    # Objects

    def select(self, label: int) -> None:
        self.ledger.make_room(label)
        self.labels.selected_label = label
        self._on_selected()

    def free_label(self) -> int:
        """A label above all that are in use, or about to be."""
        state = self.ledger.state
        clicks = self._seeds.read() if self._seeds else state.clicks
        fitted = (max(outline.labels) for outline in state.outlines.values())
        return max(int(self.labels.data.max()), int(clicks.labels.max(initial=0)), *fitted) + 1

    def labels_of(self, frame: Frame, number: int) -> tuple[int, ...]:
        outline = self.ledger.state.outlines.get((frame, number))
        return outline.labels if outline else (number,)

    def objects(self) -> list[Found]:
        """Every label in every frame. It may be called on any thread."""
        outlines, found = self.ledger.state.outlines, []
        drawn = {(at, label): it for (at, _), it in outlines.items() for label in it.labels}
        for frame in frames_in_use(self.labels.data, self.spatial):
            view = self.view(frame)
            for label, box in masks.extents(view).items():
                patch = Patch(box, view[masks.spanning([box])] == label)
                outline = drawn.get((frame, label))
                fitted = masks.only(outline.patch, [label]) if outline else None
                if (
                    outline
                    and fitted
                    and fitted.box == box
                    and (patch.labels == (fitted.labels > 0)).all()
                ):
                    found.append(Found(frame, label, patch, outline.model, label - outline.offset))
                else:
                    found.append(Found(frame, label, patch, None, label))
        return found

    def unmet(self, clicks: Clicks) -> np.ndarray:
        """Which seeds do not have the label that they ask for."""
        voxels, outlines = clicks.voxels, self.ledger.state.outlines
        inside = boxes.contains(boxes.whole(self.axes.shape), voxels)
        now = np.zeros(len(clicks), np.int64)
        now[inside] = self.labels.data[tuple(voxels[inside].T)]
        owners = {label: number for (_, number), it in outlines.items() for label in it.labels}
        owner = np.array([owners.get(label, label) for label in now.tolist()])
        return np.where(clicks.labels > 0, now != clicks.labels, owner == clicks.objects)

    def _kind(self) -> tuple[int, int]:
        return (self.number + self.structure if self.inside else 0), self.number

    def _depth(self, ray: np.ndarray) -> np.ndarray:
        own = self.labels_of(self.frame, self.number)
        hit = None if self.inside else rays.on_object(self.labels, ray, own)
        if hit is None:
            hit = rays.on_image(self.axes, Frame.through(ray[0], self.displayed), ray)
        return hit

    def _on_clicking(self) -> None:
        if self.inside and self.settings.one_each:
            self.select(self.free_label())

    def _on_ndisplay(self) -> None:
        if self.viewer.dims.ndisplay == 2 and not viewable(self.labels.data, 3):
            self.labels.visible = True

    def _on_selected(self) -> None:
        if (label := int(self.labels.selected_label)) > 0:  # 0 only makes the brush an eraser
            self.number = self.ledger.state.owners(self.frame).get(label, label)
            self.structure = label - self.number
            self.changed.emit()
