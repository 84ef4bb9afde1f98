"""The controls of Segment that follow the fit under way, and the state that it leaves."""

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QProgressBar, QSlider
from superqt.utils import signals_blocked

from ...editing.status import status
from ..layers import overlays, roles
from ..tools import Tools
from .controls import Panel, row, text_label
from .plot import Plot

PACES = (0.0, 0.2, 0.4, 1.0, 2.0, 4.0, 8.0)  # the seconds that a fit takes to watch, at least
_PLAYBACK = ("pause", "step", "stop", "cancel")


class ProgressPanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.status, self.plot, self.progress = text_label(), Plot("energy"), QProgressBar()
        self.status.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 8)
        self.plot.setToolTip("How badly the shape fits, step by step. The fit ends when it levels.")
        self.pace = QSlider(Qt.Orientation.Horizontal)
        self.pace.setRange(0, len(PACES) - 1)
        self.pace.setPageStep(1)
        self.pace.setToolTip("How fast you see the shape grow. The result is the same.")
        self.pace.valueChanged.connect(lambda index: self.editor.update(pace=PACES[index]))
        self._pins: object = None  # what the layer of pins shows
        self.form.addRow(row(self.command("back"), self.command("on")))
        for part in (self.progress, self.status, self.plot, row(*map(self.command, _PLAYBACK))):
            self.form.addRow(part)
        self.form.addRow(row(QLabel("Instant"), self.pace, QLabel("Slow")))
        self.form.addRow(row(self.field("show_pins"), self.command("release")))

    def refresh(self) -> None:
        super().refresh()
        link, settings = self.editor.display, self.editor.settings
        self.show_row(0, bool(link and link.grid.across(self.editor.frame.axes)))
        with signals_blocked(self.pace):
            self.pace.setValue(sum(pace < settings.pace for pace in PACES))
        if not settings.show_polytopes:
            roles.remove(self.viewer, roles.POLYTOPES)
        if not settings.show_pins:
            roles.remove(self.viewer, roles.PINNED)
            self._pins = None
        self.follow()

    def follow(self) -> None:
        """Show the latest step."""
        editor, link = self.editor, self.editor.display
        fits, settings = editor.fits, editor.settings
        for name in _PLAYBACK:
            self.buttons[name].setEnabled(fits.busy)
        self.buttons["pause"].setText("Resume" if fits.paused else "Pause")
        propagating = link is not None and any(it.source for it in link.state.tasks.values())
        self.show_row(1, propagating)
        self.progress.setRange(0, editor.frames_ahead)
        self.progress.setValue(self.tools.controller.frames_done)
        self.status.setText(status(editor) + self._covered())
        result = fits.playback.result if fits.playback else fits.last and fits.last[0]
        self.plot.show_values(result.fit.energy if result and result.fit else ())
        count = link.state.pinned.count if link else 0
        self.fields["show_pins"].text = f"Show {count:,} pinned voxels"
        self.show_row(6, bool(count))
        if link and settings.show_pins and self._pins != (pins := (link.state.pinned, link.grid)):
            self._pins = pins
            overlays.show_pins(self.viewer, link.layer, link.state.pinned)
        if link and settings.show_polytopes:
            outline = link.state.outlines.get((frame := editor.frame, editor.number))
            previewed = link.preview and link.preview.fit and link.preview.request.frame == frame
            model = link.preview.fit.model if previewed else outline and outline.model
            overlays.show_polytopes(self.viewer, link.layer, frame, model)

    def _covered(self) -> str:
        """A warning, if the user is looking at another image than the one that is fitted."""
        images = roles.choices(self.viewer, Image)
        own = self.editor.display and self.editor.display.image
        above = images[images.index(own.layer) + 1 :] if own and own.layer in images else []
        for layer in reversed(above):
            opaque = layer.visible and layer.opacity == 1 and layer.blending != "additive"
            if opaque and layer not in (*own.channels, own.probability):
                return f"\nOutlining '{own.layer.name}', which lies under '{layer.name}'."
        return ""
