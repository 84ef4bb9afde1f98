"""The list of structures. It draws only the rows on show, so thousands cost no more than ten."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QPoint, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QResizeEvent
from qtpy.QtWidgets import QLineEdit, QListView, QStyle, QStyledItemDelegate, QWidget

from ...editing.listing import Entry
from ...editing.state import StructureKey
from . import look

_ROOT, _INDENT, _SIDE, _SIZE = QModelIndex(), 16, 24, 84


def _parts(row: QRect, entry: Entry) -> dict[str, QRect]:
    """Where each part of a row lies."""
    left, right = row.left() + _INDENT * entry.depth, row.right() - 2 * _SIDE
    spans = {
        "colour": (left, _SIDE),
        "name": (left + _SIDE, right - _SIZE - left - _SIDE),
        "size": (right - _SIZE, _SIZE - 6),
        "visible": (right, _SIDE),
        "locked": (right + _SIDE, _SIDE),
    }
    return {name: QRect(x, row.top(), width, row.height()) for name, (x, width) in spans.items()}


def _name(entry: Entry) -> str:
    return entry.structure.name or f"Object {entry.key[1]}"


class _Model(QAbstractListModel):
    renamed = Signal(object, str)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        wanted = role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole)
        return _name(self.entries[index.row()]) if wanted else None

    def setData(self, index: QModelIndex, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        if (name := " ".join(value.split())) != _name(entry := self.entries[index.row()]):
            self.renamed.emit(entry.key, name)
        return True


class _Row(QStyledItemDelegate):
    def __init__(self, view: StructureList) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: Any, index: QModelIndex) -> QSize:
        return QSize(200, max(_SIDE, option.fontMetrics.height() + 8))

    def updateEditorGeometry(self, editor: QWidget | None, option: Any, index: QModelIndex) -> None:
        parts = _parts(option.rect, self._view.entries[index.row()])
        if editor:
            editor.setGeometry(parts["name"].united(parts["size"]))

    def paint(self, painter: QPainter | None, option: Any, index: QModelIndex) -> None:
        assert painter is not None
        view, entry = self._view, self._view.entries[index.row()]
        parts, structure, theme = _parts(option.rect, entry), entry.structure, view.theme
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        if entry.key == view.current or option.state & QStyle.StateFlag.State_Selected:
            painter.setBrush(
                look.colour(theme, "current" if entry.key == view.current else "primary")
            )
            painter.drawRoundedRect(option.rect, 4, 4)
        painter.setBrush(QColor.fromRgbF(*view.colour_of(entry.key)))
        painter.drawEllipse(parts["colour"].center() + QPoint(1, 1), 6, 6)
        text, middle = QColor(look.colour(theme, "text")), Qt.AlignmentFlag.AlignVCenter
        text.setAlpha(255 if structure.visible else 120)
        painter.setPen(text)
        name = option.fontMetrics.elidedText(
            _name(entry), Qt.TextElideMode.ElideRight, parts["name"].width()
        )
        painter.drawText(parts["name"], middle, name)
        text.setAlpha(text.alpha() * 3 // 4)
        painter.setPen(text)
        size = view.size_of(entry.voxels) if entry.voxels else "empty"
        painter.drawText(parts["size"], middle | Qt.AlignmentFlag.AlignRight, size)
        eye = "eye_outline" if structure.visible else "eye_off_outline"
        lock = "lock" if structure.locked else "lock_open_variant_outline"
        for part, glyph, on in (
            ("visible", eye, structure.visible),
            ("locked", lock, structure.locked),
        ):
            square = QRect(0, 0, 16, 16)
            square.moveCenter(parts[part].center())
            look.icon(theme, glyph, not on).paint(painter, square)
        painter.restore()


class StructureList(QListView):
    """A click chooses a row, or works its colour, eye or lock. Ctrl and Shift choose several."""

    chosen = Signal(object)  # a structure's key
    part_clicked = Signal(object, str)  # an entry, and "colour", "visible" or "locked"
    edit_ended = Signal()

    def __init__(
        self, colour_of: Callable[[StructureKey], tuple[float, ...]], size_of: Callable[[int], str]
    ) -> None:
        super().__init__()
        self.colour_of, self.size_of, self._model = colour_of, size_of, _Model()
        self.theme, self.renamed = "dark", self._model.renamed
        self.current: StructureKey | None = None
        self.setObjectName("list")
        self.setModel(self._model)
        self.setItemDelegate(delegate := _Row(self))
        delegate.closeEditor.connect(self.edit_ended)
        self.setUniformItemSizes(True)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the keys stay with the canvas
        self.setMinimumHeight(3 * _SIDE + 8)
        self.activated.connect(lambda index: self.chosen.emit(self.entries[index.row()].key))

    @property
    def entries(self) -> list[Entry]:
        return self._model.entries

    @property
    def editing(self) -> bool:
        return any(it.isVisible() for it in self.findChildren(QLineEdit))

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())

    def selection(self) -> list[StructureKey]:
        """The rows that the user has chosen or, if there are none, the current one."""
        keys = [self.entries[index.row()].key for index in self.selectedIndexes()]
        return keys or [it.key for it in self.entries if it.key == self.current]

    def show_entries(self, entries: list[Entry], current: StructureKey | None) -> None:
        keys, bar = [it.key for it in entries], self.verticalScrollBar()
        if other_rows := keys != [it.key for it in self.entries]:
            self._model.beginResetModel()
        self._model.entries = entries
        if other_rows:
            self._model.endResetModel()
        if current in keys and (other_rows or current != self.current):
            index, scrolled = self._model.index(keys.index(current)), bar.value() if bar else 0
            self.setCurrentIndex(index)
            if bar and current == self.current:
                bar.setValue(scrolled)
        self.current = current
        if viewport := self.viewport():
            viewport.update()

    def part_at(self, row: int, name: str) -> QPoint:
        return _parts(self.visualRect(self._model.index(row)), self.entries[row])[name].center()

    def rename_current(self) -> None:
        if self.current in (keys := [it.key for it in self.entries]):
            self.scrollTo(index := self._model.index(keys.index(self.current)))
            self.edit(index)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self.scrollTo(self.currentIndex())

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None or not (index := self.indexAt(event.pos())).isValid():
            return
        entry = self.entries[index.row()]
        parts = _parts(self.visualRect(index), entry)
        part = next(
            (it for it in ("colour", "visible", "locked") if parts[it].contains(event.pos())), ""
        )
        if part and event.button() == Qt.MouseButton.LeftButton:
            return self.part_clicked.emit(entry, part)
        kept = event.button() == Qt.MouseButton.RightButton and entry.key in self.selection()
        super().mousePressEvent(event)
        if not (kept or event.modifiers()):
            self.chosen.emit(entry.key)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and (index := self.indexAt(event.pos())).isValid():
            parts = _parts(self.visualRect(index), self.entries[index.row()])
            on_name = parts["name"].united(parts["size"]).contains(event.pos())
            self.edit(index) if on_name else self.mousePressEvent(event)
