"""The controls of Segment for saving work and taking it back."""

from datetime import datetime
from pathlib import Path

from napari.utils.notifications import show_info
from qtpy.QtWidgets import QFileDialog

from ...editing.saving.autosave import Draft
from ...editing.saving.work_file import SUFFIX
from ..reopening import reopen
from ..tools import Tools
from .commands import Command
from .controls import Panel, ask_to_save, beside, row, text_label


class OfferPanel(Panel):
    """On show while there is unsaved work to take back."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._asked: object = self  # the document for which drafts were last looked for
        self.draft: Draft | None = None
        self.text = text_label()
        restore = Command("Restore", "Open it in a new Labels layer.", lambda _: self._restore())
        later = Command("Not now", "It will be offered with its image.", lambda _: self._dismiss())
        discard = Command("Discard", "Delete it for good.", lambda _: self._discard())
        self.form.addRow(self.text)
        self.form.addRow(row(*(self.command(it.text, it) for it in (restore, later, discard))))

    def refresh(self) -> None:
        link = self.editor.display
        if self._asked is not (asked := link and link.document):
            self._asked = asked
            self.draft = self.workspace.autosave.offer(self.draft)
        if self.draft and self.draft.path.exists():
            time = datetime.fromtimestamp(self.draft.path.stat().st_mtime)
            name = self.draft.image_name
            self.text.setText(f"Unsaved work on '{name}', from {time:%d %b %H:%M}.")
        self.setVisible(self.draft is not None)

    def release(self) -> None:
        if self.draft:
            self.draft.release()
        self.draft = None

    def _dismiss(self) -> None:
        self.release()
        self.hide()

    def _restore(self) -> None:
        if draft := self.draft:
            self.workspace.autosave.go_on_in(draft, *reopen(self.workspace, draft.path))
            self.draft = None
            self.hide()

    def _discard(self) -> None:
        if self.draft:
            self.draft.delete()
        self.draft, self._asked = None, self
        self.refresh()


class FilePanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        tip = "Save all that you have done on the open images, to go on later.\n"
        tip += "For a mask that other software opens, use Results > Save mask."
        save = Command("Save work…", tip, lambda _: self._save())
        load = Command("Open work…", "Go on with saved work.", lambda _: self._open())
        self.form.addRow(row(self.command("save", save), self.command("open", load)))

    def open(self, path: str | Path) -> None:
        reopen(self.workspace, path)

    def _save(self) -> None:
        work = self.editor.work()
        offer = beside(work.documents[work.current[0]].image, SUFFIX)
        if path := ask_to_save(self, "Save work", offer, {"Work": SUFFIX}):
            count = len(self.workspace.autosave.save(path).documents)
            if count > 1:
                show_info(f"Saved the work on {count} images")

    def _open(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open work", filter=f"Work (*{SUFFIX})")[0]:
            self.open(path)
