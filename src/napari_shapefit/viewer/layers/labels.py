"""A Labels layer as the display of one of a document's label maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from psygnal import Signal
from qtpy.QtCore import QTimer

from ...editing.arrays import sparse
from ...editing.arrays.tiles import TiledArray
from ...editing.display import Display
from ...editing.state import LabelMap
from .. import patches
from ..connections import Connections
from . import geometry, roles, structures
from .image import ImageLink


def _rewound(layer: Labels, like: TiledArray | None = None) -> tuple[TiledArray, int]:
    """Undo all that napari remembers. Return the labels then, and the number of steps."""
    count, now = 0, sparse.tiled(layer.data, like)
    while True:
        layer.undo()
        if (earlier := sparse.tiled(layer.data, now)) is now:
            return now, count
        count, now = count + 1, earlier


class LabelsLink(Display):
    replaced = Signal()  # the layer or its image has an array that no longer fits

    def __init__(self, image: ImageLink, map_id: int, layer: Labels) -> None:
        super().__init__(image.document, map_id)
        self.image, self.layer = image, layer
        self.used = False  # whether it has been in hand, so that its selected label counts
        self.refreshed = False  # by a script, which has written into the array before that
        self._connections, self._of_image = Connections(), Connections()
        self._structures, self._grid = self.state.structures, self.grid  # as the layer has them
        self._told: object = None  # structures on their way from the layer to the document
        self._followed: object = None  # the image layer
        self._view: object = None  # where the sliders stood at the last refresh
        self._writing = False

    @classmethod
    def new(cls, image: ImageLink, copied: Labels | None = None) -> "LabelsLink":
        """With a new map: empty, or the nearest label of `copied` at each voxel."""
        shape, name = image.grid.shape, f"{image.document.snapshot.image.name} labels"
        state = LabelMap.of(TiledArray.zeros(shape, np.uint16))
        if copied is not None:
            labels = geometry.resampled(copied, geometry.stand_in(shape, image.placement()))
            state = LabelMap.of(labels, structures.read(copied, labels))
            name, copied.visible = f"{copied.name} (edited)", False
        return cls.showing(image, image.document.add_map(state, {"name": name}))

    @classmethod
    def showing(cls, image: ImageLink, map_id: int) -> "LabelsLink":
        """In a new layer, which is not yet in the viewer."""
        state, notes = image.document[map_id], dict(image.document.snapshot.notes[map_id])
        look = {"name": notes.pop("name"), "opacity": 0.45, "metadata": notes, "visible": False}
        look |= structures.keywords(state.structures, state.labels.largest)
        return cls(image, map_id, Labels(sparse.shown(state.labels), **look, **image.placement()))

    @classmethod
    def adopting(cls, image: ImageLink, layer: Labels) -> "LabelsLink":
        """A layer from elsewhere, which is edited in place."""
        if getattr(getattr(layer.data, "base", None), "dtype", None) == np.bool_:
            layer.data = layer.data.copy()  # a view of the user's mask, which cannot hold a 2
        labels, strokes = _rewound(layer)
        for _ in range(strokes):  # `attach` makes undo steps of them
            layer.redo()
        state = LabelMap.of(labels, structures.read(layer, labels))
        return cls(image, image.document.add_map(state, {"name": layer.name}), layer)

    @property
    def array(self) -> Any:
        return self.layer.data

    @array.setter
    def array(self, data: Any) -> None:
        self._set(data=data)

    @property
    def selected(self) -> int:
        return max(int(self.layer.selected_label), 1)

    @selected.setter
    def selected(self, label: int) -> None:
        self.layer.selected_label = label

    @property
    def position(self) -> np.ndarray:  # type: ignore[override]
        return geometry.position(self._viewer, self.layer)

    @property
    def shown_axes(self) -> tuple[int, ...]:  # type: ignore[override]
        return geometry.shown_axes(self._viewer, self.layer)

    @property
    def problem(self) -> str:  # type: ignore[override]
        hidden = self._viewer.dims.ndisplay == 3 and getattr(self.array, "huge_volume", False)
        return "these labels are too large for 3D display: switch to 2D, and press Fit" * hidden

    @property
    def suitable(self) -> bool:
        """Whether the layers still fit the document, which a script may change."""
        image = self.image.layer
        fits = image is None or geometry.shape_of(image) == self.grid.image_shape
        return fits and self.layer.editable and self.usable

    def repaint(self) -> None:
        self._writing = True
        if not self.layer.visible and not self.problem:
            self.layer.visible = True
        self.layer.refresh(extent=False, thumbnail=self.preview is None, highlight=False)
        self._writing = False

    def attach(self, viewer: ViewerModel) -> None:
        self._viewer, layer, connect = viewer, self.layer, self._connections.connect
        connect(self._on_changed, self.document.changed)
        if layer in viewer.layers:  # strokes that were made without this link become undo steps
            _, strokes = _rewound(layer, self._shown)
            self.absorb()
            for _stroke in range(strokes):
                layer.redo()
                self.absorb(pin=True)
        patches.convert_units(viewer, layer)
        patches.replace_history(layer, self.undo, self.redo)
        patches.report_confirmed(layer, viewer.dims, self.extend_stroke)
        patches.replace_saved_data(layer, self.committed)
        patches.hide_in_3d(layer, viewer.dims)
        layer.visible = not self.problem
        self._connections.on_drag(layer, self._on_drag)
        self._connections.push(self._of_image)
        connect(self._on_paint, layer.events.paint)
        connect(self._on_refresh, layer.events.set_data)
        connect(self._on_array, layer.events.data, layer.events.editable)
        connect(self._on_structures, layer.events.features, layer.events.colormap)
        connect(self._on_image, viewer.layers.events.renamed)
        connect(self._on_ndisplay, viewer.dims.events.ndisplay)
        self._followed = None
        self._on_image()

    def detach(self) -> None:
        self.show(None)
        self._connections.close()
        patches.restore(self.layer)
        patches.clear_history(self.layer)  # it knows nothing of the fits between its strokes

    def _set(self, **attributes: Any) -> None:
        self._writing = True
        for name, value in attributes.items():
            setattr(self.layer, name, value)
        self._writing = False

    def _on_changed(self) -> None:
        self.draw()
        if (now := self.state.structures) is not self._structures:
            self._structures = now
            if now != self._told:  # the user's own table and colours stay as they are
                self._set(**structures.keywords(now, self.state.labels.largest))
        if self._grid is not self.grid:  # the user may set the image's scale at any time
            self._grid = self.grid
            geometry.place(self.layer, self.image.placement())
        if (image := self.image.layer) is not self._followed:
            self._of_image.close()
            self._followed = image
            if image is not None:
                events = (getattr(image.events, name) for name in ("data", *geometry.TRANSFORMS))
                self._of_image.connect(self._on_image, *events)

    def _on_image(self) -> None:
        if not self.suitable:
            return self.replaced.emit()
        kept = {key: it for key, it in self.layer.metadata.items() if key == roles.BATCH_MASK}
        self.document.annotate(self.map_id, {"name": self.layer.name} | kept)
        self.image.update()
        return self._on_changed()

    def _on_structures(self) -> None:
        if not self._writing and self.suitable:
            self._told = structures.read(self.layer, self.state.labels, self.state.structures)
            self.document.describe(self.map_id, self._told)
            self._told = None

    def _on_array(self) -> None:
        if not self._writing:
            self.absorb() if self.suitable else self.replaced.emit()

    def _on_refresh(self) -> None:
        dims, before = self._viewer.dims, self._view
        self._view = dims.point, dims.order, dims.ndisplay
        self.refreshed |= not self._writing and before in (None, self._view)

    def _on_ndisplay(self) -> None:
        if getattr(self.array, "huge_volume", False) and not self.problem:
            self.layer.visible = True

    def _on_paint(self, event: Any) -> None:
        for voxels, labels in patches.painted_voxels(event, self.grid.shape):
            self.extend_stroke(voxels, labels)
        self.end_stroke()

    def _on_drag(self, layer: Labels, event: Any) -> Iterator[None]:
        self.stroking = layer.mode in ("paint", "erase", "fill")
        try:
            yield
            while event.type == "mouse_move":
                yield
        finally:
            QTimer.singleShot(0, self._on_release)  # by then napari has reported the stroke

    def _on_release(self) -> None:
        self.stroking = False
        if self.map_id in self.document.snapshot.maps:
            self.end_stroke()
