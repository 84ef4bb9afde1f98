"""The Segment widget. It only puts the panels together, and tells them when to refresh."""

import atexit
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from napari.components import ViewerModel
from qtpy.QtGui import QHideEvent

from ...editing import compiling
from .. import patches
from ..connections import Connections, deferred
from ..controller import Controller
from ..tools import Tools
from ..workspace import Workspace
from .checking import CheckPanel
from .commands import COMMANDS, KEYS
from .controls import Docked, folded, guarded
from .options import OptionsPanel
from .panels import SourcePanel, TemplatePanel, ToolPanel
from .progress import ProgressPanel
from .results import ResultsPanel
from .work import FilePanel, OfferPanel


class SegmentWidget(Docked):
    """Outline objects by clicking in them."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer = patches.unwrapped(napari_viewer)
        self.workspace = Workspace(viewer)
        self.controller = Controller(self.workspace)
        self.tools = tools = Tools(self.workspace, self.controller)
        self.editor = editor = self.workspace.editor
        self.offer, self.files = OfferPanel(tools), FilePanel(tools)
        self.source, self.template = SourcePanel(tools), TemplatePanel(tools)
        self.mouse, self.progress = ToolPanel(tools), ProgressPanel(tools)
        self.checks, self.results = CheckPanel(tools), ResultsPanel(tools)
        self.more = OptionsPanel(tools)
        shown = self.offer, self.source, self.template, self.mouse, self.progress, self.checks
        self._panels = *shown, self.results, self.more
        self.lay_out(*shown, self.files, folded("Results", self.results), folded("More", self.more))

        self._closed, self._timer = False, deferred(self.refresh, self)
        self._connections, self._of_active = Connections(), Connections()
        layers, dims, connect = viewer.layers.events, viewer.dims.events, self._connections.connect
        connect(self.progress.follow, editor.fits.changed, editor.selected)
        connect(self._schedule, editor.changed, self.workspace.switched)
        connect(self._schedule, viewer.layers.selection.events.active)
        connect(self._schedule, layers.inserted, layers.removed, layers.renamed)
        connect(self._schedule, dims.point, dims.order, dims.ndisplay)
        connect(self._on_removing, layers.removing)
        self._connections.push(self._of_active)
        keyed = {it.key: it.run for it in (*COMMANDS.values(), self.checks.where) if it.key}
        for key, run in (KEYS | keyed).items():
            with suppress(ValueError):  # the user has another use for that key
                viewer.bind_key(key, guarded(partial(self._on_key, run)))
                self._connections.callback(viewer.bind_key, key, None, overwrite=True)
        self.destroyed.connect(lambda: self.shut_down())  # Qt would drop a bound method by then
        atexit.register(self.shut_down)  # while Qt's objects still exist
        self.refresh()

    def refresh(self) -> None:
        if self._closed:
            return
        self._of_active.close()
        if (active := self.viewer.layers.selection.active) is not None:
            self._of_active.connect(self._schedule, active.events.mode)
        for panel in self._panels:
            panel.refresh()
        if not all(ready.is_set() for ready in compiling.start().values()):
            self._timer.start(200)

    def shut_down(self) -> None:
        """End any fit, autosave, and let go of the viewer. The layers stay as they are."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.shut_down)
        self._connections.close()
        with suppress(RuntimeError):  # Qt may have deleted the panels already
            self.results.stop()
            self.checks.stop()
        self.offer.release()
        self.controller.close()
        self.workspace.close()

    def hideEvent(self, event: QHideEvent | None) -> None:
        window = self.window()
        if window and not window.isVisible() and not self._closed:
            self.workspace.check_autosave()  # the window is closing
        super().hideEvent(event)

    def _on_key(self, run: Callable[[Tools], object]) -> None:
        if not (self.editor.display and self.editor.display.stroking):  # a stroke needs its layer
            run(self.tools)

    def _schedule(self) -> None:
        self._timer.start(0)

    def _on_removing(self) -> None:
        patches.make_canvas_current(self)
