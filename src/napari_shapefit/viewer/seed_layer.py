"""The Points layer that takes the user's clicks and strokes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Points
from napari.utils.colormaps.standardize_color import transform_color
from psygnal import Signal
from qtpy.QtCore import QTimer
from skimage.draw import line_nd

from ..editing.state import Clicks
from . import geometry, rays, roles

_SYMBOLS = np.array(["x", "disc"])  # not this, this
_COLOURS = transform_color(["#ff4040", "#30e060", "#ffd000"])  # not this, this, unmet


class SeedLayer:
    """Its points have two features: `label`, which is 0 for "not this", and `object`.

    `kind` gives both for a new point. `depth` chooses among the voxels under a click in 3D.
    """

    changed = Signal()
    clicking = Signal()  # the user's click is about to become a point

    def __init__(
        self,
        viewer: ViewerModel,
        labels: Labels,
        kind: Callable[[], tuple[int, int]],
        depth: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._viewer, self._labels, self._kind, self._depth = viewer, labels, kind, depth
        self._known: set[tuple[int, int]] = set()  # the (label, object) pairs that we gave out
        self._click: tuple[Any, Any] | None = None
        self.stroking = False
        self.layer: Points = roles.find(viewer, roles.SEEDS)
        if self.layer is None or self.layer.ndim != labels.ndim:
            self.layer = Points(ndim=labels.ndim, canvas_size_limits=(0, 12), border_width=0)
            self.layer.blending = "translucent_no_depth"  # to show inside an object in 3D
            self._align()
            roles.add(viewer, roles.SEEDS, self.layer)
        else:
            self._align()
            viewer.layers.move(viewer.layers.index(self.layer), len(viewer.layers))
        self.layer.current_size = max(2, max(labels.data.shape[-2:]) // 40)
        self._events = [getattr(self.layer.events, n) for n in ("features", *geometry.TRANSFORMS)]
        for emitter in self._events:
            emitter.connect(self._on_change)
        self.layer.events.data.connect(self._on_data)
        self.layer.mouse_drag_callbacks.append(self._on_drag)

    def close(self) -> None:
        for emitter in self._events:
            emitter.disconnect(self._on_change)
        self.layer.events.data.disconnect(self._on_data)
        self.layer.mouse_drag_callbacks.remove(self._on_drag)

    def _align(self) -> None:
        geometry.place(self.layer, geometry.for_tools(self._viewer, self._labels))

    def read(self) -> Clicks:
        """The seeds, in the labels' coordinates wherever the user has moved this layer."""
        points = np.array(self.layer.data, float)
        if not np.allclose(m := geometry.between(self.layer, self._labels), np.eye(len(m))):
            points = geometry.apply(m, points)
        labels, objects = self._column("label", 0), self._column("object", 1)
        pairs = zip(labels.tolist(), objects.tolist(), strict=True)
        edited = np.array([pair[0] > 0 and pair not in self._known for pair in pairs], bool)
        clicks = Clicks(points, labels, np.where(edited, labels, np.maximum(objects, 1)))
        return clicks[np.isfinite(points).all(1)]

    def write(self, clicks: Clicks) -> None:
        self._known |= set(zip(clicks.labels.tolist(), clicks.objects.tolist(), strict=True))
        self.layer.selected_data = set()
        self.layer.data = geometry.apply(geometry.between(self._labels, self.layer), clicks.points)
        self.layer.size = self.layer.current_size
        self.layer.features = {"label": clicks.labels, "object": clicks.objects}

    def restyle(self, clicks: Clicks, unmet: np.ndarray) -> None:
        """Show each of the seeds that `read` gave as its kind, and in yellow if it is `unmet`."""
        if not len(clicks) or len(clicks) != len(self.layer.data):
            return
        inside = (clicks.labels > 0).astype(int)
        colours = _COLOURS[np.where(unmet, 2, inside)]
        if not np.array_equal(colours, self.layer.face_color):
            self.layer.face_color = colours
        if _SYMBOLS[inside].tolist() != [str(symbol) for symbol in self.layer.symbol]:
            self.layer.symbol = _SYMBOLS[inside]

    def _column(self, name: str, fallback: int) -> np.ndarray:
        features, default = self.layer.features, self._kind()[fallback]
        if name not in features:
            return np.full(len(features), default)
        values = np.nan_to_num(np.asarray(features[name], float), nan=default)
        return np.maximum(values, 0).astype(np.int64)

    def _on_change(self) -> None:
        self.changed.emit()

    def _on_data(self, event: Any) -> None:
        if event.action == "adding" and self._click is not None:
            self.clicking.emit()
        if event.action in ("adding", "changing"):  # now, since selecting a point sets them too
            label, number = self._kind()
            self._known.add((label, number))
            if not {"label", "object"} <= set(self.layer.features):
                columns = {"label": self._column("label", 0), "object": self._column("object", 1)}
                self.layer.features = self.layer.features.assign(**columns)
            defaults = self.layer.feature_defaults.assign(label=label, object=number)
            self.layer.feature_defaults = defaults
            with self.layer.block_update_properties():
                self.layer.current_symbol = _SYMBOLS[int(label > 0)]
                self.layer.current_face_color = _COLOURS[int(label > 0)]
        elif event.action == "added" and self._click is not None:
            self.layer.data[-1], self._click = self._under(*self._click), None
            self.layer.refresh()

    def _under(self, position: Any, direction: Any) -> np.ndarray:
        """The point under the mouse. napari's own has no depth."""
        ray = rays.through(self._viewer, self._labels, position, direction)
        if self._viewer.dims.ndisplay == 2 or not len(ray):
            return geometry.to_data(self._viewer, self.layer, position)
        return geometry.apply(geometry.between(self._labels, self.layer), self._depth(ray))

    def _on_drag(self, layer: Points, event: Any) -> Iterator[None]:
        """Note where a click is, or turn a drag with Shift into a row of seeds."""
        if layer.mode != "add":
            return
        stroke = "Shift" in event.modifiers and self._viewer.dims.ndisplay == 2
        self._click = None if stroke else (event.position, event.view_direction)
        last = geometry.to_data(self._viewer, layer, event.position)
        self.stroking = event.handled = stroke
        try:
            yield
            while event.type == "mouse_move":
                here = geometry.to_data(self._viewer, layer, event.position)
                if stroke:
                    event.handled = True
                    if np.abs(here - last).max() >= 1:
                        layer.add(np.column_stack(line_nd(last, here, endpoint=True)))
                        layer.selected_data, last = set(), here
                yield
        finally:
            self.stroking = False
        QTimer.singleShot(0, self._on_release)  # by then napari has added the point of a click

    def _on_release(self) -> None:
        self._click = None
        self.changed.emit()
