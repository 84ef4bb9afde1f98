"""Each patch of napari: what it relies on, that it is still needed, and that closing undoes it."""

import gc
import inspect
import re
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from napari.layers import Labels
from napari.utils._proxies import PublicOnlyProxy
from qtpy.QtGui import QOpenGLContext
from viewer_tools import A, B, wait

from napari_shapefit.editing.arrays.sparse import SparseLabels
from napari_shapefit.editing.arrays.tiles import TiledArray
from napari_shapefit.viewer import interpreter, patches

pytestmark = pytest.mark.drawn

REPLACED = {
    "undo": [],
    "redo": [],
    "paint_polygon": ["points", "new_label"],
    "as_layer_data_tuple": [],
    "world_to_data": ["position"],
    "_calculate_contour": ["labels", "data_slice"],
    "_paint_coordinates": ["coords", "new_label", "refresh"],
}


@pytest.mark.parametrize("name", REPLACED)
def test_the_replaced_methods_have_the_same_parameters(name):
    assert list(inspect.signature(getattr(Labels, name)).parameters) == ["self", *REPLACED[name]]


def test_closing_gives_every_layer_back(user):
    user.open()
    user.editor.update(shape="ball", show_pins=True)
    user.press("Box")
    user.press("Place by hand")
    assert set(vars(user.labels)) >= set(REPLACED)
    user.viewer.window.remove_dock_widget("all")
    assert len(user.viewer.layers) == 5
    for layer in user.viewer.layers:
        assert not set(vars(layer)) & set(REPLACED) and not layer.keymap
        owners = [getattr(it, "func", it).__module__ for it in layer.mouse_drag_callbacks]
        assert not any("shapefit" in owner for owner in owners)


def test_a_new_layers_polygon_tool_gets_its_visual_when_it_is_taken(user):
    user.open()
    assert not user.labels._overlays["polygon"].visible
    user.labels.mode = "polygon"
    assert user.labels._overlays["polygon"].visible and user.viewer.layers._activate_on_insert


def test_python_is_tuned_only_while_segment_is_open_and_frees_removed_layers(viewer, monkeypatch):
    monkeypatch.setattr(interpreter, "_MOST_HELD", 0)
    gc.unfreeze()
    usual, layer = sys.getswitchinterval(), viewer.add_image(np.zeros((9, 9)))
    gone = weakref.ref(layer)
    tuning = interpreter.InterpreterTuning(viewer)
    assert sys.getswitchinterval() < usual and gc.get_freeze_count()
    viewer.layers.remove(layer)
    del layer
    last = viewer.add_image(np.zeros((9, 9)))  # napari holds on to the last
    time.sleep(0.6)  # a busy window, whose timers are all overdue
    viewer.layers.remove(last)
    wait(lambda: gone() is None, 10)
    tuning.close()
    assert sys.getswitchinterval() == usual and not gc.get_freeze_count()
    gc.freeze()


def test_no_other_module_replaces_a_method_or_unwraps_a_proxy():
    pattern = re.compile(rf"\.({'|'.join(REPLACED)}) = |__wrapped__|mouse_drag_callbacks\[")
    sources = Path(patches.__file__).parent.rglob("*.py")
    assert [it.name for it in sources if pattern.search(it.read_text("utf-8"))] == ["patches.py"]


EDITS = {
    "brush": lambda layer: layer.paint((2, 3, 20), 4),
    "drag": lambda layer: (setattr(layer, "mode", "paint"), layer._draw(4, (2, 3, 20), (2, 12, 4))),
    "polygon": lambda layer: layer.paint_polygon([(1, 2, 2), (1, 2, 20), (1, 15, 9)], 4),
    "fill": lambda layer: layer.fill((3, 3, 3), 4),
    "setitem": lambda layer: layer.data_setitem(tuple(np.array([[0, 1], [5, -1], [6, 7]])), [4, 5]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_paint_events_tell_exactly_what_has_changed(edit):
    layer, told = Labels(np.zeros((4, 20, 30), np.uint8)), np.zeros((4, 20, 30), np.uint8)

    def note(event):
        for voxels, labels in patches.painted_voxels(event, told.shape):
            told[tuple(voxels.T)] = labels

    layer.events.paint.connect(note)
    EDITS[edit](layer)
    assert told.any()
    np.testing.assert_array_equal(told, layer.data)


@pytest.mark.parametrize(
    "dimensions, edit", [(2, "brush"), (3, "brush"), (2, "drag"), (2, "polygon")]
)
def test_a_stroke_that_changes_nothing_is_reported_by_us_alone(viewer, dimensions, edit):
    layer = viewer.add_labels(np.zeros((5, 20, 30), np.uint8), scale=(3, 1, 1.5))
    layer.n_edit_dimensions, layer.brush_size, events = dimensions, 9, []
    EDITS[edit](layer)
    confirmed = np.zeros(layer.data.shape, bool)
    layer.events.paint.connect(lambda event: events.append(event))
    patches.report_confirmed(
        layer, viewer.dims, lambda at, _: confirmed.__setitem__(tuple(at.T), True)
    )
    EDITS[edit](layer)
    assert not events
    np.testing.assert_array_equal(confirmed, layer.data > 0)


def test_naparis_history_can_be_cleared():
    layer = Labels(np.zeros((20, 20), np.uint8))
    layer.mode = "paint"
    layer.paint((5, 5), 1)
    patches.clear_history(layer)
    layer.undo()
    assert layer.data.any() and layer.editable and layer.mode == "paint"


def test_naparis_own_save_never_writes_a_preview(user, tmp_path):
    user.open()
    user.click(A)
    done = user.data.copy()
    user.key("N")
    user.start(B)
    assert user.data[B]
    (path,) = user.labels.save(str(tmp_path / "m.tif"), plugin="napari")
    np.testing.assert_array_equal(user.viewer.open(path, plugin="napari")[0].data, done)
    wait(lambda: user.link)


def test_napari_still_ignores_units_when_it_finds_the_voxel_under_the_mouse(viewer):
    viewer.add_image(np.zeros((9, 9)), units="um")
    layer = viewer.add_labels(np.zeros((9, 9), np.uint8), units="mm")
    np.testing.assert_allclose(layer.world_to_data((2000, 3000)), (2000, 3000))
    patches.convert_units(viewer, layer)
    np.testing.assert_allclose(layer.world_to_data((2000, 3000)), (2, 3))


def test_napari_still_reads_the_whole_volume_before_it_announces_3d_display(viewer):
    layer, seen = viewer.add_labels(SparseLabels(TiledArray.zeros((700,) * 3, np.uint8))), []
    patches.hide_in_3d(layer, viewer.dims)
    note = viewer.dims.events.ndisplay.connect(lambda: seen.append(layer.visible))
    viewer.dims.ndisplay = 3
    viewer.dims.events.ndisplay.disconnect(note)
    assert seen == [False]


def test_transform_mode_still_adds_a_drag_of_its_own():
    plain, ours = (Labels(np.zeros((9, 9), np.uint8)) for _ in range(2))
    plain.mode = "transform"
    patches.replace_transform_drag(ours, print)
    assert len(plain.mouse_drag_callbacks) == len(ours.mouse_drag_callbacks) > 0
    assert ours.mouse_drag_callbacks[-1].func is print


def test_the_proxy_and_the_canvas_are_where_we_look_for_them(user):
    assert patches.unwrapped(PublicOnlyProxy(user.viewer)) is user.viewer
    layer = user.viewer.add_points(ndim=2)
    user.canvas.doneCurrent()
    user.viewer.layers.remove(layer)
    assert QOpenGLContext.currentContext() is user.canvas.context()
