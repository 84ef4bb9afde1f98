"""Boxes, lassos and painted slices as prompts, and other readings of a click."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import ball, dice
from viewer_tools import CONTROL, DISC_A, DISC_B, DISCS, A, B, noisy

from napari_shapefit.dnsm import fitting

BALL = ball((32, 56, 64), (15, 26, 30), 11)


def loop(centre, radius):
    angles = np.linspace(0, 2 * np.pi, 14)[:-1]
    return [
        (*centre[:-2], centre[-2] + radius * np.sin(a), centre[-1] + radius * np.cos(a))
        for a in angles
    ]


def test_each_box_alone_outlines_an_object_in_one_undo_step(user):
    user.open()
    for corners in ([(20, 16), (40, 40), (60, 56)], [(43, 75), (60, 90), (77, 109)]):
        user.press("Box")
        user.drag(*corners)
    assert dice(user.data == 1, DISC_A) > 0.95 and dice(user.data == 2, DISC_B) > 0.95
    user.key("Q")
    user.click((60, 104))
    assert user.data[60, 104] == 0 and user.data[B] == 2
    user.press("Start over")
    assert user.data[B] == 2
    for _ in range(3):
        user.key("Z", CONTROL)
    assert user.data.max() == 1 and len(user.state.rectangles) == 1


def test_a_lasso_outlines_the_object_inside_it(user):
    user.open()
    user.press("Lasso")
    user.drag(*loop(A, 24))
    assert dice(user.data, DISC_A) > 0.95
    user.key("Z", CONTROL)
    assert not user.data.any() and not len(user.seeds.data)


@pytest.mark.parametrize("tool", ["Box", "Lasso"])
def test_one_slice_that_is_enclosed_gives_the_whole_object(user, tool):
    user.open(noisy(BALL))
    user.press(tool)
    user.drag(
        *([(13, 12, 16), (13, 30, 30), (13, 40, 44)] if tool == "Box" else loop((13, 26, 30), 16))
    )
    assert dice(user.data, BALL) > 0.9


def test_one_painted_slice_gives_the_whole_object_and_stays_as_it_is(user):
    user.open(noisy(BALL))
    user.labels.data_setitem(np.nonzero(BALL & (np.arange(32) == 13)[:, None, None]), 1)
    user.key("G")
    assert dice(user.data, BALL) > 0.9
    assert dice(user.data[13], BALL[13]) == 1


def test_keys_step_through_the_readings_of_a_click_and_corrections_go_on_from_there(user, notices):
    nucleus, cell = ball(DISCS.shape, (48, 60), 10), ball(DISCS.shape, (48, 64), 32)
    user.open(noisy(1.0 * nucleus + cell))
    user.click((48, 60))
    first = user.data.copy()
    assert dice(first, nucleus) > 0.9
    user.key("Period")
    assert dice(user.data, cell) > 0.9
    user.key("Comma")
    np.testing.assert_array_equal(user.data, first)
    user.key("Z", CONTROL)
    user.key("Q")
    user.click((48, 93))
    assert not user.data[48, 93] and dice(user.data, cell) > 0.85
    user.key("N")
    user.press("Larger")
    assert "nothing to fit" in notices.pop()


@pytest.mark.parametrize("confidence, warned", [(0.4, True), (0.9, False), (None, False)])
def test_the_status_says_when_an_outline_is_doubtful(user, monkeypatch, confidence, warned):
    real = fitting.grow_steps

    def steps(*args, **keywords):
        return (replace(fit, confidence=confidence) for fit in real(*args, **keywords))

    monkeypatch.setattr(fitting, "grow_steps", steps)
    user.open()
    user.click(A)
    assert ("doubtful" in user.status) == warned
    assert f"{user.widget.more.plot.values.max():.3g} to" in user.widget.more.plot.caption
