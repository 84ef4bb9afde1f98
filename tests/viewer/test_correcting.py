"""Corrections stick, and nothing that is right is harmed."""

import numpy as np
import pytest
from shapes import ball, dice
from viewer_tools import CONTROL, DISC_A, DISC_B, DISCS, SHIFT, A, B, noisy, wait

from napari_shapefit.editing.arrays import sparse
from napari_shapefit.viewer.layers import roles


def pinned(user):
    user.link.end_stroke()
    return sparse.shown(user.state.pinned)


@pytest.mark.parametrize("shape", ["free", "ball"])
def test_no_fit_changes_what_was_set_by_hand(user, shape):
    user.open()
    user.editor.update(shape=shape)
    user.click(A)
    user.labels.brush_size = 5
    user.press("Eraser")
    user.drag((30, 28), (30, 44))
    user.press("Brush")
    user.drag((40, 50), (40, 62))
    user.labels.paint_polygon([(55, 30), (66, 30), (66, 40), (55, 40)], 1)
    user.settle()
    mask, by_hand = pinned(user), user.data.copy()
    assert mask[30, 28:44].all() and mask[40, 50:62].all() and mask[56:66, 31:40].all()
    for command in ("Fit", "Start over"):
        user.press(command)
        np.testing.assert_array_equal(user.data[mask], by_hand[mask])
    user.press("This object")
    user.click((30, 36))
    assert user.data[30, 36] == 0
    assert "set by hand" in user.status


@pytest.mark.parametrize("scale", [(1, 1), (1, 2.5)])
def test_the_pins_are_exactly_the_voxels_under_the_brush(user, scale):
    user.open(scale=scale)
    user.labels.brush_size = 9
    user.labels.paint((3, 20), 1)
    painted = user.data > 0
    user.labels.undo()
    assert not pinned(user).any()
    user.labels.paint((3, 20), 0)  # changes nothing
    user.settle()
    np.testing.assert_array_equal(pinned(user), painted)


def test_undoing_a_stroke_withdraws_it_and_pins_can_be_seen_and_released(user):
    user.open()
    user.click(A)
    user.press("Eraser")
    user.drag((30, 28), (30, 44))
    user.key("Z", CONTROL)
    assert not pinned(user).any()
    user.press("Start over")
    assert user.data[30, 36] == 1
    user.drag((30, 28), (30, 44))
    user.widget.mouse.fields["show_pins"].value = True
    user.settle()
    np.testing.assert_array_equal(roles.find(user.viewer, "Pinned").data > 0, pinned(user))
    user.press("Release")
    assert not roles.find(user.viewer, "Pinned").data.any()
    user.press("Start over")
    assert dice(user.data, DISC_A) > 0.95


def test_correcting_one_slice_pulls_its_neighbours_along(user):
    shape = (32, 48, 72)
    first, second = ball(shape, (16, 24, 18), 10), ball(shape, (16, 24, 52), 10)
    user.open(noisy(first | second))
    user.click((16, 24, 18))
    user.key("W")
    user.drag((16, 24, 50), (16, 24, 54))
    assert not user.data[14][second[14]].any()
    user.key("G")
    assert dice(user.data, first | second) > 0.9


def test_strokes_are_prompts(user):
    user.open()
    centre = user.viewer.scene.camera.center
    user.drag((40, 26), (40, 36), (44, 46), modifier=SHIFT)
    assert user.viewer.scene.camera.center == centre
    assert len(user.seeds.data) > 15
    assert dice(user.data, DISC_A) > 0.95
    user.key("Q")
    user.drag((27, 28), (27, 44), modifier=SHIFT)
    assert not user.data[27, 29:44].any()
    user.key("N")
    user.editor.update(refit_strokes=True)
    user.key("W")
    user.drag((60, 88), (60, 96))
    assert dice(user.data == 2, DISC_B) > 0.95


