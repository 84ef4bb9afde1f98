"""Small pieces that the panels are built from."""

from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import create_widget
from napari.layers import Layer
from pydantic import BaseModel
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible
from superqt.utils import signals_blocked

from ...core.errors import InputError
from ...editing.images import SourceImage
from ...editing.settings import SegmentSettings
from ...io.formats import WRITTEN, stem
from ..layers.image import protect_images
from ..tools import Tools
from ..worker import reporting
from .commands import COMMANDS, Command


def guarded(action: Callable[[], object]) -> Callable[..., None]:
    """A slot that ignores its arguments, and reports bad input."""

    def slot(*_: Any) -> None:
        with reporting():
            action()

    return slot


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    result = QPushButton(text)
    result.setToolTip(tip)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the keys stay with the canvas
    result.clicked.connect(guarded(action))
    return result


def row(*widgets: QWidget) -> QLayout:
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def text_label() -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def folded(title: str, widget: QWidget) -> QCollapsible:
    section = QCollapsible(f"▸ {title}", expandedIcon=" ", collapsedIcon=" ")  # its own are black
    section.toggled.connect(lambda on: section.setText(f"{'▾' if on else '▸'} {title}"))
    section.setDuration(0)
    if layout := section.layout():
        layout.setContentsMargins(0, 0, 0, 0)
    section.addWidget(widget)
    section.toggled.connect(widget.setVisible)  # folded, it would count as on show
    widget.hide()
    return section


def by_name(layers: list[Layer]) -> dict[str, Layer]:
    return {layer.name: layer for layer in layers}


def beside(image: SourceImage, ending: str) -> Path:
    """The name to offer for a file that belongs to `image`."""
    source = Path(image.origin["path"] or image.name.strip("./") or "image")
    return source.with_name(stem(source) + ending)


def ask_to_save(parent: Any, title: str, offer: Path, kinds: dict[str, str]) -> Path | None:
    """`kinds` gives each format's suffix, added if none is typed. `parent` has a viewer."""
    filters = {f"{name} (*{end})": end for name, end in kinds.items()}
    first = next((text for text, end in filters.items() if offer.name.endswith(end)), "")
    name, chosen = QFileDialog.getSaveFileName(parent, title, str(offer), ";;".join(filters), first)
    if not name:
        return None
    protect_images(parent.viewer, Path(name))
    if name.lower().endswith((*kinds.values(), *WRITTEN)):
        return Path(name)
    path = Path(name + filters.get(chosen, next(iter(kinds.values()))))
    if path.exists():  # the dialog has not asked about this name
        raise InputError(f"{path.name} exists: choose that very file to replace it")
    return path


def form_field(model: type[BaseModel], name: str) -> Any:
    """magicgui's widget for a setting, with the model's label, tooltip, limits and choices."""
    info: Any = model.model_fields[name]
    options = {"tooltip": info.description} | (info.json_schema_extra or {})
    if info.metadata:
        options |= {"min": info.metadata[0].ge, "max": info.metadata[1].le}
    widget = create_widget(
        info.default, type(info.default), name, label=info.title, options=options
    )
    if isinstance(widget.native, QAbstractSpinBox):
        widget.native.setKeyboardTracking(False)
    else:
        widget.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


class Docked(QScrollArea):
    """A column of controls in napari's dock."""

    def lay_out(self, *parts: Any) -> None:
        self.setWidget(content := QWidget())
        column = QVBoxLayout(content)
        for part in parts:
            column.addLayout(part) if isinstance(part, QLayout) else column.addWidget(part)
        column.addStretch(1)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(330)

    def shut_down(self) -> None:
        """Called when the dock has been removed."""

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
        super().changeEvent(event)


class TickList(QListWidget):
    def __init__(self, tip: str, height: int) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setToolTip(tip)
        self.setFixedHeight(height)

    def ticked(self) -> list[Any]:
        pairs = zip(self._values, map(self.item, range(self.count())), strict=True)
        return [it for it, item in pairs if item and item.checkState() == Qt.CheckState.Checked]

    def show_entries(self, names: dict[Any, str], ticked: Container[Any]) -> None:
        with signals_blocked(self):
            self.clear()
            self._values = list(names)
            for value, name in names.items():
                QListWidgetItem(name, self).setCheckState(Qt.CheckState(2 * (value in ticked)))


class Choice(QComboBox):
    """A list whose entries, by name, are asked for anew whenever it shows a value."""

    def __init__(
        self, tip: str, entries: Callable[[], dict[str, Any]], choose: Callable[[Any], object]
    ) -> None:
        super().__init__()
        self._entries, self._values = entries, list[Any]()
        self.setToolTip(tip)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.currentIndexChanged.connect(guarded(lambda: choose(self._values[self.currentIndex()])))

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            event.ignore()  # scrolling the panel must not switch the image

    def show_value(self, value: Any) -> None:
        entries = self._entries()
        self._values = list(entries.values())
        with signals_blocked(self):
            if list(entries) != [self.itemText(index) for index in range(self.count())]:
                self.clear()
                self.addItems(list(entries))
            self.setCurrentIndex(self._values.index(value) if value in self._values else -1)


class Panel(QWidget):
    """A form that holds no state of its own: `refresh` shows that of the workspace."""

    def __init__(self, tools: Tools) -> None:
        super().__init__()
        self.tools, self.editor = tools, tools.editor
        self.workspace, self.viewer = tools.workspace, tools.viewer
        self.buttons: dict[str, QPushButton] = {}
        self.fields: dict[str, Any] = {}  # magicgui's widgets, by setting
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setSpacing(4)

    def command(self, name: str, command: Command | None = None) -> QPushButton:
        chosen = command or COMMANDS[name]
        tip = f"{chosen.tip} ({chosen.key})" if chosen.key else chosen.tip
        self.buttons[name] = button(chosen.text, tip, lambda: chosen.run(self.tools))
        return self.buttons[name]

    def field(self, setting: str) -> Any:
        self.fields[setting] = widget = form_field(SegmentSettings, setting)
        widget.changed.connect(partial(self._set, setting))
        return widget.native

    def add_fields(self, *settings: str) -> None:
        for setting in settings:
            native, field = self.field(setting), self.fields[setting]
            parts: Any = [native] if isinstance(field.value, bool) else [field.label, native]
            self.form.addRow(*parts)

    def show_row(self, index: int, visible: bool) -> None:
        if self.form.isRowVisible(index) != visible:  # or the whole window would be drawn again
            self.form.setRowVisible(index, visible)

    def refresh(self) -> None:
        for setting, widget in self.fields.items():
            with widget.changed.blocked():
                widget.value = getattr(self.editor.settings, setting)

    def _set(self, setting: str, value: Any) -> None:
        self.editor.update(**{setting: value})
