"""Work survives what users and scripts do to the layers round it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtTest import QTest
from shapes import ball, dice
from viewer_tools import (
    CONTROL,
    DISC_A,
    DISC_B,
    DISCS,
    LEFT,
    PLAIN,
    A,
    B,
    User,
    autosaved,
    noisy,
    wait,
)

from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.viewer.launch import segment_widget

FILM = np.stack([ball((64, 96), (32, 24 + 3 * t), 12) for t in range(6)])


def redocked(user, meanwhile=lambda: None):
    user.viewer.window.remove_dock_widget("all")
    meanwhile()
    again = User(user.viewer, segment_widget(user.viewer))
    again.finish()
    return again


@pytest.mark.parametrize("which", ["image", "every layer", "labels", "seeds"])
def test_a_scale_that_is_set_later_moves_no_seed(user, which):
    image = user.open()
    user.new_labels()
    user.click(A)
    chosen = {"image": [image], "labels": [user.labels], "seeds": [user.seeds]}
    for layer in chosen.get(which, user.viewer.layers[::-1]):
        layer.scale = (2, 2)
    user.settle()
    user.viewer.reset_view()
    user.key("N")
    user.click(B)
    assert_allclose(user.state.seeds.points, [A, B], atol=0.5)
    assert_allclose(user.labels.scale, image.scale)
    assert dice(user.data == 1, DISC_A) > 0.95 and dice(user.data == 2, DISC_B) > 0.95


@pytest.mark.parametrize("how", ["key", "layer list"])
def test_leaving_the_brush_in_the_middle_of_a_stroke_keeps_the_stroke(user, how):
    user.open()
    user.key("W")
    QTest.mousePress(user.canvas, LEFT, PLAIN, user.pixel((80, 10)))
    QTest.qWait(20)
    QTest.mouseMove(user.canvas, user.pixel((80, 30)))
    user.key("W", settle=False) if how == "key" else user.controller.offer_seeds()
    QTest.mouseRelease(user.canvas, LEFT, PLAIN, user.pixel((80, 30)))
    user.press("New")
    user.click(B)
    assert user.state.pinned.count == np.count_nonzero(user.data == 1) > 100
    assert dice(user.data == 2, DISC_B) > 0.95


def test_picking_an_object_of_another_image_goes_to_that_image(user):
    first = user.open(name="a")
    user.click(A)
    user.viewer.add_image(-DISCS, name="b")
    user.choose(user.widget.source.image, "b")
    user.click(B)
    user.press("Pick")
    user.click(A)
    assert user.image is first
    assert [it.image.name for it in user.editor.work().documents] == ["a", "b"]


def test_propagate_and_the_check_wait_for_the_whole_outline(user):
    user.open(noisy(FILM), axis_labels=("t", "y", "x"))
    user.start((0, 32, 24))
    user.key("U", settle=False)
    wait(lambda: "Where to check" in user.viewer.layers)
    assert dice(user.data[0], FILM[0]) > 0.9
    user.key("Z", CONTROL)
    user.start((0, 32, 24))
    user.press("Propagate")
    assert all(dice(found, truth) > 0.9 for found, truth in zip(user.data, FILM, strict=True))


def test_taking_up_a_layer_keeps_what_a_script_did_after_the_strokes(user):
    user.open()
    theirs = user.viewer.add_labels(np.zeros(DISCS.shape, np.uint8))
    theirs.paint(A, 1)
    theirs.data[:] = 0
    theirs.paint(A, 2)
    theirs.paint(B, 3)
    theirs.data[theirs.data == 3] = 5
    before = theirs.data.copy()
    user.workspace.use_labels(theirs)
    assert_array_equal(theirs.data, before)
    assert user.state.labels.values == {2, 5}


def test_a_missing_image_is_given_back_to_its_labels(user, tmp_path, notices):
    user.open(noisy(FILM))
    user.workspace.open(user.image, "TYX")
    user.image.scale = (1, 0.5, 0.5)
    user.seeds.add((2, 32, 30))
    user.settle()
    user.save_work(tmp_path / "a.shapefit-work")
    user.viewer.layers.clear()
    user.widget.files.open(tmp_path / "a.shapefit-work")
    assert "missing" in notices.pop()
    labels, image = user.labels, user.open(noisy(FILM))
    user.workspace.use_labels(labels)
    assert (user.labels, user.image, user.link.grid.letters) == (labels, image, "TYX")
    assert_allclose(image.scale, (1, 0.5, 0.5))
    user.seeds.add((3, 32, 33))
    user.settle()
    assert dice(labels.data[2:4], FILM[2:4]) > 0.9


def test_only_our_own_untouched_layer_is_ever_removed(user):
    user.open()
    mine = user.viewer.add_labels(np.zeros(DISCS.shape, np.uint8))
    user.workspace.use_labels(mine)
    copy = user.viewer.add_layer(type(user.seeds).create(*user.seeds.as_layer_data_tuple()))
    user.new_labels()
    written = user.labels
    written.data[DISC_A] = 3
    user.open(noisy(FILM))
    assert all(layer in user.viewer.layers for layer in (mine, copy, written))


def test_a_layer_that_is_deleted_while_the_dock_is_closed_leaves_the_work(user):
    user.open()
    user.start(A)
    first = user.labels
    user.new_labels()
    user = redocked(user, lambda: user.viewer.layers.remove(first))
    user.click(B)
    assert dice(user.data, DISC_B) > 0.95
    assert len(user.editor.work().documents[0].maps) == 1


def test_labels_that_are_not_editable_or_have_lost_their_image_are_still_saved(user, notices):
    image = user.open()
    user.click(A)
    user.labels.editable = False
    user.press("Start over")
    assert "not editable" in notices.pop()
    user.viewer.layers.remove(image)
    user.settle()
    assert user.editor.work().documents[0].maps[0].labels.count > 900


def test_clearing_the_viewer_leaves_one_draft_with_every_layer(user):
    user.open()
    user.click(A)
    user.new_labels()
    user.click(B)
    user.viewer.layers.clear()
    (draft,) = autosaved(user)
    assert len(Work.load(draft).documents[0].maps) == 2


def test_labels_that_replace_unused_ones_are_on_show(user):
    user.open()
    user.open(DISCS[:80])
    assert user.labels.visible
