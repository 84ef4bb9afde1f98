"""Opening files that take long, and changing one's mind."""

from threading import Event

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QProgressDialog, QPushButton
from viewer_tools import DISCS, LEFT, A, reopened

from napari_shapefit import io
from napari_shapefit.viewer import waiting
from napari_shapefit.viewer.hooks.readers import open_path
from napari_shapefit.viewer.launch import PLUGIN


@pytest.fixture
def scan(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", DISCS, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    return tmp_path / "a.tif"


@pytest.fixture
def slow_disk(monkeypatch):
    """After a call, no image is read until the dialog has appeared and been given to `answer`."""
    freed, timer, usual = Event(), QTimer(), io.read_image

    def begin(answer):
        def look():
            if isinstance(dialog := QApplication.activeModalWidget(), QProgressDialog):
                timer.stop()
                answer(dialog, freed)

        def read_image(*arguments, **keywords):
            assert freed.wait(30)
            return usual(*arguments, **keywords)

        monkeypatch.setattr(io, "read_image", read_image)
        monkeypatch.setattr(waiting, "_PATIENCE", 30)
        timer.timeout.connect(look)
        timer.start(5)

    yield begin
    freed.set()


def cancel(dialog, freed):
    QTest.mouseClick(dialog.findChild(QPushButton), LEFT)


def test_the_window_runs_while_an_image_is_read(viewer, scan, slow_disk):
    said = []
    slow_disk(lambda dialog, freed: (said.append(dialog.labelText()), freed.set()))
    (layer,) = viewer.open(scan, plugin=PLUGIN)
    assert said == ["Opening a.tif…"] and np.array_equal(layer.data, DISCS)
    assert QApplication.activeModalWidget() is None


def test_cancelling_an_image_opens_nothing(viewer, scan, slow_disk, notices):
    slow_disk(cancel)
    assert viewer.open(scan, plugin=PLUGIN) == []
    assert not (viewer.layers or notices)


def test_cancelling_saved_work_does_not_open_it_without_its_image(
    user, scan, slow_disk, monkeypatch, notices
):
    open_path(user.viewer, scan)
    user.workspace.open_any()
    user.labels.paint(A, 1)
    user.save_work(path := scan.with_suffix(".shapefit-work"))
    user = reopened(user.viewer)
    slow_disk(cancel)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(path), ""))
    user.press("Open work…")
    assert not user.viewer.layers and notices.pop() == "Cancelled: a.tif was not opened"


def test_picking_none_of_a_files_images_opens_nothing(viewer, tmp_path, monkeypatch, notices):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for n in (1, 2):
            file.write(np.full((5, 5), n, np.uint8), metadata={"Name": f"well {n}"})
    monkeypatch.setattr(QInputDialog, "getItem", lambda *asked: (asked[3][0], False))
    assert viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN) == []
    assert not (viewer.layers or notices)