def test_labels_from_another_tool_are_reopened_by_picking(user):
    user.open()
    third = ball(DISCS.shape, (12, 110), 6)
    theirs = user.viewer.add_labels((5 * DISC_A + 9 * third).astype(np.uint8))
    user.press("Pick")
    user.click(A)
    assert user.labels is theirs
    assert user.editor.number == 5
    user.click(B)
    assert theirs.data[A] == theirs.data[B] == 5
    np.testing.assert_array_equal(theirs.data == 9, third)
    user.seeds.remove([0])
    user.settle()
    assert dice(theirs.data == 5, DISC_A) > 0.97
    user.key("N")
    assert user.editor.number == 10


@pytest.mark.parametrize("shape", ["free", "ball"])
def test_other_objects_are_barriers_and_are_never_overwritten(user, shape):
    neighbour = ball(DISCS.shape, (40, 62), 16) & ~DISC_A
    user.open(noisy(DISC_A | neighbour))
    user.labels.data[DISC_A] = 7
    user.editor.update(shape=shape, pace=0.3)
    intact = []
    user.labels.events.set_data.connect(lambda: intact.append((user.data[DISC_A] == 7).all()))
    user.click((40, 64))
    assert dice(user.data == 1, neighbour) > 0.9
    user.click(A)
    assert "is on Object 7" in user.status
    assert len(intact) > 2 and all(intact)


def test_undo_and_redo_keep_seeds_models_and_labels_in_step(user):
    user.open()

    def now():
        return user.data.tobytes(), user.seeds.data.round(6).tolist(), user.state

    history = [now()]
    for act in (
        lambda: user.click(A),
        lambda: user.click(np.add(A, 2)),  # changes no voxel
        lambda: user.click(B),
        lambda: user.seeds.remove([2]),  # the exact inverse of the step before
        lambda: user.labels.fill(A, 4),
    ):
        act()
        user.settle()
        history.append(now())
    for expected in history[-2::-1]:
        user.labels.undo()
        user.settle()
        assert now() == expected
    user.labels.undo()
    for expected in history[1:]:
        user.labels.redo()
        user.settle()
        assert now() == expected


def test_strokes_from_before_the_widget_can_still_be_undone(user):
    user.open()
    theirs = user.viewer.add_labels(np.zeros(DISCS.shape, np.uint8))
    theirs.paint((80, 10), 3)
    user.workspace.use_labels(theirs)
    user.click(A)
    result = theirs.data.copy()
    for _ in range(3):
        theirs.undo()
    assert not theirs.data.any()
    for _ in range(2):
        theirs.redo()
    np.testing.assert_array_equal(theirs.data, result)


def test_where_to_check_goes_to_the_least_certain_place(user):
    rows, columns = np.indices(DISCS.shape)
    fading = (abs(rows - 40) < 12) & (columns > 20)
    user.open(noisy(fading * np.clip((110 - columns) / 70, 0, 1)))
    user.click((40, 30))
    user.key("U")
    wait(lambda: roles.find(user.viewer, "Where to check") is not None)
    layer = roles.find(user.viewer, "Where to check")
    centre = layer.world_to_data(user.viewer.scene.camera.center[-2:]).round().astype(int)
    assert layer.data[tuple(centre)] > 0
    ring = roles.find(user.viewer, "Check here")
    np.testing.assert_allclose(
        ring.data_to_world(ring.data[0]), user.viewer.scene.camera.center[-2:]
    )
    user.click((40, 24))
    assert not layer.visible and not ring.visible


@pytest.mark.drawn
def test_a_click_in_3d_display_finds_its_depth(user):
    truth = ball((40, 48, 48), (10, 20, 28), 8)
    user.open(noisy(truth + 2 * ball(truth.shape, (20, 24, 24), 21)))
    user.viewer.dims.ndisplay = 3
    user.viewer.scene.camera.angles = (10, 25, 20)
    user.press("This object")
    user.click((10, 20, 28))
    assert np.linalg.norm(user.seeds.data[0] - (10, 20, 28)) < 3
    assert dice(user.data, truth) > 0.9
