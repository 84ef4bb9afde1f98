"""Small pieces that the panels of Segment are built from."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QWidget,
)
from superqt import QCollapsible
from superqt.utils import signals_blocked

from .commands import COMMANDS, Command
from .notices import reporting
from .tools import Tools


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
    return section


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


def by_name(layers: list[Layer]) -> dict[str, Layer]:
    return {layer.name: layer for layer in layers}


class Panel(QWidget):
    """A form that holds no state of its own: `refresh` shows that of the workspace."""

    def __init__(self, tools: Tools) -> None:
        super().__init__()
        self.tools, self.workspace, self.viewer = tools, tools.workspace, tools.viewer
        self.buttons: dict[str, QPushButton] = {}
        self.fields: dict[str, Any] = {}
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setSpacing(4)

    def command(self, name: str, command: Command | None = None) -> QPushButton:
        chosen = command or COMMANDS[name]
        tip = f"{chosen.tip} ({chosen.key})" if chosen.key else chosen.tip
        self.buttons[name] = button(chosen.text, tip, lambda: chosen.run(self.tools))
        return self.buttons[name]

    def tick(self, setting: str, text: str, tip: str) -> QCheckBox:
        box = QCheckBox(text)
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        box.toggled.connect(lambda on: self.workspace.update(**{setting: on}))
        return self._field(setting, box, tip)

    def number(self, setting: str, box: Any, low: float, high: float, tip: str) -> Any:
        box.setRange(low, high)
        box.setKeyboardTracking(False)
        box.valueChanged.connect(lambda value: self.workspace.update(**{setting: value}))
        return self._field(setting, box, tip)

    def choice(self, setting: str, tip: str, entries: Callable[[], dict[str, Any]]) -> Choice:
        box = Choice(tip, entries, lambda value: self.workspace.update(**{setting: value}))
        return self._field(setting, box, tip)

    def refresh(self) -> None:
        for setting, widget in self.fields.items():
            value = getattr(self.workspace.settings, setting)
            if isinstance(widget, Choice):
                widget.show_value(value)
                continue
            with signals_blocked(widget):
                (widget.setChecked if isinstance(widget, QCheckBox) else widget.setValue)(value)

    def _field(self, setting: str, widget: Any, tip: str) -> Any:
        widget.setToolTip(tip)
        self.fields[setting] = widget
        return widget
