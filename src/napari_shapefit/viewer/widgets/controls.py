"""Small pieces that the panels are built from."""

from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import create_widget
from napari.layers import Layer
from pydantic import BaseModel
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QPaintEvent, QWheelEvent
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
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
from . import look
from .commands import COMMANDS, Command

_SHRINKING = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon


def guarded(
    action: Callable[[], object], tell: Callable[[str], object] = id
) -> Callable[..., None]:
    """A slot that ignores its arguments, and reports bad input."""

    def slot(*_: Any) -> None:
        with reporting(tell):
            action()

    return slot


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    result = QPushButton(text)
    result.setAccessibleName(text)
    result.setToolTip(tip)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the keys stay with the canvas
    result.clicked.connect(guarded(action))
    return result


def row(*parts: QWidget | None, spacing: int = 4) -> QHBoxLayout:
    """None is room that stretches."""
    layout = QHBoxLayout()
    layout.setSpacing(spacing)
    for part in parts:
        layout.addStretch(1) if part is None else layout.addWidget(part)
    return layout


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setObjectName("heading")
    return label


def card(layout: QLayout) -> QFrame:
    """Parts that belong together, on a ground of their own."""
    frame = QFrame()
    frame.setObjectName("card")
    layout.setContentsMargins(6, 4, 6, 4)
    frame.setLayout(layout)
    return frame


def show_if(widget: QWidget, wanted: object) -> None:
    if widget.isHidden() == bool(wanted):  # or the whole window would be drawn again
        widget.setVisible(bool(wanted))


def text_label() -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def folded(title: str, widget: QWidget) -> QCollapsible:
    section = QCollapsible(f"▸ {title}", expandedIcon=" ", collapsedIcon=" ")  # its own are black
    section.toggled.connect(lambda on: section.setText(f"{'▾' if on else '▸'} {title}"))
    section.setDuration(0)
    if (layout := section.layout()) is not None:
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
    if (typed := Path(name).suffix)[1:].isalpha():
        raise InputError(
            f"cannot save this as {typed}: end the name in {', '.join(kinds.values())}"
        )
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
    if isinstance(widget.native, QComboBox):  # its longest entry must not widen the panel
        widget.native.setSizeAdjustPolicy(_SHRINKING)
    if isinstance(widget.native, QAbstractSpinBox):
        widget.native.setKeyboardTracking(False)
    else:
        widget.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


def column(*parts: Any, stretching: QWidget | None = None) -> QScrollArea:
    """Parts one above the other, which scroll if the window is too small for them."""
    area = QScrollArea()
    area.setWidget(content := QWidget())
    layout = QVBoxLayout(content)
    layout.setContentsMargins(0, 6, 0, 0)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part, part is stretching)
    layout.addStretch(stretching is None)
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area


class Docked(QWidget):
    """Controls in napari's dock. The first part takes all the room that the others leave."""

    def lay_out(self, *parts: QWidget) -> None:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 0, 6, 2)
        for part in parts:
            layout.addWidget(part, part is parts[0])
        self.setMinimumWidth(385)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def shut_down(self) -> None:
        """Called when the dock has been removed."""

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
            self.deleteLater()  # left to the garbage collector, it may go on a fit's thread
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
        self.setSizeAdjustPolicy(_SHRINKING)
        self.currentIndexChanged.connect(guarded(lambda: choose(self._values[self.currentIndex()])))

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            event.ignore()  # scrolling the panel must not switch the image

    def paintEvent(self, event: QPaintEvent | None) -> None:
        """A long name loses its middle, since its end tells one channel or case from another."""
        option, style = QStyleOptionComboBox(), self.style()
        self.initStyleOption(option)
        assert style is not None
        box, field = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        room = style.subControlRect(box, option, field, self).width() - 4
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, Qt.TextElideMode.ElideMiddle, room
        )
        with QStylePainter(self) as painter:
            painter.drawComplexControl(box, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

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
        self.buttons: dict[str, QAbstractButton] = {}
        self.keys: dict[str, Callable[[Tools], object]] = {}
        self.fields: dict[str, Any] = {}  # magicgui's widgets, by setting
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setSpacing(4)

    def command(self, name: str, command: Command | None = None) -> QAbstractButton:
        """A button with words, and with an icon if the command has one."""
        chosen = command or COMMANDS[name]
        return self._wired(
            name, chosen, QPushButton(f"{' ' * bool(chosen.glyph)}{chosen.text}"), 16
        )

    def icon(self, name: str, command: Command | None = None, titled: bool = False) -> QToolButton:
        """A button with an icon alone or, if `titled`, with words under it."""
        chosen, result = command or COMMANDS[name], QToolButton()
        if titled:
            result.setText(chosen.text)
            result.setProperty("titled", True)
            result.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            result.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            result.setMinimumWidth(self.fontMetrics().horizontalAdvance(chosen.text) + 4)
        self._wired(name, chosen, result, 20)
        return result

    def _wired(
        self, name: str, command: Command, made: QAbstractButton, size: int
    ) -> QAbstractButton:
        made.setAccessibleName(command.text)
        made.setToolTip(command.help)
        made.setProperty(look.GLYPH, command.glyph)
        made.setIconSize(QSize(size, size))
        made.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the keys stay with the canvas
        made.clicked.connect(guarded(lambda: command.run(self.tools), self.editor.tell))
        self.buttons[name] = made
        if command.key:
            self.keys[command.key] = command.run
        return made

    def field(self, setting: str) -> Any:
        self.fields[setting] = widget = form_field(SegmentSettings, setting)
        widget.changed.connect(partial(self._set, setting))
        return widget.native

    def add_fields(self, *settings: str) -> None:
        for setting in settings:
            native, field = self.field(setting), self.fields[setting]
            parts: Any = [native] if isinstance(field.value, bool) else [field.label, native]
            self.form.addRow(*parts)

    def show_row(self, part: Any, visible: object) -> None:
        """The row of the form that has a widget or a layout."""
        if self.form.isRowVisible(part) != bool(visible):  # or the window would be drawn again
            self.form.setRowVisible(part, bool(visible))

    def refresh(self) -> None:
        for setting, widget in self.fields.items():
            with widget.changed.blocked():
                widget.value = getattr(self.editor.settings, setting)

    def _set(self, setting: str, value: Any) -> None:
        self.editor.update(**{setting: value})
