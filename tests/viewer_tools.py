"""Images with known objects, and a user who works the real window with mouse and keys."""

import sys
import time
from traceback import walk_stack

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt, QThreadPool
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QLineEdit
from shapes import ball

from napari_shapefit.editing import results
from napari_shapefit.editing.playback import Playback
from napari_shapefit.editing.request import Request
from napari_shapefit.editing.saving import autosave
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.layers import geometry

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def noisy(values):
    return (100 * values + np.random.default_rng(0).normal(0, 4, values.shape)).astype(np.float32)


A, B = (40, 36), (60, 92)
DISC_A, DISC_B = ball((96, 128), A, 18), ball((96, 128), B, 15)
DISCS = noisy(DISC_A | DISC_B)


def wait(condition, seconds=30):
    end = time.monotonic() + seconds
    while True:
        QTest.qWait(1)
        if condition():
            return
        assert time.monotonic() < end, "timed out"
        time.sleep(0.002)  # lets go of the GIL


def workers():
    """How many threads are fitting, drawing or running a background job."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in walk_stack(top))
    busy = {Playback._fit.__code__, Request.result.__code__}
    return (
        sum(it.f_code in busy for it in frames) + QThreadPool.globalInstance().activeThreadCount()
    )


class User:
    """Positions are voxels of the labels."""

    def __init__(self, viewer, widget):
        self.viewer, self.widget, self.workspace = viewer, widget, widget.workspace
        children = widget.window().findChildren(object)
        self.canvas = next(it for it in children if type(it).__name__ == "CanvasBackendDesktop")

    link = property(lambda self: self.editor.display)
    editor = property(lambda self: self.widget.editor)
    controller = property(lambda self: self.widget.controller)
    image = property(lambda self: self.link.image.layer)
    labels = property(lambda self: self.link.layer)
    data = property(lambda self: self.link.layer.data)
    seeds = property(lambda self: self.controller.seeds.layer)
    state = property(lambda self: self.link.state)
    status = property(lambda self: self.widget.status.text)

    def open(self, data=DISCS, **keywords):
        layer = self.viewer.add_image(data, **keywords)
        wait(lambda: self.link and self.image is layer)
        self.viewer.reset_view()
        self.settle()
        return layer

    def settle(self):
        wait(lambda: self.controller.idle and not self.widget.files.busy)
        wait(lambda: not self.workspace.listing)
        QTest.qWait(1)

    def save_work(self, path):
        self.widget.files.write_work(path)
        wait(lambda: not self.widget.files.busy)

    def new_labels(self):
        self.workspace.use_new_labels()
        self.workspace.list_layers()

    def regions(self):
        return list(results.regions(self.state, self.editor.frame.axes))

    def pixel(self, voxel):
        dims = self.viewer.dims
        world = np.array(dims.point)
        world[-len(voxel) :] = geometry.apply(geometry.matrix(self.labels, dims.units), voxel)
        if dims.ndisplay == 2:
            dims.point = tuple(world)
        probes = [self.viewer.canvas_to_world(at, (0, 0)) for at in [(0, 0), (1, 0), (0, 1)]]
        origin, down, right = np.array(probes)
        steps = np.column_stack([down - origin, right - origin])
        y, x = np.linalg.lstsq(steps, world - origin)[0]
        return QPoint(round(x), round(y))

    def click(self, voxel, settle=True):
        QTest.mouseClick(self.canvas, LEFT, PLAIN, self.pixel(voxel))
        if settle:
            self.settle()

    def drag(self, *voxels, modifier=PLAIN, settle=True):
        pixels = [self.pixel(voxel) for voxel in voxels]
        QTest.mousePress(self.canvas, LEFT, modifier, pixels[0])
        for pixel in pixels[1:]:
            QTest.qWait(20)  # the canvas drops moves that follow each other closely
            QTest.mouseMove(self.canvas, pixel)
        QTest.qWait(20)
        QTest.mouseRelease(self.canvas, LEFT, modifier, pixels[-1])
        if settle:
            self.settle()

    def in_plane(self, view, *voxels, button=LEFT, modifier=PLAIN):
        """Click or drag in one of the further planes, which is first moved to the first voxel."""
        self.pixel(voxels[0])
        wait(lambda: view.plane)
        order, place = list(view.plane.axes[::-1]), view.placement()
        pixels = [place.map(QPointF(*np.array(it, float)[order])).toPoint() for it in voxels]
        QTest.mousePress(view, button, modifier, pixels[0])
        for pixel in pixels[1:]:
            QTest.mouseMove(view, pixel)
        QTest.mouseRelease(view, button, modifier, pixels[-1])
        self.settle()

    def key(self, key, modifier=PLAIN, settle=True):
        QTest.keyClick(self.canvas, getattr(Qt.Key, f"Key_{key}"), modifier)
        if settle:
            self.settle()

    def press(self, text, settle=True):
        """Click the button of that name, going to its tab first."""
        QApplication.processEvents()
        self.widget.refresh()
        buttons = self.widget.findChildren(QAbstractButton)
        button = next(it for it in buttons if it.accessibleName() == text)
        self.open_tab(button)
        assert button.isVisible(), text
        QTest.mouseClick(button, LEFT)
        if settle:
            self.settle()

    def open_tab(self, part):
        tabs = self.widget.tabs
        for index in range(tabs.count()):
            if tabs.widget(index).isAncestorOf(part) and index != tabs.currentIndex():
                QTest.mouseClick(tabs.tabBar(), LEFT, PLAIN, tabs.tabBar().tabRect(index).center())

    def from_menu(self, button, text):
        button.menu().aboutToShow.emit()
        next(it for it in button.menu().actions() if it.text().startswith(text)).trigger()
        self.settle()

    def rows(self):
        """The list of structures."""
        self.widget.refresh()
        return self.widget.structures.view.entries

    def click_row(self, row, part="name", modifier=PLAIN):
        self.rows()
        view = self.widget.structures.view
        QTest.mouseClick(view.viewport(), LEFT, modifier, view.part_at(row, part))
        self.settle()

    def rename(self, name):
        self.key("F2")
        field = next(it for it in self.widget.structures.findChildren(QLineEdit) if it.isVisible())
        QTest.keyClicks(field, name)
        QTest.keyClick(field, Qt.Key.Key_Return)
        wait(lambda: self.state.structure(self.editor.key[1]).name == name)
        self.settle()

    def choose(self, box, text):
        self.widget.refresh()
        assert box.findText(text) >= 0, text
        box.setCurrentText(text)
        self.settle()

    def start(self, voxel):
        """Click, and hold the fit at its first outline."""
        self.editor.update(pace=1e6)
        self.click(voxel, settle=False)
        wait(lambda: self.editor.fits.playback and self.editor.fits.playback.result)

    def finish(self):
        self.editor.update(pace=0)
        self.settle()


def autosaved(user):
    wait(lambda: all(future.done() for future in user.workspace.autosave.writing))
    user.workspace.check_autosave()
    wait(lambda: all(future.done() for future in user.workspace.autosave.writing))
    return list(autosave.folder().glob("*.shapefit-work"))


def reopened(viewer, *paths):
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    widget = launch.fill(viewer, *paths) if paths else launch.segment_widget(viewer)
    widget.editor.update(pace=0)
    return User(viewer, widget)
