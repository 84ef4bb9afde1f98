"""The controls of Segment for checking and saving, and those that most people never need."""

from datetime import datetime
from pathlib import Path

from napari.layers import Image, Points
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QLineEdit, QListWidget, QListWidgetItem, QSpinBox
from superqt.utils import signals_blocked

from ..io.work import SUFFIX
from ..state import Pins
from . import geometry, overlays, roles, saving
from .autosave import Autosave, Draft
from .checking import TRIALS, Check
from .commands import Command
from .controls import Choice, Panel, guarded, row, text_label
from .notices import report
from .tools import Tools


class CheckPanel(Panel):
    """The least certain places, and the voxels set by hand."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.check: Check | None = None
        self._pins: tuple[object, ...] = ()  # what the count and the layer of pins show
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        tip = "Refit with the clicks moved a little, and go to where the outline varies most."
        self.where = Command("Where to check", tip, lambda _: self._next(), "U")
        show = self.tick("show_pins", "", "Show the voxels that you set by hand. Fits keep them.")
        self.form.addRow(row(show, self.command("release")))
        self.form.addRow(self.command("check", self.where))

    def refresh(self) -> None:
        super().refresh()
        session, director = self.workspace.session, self.workspace.director
        strokes = session.ledger.state.strokes if session else ()
        pins = (session, strokes, self.workspace.settings.show_pins or None)
        if not self._pins or any(a is not b for a, b in zip(pins, self._pins, strict=True)):
            self._pins = pins
            count = len(Pins.merged(strokes).indices)
            self.fields["show_pins"].setText(f"Show {count:,} pinned voxels")
            self.form.setRowVisible(0, bool(count))
            if session:
                overlays.show_pins(session)
        state = session and session.ledger.state
        if self.check and (self.check.state is not state or (director and director.run)):
            self.stop()
            if (layer := roles.find(self.viewer, roles.UNCERTAINTY)) is not None:
                layer.visible = False  # removing a layer would stall the window

    def stop(self) -> None:
        if self.check:
            self.check.stream.stop()
        self.check = None
        self._timer.stop()
        self.buttons["check"].setText(self.where.text)

    def _next(self) -> None:
        if self.check is None:
            self.tools.director.keep()
            self.check = Check(self.tools.session)
            self._timer.start(30)
        elif not self._timer.isActive() and not self.check.visit():
            self.buttons["check"].setText("No doubtful place left")

    def _poll(self) -> None:
        assert self.check is not None
        stream, button = self.check.stream, self.buttons["check"]
        button.setText(f"Trial {min(len(stream.steps) + 1, TRIALS)} of {TRIALS}…")
        if stream.done and stream.error:
            self.stop()
            report(stream.error)
        elif stream.done:
            self._timer.stop()
            self.check.show()
            button.setText("Next place to check")
            self._next()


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
            "For a mask that other software opens, use File > Save on the labels.",
            lambda _: self._save(),
        )
        reopen = Command("Open work…", "Go on with saved work.", lambda _: self._open())
        self.form.addRow(row(self.command("save", save), self.command("open", reopen)))

    def open(self, path: str | Path) -> None:
        saving.restore(self.workspace, path)

    def _save(self) -> None:
        image = self.tools.session.image
        source = saving.source_of(image)
        name = (source.parent if source else Path()) / f"{image.name}{SUFFIX}"
        if path := QFileDialog.getSaveFileName(self, "Save work", str(name), f"Work (*{SUFFIX})")[
            0
        ]:
            self._autosave.save(path)

    def _open(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open work", filter=f"Work (*{SUFFIX})")[0]:
            self.open(path)


class MorePanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.axes = QLineEdit()
        self.axes.setToolTip(
            "A letter per axis: Z, Y, X for space, C for channels, T for the rest."
        )
        self.axes.editingFinished.connect(guarded(self._name_axes))
        self.channels = QListWidget()
        self.channels.setToolTip("Further layers to look at together with the image, as T1 and T2.")
        self.channels.setMaximumHeight(70)
        self.channels.itemChanged.connect(self._tick_channels)
        self.seeds = Choice("Add seeds from a file or a Points layer.", self._sources, self._seed)
        energies = {"Edges and regions": "edges", "Mean brightness (Chan-Vese)": "chan-vese"}
        tip = "The number of convex pieces. Automatic adds them while they improve the fit."
        polytopes = self.number("polytopes", QSpinBox(), 0, 200, tip)
        polytopes.setSpecialValueText("Automatic")
        tip = "The flat sides of each convex piece. More make it rounder."
        self.form.addRow("Axes", self.axes)
        self.form.addRow("Channels", self.channels)
        self.form.addRow("Seeds", self.seeds)
        self.form.addRow(
            "Follow", self.choice("energy", "What 'Any shape' follows.", energies.copy)
        )
        self.form.addRow("Polytopes", polytopes)
        self.form.addRow("Faces", self.number("faces", QSpinBox(), 6, 128, tip))
        tip = "For many cells: no need to press 'Next object'. 'Not this' corrects the last one."
        self.form.addRow(self.tick("one_each", "Each click is a new object", tip))
        tip = "Draw the convex pieces that the shape is made of."
        self.form.addRow(self.tick("show_polytopes", "Show polytopes", tip))
        tip = "Let the shape follow each stroke of the brush at once, without pressing Fit."
        self.form.addRow(self.tick("refit_strokes", "Fit after each brush stroke", tip))

    def refresh(self) -> None:
        super().refresh()
        session = self.workspace.session
        self.seeds.show_value(None)
        if not self.axes.hasFocus():
            self.axes.setText(session.axes.letters if session else "")
        shown = [self.channels.item(index) for index in range(self.channels.count())]
        wanted = [(it.name, it in self.workspace.settings.channels) for it in self._others()]
        if wanted != [(item.text(), _ticked(item)) for item in shown if item]:
            with signals_blocked(self.channels):
                self.channels.clear()
                for name, on in wanted:
                    item = QListWidgetItem(name, self.channels)
                    item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
        self.form.setRowVisible(1, bool(wanted))

    def _others(self) -> list[Image]:
        if (session := self.workspace.session) is None:
            return []
        shape, layers = session.image_shape, roles.choices(self.viewer, Image)
        return [it for it in layers if it is not session.image and geometry.shape_of(it) == shape]

    def _tick_channels(self) -> None:
        others = enumerate(self._others())
        self.workspace.update(
            channels=tuple(it for i, it in others if _ticked(self.channels.item(i)))
        )

    def _name_axes(self) -> None:
        session, letters = self.workspace.session, self.axes.text().strip().upper()
        if session and letters != session.axes.letters:
            self.axes.setText(session.axes.letters)
            self.workspace.open(session.image, letters)
            self.axes.setText(letters)

    def _sources(self) -> dict[str, object]:
        layers = {f"From layer: {it.name}": it for it in roles.choices(self.viewer, Points)}
        return {"Add seeds…": None, "From file…": "file"} | layers

    def _seed(self, source: object) -> None:
        self.seeds.show_value(None)
        if isinstance(source, Points):
            self.tools.take_seeds(source)
        elif source and (path := QFileDialog.getOpenFileName(self, "Open seeds")[0]):
            self.tools.load_seeds(path)


def _ticked(item: QListWidgetItem | None) -> bool:
    return item is not None and item.checkState() == Qt.CheckState.Checked
