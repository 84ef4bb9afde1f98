import gc
import os

import napari
import pytest
from napari.settings import get_settings
from napari.utils.notifications import notification_manager
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from viewer_tools import User, wait, workers

from napari_shapefit.editing import compiling
from napari_shapefit.viewer import patches
from napari_shapefit.viewer.launch import segment_widget


def paint_own_widgets():
    """So that a fault in their painting fails the test. napari's canvas takes far longer."""
    for widget in QApplication.allWidgets():
        if type(widget).__module__.startswith("napari_shapefit") and widget.isVisible():
            widget.grab()


def canvas():
    return next(it for it in QApplication.allWidgets() if isinstance(it, QOpenGLWidget))


@pytest.fixture(scope="session")
def window(qapp, tmp_path_factory):
    """One real window serves all tests, since opening one takes seconds."""
    os.environ["SHAPEFIT_AUTOSAVE"] = str(tmp_path_factory.mktemp("autosave"))
    get_settings()._config_path = None  # leave the developer's own settings alone
    viewer = napari.Viewer()
    viewer.window.resize(1100, 800)
    wait(lambda: all(ready.is_set() for ready in compiling.start().values()), 600)
    patches.finish_in_own_context(canvas())  # also while Segment is closed
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture(scope="session")
def frame(window):
    """The viewer's top-level widget."""
    return canvas().window()


@pytest.fixture(scope="session")
def style(frame):
    """napari's style sheet."""
    return frame.styleSheet()


@pytest.fixture
def notices():
    """The messages of napari's notifications."""
    found = []

    def note(notification):
        found.append(notification.message)

    notification_manager.notification_ready.connect(note)
    yield found
    notification_manager.notification_ready.disconnect(note)


@pytest.fixture
def viewer(window, frame, style, qtbot, request, tmp_path, monkeypatch):
    """Only a test marked `drawn` is styled and shows its layers, since both are slow."""
    monkeypatch.setenv("SHAPEFIT_AUTOSAVE", str(tmp_path / "autosave"))
    gc.collect()
    gc.freeze()  # napari collects garbage whenever a layer is removed
    drawn = bool(request.node.get_closest_marker("drawn"))
    if drawn != bool(frame.styleSheet()):
        frame.setStyleSheet(style if drawn else "")
    frame.setUpdatesEnabled(drawn)
    yield window
    paint_own_widgets()
    frame.setUpdatesEnabled(False)
    window.dims.ndisplay = 2
    window.layers.clear()
    window.window.remove_dock_widget("all")
    QTest.qWait(1)
    wait(lambda: not workers())


@pytest.fixture
def segment(viewer):
    widget = segment_widget(viewer)
    widget.editor.update(pace=0)
    return widget


@pytest.fixture
def user(viewer, segment, notices):
    """Fails a test that leaves a notification unread in `notices`."""
    yield User(viewer, segment)
    assert not notices
