"""Images with known objects, and a user who works the real window with mouse and keys."""

import threading
import time

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QPushButton
from shapes import ball

from napari_shapefit.viewer import geometry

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
    return [thread for thread in threading.enumerate() if thread.name == "shapefit"]


class User:
    """Positions are voxels of the labels."""

    def __init__(self, viewer, widget):
        self.viewer, self.widget, self.workspace = viewer, widget, widget.workspace
        children = widget.window().findChildren(object)
        self.canvas = next(it for it in children if type(it).__name__ == "CanvasBackendDesktop")

    session = property(lambda self: self.workspace.session)
    director = property(lambda self: self.workspace.director)
    labels = property(lambda self: self.session.labels)
    data = property(lambda self: self.session.labels.data)
    seeds = property(lambda self: self.session.seeds.layer)
    state = property(lambda self: self.session.ledger.state)
    status = property(lambda self: self.widget.watch.status.text())

    def open(self, data=DISCS, **keywords):
        layer = self.viewer.add_image(data, **keywords)
        wait(lambda: self.session and self.session.image is layer)
        self.viewer.reset_view()
        self.settle()
        return layer

    def settle(self):
        wait(lambda: self.director is None or self.director.idle)
        QTest.qWait(1)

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

    def key(self, key, modifier=PLAIN, settle=True):
        QTest.keyClick(self.canvas, getattr(Qt.Key, f"Key_{key}"), modifier)
        if settle:
            self.settle()

    def press(self, text, settle=True):
        QApplication.processEvents()
        self.widget.refresh()
        buttons = self.widget.findChildren(QPushButton)
        QTest.mouseClick(next(it for it in buttons if it.text() == text), LEFT)
        if settle:
            self.settle()

    def choose(self, box, text):
        self.widget.refresh()
        assert box.findText(text) >= 0, text
        box.setCurrentText(text)
        self.settle()

    def start(self, voxel):
        """Click, and hold the fit at its first outline."""
        self.workspace.update(pace=1e6)
        self.click(voxel, settle=False)
        wait(lambda: self.director.run and self.director.run.pictures)

    def finish(self):
        self.workspace.update(pace=0)
        self.settle()
