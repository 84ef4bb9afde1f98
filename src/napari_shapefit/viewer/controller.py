"""Connects the editor to the mouse, to the helper layers and to the clock."""

import numpy as np
from qtpy.QtCore import Qt, QTimer

from ..editing.request import Result
from ..editing.state import SeedPoints
from .connections import Connections
from .layers import guides, navigation, roles
from .layers.seeds import SeedsLayer
from .worker import report
from .workspace import Workspace


class Controller:
    def __init__(self, workspace: Workspace) -> None:
        self.viewer, self.editor = viewer, editor = workspace.viewer, workspace.editor
        self.seeds: SeedsLayer | None = None  # None while the user has deleted the layer
        self._workspace = workspace
        self.frames_done = 0  # by Propagate
        editor.pose = self._pose
        self._timer = QTimer()
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance)
        self._connections, self._of_link = Connections(), Connections()
        self._connections.connect(self._on_switched, workspace.switched)
        self._connections.connect(self._on_edited, editor.edited)
        self._connections.connect(self._on_committed, editor.fits.committed)
        self._connections.connect(self._on_failed, editor.fits.failed)
        self._connections.connect(self._on_removed, viewer.layers.events.removed)
        self._connections.push(self._of_link)
        self._on_switched()

    def close(self) -> None:
        """Whatever waits for a fit stays in its document, for the next controller."""
        self._timer.stop()
        self._connections.close()
        self.editor.fits.drop()

    @property
    def idle(self) -> bool:
        return not self._timer.isActive()

    def offer_seeds(self, mode: str = "add") -> SeedsLayer:
        """Make the Seeds layer ready for a click, adding it if need be."""
        self._workspace.after_listing.clear()
        seeds = self._add_seeds()
        roles.hand_to(self.viewer, seeds.layer, mode)
        return seeds

    def _add_seeds(self) -> SeedsLayer:
        if self.seeds is None:
            self.seeds = SeedsLayer(self.viewer, self.editor, self._on_seeds)
        return self.seeds

    def _advance(self) -> None:
        fits = self.editor.fits
        fits.advance(self.editor.settings.pace)
        if not fits.busy:
            self._timer.stop()
            fits.changed.emit()

    def _pose(self) -> np.ndarray | None:
        layer = roles.find(self.viewer, roles.PLACEMENT)
        return layer and guides.pose(layer, self.editor.display.layer, self.editor.frame)

    def _on_seeds(self, seeds: SeedPoints) -> None:
        self.editor.set_seeds(seeds)
        self.editor.fits.advance_to_first_outline(self.editor.settings.pace)

    def _on_edited(self) -> None:
        if self.editor.display and self.seeds:
            self.seeds.show()
        if not self._timer.isActive():
            self.frames_done = 0
            self._timer.start(4)

    def _on_committed(self, result: Result) -> None:
        request, link = result.request, self.editor.display
        if link and link.state.labels is result.labels:
            if request.task.source:
                self.frames_done += request.frame != self.editor.frame
                navigation.show_frame(self.viewer, link.layer, request.frame)
            elif request.task.pose is not None:
                roles.remove(self.viewer, roles.PLACEMENT)
                self.offer_seeds()

    def _on_failed(self, error: Exception) -> None:
        self.editor.message = report(error)

    def _on_switched(self) -> None:
        self._of_link.close()
        if (link := self.editor.display) is not None:
            self._of_link.callback(self._drop_seeds)
            self.editor.select(link.selected if link.used else link.document.snapshot.free_label())
            self._of_link.connect(self._on_selected, link.layer.events.selected_label)
            link.used = True
            if self._workspace.listing and roles.find(self.viewer, roles.SEEDS) is None:
                self._workspace.after_listing[:] = self._add_seeds, self.offer_seeds
                self._of_link.callback(self._workspace.after_listing.clear)
            else:
                self.offer_seeds()
        self._on_edited()

    def _on_selected(self) -> None:
        """The current object is the layer's selected label, so napari's picker reopens one."""
        label = int(self.editor.display.layer.selected_label)
        if label > 0 and label != self.editor.key[1]:  # 0 only erases
            before = self.editor.number
            self.editor.select(label)
            if self.editor.number != before:
                self._workspace.recall_images()

    def _on_removed(self) -> None:
        if self.seeds and self.seeds.layer not in self.viewer.layers:
            self._drop_seeds()
            self.editor.current.document.cancel(keep_frames=True)

    def _drop_seeds(self) -> None:
        if self.seeds:
            self.seeds.close()
        self.seeds = None
