"""An array that shows one of a document's label maps, and passes on what is painted into it."""

from typing import Any

import numpy as np
from psygnal import Signal

from .arrays import masks, sparse
from .arrays.tiles import TiledArray
from .document import Document
from .grid import Grid
from .listing import Sizes
from .request import Result
from .state import LabelMap


def writeable(data: Any) -> bool:
    """Whether a display can draw into an array."""
    plain = isinstance(data, np.ndarray) and data.flags.writeable
    return plain or isinstance(data, sparse.SparseLabels)


def write(array: Any, mask: TiledArray, labels: TiledArray) -> None:
    """Give such an array the values of `labels` where `mask` is set."""
    if isinstance(array, sparse.SparseLabels):
        array.tiled = array.tiled.with_masked(mask, labels)
        return
    for box, changed in mask.patches():
        np.copyto(array[box], labels[box], "unsafe", changed)


class Display:
    """`array` has the map's labels, or a preview drawn on them. No fit or file ever reads it.

    The viewer's subclass keeps `array`, `selected` and `position` in a Labels layer.
    """

    stroked = Signal(object)  # with this display, once a stroke has gone into the document
    held_back = Signal()  # a part of a stroke was not allowed

    array: Any
    selected = 1  # the label that the brush paints
    position: np.ndarray  # the voxel at which the user looks
    shown_axes: tuple[int, ...] = ()
    problem = ""  # why no fit can be shown now, if so

    def __init__(self, document: Document, map_id: int) -> None:
        self.document, self.map_id = document, map_id
        self.preview: Result | None = None
        self.sizes = Sizes()
        self.stroking = False  # while the mouse is down
        self._shown = self.state.labels  # what `array` held when the document last knew all of it
        self._stroke: list[tuple[np.ndarray, np.ndarray]] = []  # voxels and their labels

    @classmethod
    def in_memory(cls, document: Document, map_id: int) -> Display:
        """One without a viewer."""
        self = cls(document, map_id)
        self.array, self.position = sparse.shown(self._shown), np.zeros(len(self.grid.shape), int)
        document.changed.connect(self.draw)
        return self

    @property
    def state(self) -> LabelMap:
        return self.document[self.map_id]

    @property
    def grid(self) -> Grid:
        return self.document.grid

    @property
    def usable(self) -> bool:
        """Whether `array`, which a script may replace, can show the map."""
        return writeable(self.array) and self.array.shape == self.grid.shape

    @property
    def unused(self) -> bool:
        """Whether the map is empty, and always has been."""
        return self.state.empty and not self.document.has_history(self.map_id)

    @property
    def drawn(self) -> TiledArray:
        """The labels as they were last drawn, with any preview."""
        return self._shown

    def show(self, preview: Result | None) -> None:
        self.preview = preview
        self.draw()

    def draw(self) -> None:
        """Write only what differs from the last time, which spares a stroke under way."""
        old, new = self._shown, self.state.labels
        if self.preview and self.preview.request.state.labels is new:
            new = self.preview.labels
        if new is old or not self.usable:
            return
        if not np.can_cast(new.dtype, self.array.dtype):
            self.make_room(new.largest)
        self._shown, changes = new, old.differences(new)
        write(self.array, changes, new)
        if changes.tiles:
            self.repaint()

    def repaint(self) -> None:
        """Called when `draw` has changed the array."""

    def make_room(self, label: int) -> None:
        """Widen the array's type if it cannot hold `label`."""
        if label > np.iinfo(dtype := self.array.dtype).max:
            self.array = self.array.astype(np.promote_types(dtype, np.min_scalar_type(label)))

    def committed(self) -> Any:
        """An array of the map's labels, without any preview."""
        self.absorb()
        return self.array if self.preview is None else sparse.shown(self.state.labels)

    def extend_stroke(self, voxels: np.ndarray, labels: np.ndarray | int) -> None:
        """Note voxels that the user has given `labels`, whether or not that changed them."""
        if len(voxels):
            self._stroke.append((voxels, np.broadcast_to(labels, len(voxels))))

    def paint(self, voxels: np.ndarray, label: int) -> None:
        """As a part of the stroke under way."""
        if len(voxels):
            self.array[tuple(voxels.T)] = label
            self.extend_stroke(voxels, label)
            self.repaint()

    def fill(self, voxels: np.ndarray, erase: bool) -> None:
        """Add voxels to the selected structure, or take them from it. Others stay as they are."""
        free = masks.among(self.state.labels.at(voxels), [0, self.selected])
        self.paint(voxels[free], 0 if erase else self.selected)

    def end_stroke(self) -> None:
        """Make one undo step of the voxels noted, and pin them."""
        if self._stroke and not self.stroking:
            voxels, labels = map(np.concatenate, zip(*self._stroke, strict=True))
            self._stroke, shape = [], self._shown.shape
            values = TiledArray.zeros(shape, self.array.dtype).with_voxels(voxels, labels)
            self._paint(TiledArray.zeros(shape, bool).with_voxels(voxels, True), values, True)

    def differences(self) -> TiledArray:
        """Where the array has been written to unannounced. Any thread may ask."""
        return self._shown.differences(getattr(self.array, "tiled", self.array))

    def absorb(self, pin: bool = False) -> None:
        """Tell the document all that has been done to the array, by scripts too."""
        self.end_stroke()
        if not self.stroking and self.usable:
            self._paint(self.differences(), self.array, pin)

    def replay(self, versions: list[TiledArray]) -> None:
        """Record how the array came to be as it is: the first version, then one for each stroke."""
        for index, version in enumerate(versions):
            self._paint(self._shown.differences(version), version, pin=index > 0)

    def undo(self) -> None:
        self.absorb()
        self.document.undo()

    def redo(self) -> None:
        self.absorb()
        self.document.redo()

    def _paint(self, touched: TiledArray, values: Any, pin: bool) -> None:
        if touched.tiles:
            before = self.state
            self._shown = self._shown.widened(values.dtype).with_masked(touched, values)
            self.document.paint(self.map_id, touched, values, pin)
            self.draw()  # takes back what was not allowed
            if pin and self.state is not before:
                self.stroked.emit(self)
            now = self.state.labels
            if pin and now.with_masked(touched, values) is not now:
                self.held_back.emit()
