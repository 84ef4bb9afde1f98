"""Whatever happens during a run: no traceback, hang, stray worker, stale frame or lost stroke."""

import os
import subprocess
import sys
import textwrap
from threading import Event

import numpy as np
import pytest
from shapes import dice
from viewer_tools import CONTROL, DISC_A, DISC_B, DISCS, A, B, User, noisy, wait, workers

from napari_shapefit.dnsm import fitting
from napari_shapefit.viewer.launch import segment_widget

pytestmark = pytest.mark.drawn


def test_renaming_reordering_hiding_and_sliding(user):
    user.open(np.stack([DISCS] * 5), axis_labels=("t", "y", "x"))
    user.start((1, *A))
    for index, layer in enumerate(user.viewer.layers):
        layer.name = f"renamed {index}"
    user.viewer.layers.reverse()
    user.labels.visible = False
    user.viewer.dims.set_point(0, 3)
    user.finish()
    assert dice(user.data[1], DISC_A) > 0.95
    assert user.data.any((1, 2)).sum() == 1


@pytest.mark.parametrize("which", ["image", "labels", "seeds", "all"])
def test_deleting_layers(user, which):
    image = user.open()
    labels = user.labels
    user.start(A)
    if which == "all":
        user.viewer.layers.clear()
    else:
        user.viewer.layers.remove({"image": image, "labels": labels, "seeds": user.seeds}[which])
    user.finish()
    wait(lambda: not workers())
    assert not labels.data.any()
    if image not in user.viewer.layers:
        assert not len(user.viewer.layers)
        user.open(noisy(DISC_B[:90]))
    user.press("This object")
    user.click(B)
    assert dice(user.data[:90], DISC_B[:90]) > 0.95


@pytest.mark.parametrize("mouse", [True, False])
def test_painting(user, mouse):
    user.open()
    user.start(A)
    user.labels.brush_size = 3
    if mouse:
        user.press("Eraser", settle=False)
        user.drag((28, 36), (34, 36), (34, 40), settle=False)
    else:
        user.labels.paint((34, 36), 0)
    user.finish()
    assert user.data[34, 36] == 0
    assert dice(user.data[38:], DISC_A[38:]) > 0.95  # a stroke may cut off what lies beyond it
    for _ in range(3):
        user.labels.undo()
    assert not user.data.any()


def test_a_script_replaces_the_image(user):
    image = user.open()
    old = user.labels
    user.start(A)
    image.data = DISCS[:80]
    user.finish()
    wait(lambda: user.link)
    user.click(A)
    assert not old.data.any()
    assert dice(user.data, DISC_A[:80]) > 0.95


def test_undoing_takes_back_the_run_and_nothing_else(user):
    user.open()
    user.click(A)
    before = user.data.copy()
    user.key("N")
    user.start(B)
    user.key("Z", CONTROL)
    np.testing.assert_array_equal(user.data, before)
    assert len(user.seeds.data) == 1


def test_twenty_quick_clicks_all_count(user):
    user.open()
    user.editor.update(pace=0.4)
    voxels = np.array([A, B] * 10) + np.random.default_rng(0).integers(-7, 8, (20, 2))
    for voxel in voxels:
        user.click(voxel, settle=False)
        wait(lambda: True)
    user.settle()
    assert len(user.state.seeds) == 20
    assert user.data[tuple(voxels.T)].all()
    assert dice(user.data, DISC_A | DISC_B) > 0.95


def test_removing_the_dock_ends_the_run_and_the_next_widget_goes_on(user):
    user.open()
    user.click(A)
    labels = user.labels
    before = labels.data.copy()
    user.key("N")
    user.start(B)
    user.viewer.window.remove_dock_widget("all")
    wait(lambda: not workers())
    np.testing.assert_array_equal(labels.data, before)
    assert not user.viewer.keymap
    labels.paint((30, 36), 0)
    again = User(user.viewer, segment_widget(user.viewer))
    assert again.labels is labels and len(user.viewer.layers) == 3
    again.finish()
    assert dice(labels.data == 2, DISC_B) > 0.95  # the click that was waiting
    labels.selected_label = 1
    again.press("Start over")
    assert labels.data[A] == 1 and labels.data[30, 36] == 0


@pytest.mark.parametrize("error", [RuntimeError("broken"), MemoryError("broken")])
def test_a_failure_in_the_worker_is_reported_and_undone(user, notices, monkeypatch, error):
    real = fitting.grow_steps

    def failing(*args, **keywords):
        yield next(real(*args, **keywords))
        wait_for_frame.wait()
        raise error

    wait_for_frame = Event()
    user.open()
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "grow_steps", failing)
        user.start(A)
        wait_for_frame.set()
        user.finish()
    assert notices.pop() == user.widget.status.advice.text() == "broken"
    assert not user.data.any()
    user.press("Fit")
    assert dice(user.data, DISC_A) > 0.95


def test_closing_the_viewer_under_the_workqueue_layer(window, tmp_path):
    script = """
        import napari, zarr
        from viewer_tools import *
        from napari_shapefit.viewer.launch import segment_widget

        viewer = napari.Viewer()
        user = User(viewer, segment_widget(viewer))
        user.open()
        user.workspace.use_labels(viewer.add_labels(np.zeros(DISCS.shape, np.int32)))
        user.click(A)
        user.start(B)
        viewer.close()
        wait(lambda: not workers())

        viewer = napari.Viewer()  # and one that is still running when Python exits
        user = User(viewer, segment_widget(viewer))
        user.open(zarr.array(DISCS))
        user.click(B)
        user.start(A)
    """
    environment = {"NUMBA_THREADING_LAYER": "workqueue", "NAPARI_CONFIG": str(tmp_path / "s.yaml")}
    environment |= {"SHAPEFIT_AUTOSAVE": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert len(list(tmp_path.glob("*.shapefit-work"))) == 2
    assert not list(tmp_path.glob("*.lock"))
