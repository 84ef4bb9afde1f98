"""The controls of Segment that change structures without the mouse."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLabel
from superqt.utils import signals_blocked

from ..tools import Tools
from .checking import CheckPanel
from .controls import Panel, row


class ChangePanel(Panel):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.checks = CheckPanel(tools)
        self.margin, self.every = QDoubleSpinBox(), QCheckBox("All structures")
        self.margin.setToolTip("The margin by which to grow, shrink or smooth.")
        self.margin.setKeyboardTracking(False)
        self.margin.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.margin.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.margin.setMinimumWidth(125)
        self.margin.valueChanged.connect(self._set_margin)
        self.every.setToolTip(
            "Change every structure of this layer that is visible and not locked."
        )
        self.every.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.every.toggled.connect(partial(setattr, self.editor, "every"))
        titled = partial(self.icon, titled=True)
        fits = map(titled, ("smaller", "larger", "refit", "snap", "anew"))
        self.form.addRow(row(*fits, self.checks.buttons["check"], spacing=0))
        self.form.addRow(
            row(*map(titled, ("grow", "shrink", "smooth", "fill", "largest")), spacing=0)
        )
        self.form.addRow(row(QLabel("Margin"), self.margin, None, self.every, spacing=6))
        self._onward = row(self.command("back"), self.command("on"), self.field("find_new"))
        self.form.addRow(self._onward)
        self.keys |= self.checks.keys

    def refresh(self) -> None:
        super().refresh()
        link = self.editor.display
        self.setEnabled(link is not None)
        self.show_row(self._onward, link and link.grid.across(self.editor.frame.axes))
        if link and not self.margin.hasFocus():
            geometry = link.grid.geometry
            voxel, unit = min(geometry.spacing), geometry.unit_name.replace("pixel", "px")
            with signals_blocked(self.margin):
                self.margin.setDecimals(
                    0 if unit == "px" else 2 if voxel >= 0.5 else 3 if voxel >= 0.05 else 6
                )
                self.margin.setRange(voxel, 100 * voxel)
                self.margin.setSingleStep(voxel)
                self.margin.setSuffix(f" {unit}")
                self.margin.setValue(self.editor.margin)

    def _set_margin(self, margin: float) -> None:
        if link := self.editor.display:
            self.editor.margin_voxels = max(margin / min(link.grid.geometry.spacing), 1)
