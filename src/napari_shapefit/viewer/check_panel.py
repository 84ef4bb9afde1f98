"""The controls of Segment for the least certain places and the pinned voxels."""

from qtpy.QtCore import QTimer

from ..editing.state import Pins
from . import overlays, roles
from .checking import TRIALS, Check
from .commands import Command
from .controls import Panel, row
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
