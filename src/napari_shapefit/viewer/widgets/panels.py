"""The controls of Segment that choose what to outline, and with which tool."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtWidgets import QFileDialog

from ...editing.settings import FREE
from ...template.template import Template
from ..layers import roles
from ..tools import Tools
from .commands import TOOLS
from .controls import Choice, Panel, button, by_name, row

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
        self.form.addRow("", self.field("slice_only"))

    def refresh(self) -> None:
        super().refresh()
        link = self.editor.display
        self.image.show_value(link and link.image.layer)
        self.labels.show_value(link and link.layer)
        self.shape.show_value(self.editor.settings.shape)
        self.show_row(3, bool(link and len(link.grid.spatial) == 3))

    def _shapes(self) -> dict[str, Any]:
        own = self.editor.settings.shape
        layers = roles.choices(self.viewer, Labels)
        return (
            _SHAPES
            | ({} if own in _SHAPES.values() else {own: own})
            | {f"From layer: {it.name}": partial(self.tools.template_from, it) for it in layers}
            | {"From file…": self._pick_file}
        )

    def _choose_shape(self, value: str | Callable[[], None]) -> None:
        try:
            value() if callable(value) else self.editor.update(shape=value)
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
        self.structure = Choice(
            "Which of the template's structures your clicks lie in.",
            self._structures,
            partial(setattr, self.editor, "structure"),
        )
        self.probability = Choice(
            "A layer from 0 to 1, such as a classifier's output, to follow instead of the image.",
            lambda: {"None": None} | by_name(roles.choices(self.viewer, Image)),
            lambda layer: self.workspace.current.image.use(probability=layer),
        )
        self._shape: object = None  # that is being placed by hand, if one is
        self.form.addRow("Clicks mark", self.structure)
        self.add_fields("stiffness")
        self.form.addRow("Probability", self.probability)
        self.form.addRow(row(self.field("mirror"), self.command("place")))

    def refresh(self) -> None:
        super().refresh()
        link = self.editor.display
        self.setVisible(self.editor.settings.shape != FREE)
        if self._shape != (shape := (self.editor.settings.shape, self.editor.settings.mirror)):
            self._shape = shape
            roles.remove(self.viewer, roles.PLACEMENT)
        self.structure.show_value(self.editor.structure)
        self.probability.show_value(link and link.image.probability)
        self.show_row(0, self.structure.count() > 1)

    def _structures(self) -> dict[str, int]:
        labels = self.editor.template_labels()
        return {f"Structure {label}": label - labels[0] for label in labels}


class ToolPanel(Panel):
    """What the mouse does, and what to do with the current object."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.buttons = {
            name: button(*words, partial(tools.take, name)) for name, words in TOOLS.items()
        }
        held = list(self.buttons.values())
        for tool in held:
            tool.setCheckable(True)
            tool.setStyleSheet("QPushButton:checked { background: #007acc; color: white; }")
        self.form.addRow(row(*held[:2], self.command("next")))
        self.form.addRow(row(*held[2:]))
        self.form.addRow(row(*map(self.command, ("smaller", "larger", "refit", "anew"))))
        self.form.addRow(row(*map(self.command, ("undo", "redo", "delete"))))

    def refresh(self) -> None:
        current = self.tools.current
        for name in TOOLS:
            self.buttons[name].setChecked(name == current)
