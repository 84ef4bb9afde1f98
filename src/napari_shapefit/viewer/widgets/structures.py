"""The centre of Segment: the structures of the image in hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QMenu, QVBoxLayout

from ...editing import listing, structures
from ...editing.listing import Entry
from ...editing.state import StructureKey
from ...editing.status import size_text
from ..connections import deferred
from ..layers.structures import colour_of
from ..tools import Tools
from ..worker import reporting
from .commands import Command
from .controls import Panel, guarded, heading, row
from .structure_list import StructureList


class StructuresPanel(Panel):
    def __init__(self, tools: Tools, focus_canvas: Callable[[], None]) -> None:
        super().__init__(tools)
        self.title, self.view = heading("Structures"), StructureList(self._colour_of, self._size_of)
        self.view.setToolTip("Double-click a name to change it (F2). Right-click for more.")
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.view.customContextMenuRequested.connect(self._offer_menu)
        self.view.chosen.connect(self._choose)
        self.view.part_clicked.connect(self._on_part)
        self.view.renamed.connect(lambda key, name: self._describe([key], name=name))
        self.view.edit_ended.connect(focus_canvas)
        self._later, self._basis = deferred(self.editor.changed.emit, self), object()
        self.view.edit_ended.connect(lambda: self._later.start(0))
        tip = "Remove the chosen structures from this frame, with their seeds and pins."
        delete = Command("Delete", "trash_can_outline", tip, lambda _: self._delete(), "Shift-D")
        self.keys["F2"] = lambda _: self._rename()
        buttons = self.command("next"), self.command("nest"), self.icon("overlap")
        inner = QVBoxLayout()
        inner.setSpacing(4)
        line = row(self.title, None, *buttons, self.icon("delete", delete))
        line.insertSpacing(line.count() - 1, 12)
        inner.addLayout(line)
        inner.addWidget(self.view, 1)
        self.form.addRow(inner)

    def refresh(self) -> None:
        link, own = self.editor.display, self.workspace.own_links
        self.view.theme = self.viewer.theme
        if link is None:
            self._basis = None
            self.title.setText("Structures")
            return self.view.show_entries([], None)
        frame, key = self.editor.frame, self.editor.key
        basis = frame, key, link.grid, [(it.state.labels, it.state.structures) for it in own]
        if basis == self._basis or self.view.editing:
            return None
        sizes: Any = {it.map_id: it.sizes.of(it.state.labels, frame) for it in own}
        if None in sizes.values():
            return self._later.start(30)
        if sizes.keys() == (snapshot := link.document.snapshot).maps.keys():
            self._basis, self._geometry = basis, link.grid.geometry_of(frame)
            entries = listing.entries(snapshot, sizes, key)
            self.view.show_entries(entries, key)
            count = sum(it.voxels > 0 for it in entries)
            self.title.setText(f"{count:,} structures" if count > 1 else "Structures")
        return None

    def _colour_of(self, key: StructureKey) -> tuple[float, ...]:
        links = (it for it in self.workspace.own_links if it.map_id == key[0])
        return next((colour_of(it.layer.colormap, key[1]) for it in links), (0.5, 0.5, 0.5))

    def _size_of(self, voxels: int) -> str:
        return size_text(voxels, self._geometry)

    def _selection(self) -> list[StructureKey]:
        self.refresh()
        return self.view.selection() if self.view.current == self.editor.key else [self.editor.key]

    def _choose(self, key: StructureKey) -> None:
        with reporting():
            self.tools.choose(key)

    def _describe(self, keys: list[StructureKey], **changes: object) -> None:
        with reporting():
            structures.describe(self.editor, keys, **changes)

    def _delete(self) -> None:
        structures.delete(self.editor, self._selection())

    def _rename(self) -> None:
        self.refresh()
        self.view.rename_current()

    def _on_part(self, entry: Entry, part: str) -> None:
        keys = chosen if entry.key in (chosen := self._selection()) else [entry.key]
        if part != "colour":
            return self._describe(keys, **{part: not getattr(entry.structure, part)})
        colour = QColorDialog.getColor(QColor.fromRgbF(*self._colour_of(entry.key)), self)
        return self._describe(keys, colour=colour.getRgbF()[:3]) if colour.isValid() else None

    def _offer_menu(self, place: QPoint) -> None:
        if self.editor.display is None:
            return
        keys, every = self._selection(), [it.key for it in self.view.entries]
        others = sorted(set(every) - set(keys))
        actions: dict[str, Callable[[], object]] = {
            "Rename\tF2": self._rename,
            "Merge": partial(structures.merge, self.editor, keys),
            "Hide the others": partial(self._describe, others, visible=False),
            "Show all": partial(self._describe, every, visible=True),
            "Lock the others": partial(self._describe, others, locked=True),
            "Unlock all": partial(self._describe, every, locked=False),
            "Delete\tShift+D": self._delete,
        }
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for text, action in actions.items():
            if text.startswith(("Hide", "Delete")):
                menu.addSeparator()
            if text != "Merge" or len(keys) > 1:
                menu.addAction(text, guarded(action))
        menu.popup(self.view.mapToGlobal(place))
