"""The controls of Segment that most people never need."""

from napari.layers import Image, Points
from qtpy.QtWidgets import QFileDialog, QLineEdit

from ..layers import geometry, roles
from ..tools import Tools
from .controls import Choice, Panel, TickList, guarded


class OptionsPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.axes = QLineEdit()
        self.axes.setToolTip(
            "A letter per axis: Z, Y, X for space, C for channels, T for the rest."
        )
        self.axes.editingFinished.connect(guarded(self._name_axes))
        self.channels = TickList("Further layers to look at together, as T1 and T2.", 70)
        self.channels.itemChanged.connect(guarded(self._tick_channels))
        self.seeds = Choice("Add seeds from a file or a Points layer.", self._sources, self._seed)
        self.form.addRow("Axes", self.axes)
        self.form.addRow("Channels", self.channels)
        self.form.addRow("Seeds", self.seeds)
        self.add_fields("energy", "polytopes", "faces")
        self.add_fields("one_each", "show_polytopes", "refit_strokes")

    def refresh(self) -> None:
        super().refresh()
        link = self.editor.display
        self.seeds.show_value(None)
        if not self.axes.hasFocus():
            self.axes.setText(link.grid.letters if link else "")
        images = roles.choices(self.viewer, Image) if link else []
        others = [it for it in images if it is not link.image.layer]
        names = {it: it.name for it in others if geometry.shape_of(it) == link.grid.image_shape}
        self.channels.show_entries(names, link.image.channels if link else ())
        self.show_row(1, bool(names))

    def _tick_channels(self) -> None:
        self.editor.changed.emit()  # which takes back a tick that is refused
        self.workspace.current.image.use(channels=tuple(self.channels.ticked()))

    def _name_axes(self) -> None:
        link, letters = self.editor.display, self.axes.text().strip().upper()
        if link and link.image.layer is not None and letters != link.grid.letters:
            self.axes.setText(link.grid.letters)
            self.workspace.open(link.image.layer, letters)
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
