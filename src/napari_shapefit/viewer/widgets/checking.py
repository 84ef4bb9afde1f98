"""Where to check: how much the result changes when the clicks are moved a little."""

from collections.abc import Iterator

import numpy as np

from ...analysis.sensitivity import doubtful_places
from ...core.fit import Patch
from ...editing.request import Request
from ..layers import navigation, overlays, roles
from ..tools import Tools
from ..worker import BackgroundJob
from .commands import Command
from .controls import Panel, guarded

TRIALS = 8
_LAYERS = roles.UNCERTAINTY, roles.PLACE


class CheckPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._job = BackgroundJob(self)
        self._request: Request | None = None
        self._places: Iterator[np.ndarray] = iter(())  # that have not been visited
        self._go = guarded(self._next)
        tip = "Refit with the clicks moved a little, and go to where the outline varies most."
        glyph, after = "map_marker_question_outline", self.editor.fits.after
        self.where = Command("Check", glyph, tip, lambda _: after(self._go), "U")
        self.icon("check", self.where, titled=True)

    def stop(self) -> None:
        """Forget the trials, which are of labels that have changed since."""
        if self._request is not None:
            self._request = None
            self._job.cancel()
            self.buttons["check"].setText(self.where.text)
            for signal in (self.editor.edited, self.workspace.switched):
                signal.disconnect(self.stop)
            for layer in filter(None, (roles.find(self.viewer, it) for it in _LAYERS)):
                layer.visible = False  # removing a layer would stall the window

    def _next(self) -> None:
        if self._request is not None:
            return None if self._job.running else self._visit()
        request, button = self.editor.trial_request(), self.buttons["check"]
        self._request = request
        for signal in (self.editor.edited, self.workspace.switched):
            signal.connect(self.stop)
        return self._job.run(
            lambda: enumerate(request.trials(TRIALS), 1),
            lambda last: self._show(request, last[1]),
            lambda _: self.stop(),
            lambda step: button.setText(f"{step[0]} of {TRIALS}…"),
        )

    def _show(self, request: Request, shares: Patch) -> None:
        overlays.show_uncertainty(self.viewer, self.workspace.current.layer, request.frame, shares)
        self._places = map(request.frame.embed, doubtful_places(shares))
        self._visit()

    def _visit(self) -> None:
        point = next(self._places, None)
        text = "Checked" if point is None else "Next"
        self.buttons["check"].setText(text)
        if point is not None:
            navigation.go_to(self.viewer, self.workspace.current.layer, point)
            overlays.mark_place(self.viewer, self.workspace.current.layer, point)
