"""Clicking, watching and undoing."""

import numpy as np
import pytest
from qtpy.QtTest import QTest
from shapes import ball, dice
from viewer_tools import (
    CONTROL,
    DISC_A,
    DISC_B,
    DISCS,
    SHIFT,
    A,
    B,
    User,
    noisy,
    wait,
)

from napari_shapefit.viewer import launch
from napari_shapefit.viewer.layers import roles
from napari_shapefit.viewer.widgets.commands import KEYS
from napari_shapefit.viewer.widgets.controls import Panel


def test_the_sample_is_ready_for_a_click(viewer):
    user = User(viewer, launch.fill(viewer))
    assert viewer.layers.selection.active is user.seeds
    assert user.seeds.mode == "add"
    assert "Click inside" in user.status


def test_a_click_is_seen_growing_and_is_one_undo_step(viewer):
    viewer.add_image(DISCS, scale=(0.5, 0.5), units="um")
    user = User(viewer, launch.segment_widget(viewer))
    sizes = []
    user.labels.events.set_data.connect(lambda: sizes.append(user.data.sum()))
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95
    assert len(set(sizes) - {0}) >= 3
    assert f"{user.data.sum() / 4:,.0f} µm²" in user.status.replace("μ", "µ")
    assert len(user.widget.more.plot.values) > 1
    result = user.data.copy()
    user.key("Z", CONTROL)
    assert not user.data.any()
    assert not len(user.seeds.data)
    viewer.layers.selection.active = user.labels
    user.key("Z", CONTROL | SHIFT)
    np.testing.assert_array_equal(user.data, result)
    assert len(user.seeds.data) == 1


def test_seeds_can_be_added_moved_and_deleted_from_the_console(user):
    user.open()
    user.seeds.add(A)
    user.settle()
    first = user.data.copy()
    user.seeds.add(B)
    user.settle()
    assert dice(user.data, DISC_A | DISC_B) > 0.95
    user.seeds.remove([1])
    user.settle()
    np.testing.assert_array_equal(user.data, first)
    user.seeds.data = np.array([B])
    user.settle()
    assert dice(user.data, DISC_B) > 0.95
    user.seeds.remove([0])
    user.settle()
    assert not user.data.any()


def test_one_key_switches_to_clicks_that_exclude_and_look_different(user):
    user.open()
    user.click(A)
    user.click(B)
    user.key("Q")
    assert user.widget.mouse.buttons["outside"].isChecked()
    user.click(np.add(B, 5))
    assert user.data[B[0] + 5, B[1] + 5] == 0
    assert user.data[A] == user.data[B] == 1
    assert user.seeds.features["label"].tolist() == [1, 1, 0]
    assert user.seeds.symbol[1] != user.seeds.symbol[2]
    assert (user.seeds.face_color[1] != user.seeds.face_color[2]).any()


def test_next_object_takes_a_new_label_in_the_same_layer(user):
    user.open()
    user.click(A, settle=False)
    user.key("N", settle=False)
    user.click(B)
    assert dice(user.data == 1, DISC_A) > 0.95
    assert dice(user.data == 2, DISC_B) > 0.95
    user.press("Delete")
    assert user.data.max() == 1
    assert len(user.seeds.data) == 1


def test_each_click_can_be_a_new_object(user):
    user.open()
    user.widget.mouse.fields["one_each"].value = True
    user.click(A, settle=False)
    user.click(B)
    assert (user.data[A], user.data[B]) == (1, 2)


def test_seeds_that_lead_to_nothing_are_explained(user, notices):
    user.open()
    user.press("Fit")
    assert "click inside an object first" in notices.pop()
    user.seeds.add((-30, 5))
    user.press("Not this")
    user.click((5, 5))
    assert not user.data.any()
    user.press("This object")
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95


