"""The Segment widget. It only puts the panels together, and tells them when to refresh."""

import atexit
from contextlib import suppress
from functools import partial
from typing import Any

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QOpenGLWidget, QScrollArea, QVBoxLayout, QWidget

from ..template.template import Template
from . import compiling, overlays
from .autosave import Autosave
from .check_panel import CheckPanel
from .commands import COMMANDS
from .controls import folded, guarded
from .more_panel import MorePanel
from .panels import SourcePanel, TemplatePanel, ToolPanel, WatchPanel
from .picture import Picture
from .results import ResultsPanel
from .tools import Tools
from .work_panels import FilePanel, OfferPanel
from .workspace import Workspace


class Segment(QScrollArea):
    """Outline objects by clicking in them."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        # napari's proxy would wrap each layer anew, and layers are told apart by identity.
        self.viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.workspace = Workspace(viewer)
        self.tools = tools = Tools(self.workspace)
        self.autosave = Autosave(self.workspace)
        self.offer, self.files = OfferPanel(tools, self.autosave), FilePanel(tools, self.autosave)
        self.source, self.template = SourcePanel(tools), TemplatePanel(tools)
        self.mouse, self.watch = ToolPanel(tools), WatchPanel(tools)
        self.checks, self.more = CheckPanel(tools), MorePanel(tools)
        self.results = ResultsPanel(viewer, lambda: self.workspace.session)
        self._measured: object = None  # what the results rest on
        self._panels = [self.offer, self.source, self.template, self.mouse, self.watch, self.checks]
        content = QWidget()
        layout = QVBoxLayout(content)
        folds = folded("Results", self.results), folded("More", self.more)
        for part in (*self._panels, self.files, *folds):
            layout.addWidget(part)
        layout.addStretch()
        self._panels.append(self.more)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(330)

        self._closed, self._active = False, None
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.refresh)
        layers, dims = viewer.layers, viewer.dims.events
        self._signals = [self.workspace.changed, layers.selection.events.active, dims.point]
        self._signals += [layers.events.inserted, layers.events.removed, layers.events.renamed]
        self._signals += [dims.order, dims.ndisplay]
        for signal in self._signals:
            signal.connect(self._schedule)
        self.workspace.shown.connect(self._on_shown)
        layers.events.removing.connect(self._on_removing)
        self._keys = []
        for command in (*COMMANDS.values(), self.checks.where):
            if command.key:
                with suppress(ValueError):  # the user has another use for that key
                    viewer.bind_key(command.key, guarded(partial(command.run, tools)))
                    self._keys.append(command.key)
        self.destroyed.connect(lambda: self.shut_down())  # Qt would drop a bound method by then
        atexit.register(self.shut_down)  # while Qt's objects still exist
        self.refresh()

    def use_template(self, template: Template, name: str) -> None:
        self.tools.use_template(template, name)

    def refresh(self) -> None:
        if self._closed:
            return
        if self._active is not None:
            self._active.events.mode.disconnect(self._schedule)
        self._active = self.viewer.layers.selection.active
        if self._active is not None:
            self._active.events.mode.connect(self._schedule)
        for panel in self._panels:
            panel.refresh()
        director, session = self.workspace.director, self.workspace.session
        if director is None or director.run is None:
            basis = session and (
                session.ledger.state,
                session.spatial,
                session.spacing(session.frame),
            )
            if (both := (basis, self.workspace.settings.channels)) != self._measured:
                self._measured = both
                self.results.invalidate()
            if session:
                overlays.show_polytopes(session, None)
        if not all(ready.is_set() for ready in compiling.start().values()):
            self._timer.start(200)

    def shut_down(self) -> None:
        """End any run, autosave, and let go of the viewer. The layers stay as they are."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.shut_down)
        self.checks.stop()
        self.results.stop()
        self.offer.dismiss()
        self.workspace.close()
        self.autosave.close()
        self.tools.close()
        for signal in self._signals:
            signal.disconnect(self._schedule)
        self.viewer.layers.events.removing.disconnect(self._on_removing)
        for key in self._keys:
            self.viewer.bind_key(key, None, overwrite=True)

    def event(self, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()  # the dock has been removed
        return super().event(event)

    def hideEvent(self, event: QHideEvent | None) -> None:
        window = self.window()
        if event and not event.spontaneous() and window and not window.isVisible():
            self.checks.stop()
            if self.workspace.director:
                self.workspace.director.cancel()
                self.autosave.check()
        super().hideEvent(event)

    def _schedule(self, *_: Any) -> None:
        if not self._closed:
            self._timer.start(0)

    def _on_removing(self) -> None:
        """napari frees a layer's buffers in whichever OpenGL context is current, and may crash."""
        dock = self.parentWidget()
        if dock and (window := dock.parentWidget()):
            for canvas in window.findChildren(QOpenGLWidget):
                canvas.makeCurrent()

    def _on_shown(self, picture: Picture) -> None:
        self.watch.show_progress()
        if (session := self.workspace.session) is not None:
            overlays.show_polytopes(session, picture)
