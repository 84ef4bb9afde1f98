"""The controls of Segment for saving work and taking it back."""

from datetime import datetime
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from ..editing.work_file import SUFFIX
from . import saving
from .autosave import Autosave, Draft
from .commands import Command
from .controls import Panel, row, text_label
from .dialogs import ask_to_save
from .tools import Tools


class OfferPanel(Panel):
    """On show while there is unsaved work to take back."""

    def __init__(self, tools: Tools, autosave: Autosave) -> None:
        super().__init__(tools)
        self._autosave, self._asked = autosave, -1
        self.draft: Draft | None = None
        self.text = text_label()
        restore = Command("Restore", "Open it in a new Labels layer.", lambda _: self._restore())
        later = Command("Not now", "It will be offered with its image.", lambda _: self.dismiss())
        discard = Command("Discard", "Delete it for good.", lambda _: self._discard())
        self.form.addRow(self.text)
        self.form.addRow(row(*(self.command(it.text, it) for it in (restore, later, discard))))

    def refresh(self) -> None:
        session = self.workspace.session
        if self._asked != (asked := id(session and session.image)):
            self._asked = asked
            self.draft = self._autosave.offer(self.draft)
        if self.draft and self.draft.path.exists():
            time = datetime.fromtimestamp(self.draft.path.stat().st_mtime)
            self.text.setText(
                f"Unsaved work on '{self.draft.image_name}', from {time:%d %b %H:%M}."
            )
        self.setVisible(self.draft is not None)

    def dismiss(self) -> None:
        if self.draft:
            self.draft.release()
        self.draft = None
        self.hide()

    def _restore(self) -> None:
        if draft := self.draft:
            self._autosave.accept(draft)
            self.draft = None
            self.hide()

    def _discard(self) -> None:
        if self.draft:
            self.draft.delete()
        self.draft, self._asked = None, -1
        self.refresh()


class FilePanel(Panel):
    def __init__(self, tools: Tools, autosave: Autosave) -> None:
        super().__init__(tools)
        self._autosave = autosave
        save = Command(
            "Save work…",
            "Save labels, seeds, pinned voxels, models and settings, to go on later.\n"
            "For a mask that other software opens, use Results > Save mask.",
            lambda _: self._save(),
        )
        reopen = Command("Open work…", "Go on with saved work.", lambda _: self._open())
        self.form.addRow(row(self.command("save", save), self.command("open", reopen)))

    def open(self, path: str | Path) -> None:
        saving.restore(self.workspace, path)

    def _save(self) -> None:
        offer = saving.beside(self.tools.session.image, SUFFIX)
        if path := ask_to_save(self, "Save work", offer, {"Work": SUFFIX}):
            self._autosave.save(path)

    def _open(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open work", filter=f"Work (*{SUFFIX})")[0]:
            self.open(path)
