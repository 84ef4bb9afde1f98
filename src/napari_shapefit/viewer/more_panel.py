"""The controls of Segment that most people never need."""

from napari.layers import Image, Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLineEdit, QListWidget, QListWidgetItem, QSpinBox
from superqt.utils import signals_blocked

from . import geometry, roles
from .controls import Choice, Panel, guarded
from .tools import Tools


class MorePanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.axes = QLineEdit()
        self.axes.setToolTip(
            "A letter per axis: Z, Y, X for space, C for channels, T for the rest."
        )
        self.axes.editingFinished.connect(guarded(self._name_axes))
        self.channels = QListWidget()
        self.channels.setToolTip("Further layers to look at together with the image, as T1 and T2.")
        self.channels.setMaximumHeight(70)
        self.channels.itemChanged.connect(self._tick_channels)
        self.seeds = Choice("Add seeds from a file or a Points layer.", self._sources, self._seed)
        energies = {"Edges and regions": "edges", "Mean brightness (Chan-Vese)": "chan-vese"}
        tip = "The number of convex pieces. Automatic adds them while they improve the fit."
        polytopes = self.number("polytopes", QSpinBox(), 0, 200, tip)
        polytopes.setSpecialValueText("Automatic")
        tip = "The flat sides of each convex piece. More make it rounder."
        self.form.addRow("Axes", self.axes)
        self.form.addRow("Channels", self.channels)
        self.form.addRow("Seeds", self.seeds)
        self.form.addRow(
            "Follow", self.choice("energy", "What 'Any shape' follows.", energies.copy)
        )
        self.form.addRow("Polytopes", polytopes)
        self.form.addRow("Faces", self.number("faces", QSpinBox(), 6, 128, tip))
        tip = "For many cells: no need to press 'Next object'. 'Not this' corrects the last one."
        self.form.addRow(self.tick("one_each", "Each click is a new object", tip))
        tip = "Draw the convex pieces that the shape is made of."
        self.form.addRow(self.tick("show_polytopes", "Show polytopes", tip))
        tip = "Let the shape follow each stroke of the brush at once, without pressing Fit."
        self.form.addRow(self.tick("refit_strokes", "Fit after each brush stroke", tip))

    def refresh(self) -> None:
        super().refresh()
        session = self.workspace.session
        self.seeds.show_value(None)
        if not self.axes.hasFocus():
            self.axes.setText(session.axes.letters if session else "")
        shown = [self.channels.item(index) for index in range(self.channels.count())]
        wanted = [(it.name, it in self.workspace.settings.channels) for it in self._others()]
        if wanted != [(item.text(), _ticked(item)) for item in shown if item]:
            with signals_blocked(self.channels):
                self.channels.clear()
                for name, on in wanted:
                    item = QListWidgetItem(name, self.channels)
                    item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
        self.form.setRowVisible(1, bool(wanted))

    def _others(self) -> list[Image]:
        if (session := self.workspace.session) is None:
            return []
        shape, layers = session.image_shape, roles.choices(self.viewer, Image)
        return [it for it in layers if it is not session.image and geometry.shape_of(it) == shape]

    def _tick_channels(self) -> None:
        others = enumerate(self._others())
        self.workspace.update(
            channels=tuple(it for i, it in others if _ticked(self.channels.item(i)))
        )

    def _name_axes(self) -> None:
        session, letters = self.workspace.session, self.axes.text().strip().upper()
        if session and letters != session.axes.letters:
            self.axes.setText(session.axes.letters)
            self.workspace.open(session.image, letters)
            self.axes.setText(letters)

    def _sources(self) -> dict[str, object]:
        layers = {f"From layer: {it.name}": it for it in roles.choices(self.viewer, Points)}
        return {"Add seeds…": None, "From file…": "file"} | layers

    def _seed(self, source: object) -> None:
        self.seeds.show_value(None)
        if isinstance(source, Points):
            self.tools.take_seeds(source)
        elif source and (path := QFileDialog.getOpenFileName(self, "Open seeds")[0]):
            self.tools.load_seeds(path)


def _ticked(item: QListWidgetItem | None) -> bool:
    return item is not None and item.checkState() == Qt.CheckState.Checked
