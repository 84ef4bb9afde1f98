"""A template's mean shape and its modes, to look at and to move."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLabel, QSlider, QWidget
from superqt.utils import signals_blocked

from ...core.palette import colours
from ...template.template import Template
from ..connections import deferred
from ..layers import roles
from .controls import button, row
from .plot import Plot

LAYER = "Learnt shape"
_SLIDERS, _PER_DEVIATION = 5, 20


class Cuts(QWidget):
    """A 2D shape, or three cuts through a 3D one, to scale."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(170)
        self.labels: np.ndarray = np.zeros((1, 1), np.uint8)
        self._spacing: tuple[float, ...] = (1.0, 1.0)
        self._centre = (0, 0)

    def show_shape(self, labels: np.ndarray, spacing: tuple[float, ...], recentre: bool) -> None:
        self.labels, self._spacing = labels, spacing
        if recentre and labels.any():
            self._centre = tuple(np.median(np.argwhere(labels), axis=0).astype(int))
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        sizes = np.multiply(self.labels.shape, self._spacing)
        cuts = [(self.labels, sizes)]
        if self.labels.ndim == 3:
            cuts = [(self.labels.take(self._centre[n], n), np.delete(sizes, n)) for n in range(3)]
        zoom = min(self.width() / sum(size[1] for _, size in cuts), self.height() / max(sizes[:2]))
        left = (self.width() - zoom * sum(size[1] for _, size in cuts)) / 2
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for cut, size in cuts:
            height, width = zoom * size
            pixels = np.dstack([colours(cut), (cut > 0) * np.uint8(255)]).tobytes()
            image = QImage(pixels, cut.shape[1], cut.shape[0], QImage.Format.Format_RGBA8888)
            painter.drawImage(QRectF(left, (self.height() - height) / 2, width, height), image)
            left += width
        painter.end()


class ModesPanel(QWidget):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.template: Template | None = None
        self.cuts, self.plot = Cuts(), Plot("variance by mode")
        self.plot.setToolTip("The share of the examples' variation that each mode explains.")
        self.as_layer = QCheckBox("Show as a layer")
        self.as_layer.setToolTip("Put the shape in the viewer, where a 3D one can be turned.")
        self.as_layer.toggled.connect(self._draw)
        # Only the latest position of a slider is drawn, however fast it moves.
        self._soon = deferred(self._draw, self)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.sliders = [QSlider(Qt.Orientation.Horizontal) for _ in range(_SLIDERS)]
        self.form.addRow(self.cuts)
        self._names = [QLabel() for _ in self.sliders]
        for name, slider in zip(self._names, self.sliders, strict=True):
            slider.setRange(-3 * _PER_DEVIATION, 3 * _PER_DEVIATION)
            slider.setToolTip("From three standard deviations below the mean to three above.")
            slider.valueChanged.connect(lambda _: self._soon.start(0))
            self.form.addRow(name, slider)
        self.form.addRow(self.plot)
        mean = button("Mean", "Put the sliders back.", lambda: self.show_template(self.template))
        self.form.addRow(row(self.as_layer, mean))

    def show_template(self, template: Template | None) -> None:
        self.template = template
        self.setVisible(template is not None)
        shares = template.variance_explained if template else np.empty(0)
        for n, slider in enumerate(self.sliders):
            with signals_blocked(slider):
                slider.setValue(0)
            self.form.setRowVisible(slider, n < len(shares))
            if n < len(shares):
                self._names[n].setText(f"Mode {n + 1}: {shares[n]:.0%}")
        self.form.setRowVisible(self.plot, len(shares) > 0)
        self.plot.show_values(shares, bars=True)
        self._draw()

    def _draw(self) -> None:
        layer = roles.find(self.viewer, LAYER)
        if self.template is None or not self.as_layer.isChecked():
            roles.remove(self.viewer, LAYER)
        if self.template is None:
            return
        modes = self.sliders[: len(self.template.variance_explained)]
        weights = [slider.value() / _PER_DEVIATION for slider in modes]
        labels, spacing = self.template.shape_at(weights), self.template.spacing
        self.cuts.show_shape(labels, spacing, recentre=not any(weights))
        if not self.as_layer.isChecked():
            return
        if layer is not None and layer.ndim == labels.ndim:
            layer.data, layer.scale = labels, spacing
            return
        # Beside the images, and in their unit, which is the one that the examples had.
        others = [it for it in self.viewer.layers if it.ndim >= labels.ndim]
        place = {}
        if others:
            low, high = self.viewer.layers.extent.world[:, -labels.ndim :]
            middle = (low + high - np.multiply(labels.shape, spacing)) / 2
            units = others[-1].units[-labels.ndim :]
            place = {"translate": (*middle[:-1], high[-1]), "units": units}
        roles.add(self.viewer, LAYER, Labels(labels, scale=spacing, opacity=1, **place))
        self.viewer.reset_view()
