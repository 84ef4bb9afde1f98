"""The controls of Segment for saving masks and work, and for taking work back."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QVBoxLayout

from ...core.errors import InputError
from ...editing import results
from ...editing.saving.autosave import Draft
from ...editing.saving.work_file import SUFFIX
from ...editing.state import Snapshot
from ...io import formats
from ...io.masks import Overlap
from ..connections import deferred
from ..layers import roles
from ..layers.structures import colour_of
from ..reopening import reopen
from ..tools import Tools
from ..worker import BackgroundJob, reporting
from .commands import Command
from .controls import Panel, ask_to_save, beside, card, row, text_label

_MASKS = {
    "NIfTI": ".nii.gz",
    "3D Slicer": ".seg.nrrd",
    "NRRD": ".nrrd",
    "MetaImage": ".mha",
    "TIFF": ".tif",
    "OME-Zarr": ".ome.zarr",
    "DICOM SEG": ".dcm",
    "ImageJ ROIs": ".zip",
    "QuPath GeoJSON": ".geojson",
}


class OfferPanel(Panel):
    """On show while there is unsaved work to take back."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._asked: object = self  # the document for which drafts were last looked for
        self.draft: Draft | None = None
        self.text = text_label()
        restore = Command(
            "Restore", "", "Open it in a new Labels layer.", lambda _: self._restore()
        )
        later = Command(
            "Not now", "", "It will be offered with its image.", lambda _: self._dismiss()
        )
        discard = Command("Discard", "", "Delete it for good.", lambda _: self._discard())
        inner, buttons = (
            QVBoxLayout(),
            [self.command(it.text, it) for it in (restore, later, discard)],
        )
        inner.addWidget(self.text)
        inner.addLayout(row(*buttons[:2], None, buttons[2]))
        buttons[0].setProperty("primary", True)
        self.form.addRow(card(inner))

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
            earlier = self.workspace.own_links
            self.workspace.autosave.go_on_in(draft, *reopen(self.workspace, draft.path))
            restored = self.workspace.current.image.layers.values()
            for link in earlier:  # such as a case's mask, of which the draft is the correction
                if link.image.layer in restored and not link.document.edited:
                    link.layer.visible = False
            self.draft = None
            self.hide()

    def _discard(self) -> None:
        if self.draft:
            self.draft.delete()
        self.draft, self._asked = None, self
        self.refresh()


class FilePanel(Panel):
    """Always in reach, under the tabs."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        tip = "Save all structures as one file for other software, on exactly the image's grid."
        mask = Command("Save mask…", "export_variant", tip, lambda _: self.save_mask())
        tip = "Save all that you have done on the open images, to go on later."
        save = Command("Save work…", "content_save_outline", tip, lambda _: self._save())
        load = Command(
            "Open work…", "folder_open_outline", "Go on with saved work.", lambda _: self._open()
        )
        self.form.addRow(
            row(self.command("mask", mask), self.command("save", save), self.icon("open", load))
        )
        self.buttons["mask"].setProperty("primary", True)
        self._saving, self._keeping = BackgroundJob(self), BackgroundJob(self)  # a mask; work
        self._waiting = deferred(self._try_to_start, self)
        self._start: Callable[[], None] = lambda: None  # saving the mask that waits

    @property
    def busy(self) -> bool:
        return self._saving.running or self._keeping.running or self._waiting.isActive()

    def refresh(self) -> None:
        self.buttons["mask"].setEnabled(self.editor.display is not None)
        self.buttons["save"].setEnabled(bool(self.editor.displays))

    def set_primary(self, primary: bool) -> None:
        """One button at a time stands out as the way on."""
        if (button := self.buttons["mask"]).property("primary") != primary:
            button.setProperty("primary", primary)
            button.setStyleSheet("")  # which makes Qt apply the style again

    def save_mask(self) -> None:
        link, own = self.workspace.current, self.workspace.own_links
        image, grid = link.document.snapshot.image, link.grid.geometry
        usual = formats.mask_suffix(image.origin["path"] or image.name, grid)
        if sum(not it.state.empty for it in own) > 1:  # the other formats hold no free overlap
            usual = ".seg.nrrd"
        offers = filter(None, (it.layer.metadata.get(roles.BATCH_MASK) for it in own))
        offer = Path(next(offers, beside(image, f"-labels{usual}")))
        if path := ask_to_save(self, "Save the mask", offer, _MASKS):
            self.write_mask(path)

    def write_mask(
        self,
        path: Path,
        then: Callable[[Snapshot, Path], object] = lambda *_: None,
        layered: Path | None = None,
    ) -> None:
        """On a thread, once the fits that wait are done. `then` is given what was written where.

        Structures that overlap, if `path` cannot hold them, go to `layered`.
        """
        own = self.workspace.own_links

        def start() -> None:
            for link in own:
                link.absorb()
            snapshot, colours = (
                own[0].document.snapshot,
                {it.map_id: it.layer.colormap for it in own},
            )

            def write(to: Path = path) -> list[tuple[Snapshot, Path]]:
                try:
                    results.write_mask(
                        to,
                        snapshot.grid,
                        snapshot.maps,
                        lambda key: colour_of(colours[key[0]], key[1]),
                    )
                except Overlap:
                    if layered is None or to == layered:
                        raise
                    return write(layered)
                return [(snapshot, to)]

            self.editor.tell("Saving…")
            self._saving.run(write, done, self.editor.tell)

        def done(written: tuple[Snapshot, Path]) -> None:
            self.editor.tell(f"Saved {written[1].name}")
            with reporting(self.editor.tell):
                then(*written)

        if self._saving.running or self._waiting.isActive():
            raise InputError("the last mask is still being saved")
        self._start = start
        self.editor.fits.after(lambda: None)  # which hurries them
        self._try_to_start()

    def _try_to_start(self) -> None:
        """However the fits end. A propagation is not waited for."""
        if any(not task.source for it in self.editor.displays for task in it.state.tasks.values()):
            self._waiting.start(20)
        else:
            self._start()

    def write_work(self, path: Path) -> None:
        """On a thread. The autosave keeps the work until that is done."""
        if self._keeping.running:
            raise InputError("the last work is still being saved")
        work = self.editor.work()
        saved, count = {it: it.snapshot for it in self.editor.documents}, len(work.documents)

        def done(_: object) -> None:
            for document, snapshot in saved.items():
                self.workspace.autosave.mark_saved(document, snapshot)
            self.editor.tell(f"Saved {path.name}" + f", with {count} images" * (count > 1))

        self.editor.tell("Saving…")
        self._keeping.run(lambda: map(work.save, [path]), done, self.editor.tell)

    def open(self, path: str | Path) -> None:
        reopen(self.workspace, path)

    def _save(self) -> None:
        work = self.editor.work()
        offer = beside(work.documents[work.current[0]].image, SUFFIX)
        if path := ask_to_save(self, "Save work", offer, {"Work": SUFFIX}):
            self.write_work(path)

    def _open(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open work", filter=f"Work (*{SUFFIX})")[0]:
            self.open(path)
