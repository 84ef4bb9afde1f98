"""The status of Segment and, while a fit runs, the controls of its playback."""

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QVBoxLayout

from ...editing.status import status
from ..layers import roles
from ..tools import Tools
from . import look
from .controls import Panel, card, row, show_if, text_label

_PLAYBACK = ("pause", "step", "stop", "cancel")


class StatusPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.headline, self.advice, self.progress = text_label(), text_label(), QProgressBar()
        self.headline.setObjectName("heading")
        self.headline.setWordWrap(False)
        self.headline.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.advice.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.progress.setTextVisible(False)
        self.progress.setRange(0, 1000)
        words = QVBoxLayout()
        words.setSpacing(1)
        for part in (self.headline, self.advice, self.progress):
            words.addWidget(part, part is self.advice)
        inner = row(*map(self.icon, _PLAYBACK), spacing=0)
        inner.insertLayout(0, words, 1)
        self.form.addRow(frame := card(inner))
        frame.setMinimumHeight(3 * self.fontMetrics().lineSpacing() + 22)  # so that nothing jumps

    @property
    def text(self) -> str:
        return f"{self.headline.text()}\n{self.advice.text()}"

    def refresh(self) -> None:
        editor, link, fits = self.editor, self.editor.display, self.editor.fits
        for name in _PLAYBACK:
            show_if(self.buttons[name], fits.busy)
        self.buttons["pause"].setIcon(
            look.icon(self.viewer.theme, "play" if fits.paused else "pause")
        )
        share = (
            fits.playback.result.progress
            if fits.playback and fits.playback.result
            else editor.progress
        )
        if link and editor.frames_ahead and any(it.source for it in link.state.tasks.values()):
            share = self.tools.controller.frames_done / editor.frames_ahead
        show_if(self.progress, share is not None)
        self.progress.setValue(round(1000 * (share or 0)))
        headline, advice = status(editor)
        self.headline.setText(headline)
        self.advice.setText(self._covered() or advice)

    def _covered(self) -> str:
        """A warning, if the user is looking at another image than the one that is fitted."""
        images = roles.choices(self.viewer, Image)
        own = self.editor.display and self.editor.display.image
        above = images[images.index(own.layer) + 1 :] if own and own.layer in images else []
        for layer in reversed(above):
            opaque = layer.visible and layer.opacity == 1 and layer.blending != "additive"
            if opaque and layer not in (*own.channels, own.probability):
                return f"Outlining '{own.layer.name}', which lies under '{layer.name}'."
        return ""
