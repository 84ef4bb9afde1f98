"""The Study part of Segment: a list of cases to outline, or to check after a batch."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QInputDialog,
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
from ..case_loader import CaseLoader
from ..tools import Tools
from ..worker import BackgroundJob
from . import look
from .commands import Command
from .controls import Panel, guarded, heading, row, show_if, text_label
from .work import FilePanel

if TYPE_CHECKING:  # a batch's modules are loaded with the first study
    from ...batch import Case, Outcome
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
        self.loader = CaseLoader(self.workspace, self)
        self._ranking, self._running, self._recording = (BackgroundJob(self) for _ in range(3))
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
        tip = "Open a CSV table of cases, with the columns image, seeds, name, channel2 and so on."
        table = Command("Open table…", "file_table_outline", tip, lambda _: self._choose_table())
        tip = (
            "Fit every case that has no result, with the chosen shape and the cases' seeds.\n"
            "After Find the rest, it finds such objects in cases that have no seeds."
        )
        run = Command("Run batch", "play", tip, lambda _: self._toggle_run())
        inner = QVBoxLayout()
        inner.addLayout(
            row(self.command("open", choose), self.icon("table", table), self.command("run", run))
        )
        for part in (self.summary, self.progress, self.table):
            inner.addWidget(part, part is self.table)
        self.form.addRow(inner)
        self.bar, self._title = Panel(tools), heading("")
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
        jobs = self._ranking, self._running, self._recording
        return self.loader.busy or any(job.running for job in jobs)

    @property
    def case(self) -> Case | None:
        """The open one."""
        return self.loader.case

    @property
    def in_case(self) -> bool:
        link = None if self.loader.busy else self.editor.display
        return self.case is not None and link is not None and link.image.layer in self.loader.layers

    def refresh(self) -> None:
        running = self._running.running
        self.buttons["run"].setEnabled(self.study is not None)
        self.buttons["run"].setText(" Stop the batch" if running else " Run batch")
        self.buttons["run"].setIcon(look.icon(self.viewer.theme, "stop" if running else "play"))
        show_if(self.progress, running)
        show_if(self.bar, reviewing := self.in_case or self.loader.busy)
        self._files.set_primary(not reviewing)
        checked = sum(it.status == "corrected" for it in self.rows)
        if self.case is not None:
            self._title.setText(f"{self.case.name} · {checked}/{len(self.rows)} checked")
        if not running:
            folder = self.study and Path(*self.study.output.parts[-2:])
            where = folder and f"{checked} of {len(self.rows)} checked, in {folder}"
            self.summary.setText(where or _HINT)

    def open(self, path: str | Path, pattern: str | None = None) -> None:
        if self._running.running:
            raise InputError("stop the batch before you open another study")

        def read() -> Iterator[Any]:
            from ...batch.review import SeveralKinds, Study

            try:
                study = Study.at(path, pattern)
                yield study, study.standings()
            except SeveralKinds as error:
                yield None, error.patterns

        def show(found: Any) -> None:
            if found[0] is None:
                return self._ask_for_pattern(path, found[1])
            self.loader.stop()
            (self.study, self.rows), self.loader.case = found, None
            return self._list_rows()

        self.summary.setText("Listing the cases…")
        self._ranking.run(read, show, self.summary.setText)

    def open_case(self, index: int, then: Callable[[], object] = lambda: None) -> None:
        """That of a row, in place of the open one."""
        assert self.study is not None
        study, (case, status, note, _) = self.study, self.rows[index]
        if case == self.case and self.in_case:
            return self._opened()
        if not case.images:
            raise InputError(f"{case.name} has failed: {note}")
        record = Record.path(study.output, case.name) if study.record(case) else None

        def opened() -> None:
            self.tools.take("inside")
            self._list_rows()
            self._opened()
            if not record and case.seeds:
                self.tools.load_seeds(case.seeds)
            if note:
                self._choose_named(note.partition(":")[0])
                self.editor.tell(f"{'Failed:' if status == 'failed' else 'Doubtful.'} {note}.")
            then()

        self.editor.tell(f"Opening {case.name}…")
        return self.loader.open(case, record, opened)

    def save_and_next(self, then: Callable[[], object] = lambda: None) -> None:
        if not self.in_case:
            raise InputError("open a case under Study first")
        assert self.study is not None and self.case is not None
        study, case, document = self.study, self.case, self.workspace.current.document
        record, usual = (
            study.record(case),
            formats.mask_suffix(case.images[0], document.grid.geometry),
        )
        mask = study.output / (record.mask if record else f"masks/{case.name}{usual}")
        if not record and mask.exists() and (study, case, mask) not in self._unrecorded:
            raise InputError(f"{mask} exists and is not this study's: move it away")
        mask.parent.mkdir(parents=True, exist_ok=True)
        layered = mask.with_name(f"{case.name}.seg.nrrd")
        if (study, case, layered) in self._unrecorded:
            mask = layered

        def saved(snapshot: Any, written: Path) -> None:
            self._unrecorded.append((study, case, written))
            self._record()
            if snapshot.maps != document.snapshot.maps:
                raise InputError("the case has changed while it was saved: save it again")
            self.workspace.autosave.mark_saved(document, snapshot)
            if study is self.study:
                self._set_status({case.name: ("corrected", "")})
            if study is self.study and case == self.case:
                self._open_next(then)

        self._files.write_mask(mask, saved, None if layered.exists() else layered)

    def _choose_named(self, name: str) -> None:
        """Go to the structure that a case's reason for doubt begins with, if there is one."""
        for link in self.workspace.own_links:
            for label in link.state.labels.values:
                if link.state.name_of(label) == name:
                    return self.tools.choose((link.map_id, label))
        return None

    def _open_next(self, then: Callable[[], object]) -> None:
        at = next(n for n, it in enumerate(self.rows) if it.case == self.case)
        for index in (*range(at, len(self.rows)), *range(at)):
            if self.rows[index].status != "corrected" and self.rows[index].case.images:
                return self.open_case(index, then)
        return self.editor.tell("Every case is checked.")

    def _record(self) -> None:
        """Measure the saved masks, and rewrite the study's tables, while the user goes on."""

        def go_on(_: object) -> None:
            self._unrecorded.pop(0)
            self._record()

        if self._unrecorded and not self._recording.running:
            study, case, mask = self._unrecorded[0]
            self._recording.run(
                lambda: map(study.accept, [case], [mask], strict=True), go_on, go_on
            )

    def _choose(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of images, or of results"):
            self.open(folder)

    def _choose_table(self) -> None:
        kinds = "Tables (*.csv *.tsv *.txt)"
        if path := QFileDialog.getOpenFileName(self, "A table of cases", filter=kinds)[0]:
            self.open(path)

    def _ask_for_pattern(self, path: str | Path, patterns: list[str]) -> None:
        question = "Each case's folder holds several images. Which one is to be outlined?"
        names = [it.removeprefix("*/") for it in patterns]
        name, chosen = QInputDialog.getItem(self, "Open a study", question, names, 0, False)
        self.open(path, patterns[names.index(name)]) if chosen else self.refresh()

    def _toggle_run(self) -> None:
        if self._running.running:
            self._running.cancel()
            return self._rank()
        assert self.study is not None
        study, editor = self.study, self.editor
        chosen, learnt, found = editor.settings, editor.learner.template, editor.learnt
        finder = editor.finder

        def steps() -> Iterator[tuple[list[Outcome], int]]:
            from ...batch import Settings

            if chosen.shape != FREE:
                path = study.keep(learnt or chosen.template) if chosen.template else chosen.shape
                settings = Settings(Path(path), chosen.stiffness, chosen.mirror)
            elif any(case.seeds for case in study.cases):
                settings = Settings()
            elif template := found() if found else finder:
                settings = Settings(examples=study.keep(template))
            else:
                raise InputError(
                    "no case has seeds: outline one, and press 'Learn and apply' or 'Find the "
                    "rest' first"
                )
            yield from study.run(settings)

        self._running.run(steps, self._rank, self._rank, self._show_progress)
        return self.refresh()

    def _show_progress(self, step: tuple[list[Outcome], int]) -> None:
        outcomes, total = step
        self.progress.setRange(0, total)
        self.progress.setValue(len(outcomes))
        self.summary.setText(f"Fitting case {min(len(outcomes) + 1, total)} of {total}…")
        self._set_status({it.name: ("failed" if it.error else "done", it.error) for it in outcomes})

    def _set_status(self, changes: dict[str, tuple[str, str]]) -> None:
        """The status and the note of cases, by name. Their order and the checked ones stay."""
        for index, it in enumerate(self.rows):
            status, note = changes.get(it.case.name, (it.status, it.note))
            if it.status not in (status, "corrected") and (item := self.table.topLevelItem(index)):
                self.rows[index] = it._replace(status=status, note=note)
                item.setText(1, _WORDS[status])
                item.setText(2, note)
        self.table.resizeColumnToContents(1)
        self.refresh()

    def _rank(self, _: object = None) -> None:
        assert self.study is not None
        study = self.study

        def show(rows: list[Standing]) -> None:
            # Those that were checked a moment ago may not have been recorded yet.
            checked = {
                it.case.name: ("corrected", "") for it in self.rows if it.status == "corrected"
            }
            self.rows = rows
            self._list_rows()
            self._set_status(checked)

        self._ranking.run(lambda: [study.standings()], show, self.summary.setText)
        self.refresh()

    def _list_rows(self) -> None:
        self.table.clear()
        for it in self.rows:
            item = QTreeWidgetItem(self.table, [it.case.name, _WORDS[it.status], it.note])
            if it.case == self.case:
                self.table.setCurrentItem(item)
        for column in range(3):
            self.table.resizeColumnToContents(column)
        self.refresh()
