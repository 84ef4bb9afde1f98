"""The controls of Segment that most people never need, and the models' own figures."""

from napari.layers import Image, Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLabel, QLineEdit, QSlider
from superqt.utils import signals_blocked

from ...editing.status import model_figures
from ..layers import overlays, roles
from ..layers.image import set_voxel_size
from ..tools import Tools
from .controls import Choice, Panel, by_name, guarded, heading, row, text_label
from .plot import Plot

PACES = (0.0, 0.2, 0.4, 1.0, 2.0, 4.0, 8.0)  # the seconds that a fit takes to watch, at least


class OptionsPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.axes, self.voxel = QLineEdit(), QLineEdit()
        self.axes.setToolTip(
            "A letter per axis: Z, Y, X for space, C for channels, T for the rest."
        )
        self.axes.editingFinished.connect(guarded(self._name_axes))
        self.voxel.setToolTip("One size or one for each axis of space, and a unit: 2, 0.5, 0.5 um")
        self.voxel.setPlaceholderText("Unknown; type 0.5 um")
        self.voxel.editingFinished.connect(guarded(self._size_voxels))
        self.seeds = Choice("Add seeds from a file or a Points layer.", self._sources, self._seed)
        self.probability = Choice(
            "A layer from 0 to 1, such as a classifier's output, for a template to follow.",
            lambda: {"None": None} | by_name(roles.choices(self.viewer, Image)),
            lambda layer: self.workspace.current.image.use(probability=layer),
        )
        self.figures, self.plot = text_label(), Plot("energy")
        self.plot.setToolTip("How badly the shape fits, step by step. The fit ends when it levels.")
        self.pace = QSlider(Qt.Orientation.Horizontal)
        self.pace.setRange(0, len(PACES) - 1)
        self.pace.setPageStep(1)
        self.pace.setToolTip("How fast you see the shape grow. The result is the same.")
        self.pace.valueChanged.connect(lambda index: self.editor.update(pace=PACES[index]))
        self.form.setSpacing(6)
        self.form.addRow(heading("Image"))
        self.form.addRow("Axes", self.axes)
        self.form.addRow("Voxel size", self.voxel)
        self.form.addRow("Seeds", self.seeds)
        self.form.addRow("Probability", self.probability)
        self.form.addRow(heading("Model"))
        self.add_fields("energy", "polytopes", "faces", "guided", "show_polytopes")
        self.form.addRow("Playback", row(QLabel("Instant"), self.pace, QLabel("Slow")))
        self.form.addRow(self.figures)
        self.form.addRow(self.plot)

    def refresh(self) -> None:
        super().refresh()
        link, settings = self.editor.display, self.editor.settings
        self.seeds.show_value(None)
        self.probability.show_value(link and link.image.probability)
        if not self.axes.hasFocus():
            self.axes.setText(link.grid.letters if link else "")
        if not self.voxel.hasFocus():
            grid = link and link.grid.geometry
            known = grid and grid.unit
            self.voxel.setText(
                f"{', '.join(f'{it:.6g}' for it in grid.spacing)} {known}" if known else ""
            )
        with signals_blocked(self.pace):
            self.pace.setValue(sum(pace < settings.pace for pace in PACES))
        if not settings.show_polytopes:
            roles.remove(self.viewer, roles.POLYTOPES)
        self.follow()

    def follow(self) -> None:
        """Show the latest step."""
        editor, link, fits = self.editor, self.editor.display, self.editor.fits
        result = fits.playback.result if fits.playback else fits.last and fits.last[0]
        self.plot.show_values(result.fit.energy if result and result.fit else ())
        self.figures.setText(model_figures(editor))
        if link and editor.settings.show_polytopes:
            outline = link.state.outlines.get((frame := editor.frame, editor.number))
            previewed = link.preview and link.preview.fit and link.preview.request.frame == frame
            model = link.preview.fit.model if previewed else outline and outline.model
            overlays.show_polytopes(self.viewer, link.layer, frame, model)

    def _size_voxels(self) -> None:
        link, typed = self.editor.display, self.voxel.isModified()
        self.voxel.setModified(False)
        if typed and link and link.image.layer is not None and self.voxel.text().strip():
            sized = link.grid.geometry.with_spacing(self.voxel.text())
            for layer in list(link.image.layers.values()):
                set_voxel_size(layer, link.grid, sized)
            self.viewer.fit_to_view()
            self.editor.changed.emit()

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
