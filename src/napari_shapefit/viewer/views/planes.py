"""The two planes of a volume that napari's canvas does not show, linked to it by a crosshair."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from qtpy.QtWidgets import QDockWidget, QHBoxLayout, QMainWindow, QWidget

from ...core import boxes
from ...editing.arrays.frames import Frame
from ...editing.planes import Plane, planes
from ..connections import Connections, deferred
from ..gestures import DRAG, Gestures
from ..layers import geometry, navigation, roles
from ..layers.image import plane_of
from ..worker import BackgroundJob
from . import slices
from .marks import Marks

MAX_PLANE = 2**24  # pixels; the labels of a whole plane are read for each picture


class PlaneView(QWidget):
    """The left button works the tool. The right one moves the crosshair, and the wheel zooms."""

    def __init__(self, gestures: Gestures) -> None:
        super().__init__()
        self._gestures, self._marks = gestures, Marks(gestures)
        self._viewer, self._editor = gestures.viewer, gestures.editor
        self.plane: Plane | None = None
        self._zoom, self._shift = 1.0, QPointF()
        self._images: list[QImage] = []
        self._labels: list[QImage] = []
        self._basis: object = None  # of `_images`
        self._reading = BackgroundJob(self)
        self._pressed, self._dragged, self._drawing, self._turned = QPointF(), False, False, 0
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMinimumSize(120, 120)

    def sizeHint(self) -> QSize:
        return QSize(300, 230)

    def show_plane(self, plane: Plane | None, images: list[Image]) -> None:
        if plane != self.plane:
            self.plane, self._zoom, self._shift, self._images = plane, 1.0, QPointF(), []
        if plane is not None:
            link = self._editor.display
            frame = Frame.through(link.position, plane.axes)
            key = frame.key(boxes.whole([link.grid.shape[axis] for axis in frame.axes]))
            layers = [it.layer for it in self._gestures.tools.workspace.own_links if it.usable]
            place = self.placement()
            sides = np.abs([place.m22(), place.m11()])[np.argsort(plane.axes)] / self._zoom
            self._labels = [
                slices.of_labels(it, it.data[key], sides) for it in layers if it.visible
            ]
            self._read(images, [axis - link.layer.ndim for axis in plane.axes])
        self.update()

    def placement(self) -> QTransform:
        """From the voxels' (right, down) coordinates to pixels."""
        assert self.plane is not None
        grid, axes = self._editor.display.grid, list(self.plane.axes[::-1])
        sizes = np.array([grid.geometry.spacing[grid.spatial.index(axis)] for axis in axes])
        counts = np.take(grid.shape, axes)
        zoom = self._zoom * np.min([self.width(), self.height()] / (sizes * counts))
        middle = QRectF(self.rect()).center() + self._shift
        place = QTransform.fromTranslate(middle.x(), middle.y())
        return place.scale(*zoom * sizes * self.plane.signs[::-1]).translate(*(1 - counts) / 2)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if self.plane is None or (link := self._editor.display) is None:
                return
            axes, place = self.plane.axes, self.placement()
            rows, columns = (link.grid.shape[axis] for axis in sorted(axes))
            painter.setTransform(
                place if axes[0] < axes[1] else QTransform(0, 1, 1, 0, 0, 0) * place
            )
            modes = QPainter.CompositionMode
            for pictures, mode in (
                (self._images, modes.CompositionMode_Plus),
                (self._labels, modes.CompositionMode_SourceOver),
            ):
                painter.setCompositionMode(mode)
                for picture in pictures:
                    painter.drawImage(QRectF(-0.5, -0.5, columns, rows), picture)
            self._marks.paint(painter, QRectF(self.rect()), axes, place)
            self._marks.seeds(painter, axes, place)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None or self.plane is None:
            return
        self._pressed, self._dragged = event.position(), False
        if event.button() == Qt.MouseButton.LeftButton:
            if self._gestures.tools.current is None:
                self._gestures.tools.take("inside")
            shift = Qt.KeyboardModifier.ShiftModifier in event.modifiers()
            self._drawing = self._gestures.draws(shift)
            self._gestures.begin(self._point(event), self.plane.axes, shift)
        elif event.button() == Qt.MouseButton.RightButton:
            navigation.move_to(self._viewer, self._editor.display.layer, self._point(event))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is None or self.plane is None:
            return
        moved = event.position() - self._pressed
        self._dragged |= moved.manhattanLength() > DRAG
        if Qt.MouseButton.RightButton in event.buttons():
            navigation.move_to(self._viewer, self._editor.display.layer, self._point(event))
        elif self._drawing:
            self._gestures.extend(self._point(event))
        elif self._dragged:
            self._gestures.sketch, self._pressed = [], event.position()
            self._shift += moved
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._drawing = False
            self._gestures.end(self._dragged)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        """As on napari's canvas, it zooms or, with Ctrl, goes through the slices."""
        if event is None or self.plane is None:
            return
        if Qt.KeyboardModifier.ControlModifier in event.modifiers():
            self._turned += event.angleDelta().y()
            link, steps = self._editor.display, int(self._turned / 120)
            self._turned -= 120 * steps
            voxel = link.position
            voxel[self.plane.across] += steps
            return navigation.move_to(self._viewer, link.layer, voxel)
        zoom = max(self._zoom * 1.2 ** (event.angleDelta().y() / 120), 1)
        fixed = event.position() - QRectF(self.rect()).center()
        self._shift = fixed + (self._shift - fixed) * (zoom / self._zoom) if zoom > 1 else QPointF()
        self._zoom = zoom
        return self.update()

    def _point(self, event: QMouseEvent) -> np.ndarray:
        assert self.plane is not None
        at = self.placement().inverted()[0].map(event.position())
        point = self._editor.display.position.astype(float)
        point[list(self.plane.axes)] = at.y(), at.x()
        return point

    def _read(self, images: list[Image], from_end: list[int]) -> None:
        """Lazy images are read on a thread."""
        cuts = [
            (it, geometry.position(self._viewer, it), tuple(it.ndim + axis for axis in from_end))
            for it in images
        ]
        basis = [
            (
                id(it.data),
                Frame.through(voxel, axes),
                it.contrast_limits,
                it.gamma,
                it.colormap.name,
            )
            for it, voxel, axes in cuts
        ]
        if basis == self._basis:
            return

        def read() -> list[list[tuple[Image, np.ndarray]]]:
            return [[(cut[0], np.asarray(plane_of(*cut))) for cut in cuts]]

        self._basis = basis
        if all(isinstance(it.data, np.ndarray) for it in images):
            self._reading.cancel()
            self._show_images(*read())
        else:
            self._reading.run(read, self._show_images, lambda _: self._show_images([]))

    def _show_images(self, found: list[tuple[Image, np.ndarray]]) -> None:
        self._images = slices.of_images(found)
        self.update()


