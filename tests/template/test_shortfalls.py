import numpy as np
import pytest
from shapes import dice, noisy
from template_tools import acorn, ellipsoid, learnt, least_dice, picture, topologies

import napari_shapefit as sf

SHAPE = (90, 90)
DISC = ellipsoid(SHAPE, 30)
RING = DISC & ~ellipsoid(SHAPE, 22)
RIGHT = np.indices(SHAPE)[1] >= 45
SHELL = sf.Template.shell(2)

pytestmark = pytest.mark.filterwarnings("ignore:label")


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (RING, {"barrier": RIGHT}, "is cut off"),
        (RING, {"box": np.s_[:, :45]}, "is cut off"),
        (RING[:, :45], {}, "is cut off"),
        (RING, {"barrier": RIGHT, "start": sf.Fit.from_labels(RING & ~RIGHT)}, ""),
        (RING, {"barrier": RIGHT, "probability": RING}, ""),
        (RING & ~RIGHT, {}, "does not show"),
    ],
)
def test_half_a_ring_comes_back_as_it_is_and_says_so(image, options, cause):
    with pytest.warns(UserWarning, match=f"label 1 {cause}.* 0 holes"):
        fit = sf.deform(noisy(image), SHELL, [(45, 19)], **options)
    assert fit.cut_off == (1,) and topologies(fit.labels, SHELL) == ((1, 0, 0),)
    assert dice(fit.labels > 0, (RING & ~RIGHT)[:, : image.shape[1]]) > 0.9


def test_a_short_gap_is_closed_without_a_word():
    broken = RING.copy()
    broken[43:47, 45:] = False
    fit = sf.deform(noisy(broken), SHELL, [(45, 19)])
    assert topologies(fit.labels, SHELL) == ((1, 1, 0),) and not (fit.cut_off or fit.notes)


def test_a_hole_that_the_image_lacks_is_not_drawn():
    fit = sf.deform(DISC, SHELL, probability=DISC)
    assert fit.cut_off == (1,) and dice(fit.labels > 0, DISC) > 0.99


def test_a_solid_round_another_object_stays_whole():
    core = ellipsoid(SHAPE, 7)
    fit = sf.deform(noisy(DISC), sf.Template.ball(2), [(45, 25)], barrier=core)
    assert fit.cut_off == (1,) and dice(fit.labels > 0, DISC & ~core) > 0.95


def test_a_structure_under_the_barrier_is_left_out():
    truth = acorn(SHAPE)
    barrier = np.indices(SHAPE)[1] > 52
    fit = sf.deform(picture(truth), learnt(), [(45, 42)], [3], barrier=barrier)
    assert fit.cut_off == (2, 7) and not (fit.labels == 7).any()
    assert least_dice(fit.labels, truth * ~barrier * (truth != 7)) > 0.88


def test_half_a_hollow_ball_is_a_bowl():
    shape = (40, 40, 40)
    wall = (ellipsoid(shape, 15) & ~ellipsoid(shape, 11))[:20]
    fit = sf.deform(
        noisy(wall), sf.Template.from_labels(np.concatenate([wall, wall[::-1]])), [(7, 20, 20)]
    )
    assert fit.cut_off == (1,) and dice(fit.labels > 0, wall) > 0.88
