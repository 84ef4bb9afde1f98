"""The controls of Segment that learn from the user's own outlines."""

from typing import Any

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider
from superqt.utils import signals_blocked

from ...core.errors import InputError
from ...editing import structures
from ...editing.state import Aim, Snapshot
from ...template.learning import Learning
from ...template.template import Template
from ..layers import roles
from ..tools import Tools
from ..worker import BackgroundJob, report, reporting
from .commands import Command
from .controls import Panel, ask_to_save, beside, guarded, row
from .study import StudyPanel


class LearningPanel(Panel):
    def __init__(self, tools: Tools, study: StudyPanel) -> None:
        super().__init__(tools)
        self._study, self.job = study, BackgroundJob(self)
        self.amount = QSlider(Qt.Orientation.Horizontal)
        self.amount.setRange(1, 19)  # twentieths by which the threshold is below 1
        self.amount.setPageStep(1)
        self.amount.setTracking(False)
        self.amount.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.amount.setToolTip("Fewer drops the least likely objects. Those you have edited stay.")
        self.amount.valueChanged.connect(guarded(self._set_amount))
        tip = "Keep what has been learnt, for other images and for batches."
        keep = Command("Save template…", "content_save_move_outline", tip, lambda _: self._save())
        self._found = row(QLabel("Fewer"), self.amount, QLabel("More"), spacing=6)
        tip = (
            "Learn a template from the structures outlined so far, and fit it to the next image.\n"
        )
        tip += "Correct that and press again: it joins the examples."
        learn = Command(
            "Learn and apply", "school_outline", tip, lambda _: self._toggle_learning(), "Shift-K"
        )
        self.form.addRow(
            row(self.command("find"), self.command("learn", learn), self.icon("keep", keep))
        )
        self.form.addRow(self._found)

    def refresh(self) -> None:
        link = self.editor.display
        self.setEnabled(link is not None)
        found = link and link.state.found
        self.buttons["learn"].setText(" Stop learning" if self.job.running else " Learn and apply")
        self.buttons["keep"].setEnabled(bool(found or self.editor.learner.count))
        self.show_row(self._found, found and found.frame == self.editor.frame)
        if found and not (self.amount.isSliderDown() or link.state.tasks):
            with signals_blocked(self.amount):
                self.amount.setValue(round(20 * (1 - found.threshold)))

    def _set_amount(self) -> None:
        structures.set_threshold(self.editor, 1 - self.amount.value() / 20)

    def _save(self) -> None:
        link = self.workspace.current
        offer = beside(link.document.snapshot.image, Template.SUFFIX)
        source: Any = link.state.found.detections if link.state.found else self.editor.learner
        if path := ask_to_save(self, "Save the template", offer, {"Template": Template.SUFFIX}):
            source.template.save(path)
            self.editor.tell(f"Saved {path.name}")

    def _toggle_learning(self) -> None:
        if self.job.running:
            self.job.cancel()
            self._tell("Learning has been stopped.")
        else:
            self.editor.fits.after(guarded(self._learn))

    def _learn(self) -> None:
        editor, learner = self.editor, self.editor.learner
        for link in self.workspace.links:
            link.absorb()
        snapshots = (it.snapshot for it in editor.documents)
        done = [it for it in snapshots if it.image.data is not None and _has_labels(it)]
        self.job.run(lambda: learner.steps(done), self._apply, self._tell, self._show)
        self._tell("Learning…", 0)

    def _show(self, step: Learning) -> None:
        self._tell(f"Learning: {step.stage}", step.fraction)

    def _tell(self, message: str, progress: float | None = None) -> None:
        self.editor.progress = progress
        self.editor.tell(message)

    def _apply(self, last: Learning | None) -> None:
        """To the image in hand if it has no labels, or else to the next that has none."""
        editor, workspace, count = self.editor, self.workspace, self.editor.learner.count
        learnt = f"Learnt from {count} example{'s' * (count > 1)}."
        self._tell(f"{learnt} Click in another object, or open the next image and press again.")
        for note in last.notes if last else ():
            report(InputError(note))
        if editor.learner.template is None or editor.display is None:
            return

        def fit() -> None:
            assert editor.learner.template is not None
            if not workspace.current.state.labels.tiles:
                editor.use_template(editor.learner.template, "learnt")
                editor.fit(Aim.ANEW)

        with reporting():
            editor.use_template(editor.learner.template, "learnt")
            if not _has_labels(workspace.current.document.snapshot):
                fit()
            elif self._study.in_case:
                self._study.save_and_next(fit)
            elif image := self._next_image():
                workspace.show(image)
                fit()

    def _next_image(self) -> Image | None:
        links = [it for it in self.workspace.links if _has_labels(it.document.snapshot)]
        images = roles.choices(self.viewer, Image)
        used = {layer for it in links for layer in it.image.layers.values()}
        used |= {it for it in images for link in links if link.image.is_sequence(it)}
        return next((it for it in images if it not in used and it.blending != "additive"), None)


def _has_labels(snapshot: Snapshot) -> bool:
    return any(state.labels.tiles for state in snapshot.maps.values())
