"""The marks on any plane: the current structure's border, boxes, a drag, the patient's sides."""

from contextlib import suppress

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from ...core.errors import InputError
from ...editing import planes
from ...editing.arrays import masks
from ...editing.arrays.frames import Frame
from ..gestures import Gestures
from ..layers.seeds import SEED_COLOURS

_GUIDE, _CROSSHAIR = QColor("#40e0ff"), QColor(255, 220, 80, 150)
_GAP = 12  # screen pixels that the crosshair leaves free round its middle


def _pen(colour: QColor, width: float, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    pen = QPen(colour, width, style)
    pen.setCosmetic(True)
    return pen


class Marks:
    """Paints one view. `axes` run down and right in it, and `place` maps them to its pixels."""

    def __init__(self, gestures: Gestures) -> None:
        self._gestures, self._editor = gestures, gestures.editor
        self._border: tuple[object, list[QLineF]] = None, []  # and what it was made from

    def paint(
        self, painter: QPainter, area: QRectF, axes: tuple[int, ...], place: QTransform
    ) -> None:
        voxel = self._editor.display.position
        frame = Frame.through(voxel, axes)
        painter.setTransform(place)
        self._current(painter, frame, axes)
        self._prompts(painter, frame, axes)
        painter.resetTransform()
        if self._gestures.crosshair:
            self._crosshair(painter, area, place.map(QPointF(*voxel[list(axes[::-1])])))
        self._words(painter, area, axes, place, voxel)

    def seeds(self, painter: QPainter, axes: tuple[int, ...], place: QTransform) -> None:
        """Those of the current object, for a view that has no Seeds layer."""
        link = self._editor.display
        seeds = link.state.seeds
        seeds = seeds[seeds.of(Frame.through(link.position, axes), [self._editor.number])]
        kinds = np.where(link.state.unmet(seeds) & (not link.state.tasks), 2, seeds.labels > 0)
        for point, kind in zip(seeds.points[:, axes[::-1]], kinds, strict=True):
            pen = _pen(QColor.fromRgbF(*SEED_COLOURS[kind]), 5)
            pen.setCapStyle(Qt.PenCapStyle.RoundCap)
            painter.setPen(pen)
            painter.drawPoint(place.map(QPointF(*point)))

    def _current(self, painter: QPainter, frame: Frame, axes: tuple[int, ...]) -> None:
        link, (_, label) = self._editor.display, self._editor.key
        if not (link.layer.visible and link.state.structure(label).visible):
            return
        if link.stroking and not (self._gestures.sketch and self._gestures.loop):
            return
        if self._border[0] != (basis := (link.drawn, frame, axes, label)):
            self._border = basis, []
            with suppress(InputError):  # it is too large to hold
                ends = planes.edges(masks.extract(link.drawn, frame, [label]))
                ends = ends[..., ::-1] if axes[0] < axes[1] else ends
                self._border = basis, [QLineF(*it) for it in ends.reshape(-1, 4).tolist()]
        if self._border[1]:
            painter.setPen(_pen(QColor("white"), 1))
            painter.drawLines(self._border[1])

    def _prompts(self, painter: QPainter, frame: Frame, axes: tuple[int, ...]) -> None:
        gestures, order = self._gestures, list(axes[::-1])
        rectangles = self._editor.display.state.rectangles
        painter.setPen(_pen(_GUIDE, 1, Qt.PenStyle.DotLine))
        for low, high in rectangles[frame.holds(rectangles.mean(1).round())][..., order].tolist():
            painter.drawRect(QRectF(QPointF(*low), QPointF(*high)))
        if gestures.sketch and set(gestures.axes) == set(axes) and not gestures.painting:
            points = [QPointF(*point[order]) for point in gestures.sketch]
            painter.setPen(_pen(_GUIDE, 2))
            if gestures.tool == "box":
                painter.drawRect(QRectF(points[0], points[-1]))
            else:
                painter.drawPolyline(QPolygonF(points))

    def _crosshair(self, painter: QPainter, area: QRectF, middle: QPointF) -> None:
        painter.setPen(_pen(_CROSSHAIR, 1))
        far = area.width() + area.height() + middle.manhattanLength()
        for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
            painter.drawLine(middle + way * _GAP, middle + way * far)

    def _words(
        self,
        painter: QPainter,
        area: QRectF,
        axes: tuple[int, ...],
        place: QTransform,
        voxel: np.ndarray,
    ) -> None:
        grid, back = self._editor.display.grid, place.inverted()[0]
        if not set(axes) <= set(grid.spatial):
            return
        words = []
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            step, moved = np.zeros(len(voxel)), back.map(QPointF(x, y)) - back.map(QPointF())
            step[list(axes)] = moved.y(), moved.x()
            offset = QPointF(x * (area.width() / 2 - 12) - 4, y * (area.height() / 2 - 12) + 5)
            words.append((area.center() + offset, planes.side_letter(grid, step)))
        for plane in planes.planes(grid):
            if plane.across not in axes:
                text = f"{plane.name} {voxel[plane.across]}"
                narrow = painter.fontMetrics().horizontalAdvance(text) + 24 > area.width() / 2
                words.append((QPointF(8, 39 if narrow else 17), text))  # under the top's letter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for at, text in (it for it in words if it[1]):
            ground = QRectF(painter.fontMetrics().boundingRect(text)).translated(at)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(0, 0, 0, 160))  # legible on any image
            painter.drawRoundedRect(ground.adjusted(-4, -1, 4, 1), 4, 4)
            painter.setPen(QColor("white"))
            painter.drawText(at, text)
