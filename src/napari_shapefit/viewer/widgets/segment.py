"""The Segment widget. It only puts the panels together, and tells them when to refresh."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QHideEvent, QKeyEvent, QKeySequence, QShowEvent
from qtpy.QtWidgets import QTabWidget

from ...editing import compiling
from .. import patches
from ..connections import Connections, deferred
from ..controller import Controller
from ..gestures import Gestures
from ..interpreter import InterpreterTuning
from ..layers import roles
from ..tools import Tools
from ..views.canvas import CanvasMarks
from ..workspace import Workspace
from . import look
from .changes import ChangePanel
from .commands import KEYS
from .controls import Docked, column, guarded
from .learning import LearningPanel
from .options import OptionsPanel
from .results import ResultsPanel
from .source import SourcePanel
from .status import StatusPanel
from .structures import StructuresPanel
from .study import StudyPanel
from .toolbar import TemplatePanel, ToolPanel
from .work import FilePanel, OfferPanel


class SegmentWidget(Docked):
    """Outline objects by clicking in them."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer = patches.unwrapped(napari_viewer)
        self.workspace = Workspace(viewer)
        self.controller = Controller(self.workspace)
        self.tools = Tools(self.workspace, self.controller)
        self.gestures, self.editor = Gestures(self.tools), self.workspace.editor
        self.marks: CanvasMarks | None = None  # once the widget is in a window
        self._closed, self._connections, self._of_active = False, Connections(), Connections()
        self._timer, self._edited = deferred(self.refresh, self), deferred(self._follow_edits, self)
        self._build()
        self._connect()
        self.destroyed.connect(lambda: self._end())  # Qt would drop a bound method by then
        atexit.register(self._end)  # while Qt's objects still exist
        self._on_theme()
        self._connections.callback(InterpreterTuning(viewer).close)

    def refresh(self) -> None:
        if self._closed:
            return
        self._of_active.close()
        if (active := self.viewer.layers.selection.active) is not None:
            self._of_active.connect(self._schedule, active.events.mode)
        if link := self.editor.display:
            self._of_active.connect(self._schedule, link.layer.events.brush_size)
        for panel in self._panels:
            panel.refresh()
        if not all(ready.is_set() for ready in compiling.start().values()):
            self._timer.start(200)

    def shut_down(self) -> None:
        if not self._closed:
            self._end()
            self.source.show_planes(False)
            if self.marks:
                self.marks.release()

    def showEvent(self, event: QShowEvent | None) -> None:
        if not (self.marks or self._closed) and (canvas := patches.canvas_of(self)):
            self.marks = CanvasMarks(canvas, self.gestures)
            canvas.installEventFilter(self)
            self._connections.callback(patches.finish_in_own_context(canvas))
        super().showEvent(event)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """Ctrl+S saves the mask while the Seeds layer is selected, and not those points alone."""
        if self._closed or not (isinstance(event, QKeyEvent) and self.editor.display):
            return False
        active = self.viewer.layers.selection.active
        if not (event.matches(QKeySequence.StandardKey.Save) and active and roles.role(active)):
            return False
        event.accept()  # or the menu would take the key
        if event.type() == QEvent.Type.KeyPress:
            guarded(self.files.save_mask, self.editor.tell)()
        return True

    def hideEvent(self, event: QHideEvent | None) -> None:
        window = self.window()
        if window and not window.isVisible() and not self._closed:
            self.workspace.check_autosave()  # the window is closing
        super().hideEvent(event)

    def _end(self) -> None:
        """End any fit, autosave, and let go of the viewer. The layers stay as they are.

        It touches none of napari's widgets, since Qt may be destroying the window.
        """
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self._end)
        self._connections.close()
        stops = [self.results.stop, self.changes.checks.stop, self.study.loader.stop]
        stops += [it.disconnect_all for it in (self.marks, self.source.planes) if it]
        for stop in stops:
            with suppress(RuntimeError):  # Qt may have deleted that part already
                stop()
        self.offer.release()
        self.controller.close()
        self.workspace.close()

    def _build(self) -> None:
        tools, self.tabs = self.tools, QTabWidget()
        self.offer, self.source = OfferPanel(tools), SourcePanel(self.gestures)
        self.mouse, self.template = ToolPanel(tools), TemplatePanel(tools)
        self.structures = StructuresPanel(tools, self._focus_canvas)
        self.results, self.more = ResultsPanel(tools), OptionsPanel(tools)
        self.status, self.files = StatusPanel(tools), FilePanel(tools)
        self.study = StudyPanel(tools, self.files, lambda: self.tabs.setCurrentIndex(0))
        self.changes, self.learning = ChangePanel(tools), LearningPanel(tools, self.study)
        first = self.offer, self.source, self.mouse, self.template
        outlining = *first, self.structures, self.changes, self.learning
        self._panels = *outlining, self.results, self.study, self.more, self.status, self.files
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.addTab(column(*outlining, stretching=self.structures), "Outline")
        self.tabs.addTab(column(self.results, stretching=self.results), "Results")
        self.tabs.addTab(column(self.study, stretching=self.study), "Study")
        self.tabs.addTab(column(self.more), "More")
        self.lay_out(self.tabs, self.status, self.study.bar, self.files)

    def _connect(self) -> None:
        viewer, editor, connect = self.viewer, self.editor, self._connections.connect
        layers, dims = viewer.layers.events, viewer.dims.events
        connect(self._follow_fit, editor.fits.changed, editor.selected)
        connect(lambda: self._edited.start(0), editor.edited, editor.selected)
        connect(self._schedule, editor.changed, self.workspace.switched)
        connect(self._schedule, viewer.layers.selection.events.active)
        connect(self._schedule, layers.inserted, layers.removed, layers.renamed)
        connect(self._schedule, dims.point, dims.order, dims.ndisplay)
        connect(self._on_theme, viewer.events.theme)
        self._connections.on_drag(viewer, self._on_canvas)
        self._connections.push(self._of_active)
        for key, run in ({k: v for it in self._panels for k, v in it.keys.items()} | KEYS).items():
            with suppress(ValueError):  # the user has another use for that key
                viewer.bind_key(key, guarded(partial(self._on_key, run), editor.tell))
                self._connections.callback(viewer.bind_key, key, None, overwrite=True)

    def _follow_fit(self) -> None:
        self.status.refresh()
        self.more.follow()

    def _follow_edits(self) -> None:
        if not self._closed:
            self.mouse.follow()
            for panel in (self.structures, self.learning, self.status):
                panel.refresh()

    def _on_theme(self) -> None:
        look.apply(self, self.viewer.theme)
        self.refresh()

    def _on_canvas(self, viewer: Any, event: Any) -> Iterator[None]:
        if self.isVisible():  # a closed panel takes no clicks
            yield from self.gestures.on_canvas(viewer, event)

    def _on_key(self, run: Callable[[Tools], object]) -> None:
        if not (self.editor.display and self.editor.display.stroking):  # a stroke needs its layer
            run(self.tools)

    def _focus_canvas(self) -> None:
        if canvas := patches.canvas_of(self):
            canvas.setFocus()

    def _schedule(self) -> None:
        self._timer.start(0)
