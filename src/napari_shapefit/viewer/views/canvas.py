"""What the plugin adds to napari's canvas: marks, upright planes, and the file's slice numbers."""

from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, QObject, QRectF, Qt
from qtpy.QtGui import QIntValidator, QPainter, QPaintEvent, QTransform
from qtpy.QtWidgets import QLineEdit, QWidget

from ...editing.planes import planes
from .. import patches
from ..connections import Connections, deferred
from ..gestures import Gestures
from ..layers import geometry, navigation
from .marks import Marks

_NUMBER = "shapefit_slice"


class CanvasMarks(QWidget):
    """Lies on the canvas, and lets the mouse through. Unlike a layer, it costs nothing to add."""

    def __init__(self, canvas: QWidget, gestures: Gestures) -> None:
        super().__init__(canvas)
        self._canvas, self._marks = canvas, Marks(gestures)
        self._viewer, self._editor = viewer, editor = gestures.viewer, gestures.editor
        self._order, self._turned = viewer.dims.order, False
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        self._connections, later = Connections(), deferred(self._number_slices, self)
        dims, camera, connect = (
            viewer.dims.events,
            viewer.scene.camera.events,
            self._connections.connect,
        )
        switched = gestures.tools.workspace.switched
        connect(self._repaint, camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay)
        connect(self._repaint, editor.edited, editor.selected, editor.changed, editor.fits.changed)
        connect(self._repaint, gestures.sketched, switched)
        connect(lambda: later.start(0), dims.point, dims.range, dims.order, switched)
        connect(self._on_order, dims.order)
        connect(self._on_ndisplay, dims.ndisplay)
        self._connections.callback(later.stop)
        later.start(0)
        self.show()

    def disconnect_all(self) -> None:
        self._connections.close()

    def release(self) -> None:
        """Give the canvas back as it was."""
        for field in patches.slice_numbers(self._canvas).values():
            if own := field.findChild(QLineEdit, _NUMBER):
                own.setObjectName("")
                own.deleteLater()
        self._unturn()
        self.hide()
        self.deleteLater()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Resize:
            self.resize(self._canvas.size())
        return False

    def paintEvent(self, event: QPaintEvent | None) -> None:
        viewer, link = self._viewer, self._editor.display
        if link is None or viewer.dims.ndisplay == 3 or viewer.canvas.grid.enabled:
            return
        if min(axes := link.shown_axes) < 0 or link.layer not in viewer.layers:
            return
        world = [viewer.canvas_to_world(at)[-link.layer.ndim :] for at in ((0, 0), (0, 1), (1, 0))]
        to_labels = np.linalg.inv(geometry.matrix(link.layer, viewer.dims.units))
        origin, right, down = geometry.apply(to_labels, world)[:, axes[::-1]]
        place, usable = QTransform(*(right - origin), *(down - origin), *origin).inverted()
        if usable:
            with QPainter(self) as painter:
                self._marks.paint(painter, QRectF(self.rect()), axes, place)

    def _repaint(self) -> None:
        self.update()

    def _on_order(self) -> None:
        """napari's own roll lays a plane on its side."""
        before, self._order = self._order, self._viewer.dims.order
        if len(before) > 2 and self._order == (before[-1], *before[:-1]):
            self._roll(before)

    def _roll(self, before: tuple[int, ...]) -> None:
        link, dims = self._editor.display, self._viewer.dims
        if link and dims.ndisplay == 2 and (own := planes(link.grid)):
            shown = [axis - dims.ndim + link.layer.ndim for axis in before[-2:]]
            at = next(n for n, plane in enumerate(own) if plane.across not in shown)
            with dims.events.order.blocker(self._on_order):
                navigation.show_plane(self._viewer, link, own[(at + 1) % 3])
            self._order, self._turned = dims.order, True

    def _on_ndisplay(self) -> None:
        """3D display would be a mirror image if it kept a plane's order and flips."""
        if self._viewer.dims.ndisplay == 3 and self._turned:
            self._viewer.dims.order = tuple(range(self._viewer.dims.ndim))
            self._unturn()

    def _unturn(self) -> None:
        if self._turned:
            self._viewer.scene.camera.orientation2d, self._turned = ("down", "right"), False

    def _number_slices(self) -> None:
        """napari counts along the world's axis. Where the file's runs against it, cover that."""
        link, dims = self._editor.display, self._viewer.dims
        steps, voxel = (np.diag(geometry.matrix(link.layer)), link.position) if link else ((), ())
        for axis, field in patches.slice_numbers(self._canvas).items():
            own, at = field.findChild(QLineEdit, _NUMBER), axis - dims.ndim + len(voxel)
            if 0 <= at < len(voxel) and steps[at] < 0:
                own = own or self._cover(field, axis)
                own.setText(str(voxel[at]))
                own.resize(field.size())
                own.show()
            elif own:
                own.hide()

    def _cover(self, field: QLineEdit, axis: int) -> QLineEdit:
        own = QLineEdit(field)
        own.setObjectName(_NUMBER)
        own.setStyleSheet("padding: 0; min-height: 0")
        own.setToolTip("The slice, counted from 0 in the order of the file")
        own.setAlignment(Qt.AlignmentFlag.AlignRight)
        own.setValidator(QIntValidator(0, 999_999, own))
        own.editingFinished.connect(partial(self._go_to_slice, own, axis))
        return own

    def _go_to_slice(self, field: QLineEdit, axis: int) -> None:
        if link := self._editor.display:
            voxel = link.position
            voxel[axis - self._viewer.dims.ndim] = field.locale().toInt(field.text())[0]
            navigation.move_to(self._viewer, link.layer, voxel)
            self._canvas.setFocus()