class FurtherPlanes(QWidget):
    """It follows the viewer only while it is on show."""

    removed = Signal()  # from the window

    def __init__(self, gestures: Gestures) -> None:
        super().__init__()
        self._gestures, self._viewer, self._editor = gestures, gestures.viewer, gestures.editor
        self.views = PlaneView(gestures), PlaneView(gestures)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(3)
        for view in self.views:
            row.addWidget(view)
        self._timer, self._connections = deferred(self._refresh, self), Connections()
        self._fitting = deferred(self._viewer.fit_to_view, self)

    @staticmethod
    def suit(link: object) -> bool:
        grid = getattr(link, "grid", None)
        sides = sorted(grid.geometry.shape) if grid else []
        return len(sides) == 3 and sides[1] * sides[2] <= MAX_PLANE

    def disconnect_all(self) -> None:
        self._connections.close()
        self._timer.stop()

    def follow(self, on: bool) -> None:
        self.disconnect_all()
        self._gestures.crosshair = on = on and self.parent() is not None
        if on:
            dims, layers, editor = (
                self._viewer.dims.events,
                self._viewer.layers.events,
                self._editor,
            )
            connect, schedule = self._connections.connect, self._schedule
            connect(schedule, dims.point, dims.order, editor.edited, editor.selected)
            connect(schedule, editor.fits.changed, self._gestures.sketched)
            connect(self._refresh, self._gestures.tools.workspace.switched)
            connect(self._on_layer, layers)
            self._refresh()
        self._editor.changed.emit()

    def make_room(self, dock: QDockWidget) -> None:
        """Lie under the canvas alone, so that the panels beside it keep their height."""
        if isinstance(window := dock.parentWidget(), QMainWindow):
            for corner, side in (
                (Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea),
                (Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea),
            ):
                self.removed.connect(partial(window.setCorner, corner, window.corner(corner)))
                window.setCorner(corner, side)
            window.resizeDocks([dock], [window.height() // 3], Qt.Orientation.Vertical)
            self._fitting.start(50)

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.follow(False)
            self.removed.emit()
            self.deleteLater()  # left to the garbage collector, it may go on a fit's thread
        super().changeEvent(event)

    def _schedule(self) -> None:
        if not self._timer.isActive():
            self._timer.start(15)

    def _on_layer(self, event: object) -> None:
        looks = "set_data", "contrast_limits", "gamma", "colormap", "opacity", "visible"
        if getattr(event, "type", None) in looks:
            self._schedule()

    def _refresh(self) -> None:
        link, images = self._editor.display, list[Image]()
        others: Sequence[Plane | None] = None, None
        if link and self.suit(link):
            own = planes(link.grid)
            others = [*(it for it in own if it.across in link.shown_axes[-2:]), *own][:2]
            for layer in roles.choices(self._viewer, Image):
                if (
                    layer.visible
                    and link.image.layer
                    and geometry.same_grid(layer, link.image.layer)
                ):
                    images = [*images, layer] if layer.blending == "additive" else [layer]
        for view, plane in zip(self.views, others, strict=True):
            view.show_plane(plane, images)
