"""The Study part of Segment: a list of cases to outline, or to check after a batch."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image, Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QProgressBar,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
)

from ...core.errors import InputError
from ...editing.settings import FREE
from ...io import formats
from ...io.records import Record
from ...template.template import Template
from .. import cases
from ..hooks import readers
from ..tools import Tools
from ..worker import BackgroundJob, reporting
from . import look
from .commands import Command
from .controls import Panel, guarded, heading, row, show_if, text_label
from .work import FilePanel

if TYPE_CHECKING:  # a batch's modules are loaded with the first study
    from ...batch.review import Standing, Study

_WORDS = {"failed": "Failed", "done": "To check", "to do": "To do", "corrected": "Checked"}
_HINT = "Open a folder of images to outline them, or a batch's results to check them."


class StudyPanel(Panel):
    """`bar` goes with the other tabs, for as long as a case is open."""

    def __init__(self, tools: Tools, files: FilePanel, opened: Callable[[], None]) -> None:
        super().__init__(tools)
        self._files, self._opened = files, opened
        self.study: Study | None = None
        self.rows: list[Standing] = []
        self.index: int | None = None  # of the open case
        self._layers: list[Layer] = []  # of that case
        self._reading, self._running, self._recording = (BackgroundJob(self) for _ in range(3))
        self._unrecorded: list[tuple[Study, Any, Path]] = []  # masks that have been saved
        self.table, self.summary, self.progress = QTreeWidget(), text_label(), QProgressBar()
        self.table.setObjectName("list")
        self.table.setHeaderLabels(["Case", "State", "Reason"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.table.itemClicked.connect(
            guarded(lambda: self.open_case(self.table.currentIndex().row()))
        )
        self.progress.setTextVisible(False)
        choose = Command("Open folder…", "folder_open_outline", _HINT, lambda _: self._choose())
        tip = "Fit every case that has no result, with the chosen shape and the cases' seeds."
        run = Command("Run batch", "play", tip, lambda _: self._toggle_run())
        inner = QVBoxLayout()
        inner.addLayout(row(self.command("open", choose), self.command("run", run)))
        for part in (self.summary, self.progress, self.table):
            inner.addWidget(part, part is self.table)
        self.form.addRow(inner)
        self.bar, self._title = Panel(tools), heading("")
        self._title.setToolTip("The open case, and how many of all are checked.")
        self._title.setTextFormat(Qt.TextFormat.PlainText)
        self._title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        tip = "Save this mask into the study's results as checked, and open the next case."
        onward = Command(
            "Save and next", "page_next_outline", tip, lambda _: self.save_and_next(), "Shift-Enter"
        )
        line = row(self.bar.command("next", onward))
        line.insertWidget(0, self._title, 1)
        self.bar.buttons["next"].setProperty("primary", True)
        self.bar.form.addRow(line)
        self.keys |= self.bar.keys

    @property
    def busy(self) -> bool:
        return any(job.running for job in (self._reading, self._running, self._recording))

    @property
    def in_case(self) -> bool:
        link = self.editor.display
        return self.index is not None and link is not None and link.image.layer in self._layers

    def refresh(self) -> None:
        running = self._running.running
        self.buttons["run"].setEnabled(self.study is not None)
        self.buttons["run"].setText(" Stop the batch" if running else " Run batch")
        self.buttons["run"].setIcon(look.icon(self.viewer.theme, "stop" if running else "play"))
        show_if(self.progress, running)
        show_if(self.bar, self.in_case)
        self._files.set_primary(not self.in_case)
        checked = sum(it.status == "corrected" for it in self.rows)
        if self.index is not None:
            self._title.setText(f"{self.rows[self.index].case.name} · {checked}/{len(self.rows)}")
        if not running:
            folder = self.study and Path(*self.study.output.parts[-2:])
            where = folder and f"{checked} of {len(self.rows)} checked, in {folder}"
            self.summary.setText(where or _HINT)

    def open(self, path: str | Path) -> None:
        from ...batch.review import Study

        if self._running.running:
            raise InputError("stop the batch before you open another study")
        self.study, self.index, self.rows = Study.at(path), None, []
        self._list()

    def open_case(self, index: int, then: Callable[[], object] = lambda: None) -> None:
        """In place of the open one, whose unsaved work stays in the autosave."""
        assert self.study is not None
        study, (case, _, note, _) = self.study, self.rows[index]
        if index == self.index and self.in_case:
            return self._opened()
        if not case.images:
            raise InputError(f"{case.name} has failed: {note}")
        record = study.record(case)
        files = [Record.path(study.output, case.name)] if record else case.images

        def show(found: list[Any]) -> None:
            old, self.index = self._layers, index
            for layer in (it for it in old if it in self.viewer.layers):
                for link in [it for it in self.workspace.links if it.image.layer is layer]:
                    self.viewer.layers.remove(link.layer)
                self.viewer.layers.remove(layer)
            self._layers = [self.viewer.add_layer(Layer.create(*it)) for it in found]
            with reporting():
                self.workspace.open(next(it for it in self._layers[::-1] if isinstance(it, Image)))
                cases.use_channels(self.workspace, list(case.images))
                self.viewer.fit_to_view()
                self.tools.take("inside")
                if not record and case.seeds:
                    self.tools.load_seeds(case.seeds)
                self._list_rows()
                self._opened()
                if note:
                    self.editor.tell(f"To check: {note}.")
                then()

        self.editor.tell(f"Opening {case.name}…")
        return self._reading.run(
            lambda: [[it for file in files for it in readers.read(file)]], show, self.editor.tell
        )

    def save_and_next(self, then: Callable[[], object] = lambda: None) -> None:
        if not self.in_case or self._reading.running:
            raise InputError("open a case under Study first")
        assert self.study is not None and self.index is not None
        study, index, document = self.study, self.index, self.workspace.current.document
        case, record = self.rows[index].case, study.record(self.rows[index].case)
        usual = formats.mask_suffix(case.images[0], document.grid.geometry)
        mask = study.output / (record.mask if record else f"masks/{case.name}{usual}")
        if not record and mask.exists():
            raise InputError(f"{mask} exists and is not this study's: move it away")
        mask.parent.mkdir(parents=True, exist_ok=True)

        def saved(snapshot: Any) -> None:
            self._unrecorded.append((study, case, mask))
            self._record()
            if snapshot.maps != document.snapshot.maps:
                raise InputError("the case has changed while it was saved: save it again")
            self.workspace.autosave.mark_saved(document)
            if study is self.study and self.index is not None:
                self.rows[self.index] = self.rows[self.index]._replace(status="corrected", note="")
                self._list_rows()
                order = [*range(self.index, len(self.rows)), *range(self.index)]
                left = [
                    n
                    for n in order
                    if self.rows[n].status != "corrected" and self.rows[n].case.images
                ]
                if not left:
                    return self.editor.tell("Every case is checked.")
                self.open_case(left[0], then)
            return None

        self._files.write_mask(mask, saved)

    def _record(self) -> None:
        """Measure the saved masks, and rewrite the study's tables, while the user goes on."""
        if self._unrecorded and not self._recording.running:
            study, case, mask = self._unrecorded.pop(0)
            steps = map(study.accept, [case], [mask])
            self._recording.run(lambda: steps, lambda _: self._record(), self.editor.tell)

    def _choose(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of images, or of results"):
            self.open(folder)

    def _toggle_run(self) -> None:
        from ...batch import Settings

        if self._running.running:
            self._running.cancel()
            return self._list()
        assert self.study is not None
        study, chosen, learnt = self.study, self.editor.settings, self.editor.learner.template

        def steps() -> Iterator[tuple[int, int]]:
            path = None if chosen.shape == FREE else Path(chosen.shape)
            if chosen.template:  # under a new name, since earlier cases refer to theirs
                study.output.mkdir(parents=True, exist_ok=True)
                path = study.output / f"template-{datetime.now():%Y%m%d-%H%M%S}{Template.SUFFIX}"
                (learnt or chosen.template).save(path)
            elif not (path or any(case.seeds for case in study.cases)):
                raise InputError(
                    "no case has seeds: outline one, and press 'Learn and apply' first"
                )
            yield from study.run(Settings(path, chosen.stiffness, chosen.mirror))

        self._running.run(
            steps, lambda _: self._list(), lambda _: self._list(), self._show_progress
        )
        return self.refresh()

    def _show_progress(self, step: tuple[int, int]) -> None:
        self.progress.setRange(0, step[1])
        self.progress.setValue(step[0])
        self.summary.setText(f"Fitting case {min(step[0] + 1, step[1])} of {step[1]}…")

    def _list(self) -> None:
        """Rank the cases anew."""
        assert self.study is not None
        case = None if self.index is None else self.rows[self.index].case
        with reporting():
            self.rows = self.study.standings()
            self.index = next((n for n, it in enumerate(self.rows) if it.case == case), None)
        self._list_rows()

    def _list_rows(self) -> None:
        self.table.clear()
        for index, it in enumerate(self.rows):
            item = QTreeWidgetItem(self.table, [it.case.name, _WORDS[it.status], it.note])
            if index == self.index:
                self.table.setCurrentItem(item)
        for column in range(3):
            self.table.resizeColumnToContents(column)
        self.refresh()
