"""The controls of Segment that are always on show."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QFileDialog, QLabel, QProgressBar, QSlider
from superqt.utils import signals_blocked

from ..template.template import Template
from . import planning, roles, status
from .commands import TOOLS, Command
from .controls import Choice, Panel, by_name, row, text_label
from .plot import Plot
from .settings import FREE, PACES
from .tools import Tools

_SHAPES = {
    "Any shape": FREE,
    "Template: ball or disc": "ball",
    "Template: shell or ring": "shell",
    "Template: heart (2D)": "heart",
}


class SourcePanel(Panel):
    """The image, its labels, and the kind of shape to look for."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.image = Choice(
            "The image to outline.",
            lambda: by_name(roles.choices(self.viewer, Image)),
            self.workspace.open,
        )
        self.labels = Choice(
            "Where the outlines go. Choose labels from elsewhere to correct them.",
            lambda: by_name(roles.choices(self.viewer, Labels)) | {"New layer…": "new"},
            lambda value: self.workspace.use_labels(None if value == "new" else value),
        )
        self.shape = Choice(
            "'Any shape' follows the image freely. A template keeps its pieces and holes.",
            self._shapes,
            self._choose_shape,
        )
        self.form.addRow("Image", self.image)
        self.form.addRow("Labels", self.labels)
        self.form.addRow("Shape", self.shape)
        tip = "Outline in the slice on show, and not through the volume."
        self.form.addRow("", self.tick("slice_only", "This slice only", tip))

    def refresh(self) -> None:
        super().refresh()
        session = self.workspace.session
        self.image.show_value(session and session.image)
        self.labels.show_value(session and session.labels)
        self.shape.show_value(self.workspace.settings.shape)
        self.form.setRowVisible(3, bool(session and len(session.axes.spatial) == 3))

    def _shapes(self) -> dict[str, Any]:
        own = self.workspace.settings.shape
        layers = roles.choices(self.viewer, Labels)
        return (
            _SHAPES
            | ({} if own in _SHAPES.values() else {own: own})
            | {f"From layer: {it.name}": partial(self.tools.template_from, it) for it in layers}
            | {"From file…": self._pick_file}
        )

    def _choose_shape(self, value: str | Callable[[], None]) -> None:
        try:
            value() if callable(value) else self.workspace.update(shape=value)
        finally:
            self.refresh()

    def _pick_file(self) -> None:
        kinds = f"Templates (*{Template.SUFFIX});;Masks (*)"
        if path := QFileDialog.getOpenFileName(self, "Open a template", filter=kinds)[0]:
            self.tools.load_template(path)


class TemplatePanel(Panel):
    """On show while a template is chosen."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        tip = "Higher keeps closer to the template; lower follows the image more."
        stiffness = self.number("stiffness", QDoubleSpinBox(), 0.01, 100, tip)
        stiffness.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self.structure = Choice(
            "Which of the template's structures your clicks lie in.", self._structures, self._mark
        )
        probability = self.choice(
            "probability",
            "A layer from 0 to 1, such as a classifier's output, to follow instead of the image.",
            lambda: {"None": None} | by_name(roles.choices(self.viewer, Image)),
        )
        mirror = self.tick("mirror", "Mirror", "Flip the template for the other side of the body.")
        self.form.addRow("Clicks mark", self.structure)
        self.form.addRow("Stiffness", stiffness)
        self.form.addRow("Probability", probability)
        self.form.addRow(row(mirror, self.command("place")))

    def refresh(self) -> None:
        super().refresh()
        session = self.workspace.session
        self.setVisible(self.workspace.settings.shape != FREE)
        self.structure.show_value(session and session.structure)
        self.form.setRowVisible(0, self.structure.count() > 1)

    def _structures(self) -> dict[str, int]:
        session = self.workspace.session
        labels = planning.template_labels(session) if session else ()
        return {f"Structure {label}": label - labels[0] for label in labels}

    def _mark(self, structure: int) -> None:
        self.tools.session.structure = structure


class ToolPanel(Panel):
    """What the mouse does, and what to do with the current object."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        held = [self.command(name, command) for name, command in TOOLS.items()]
        for button in held:
            button.setCheckable(True)
            button.setStyleSheet("QPushButton:checked { background: #007acc; color: white; }")
        self.form.addRow(row(*held[:2], self.command("next")))
        self.form.addRow(row(*held[2:]))
        self.form.addRow(row(*map(self.command, ("refit", "anew", "delete", "undo", "redo"))))

    def refresh(self) -> None:
        current = self.tools.current
        for name in TOOLS:
            self.buttons[name].setChecked(name == current)


class WatchPanel(Panel):
    """The fit under way."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.status, self.plot, self.progress = text_label(), Plot("energy"), QProgressBar()
        self.status.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 8)
        self.plot.setToolTip("How badly the shape fits, step by step. The fit ends when it levels.")
        self.pace = QSlider(Qt.Orientation.Horizontal)
        self.pace.setRange(0, len(PACES) - 1)
        self.pace.setPageStep(1)
        self.pace.setToolTip("How fast you see the shape grow. The result is the same.")
        self.pace.valueChanged.connect(lambda index: self.workspace.update(pace=PACES[index]))
        tip = "Carry the objects on show to the frames or slices {}, each from the last."
        back = Command("◀ Propagate", tip.format("before"), lambda it: it.director.propagate(-1))
        on = Command("Propagate ▶", tip.format("after"), lambda it: it.director.propagate(1))
        self.form.addRow(row(self.command("back", back), self.command("on", on)))
        self.form.addRow(self.progress)
        self.form.addRow(self.status)
        self.form.addRow(self.plot)
        self.form.addRow(row(*map(self.command, ("pause", "step", "keep", "cancel"))))
        self.form.addRow(row(QLabel("Instant"), self.pace, QLabel("Slow")))

    def refresh(self) -> None:
        director = self.workspace.director
        run = director.run if director else None
        for name in ("pause", "step", "keep", "cancel"):
            self.buttons[name].setEnabled(run is not None)
        self.buttons["pause"].setText("Resume" if run and run.paused else "Pause")
        travels = director is not None and planning.travel_axis(director.session) is not None
        self.form.setRowVisible(0, travels)
        self.form.setRowVisible(1, bool(run and run.every))
        with signals_blocked(self.pace):
            self.pace.setValue(sum(pace < self.workspace.settings.pace for pace in PACES))
        self.show_progress()

    def show_progress(self) -> None:
        director = self.workspace.director
        self.status.setText(status.status(director, bool(roles.choices(self.viewer, Image))))
        pictures = list(director.run.pictures.values()) if director and director.run else []
        if director and director.run:
            self.progress.setRange(0, director.total)
            self.progress.setValue(len(pictures))
        elif director and director.last:
            pictures = [director.last[0]]
        self.plot.show_values(pictures[-1].fit.energy if pictures else ())
