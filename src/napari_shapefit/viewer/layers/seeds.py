"""The Points layer that shows the seeds, and takes clicks while it is selected."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Points
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtCore import QTimer

from ...editing.editor import Editor
from ...editing.state import SeedPoints
from .. import patches
from ..connections import Connections, deferred
from . import geometry, rays, roles

_SMALLEST, _LARGEST = 4, 9  # a seed's width on the screen
_SYMBOLS = np.array(["x", "disc"])  # not this, this
SEED_COLOURS = transform_color(["#ff4040", "#30e060", "#ffd000"])  # not this, this, unmet


class SeedsLayer:
    """Its points have two features: `label`, which is 0 for "not this", and `object`.

    `changed` is given the user's seeds. Only those of the current object are on show, and any
    that are not met, since a crowd of seeds would hide small objects.
    """

    def __init__(self, viewer: ViewerModel, editor: Editor, changed: Callable) -> None:
        self._viewer, self._editor, self._changed = viewer, editor, changed
        self._link = link = editor.display
        self._known: set[tuple[int, int]] = set()  # the (label, object) pairs that we gave out
        self._click: tuple[Any, Any] | None = None
        self._shown: tuple[object, object] = (None, None)  # the seeds, and the grid
        self._held = False  # while the mouse drags, and while the layer is being written
        self.layer: Points = roles.find(viewer, roles.SEEDS)
        if self.layer is None or self.layer.ndim != link.layer.ndim:
            self.layer = Points(
                ndim=link.layer.ndim, canvas_size_limits=(0, _LARGEST), border_width=0
            )
            self.layer.current_border_color = "transparent"
            self.layer.blending = "translucent_no_depth"  # to show inside an object in 3D
            geometry.place(self.layer, geometry.for_tools(viewer, link.layer))
            roles.add(viewer, roles.SEEDS, self.layer)
        else:
            patches.convert_units(viewer, self.layer)
            if viewer.layers[-1] is not self.layer:
                viewer.layers.move(viewer.layers.index(self.layer), len(viewer.layers))
        self.layer.current_size = 2
        self.show()
        self._connections, events = Connections(), self.layer.events
        self._connections.connect(self._on_data, events.data)
        self._connections.connect(self._tell, events.features)
        self._connections.connect(self._on_selected, viewer.layers.selection.events.active)
        for moved in (events, link.layer.events):  # to move a layer is not to move the seeds
            self._connections.connect(
                self._on_moved, *(getattr(moved, it) for it in geometry.TRANSFORMS)
            )
        self._connections.on_drag(self.layer, self._on_drag)
        self._connections.connect(self.show, editor.selected)
        self._connections.connect(self._on_refreshed, events.set_data)
        self._connections.connect(self._limit_size, events.set_data)
        self._limit_size()
        self._pasted = deferred(self._tell)
        self._connections.callback(self._pasted.stop)

    def close(self) -> None:
        self._connections.close()

    def show(self) -> None:
        """Show the document's seeds: each as its kind, and in yellow if a fit has not met it."""
        state, grid, layer = self._link.state, self._link.grid, self.layer
        if self._held:
            return
        seeds, self._held = state.seeds, True
        if moved := grid is not self._shown[1]:
            self._place()
        if (moved or seeds is not self._shown[0]) and (len(seeds) or len(layer.data)):
            self._known |= set(zip(seeds.labels.tolist(), seeds.objects.tolist(), strict=True))
            if layer.selected_data:
                layer.selected_data = set()
            layer.data = geometry.apply(geometry.between(self._link.layer, layer), seeds.points)
            if (layer.size != layer.current_size).any():
                layer.size = layer.current_size
            layer.features = {"label": seeds.labels, "object": seeds.objects}
        self._shown, self._held = (seeds, grid), False
        if len(seeds) and len(seeds) == len(layer.data) and not state.tasks:
            if layer.mode == "add" and layer.selected_data:  # napari rings a new point
                layer.selected_data = set()
            inside, unmet = (seeds.labels > 0).astype(int), state.unmet(seeds)
            colours = SEED_COLOURS[np.where(unmet, 2, inside)]
            colours[:, 3] = unmet | (seeds.objects == self._editor.number)  # 2D ignores `shown`
            if not np.array_equal([colours] * 2, [layer.face_color, layer.border_color]):
                # When zoomed out, napari draws most of a point as its border.
                layer.face_color = layer.border_color = colours
            if _SYMBOLS[inside].tolist() != [str(symbol) for symbol in layer.symbol]:
                layer.symbol = _SYMBOLS[inside]

    def _place(self) -> None:
        """On the labels, unless it is there already: napari takes long over each transform."""
        layer, wanted = self.layer, geometry.for_tools(self._viewer, self._link.layer)
        there = np.allclose(geometry.between(layer, self._link.layer), np.eye(layer.ndim + 1))
        if not (there and tuple(layer.units) == tuple(wanted["units"])):
            geometry.place(layer, wanted)

    def _read(self) -> SeedPoints:
        """The seeds, in the labels' coordinates wherever the user has moved this layer."""
        points = np.array(self.layer.data, float)
        if not np.allclose(m := geometry.between(self.layer, self._link.layer), np.eye(len(m))):
            points = geometry.apply(m, points)
        labels, objects = self._column("label", 0), self._column("object", 1)
        pairs = zip(labels.tolist(), objects.tolist(), strict=True)
        edited = np.array([pair[0] > 0 and pair not in self._known for pair in pairs], bool)
        seeds = SeedPoints(points, labels, np.where(edited, labels, np.maximum(objects, 1)))
        return seeds[np.isfinite(points).all(1)]

    def _on_refreshed(self) -> None:
        """napari announces no points that are pasted."""
        if not self._held and len(self.layer.data) > len(self._link.state.seeds):
            self._pasted.start(0)

    def _limit_size(self) -> None:
        """A slice without points has a dummy in its corner, which any least size would show."""
        layer = self.layer
        across = sorted(set(range(layer.ndim)) - set(geometry.shown_axes(self._viewer, layer)))
        here = geometry.to_data(self._viewer, layer, self._viewer.dims.point).round()
        gaps = np.abs(layer.data - here)[:, across]
        limits = _SMALLEST * bool((gaps <= 0.5).all(1).any()), _LARGEST
        if tuple(layer.canvas_size_limits) != limits:
            layer.canvas_size_limits = limits

    def _on_moved(self) -> None:
        if not self._held:
            self._shown = None, self._shown[1]
            self.show()

    def _on_selected(self) -> None:
        """A drag ends here if another layer is selected, since that one gets the release."""
        if self._held and self._viewer.layers.selection.active is not self.layer:
            self._held = False
            self._tell()

    def _tell(self) -> None:
        if not self._held and (seeds := self._read()) != self._link.state.seeds:
            self._shown = seeds, self._shown[1]
            self._changed(seeds)

    def _column(self, name: str, fallback: int) -> np.ndarray:
        features, default = self.layer.features, self._editor.kind_of_seed()[fallback]
        if name not in features:
            return np.full(len(features), default)
        values = np.nan_to_num(np.asarray(features[name], float), nan=default)
        return np.maximum(values, 0).astype(np.int64)

    def _on_data(self, event: Any) -> None:
        if event.action == "adding" and self._click:
            self._editor.prepare_click()
        if event.action in ("adding", "changing"):  # now, since selecting a point sets them too
            label, number = self._editor.kind_of_seed()
            self._known.add((label, number))
            if not {"label", "object"} <= set(self.layer.features):
                columns = {"label": self._column("label", 0), "object": self._column("object", 1)}
                with self.layer.events.features.blocker(self._tell):
                    self.layer.features = self.layer.features.assign(**columns)
            defaults = self.layer.feature_defaults.assign(label=label, object=number)
            self.layer.feature_defaults = defaults
            with self.layer.block_update_properties():
                self.layer.current_symbol = _SYMBOLS[int(label > 0)]
                self.layer.current_face_color = SEED_COLOURS[int(label > 0)]
        elif event.action == "added" and self._click is not None:
            point, self._click = rays.clicked(self._viewer, self._editor, *self._click), None
            point = geometry.apply(geometry.between(self._link.layer, self.layer), point)
            if not np.allclose(self.layer.data[-1], point):
                self.layer.data[-1] = point
                self.layer.refresh()
        elif event.action == "changed":
            self._tell()

    def _on_drag(self, layer: Points, event: Any) -> Iterator[None]:
        """Note where a click is."""
        self._click = (event.position, event.view_direction) if layer.mode == "add" else None
        self._held = layer.mode in ("select", "transform")  # a drag is one undo step
        try:
            yield
            while event.type == "mouse_move":
                yield
        finally:
            held, self._held = self._held, False
        if held:
            self._tell()
        QTimer.singleShot(0, self._forget_click)  # by then napari has added the point of a click

    def _forget_click(self) -> None:
        self._click = None
