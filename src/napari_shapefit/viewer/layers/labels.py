"""A Labels layer as the display of one of a document's label maps."""

from collections.abc import Iterator
from typing import Any
from weakref import proxy

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from psygnal import Signal
from qtpy.QtCore import QTimer

from ...editing.arrays import sparse
from ...editing.arrays.tiles import TiledArray
from ...editing.display import Display
from ...editing.state import LabelMap, Structure
from .. import patches
from ..connections import Connections, deferred
from . import geometry, roles, structures
from .image import ImageLink


def _structures_of(layer: Labels, labels: TiledArray, image: ImageLink) -> dict[int, Structure]:
    found, from_file = structures.read(layer, labels), "geometry" in layer.metadata
    return image.document.snapshot.nested(found) if from_file else found


class LabelsLink(Display):
    replaced = Signal()  # the layer or its image has an array that no longer fits
    OPACITY = 0.4

    def __init__(self, image: ImageLink, map_id: int, layer: Labels) -> None:
        super().__init__(image.document, map_id)
        self.image, self.layer = image, layer
        self.disposable = False  # whether the layer is ours, and may go if it is never used
        self.copied: Labels | None = None  # the layer from elsewhere that this one stands for
        self.used = False  # whether it has been in hand, so that its selected label counts
        self.refreshed = False  # by a script, which has written into the array before that
        self._connections, self._of_image = Connections(), Connections()
        self._structures, self._grid = self.state.structures, self.grid  # as the layer has them
        self._told: object = None  # structures on their way from the layer to the document
        self._followed: object = None  # the image layer
        self._view: object = None  # where the sliders stood at the last refresh
        self._outlined = False
        self._writing, self._realign = False, deferred(self._align)

    @classmethod
    def new(cls, image: ImageLink, copied: Labels | None = None) -> LabelsLink:
        """With a new map: empty, or the nearest label of `copied` at each voxel."""
        shape, name = image.grid.shape, f"{image.document.snapshot.image.name} labels"
        state = LabelMap.of(TiledArray.zeros(shape, np.uint16))
        if copied is not None:
            labels = geometry.resampled(copied, geometry.stand_in(shape, image.placement()))
            state = LabelMap.of(labels, _structures_of(copied, labels, image))
            name, copied.visible = f"{copied.name} (edited)", False
        self = cls.showing(image, image.document.add_map(state, {"name": name}))
        self.copied = copied
        return self

    @classmethod
    def showing(cls, image: ImageLink, map_id: int, array: Any = None) -> LabelsLink:
        """In a new layer, which is not yet in the viewer. `array` may have its labels already."""
        state, notes = image.document[map_id], dict(image.document.snapshot.notes[map_id])
        look = {
            "name": notes.pop("name"),
            "opacity": cls.OPACITY,
            "metadata": notes,
            "visible": False,
        }
        look |= structures.keywords(state.structures, state.labels.largest)
        array = sparse.shown(state.labels) if array is None else array
        self = cls(image, map_id, Labels(array, **look, **image.placement()))
        self.disposable = state.empty
        return self

    @classmethod
    def adopting(
        cls, image: ImageLink, layer: Labels, tiles: TiledArray | None = None
    ) -> LabelsLink:
        """A layer from elsewhere, which is edited in place. `tiles` may have its labels already."""
        if getattr(getattr(layer.data, "base", None), "dtype", None) == np.bool_:
            layer.data = layer.data.copy()  # a view of the user's mask, which cannot hold a 2
        versions = patches.versions(layer) if tiles is None else [tiles]
        described = _structures_of(layer, versions[-1], image)
        state = LabelMap.of(versions[0], described)
        self = cls(image, image.document.add_map(state, {"name": layer.name}), layer)
        self.replay(versions)
        return self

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
        if self._viewer.dims.ndisplay == 3 and getattr(self.array, "huge_volume", False):
            return "these labels are too large for 3D display: switch to 2D, and press Fit"
        return "" if self.layer.editable else f"the layer '{self.layer.name}' is not editable"

    @property
    def suitable(self) -> bool:
        """Whether the layers still fit the document, which a script may change."""
        image = self.image.layer
        fits = image is None or geometry.shape_of(image) == self.grid.image_shape
        return fits and self.usable

    def repaint(self) -> None:
        self._writing = True
        if not self.layer.visible and not self.problem:
            self.layer.visible = True
        self.layer.refresh(extent=False, thumbnail=self.preview is None, highlight=False)
        self._writing = False

    def show_outlines(self, wanted: bool) -> None:
        """In place of filled structures. Until asked, the layer's look is the user's."""
        if wanted != self._outlined:
            self._outlined, self._writing = wanted, True
            self.layer.contour, self.layer.opacity = (1, 1) if wanted else (0, self.OPACITY)
            self._writing = False

    def attach(self, viewer: ViewerModel) -> None:
        self._viewer, layer, connect = proxy(viewer), self.layer, self._connections.connect
        connect(self._on_changed, self.document.changed)
        patches.convert_units(viewer, layer)
        patches.replace_history(layer, self.undo, self.redo)
        patches.report_confirmed(layer, viewer.dims, self.extend_stroke)
        patches.replace_saved_data(layer, self.committed)
        patches.hide_in_3d(layer, viewer.dims)
        patches.skip_contours_in_3d(layer)
        layer.visible |= not (self.used or (self.problem and layer.editable))
        self._connections.on_drag(layer, self._on_drag)
        self._connections.push(self._of_image)
        connect(self._on_paint, layer.events.paint)
        connect(self._on_refresh, layer.events.set_data)
        connect(self._on_array, layer.events.data)
        connect(self._on_moved, *(getattr(layer.events, name) for name in geometry.TRANSFORMS))
        connect(self._on_release, viewer.layers.selection.events.active)
        connect(self._on_structures, layer.events.features, layer.events.colormap)
        connect(self._on_image, viewer.layers.events.renamed, layer.events.name)
        connect(self._on_ndisplay, viewer.dims.events.ndisplay)
        self._followed = None
        self._on_image()

    def detach(self) -> None:
        self.stroking = False
        self.show(None)
        self._connections.close()
        self._realign.stop()
        patches.restore(self.layer)
        patches.clear_history(self.layer)  # it knows nothing of the fits between its strokes

    def _set(self, **attributes: Any) -> None:
        self._writing = True
        for name, value in attributes.items():
            setattr(self.layer, name, value)
        self._writing = False

    def _align(self) -> None:
        placement = self.image.placement()
        self._set(**{name: placement[name] for name in geometry.TRANSFORMS if name in placement})

    def _on_moved(self) -> None:
        """The voxels are those of the image, so the layer goes back, once the script is done."""
        if not self._writing:
            self._realign.start()

    def _on_changed(self) -> None:
        self.draw()
        if (now := self.state.structures) is not self._structures:
            before, self._structures = self._structures, now
            if now != self._told:  # the user's own table and colours stay as they are
                self._set(**structures.keywords(now, self.state.labels.largest, before))
        if self._grid is not self.grid:  # the user may set the image's scale at any time
            self._grid = self.grid
            self._align()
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
        if not self.suitable:
            self.replaced.emit()
        elif not self._writing:
            self.absorb()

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
        """Also when another layer is selected, since napari then gives that one the release."""
        if self.stroking:
            self.stroking = False
            if self.layer is not self._viewer.layers.selection.active:
                self.absorb(pin=True)
            self.end_stroke()
