"""A small plot of a row of numbers."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget


class Plot(QWidget):
    """A line, or bars from zero, scaled to fill the widget."""

    def __init__(self, title: str = "") -> None:
        super().__init__()
        self.title, self.values, self._bars = title, np.empty(0), False
        self.setFixedHeight(48)

    def show_values(self, values: Sequence[float] | np.ndarray, bars: bool = False) -> None:
        numbers = np.asarray(values, float)
        self.values, self._bars = numbers[np.isfinite(numbers)], bars
        self.update()

    @property
    def caption(self) -> str:
        """The title, with the values at the top and the bottom of a line."""
        if self._bars or not len(self.values):
            return self.title
        high, low = self.values.max(), self.values.min()
        return f"{self.title} {high:.3g} to {low:.3g}, {len(self.values)} steps"

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.rect(), QColor(128, 128, 128, 30))
        area = QRectF(self.rect()).adjusted(4, 4, -4, -4)
        painter.setPen(QColor(140, 140, 140))
        painter.drawText(area, Qt.AlignmentFlag.AlignRight, self.caption)
        if count := len(self.values):
            above = self.values - (0 if self._bars else self.values.min())
            tops = area.bottom() - area.height() * above / (above.max() or 1)
            colour = QColor(0, 160, 230)
            if self._bars:
                width = area.width() / count
                for index, top in enumerate(tops):
                    bar = QRectF(area.left() + index * width, top, 0.8 * width, area.bottom() - top)
                    painter.fillRect(bar, colour)
            else:
                painter.setPen(QPen(colour, 2))
                places = np.linspace(area.left(), area.right(), count)
                painter.drawPolyline(QPolygonF(list(map(QPointF, places, tops, strict=True))))
        painter.end()