def test_pause_step_resume_stop_and_cancel(user):
    user.open()
    user.start(A)
    user.press("Pause", settle=False)
    user.editor.update(pace=0)
    first = user.data.copy()
    QTest.qWait(100)
    np.testing.assert_array_equal(user.data, first)
    while (user.data == first).all():
        shown = user.editor.fits.playback.result
        user.key("J", settle=False)
        wait(lambda shown=shown: user.editor.fits.playback.result is not shown)
    user.press("Pause")
    assert dice(user.data, DISC_A) > 0.95
    done = user.data.copy()

    user.key("N")
    user.start(B)
    user.press("Cancel")
    np.testing.assert_array_equal(user.data, done)
    assert len(user.seeds.data) == 1

    user.start(B)
    shown = user.data.copy()
    user.press("Stop")
    np.testing.assert_array_equal(user.data, shown)
    user.finish()
    user.key("G")
    assert dice(user.data == 2, DISC_B) > 0.95


def test_polytopes_can_be_shown(user):
    user.open(noisy(ball((24, 48, 48), (12, 24, 24), 9)))
    user.widget.more.fields["show_polytopes"].value = True
    user.click((12, 24, 24))
    corners = roles.find(user.viewer, "Polytopes").data[:, 0]
    assert (corners[:, 0] == 12).all()
    assert 7 < np.linalg.norm(corners[:, 1:] - 24, axis=1).max() < 13
    assert user.viewer.layers.selection.active is user.seeds


def test_a_box_confines_its_own_object_only(user):
    user.open()
    user.click(A)
    user.press("Box")
    user.drag((10, 10), (50, 30), (70, 44.4))
    user.settle()
    assert not user.data[:, 46:].any()
    assert dice(user.data[:, :44], DISC_A[:, :44]) > 0.9
    user.key("N")
    user.click(B)
    user.link.document.set_rectangles(user.link.map_id, np.array([[(0, 0), (95, 84)]]))
    user.click((60, 81))  # in the part that the neighbour's box holds
    assert dice(user.data == 2, DISC_B) > 0.95


def test_colour_tells_apart_what_is_equally_bright(user):
    image = np.stack([noisy(DISC_A), noisy(~DISC_A), noisy(0 * DISC_A)], -1) + 30
    user.open(image.astype(np.uint8), rgb=True)
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95


def test_further_layers_serve_as_channels(user):
    user.open(noisy(0 * DISC_A))
    user.viewer.add_image(DISCS, name="T2", blending="additive")
    user.press("This object")
    user.choose(user.widget.source.channels, "Add T2")
    user.click(A)
    assert dice(user.data, DISC_A) > 0.9


def test_this_slice_only(user):
    truth = ball((24, 48, 48), (12, 24, 24), 9)
    user.open(noisy(truth))
    user.widget.mouse.fields["slice_only"].value = True
    user.click((10, 24, 24))
    assert np.flatnonzero(user.data.any((1, 2))).tolist() == [10]
    assert dice(user.data[10], truth[10]) > 0.9


@pytest.mark.parametrize("labelled", [True, False])
def test_another_points_layer_in_other_units_gives_seeds(user, labelled):
    user.open(scale=(2, 2), units="um")
    features = {"label": [7, 300]} if labelled else None
    points = np.array([A, B]) * 2000 / 5
    user.viewer.add_points(points, scale=(5, 5), units="nm", name="found", features=features)
    user.choose(user.widget.more.seeds, "From layer: found")
    assert dice(user.data == (7 if labelled else 1), DISC_A) > 0.95
    assert dice(user.data == (300 if labelled else 2), DISC_B) > 0.95


def test_no_key_clashes_with_napari(segment):
    from napari.utils.shortcuts import default_shortcuts

    taken = {str(key) for keys in default_shortcuts.values() for key in keys}
    assert "P" in taken
    ours = {*KEYS, *(key for panel in segment.findChildren(Panel) for key in panel.keys)}
    assert "Shift-D" in ours
    assert not taken & {key.replace("-", "+") for key in ours}


def test_a_slice_without_seeds_shows_none(user):
    user.open(np.zeros((9, 20, 20), np.uint8), contrast_limits=(0, 1))

    def brightest():
        return user.viewer.screenshot(flash=False)[..., :3].max()

    assert brightest() < 30
    user.press("Not this")
    user.click((2, 10, 10))
    assert user.seeds.canvas_size_limits[0] > 0 and brightest() > 200
    user.pixel((5, 10, 10))
    assert brightest() < 30
