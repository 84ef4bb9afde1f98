"""A labels layer's seeds, pins and models, kept in step with its own undo history."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.components import Dims
from napari.layers import Labels
from psygnal import Signal

from ..editing.state import Clicks, Pins, State
from . import strokes

HISTORY = 100  # as many steps as napari keeps


class Step(NamedTuple):
    """The state on the other side of a step, and whether napari recorded voxels for it."""

    state: State
    painted: bool


class Ledger:
    """Follows every edit of one layer, for as long as the layer lives.

    napari has no event before an edit, and none for undo and redo, so the ledger stands in front
    of the layer's public editing methods, on this one instance.
    """

    editing = Signal()  # the user is about to paint
    undoing = Signal()  # the user is about to undo or redo
    changed = Signal()  # `state` is a new one
    restored = Signal()  # ... through undo or redo
    released = Signal()  # a stroke with the mouse has ended

    def __init__(self, layer: Labels, dims: Dims) -> None:
        self.layer, self._dims = layer, dims
        self.state = State(Clicks.none(layer.ndim))
        self.image: Callable[[], Any] = lambda: None  # a weak reference to the image outlined
        self.letters = ""  # its axes
        self.stroking = False
        self.busy: Callable[[], bool] = lambda: False
        self._past: deque[Step] = deque(maxlen=HISTORY)
        self._future: list[Step] = []
        self._confirmed: list[Pins] = []
        self._writing = self._recorded = False
        self._undo, self._redo, self._set = layer.undo, layer.redo, layer.data_setitem
        layer.undo, layer.redo = self.undo, self.redo
        layer.paint = partial(self._paint, layer.paint, strokes.under_brush)
        layer.paint_polygon = partial(self._paint, layer.paint_polygon, strokes.under_polygon)
        layer.fill = partial(self._paint, layer.fill, None)
        layer.data_setitem = partial(self._paint, layer.data_setitem, None)
        layer.events.paint.connect(self._on_paint)
        layer.events.editable.connect(self._on_editable)
        layer.mouse_drag_callbacks.append(self._on_drag)
        if getattr(getattr(layer.data, "base", None), "dtype", None) == np.bool_:
            layer.data = layer.data.copy()  # a view of the user's mask, which cannot hold a 2

    @classmethod
    def of(cls, layer: Labels) -> "Ledger | None":
        owner = getattr(layer.undo, "__self__", None)
        return owner if isinstance(owner, cls) else None

    @property
    def unused(self) -> bool:
        """Whether the layer is empty, with nothing to undo or redo."""
        return not (self.edited or len(self.state.clicks) or self.layer.data.max())

    @property
    def edited(self) -> bool:
        return bool(self._past or self._future)

    def commit(self, state: State, changes: Iterable[tuple[Any, np.ndarray]] = ()) -> None:
        """Make one undo step of a new state and of `changes`: (voxel indices, new labels)."""
        self._writing, self._recorded = True, False
        try:
            with self.layer.block_history():
                for indices, labels in changes:
                    if not self.layer.visible:  # napari cannot write to a hidden layer
                        self.layer.visible = True
                    self._set(indices, labels, refresh=False)
        finally:
            self._writing = False
        self.layer.refresh(extent=False)
        self._push(state, self._recorded)

    def make_room(self, label: int) -> None:
        """Widen the layer's type if it cannot hold `label`, which napari would wrap silently."""
        data = self.layer.data
        if label > np.iinfo(data.dtype).max:
            self.layer.data = data.astype(np.promote_types(data.dtype, np.min_scalar_type(label)))

    def settle(self) -> None:
        """Record a stroke that changed no voxel, for which napari sends no event."""
        if self._confirmed and not self.stroking:
            self._pin([], painted=False)

    def undo(self) -> None:
        """Take back the fit under way, or else the last step."""
        was_busy = self.busy()
        self.undoing.emit()
        self.settle()
        if was_busy:
            return
        if self._past:
            self._travel(self._past, self._future, self._undo)
            return
        redrawn: list[Any] = []  # only if napari holds a step from before the ledger began
        note = self.layer.events.set_data.connect(lambda event: redrawn.append(event))
        self._undo()
        self.layer.events.set_data.disconnect(note)
        if redrawn:
            self._future.append(Step(self.state, True))
            self.changed.emit()

    def redo(self) -> None:
        self.settle()
        if self._future:
            self.undoing.emit()
            self._travel(self._future, self._past, self._redo)

    def _travel(self, source: Any, target: Any, repaint: Callable[[], None]) -> None:
        step = source.pop()
        target.append(Step(self.state, step.painted))
        self.state = step.state
        if step.painted:
            repaint()
        self.restored.emit()
        self.changed.emit()

    def _push(self, state: State, painted: bool) -> None:
        self._past.append(Step(self.state, painted))
        self._future.clear()
        self.state = state
        self.changed.emit()

    def _pin(self, changed: list[Pins], painted: bool) -> None:
        stroke, self._confirmed = Pins.merged(changed + self._confirmed), []
        self._push(replace(self.state, strokes=(*self.state.strokes, stroke)), painted)

    def _paint(self, method: Callable[..., None], covers: Any, *args: Any, **named: Any) -> None:
        self.editing.emit()
        if covers is not None:
            values = [*args, *(named[k] for k in ("coord", "points", "new_label") if k in named)]
            extra = self._dims.ndim - self.layer.ndim
            order = [axis - extra for axis in self._dims.order if axis >= extra]
            voxels = covers(self.layer, values[0], order[-self.layer.n_edit_dimensions :])
            if len((pins := strokes.confirmed(self.layer.data, voxels, values[1])).indices):
                self._confirmed.append(pins)
        method(*args, **named)

    def _on_paint(self, event: Any) -> None:
        if self._writing:
            self._recorded = True
        else:
            shape = self.layer.data.shape
            self._pin([strokes.changed(atom, shape) for atom in event.value], painted=True)

    def _on_editable(self) -> None:
        if not self.layer.editable:  # napari has just erased its history
            self._past.clear()
            self._future.clear()

    def _on_drag(self, layer: Labels, event: Any) -> Iterator[None]:
        if layer.mode not in ("paint", "erase", "fill"):
            return
        self.stroking = True
        try:
            yield
            while event.type == "mouse_move":
                yield
        finally:
            self.stroking = False
        self.released.emit()
