"""The tools of Segment, and the options of the one in hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QLabel,
    QSlider,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)
from superqt.utils import signals_blocked

from ...editing.settings import FREE
from ...template.template import Template
from ..layers import overlays, roles
from ..tools import ENCLOSING, PAINTING, Tools
from .commands import TOOLS
from .controls import Choice, Panel, card, row, show_if, text_label

_SHAPES = {
    "Any shape": FREE,
    "Template: ball or disc": "ball",
    "Template: shell or ring": "shell",
    "Template: heart (2D)": "heart",
}
_NO_TOOL = "The selected layer's own tool has the mouse. Take one of these to go on."


class ToolPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        held = [self.icon(name, tool) for name, tool in TOOLS.items()]
        for tool in held:
            tool.setCheckable(True)
        self.shape = Choice(
            "'Any shape' follows the image freely. A template keeps its pieces and holes.",
            self._shapes,
            self._choose_shape,
        )
        self.size_slider, self.hint = QSlider(Qt.Orientation.Horizontal), text_label()
        self.size_slider.setRange(1, 60)
        self.size_slider.setToolTip("The brush's width in voxels  ([ and ])")
        self.size_slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.size_slider.valueChanged.connect(self._set_size)
        self._size_label, self._pins = QLabel(), object()  # and what the layer of pins shows
        self.options = QStackedWidget()
        fitting = row(
            self.field("one_each"), self.field("slice_only"), self.command("unbox"), None, spacing=8
        )
        self._add_page(("Shape", self.shape), (fitting,))
        pins = row(
            self.field("refit_strokes"),
            self.field("show_pins"),
            None,
            self.command("release"),
            spacing=8,
        )
        self._add_page((self._size_label, self.size_slider), (pins,))
        self._add_page((self.hint,))
        for name in ("unbox", "release"):
            self.buttons[name].setStyleSheet("padding: 2px 6px")
        self.options.setFixedHeight(2 * self.fontMetrics().height() + 24)  # so that nothing jumps
        inner = QVBoxLayout()
        inner.addWidget(self.options)
        self.form.addRow(row(*held, None, self.icon("undo"), self.icon("redo"), spacing=1))
        self.form.addRow(card(inner))

    def refresh(self) -> None:
        super().refresh()
        link, tool = self.editor.display, self.tools.current
        for name in TOOLS:
            self.buttons[name].setChecked(name == tool)
        worded = link is not None and tool in ("pick", "merge", None)
        self.options.setCurrentIndex(2 if worded else int(tool in PAINTING))
        self.hint.setText(TOOLS[tool].tip if tool else _NO_TOOL)
        self.shape.show_value(self.editor.settings.shape)
        show_if(self.fields["one_each"].native, tool not in ENCLOSING)
        show_if(self.buttons["unbox"], tool in ENCLOSING)
        show_if(self.fields["slice_only"].native, link and len(link.grid.spatial) == 3)
        if link:
            with signals_blocked(self.size_slider):
                self.size_slider.setValue(int(link.layer.brush_size))
            self._size_label.setText(f"Size {link.layer.brush_size:2.0f}")
        self.follow()

    def follow(self) -> None:
        """Show what an edit may have changed."""
        link = self.editor.display
        for name, by in (("undo", -1), ("redo", 1)):
            self.buttons[name].setEnabled(bool(link and link.document.can_move(by)))
        self.buttons["release"].setEnabled(bool(link and link.state.pinned.tiles))
        self.buttons["unbox"].setEnabled(bool(link and len(link.state.rectangles)))
        if not (link and self.editor.settings.show_pins):
            self._pins = None
            roles.remove(self.viewer, roles.PINNED)
        elif self._pins != (pins := (link.state.pinned, link.grid)):
            self._pins = pins
            overlays.show_pins(self.viewer, link.layer, link.state.pinned)

    def _add_page(self, *rows: tuple[Any, ...]) -> None:
        page = QWidget()
        page.setObjectName("options")
        form = QFormLayout(page)
        form.setContentsMargins(0, 0, 0, 0)
        form.setSpacing(5)
        for parts in rows:
            form.addRow(*parts)
        self.options.addWidget(page)

    def _set_size(self, size: int) -> None:
        for link in self.workspace.own_links:
            link.layer.brush_size = size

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
        self._shape: object = None  # that is being placed by hand, if one is
        self.form.addRow("Clicks mark", self.structure)
        stiffness = self.field("stiffness")
        self.form.addRow("Stiffness", row(stiffness, self.field("mirror"), self.command("place")))

    def refresh(self) -> None:
        super().refresh()
        show_if(self, self.editor.settings.shape != FREE)
        if self._shape != (shape := (self.editor.settings.shape, self.editor.settings.mirror)):
            self._shape = shape
            roles.remove(self.viewer, roles.PLACEMENT)
        self.structure.show_value(self.editor.structure)
        self.show_row(self.structure, self.structure.count() > 1)

    def _structures(self) -> dict[str, int]:
        labels, template = self.editor.template_labels(), self.editor.settings.template
        names = {n: it.name for n, it in template.segments.items()} if template else {}
        unique = len(set(names.values())) == len(names)
        return {(unique and names.get(n)) or f"Structure {n}": n - labels[0] for n in labels}
