"""Opening napari with the Segment widget."""

from pathlib import Path

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from ..editing.saving.work_file import SUFFIX
from . import patches
from .hooks.readers import open_path
from .layers import roles
from .views.planes import FurtherPlanes
from .widgets.segment import SegmentWidget

PLUGIN = "napari-shapefit"


def segment_widget(viewer: napari.Viewer) -> SegmentWidget:
    """The viewer's Segment widget, which is opened if need be."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment", tabify=True)
    dock.show()
    dock.raise_()
    return patches.unwrapped(widget)


def tab_with_segment(widget: QWidget) -> None:
    """Put a docked widget in a tab beside Segment: one above the other, neither has room."""
    dock, window = widget.parentWidget(), widget.window()
    if isinstance(dock, QDockWidget) and isinstance(window, QMainWindow):
        for segment in window.findChildren(SegmentWidget):
            other = segment.parentWidget()
            if isinstance(other, QDockWidget) and other.isVisible() and not other.isFloating():
                window.tabifyDockWidget(other, dock)
                dock.show()
                dock.raise_()


def fill(
    viewer: napari.Viewer, *paths: Path, labels: Path | None = None, seeds: Path | None = None
) -> SegmentWidget:
    """Open images or saved work, or else a sample, with a mask to correct or seeds to fit."""
    works = [path for path in map(Path, paths) if path.suffix == SUFFIX]
    for path in map(Path, paths):
        if path not in works:
            open_path(viewer, path)
    if not paths:
        viewer.open_sample(PLUGIN, "cell")[0].metadata[roles.STAND_IN] = True
    widget = segment_widget(viewer)
    for path in works:
        widget.files.open(path)
    if widget.editor.display is None:  # a widget that was open takes up new layers only later
        widget.workspace.open_any()
    if labels is not None:
        widget.workspace.use_labels(open_path(viewer, labels, labels=True)[0], go_to_first=True)
    if seeds is not None:
        widget.tools.load_seeds(seeds)
    return widget


def view(*paths: Path, labels: Path | None = None, seeds: Path | None = None) -> None:
    """Show a window made by `fill`, and return once the user has closed it."""
    # Shown first: napari drops its queued drawing commands if a layer is removed before that.
    viewer = napari.Viewer(title="Shapefit")
    try:
        widget = fill(viewer, *paths, labels=labels, seeds=seeds)
        if (window := widget.window()) and (window.width() < 1200 or window.height() < 700):
            window.showMaximized()
        if FurtherPlanes.suit(link := widget.editor.display) and link.grid.geometry.patient:
            widget.source.show_planes(True)
    except Exception:
        viewer.close()
        raise
    QTimer.singleShot(300, viewer.fit_to_view)  # once the window and the dock have their sizes
    napari.run()
