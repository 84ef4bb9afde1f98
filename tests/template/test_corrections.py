import numpy as np
import pytest
from shapes import dice
from template_tools import acorn, ellipsoid, learnt, middle, picture, topologies

import napari_shapefit as sf

SHAPE = (100, 110)
BODY = ellipsoid(SHAPE, 28)
LUMP = ellipsoid(SHAPE, 12, (50, 84))
BALL = sf.Template.ball(2)


def test_a_click_fixes_the_whole_error_and_nothing_else():
    for before, after, label in ((BODY, BODY | LUMP, 1), (BODY | LUMP, BODY, 0)):
        start = sf.Fit.from_labels(before)
        fit = sf.deform(after, BALL, [(50, 89)], [label], start=start)
        assert not fit.unmet
        assert np.sum((fit.labels > 0) != after) < 0.35 * np.sum(before != after)
        np.testing.assert_array_equal(fit.labels[:, :65], before[:, :65])


def test_a_start_with_nothing_to_correct_is_kept_voxel_for_voxel():
    ragged = BODY | LUMP
    ragged[50, 20:30] = True
    fit = sf.deform(np.zeros(SHAPE), BALL, start=sf.Fit.from_labels(5 * ragged))
    np.testing.assert_array_equal(fit.labels, 5 * ragged)
    assert dice(fit.model.implicit(5, np.s_[0:100, 0:110]) > 0, ragged) > 0.98


def test_a_start_gets_the_templates_topology():
    pierced = BODY & ~ellipsoid(SHAPE, 2)
    fit = sf.deform(BODY, BALL, start=sf.Fit.from_labels(pierced))
    assert topologies(fit.labels, BALL) == ((1, 0, 0),)
    assert dice(fit.labels > 0, BODY) > 0.99


@pytest.mark.parametrize("resume", [False, True])
def test_clicks_overrule_learnt_appearance(resume):
    truth = acorn()
    image, seeds, labels = picture(truth), [middle(truth == 3), (36, 19), (36, 57)], [3, 2, 0]
    start = sf.deform(image, learnt(), seeds[:1], labels[:1])
    assert start.labels[36, 19] == 0 and start.labels[36, 57] == 7
    fit = sf.deform(image, learnt(), seeds, labels, start=start if resume else None)
    assert fit.labels[36, 19] == 2 and fit.labels[36, 57] == 0 and not fit.unmet
    assert fit.labels[34:39, 21].all()
    assert topologies(fit.labels, learnt()) == learnt().shape.topologies


def test_a_corrected_slice_pulls_its_neighbours_along():
    before, after = (ellipsoid((40, 60, 70), (14, 18, width)) for width in (18, 25))
    seeds = np.argwhere((before != after) & (np.arange(40) == 20)[:, None, None])
    fit = sf.deform(after, sf.Template.ball(3), seeds, start=sf.Fit.from_labels(before))
    assert not fit.unmet
    assert all(fit.labels[z].sum() > before[z].sum() + 100 for z in (19, 21))


@pytest.mark.parametrize("resume", [False, True])
def test_not_this_is_unmet_in_the_middle_of_a_solid_and_met_near_its_edge(resume):
    image = picture(3 * BODY)
    start = sf.deform(image, BALL, [(50, 40)]) if resume else None
    for column, unmet in ((55, (1,)), (77, ())):
        fit = sf.deform(image, BALL, [(50, 40), (50, column)], [1, 0], start=start)
        assert fit.unmet == unmet and dice(fit.labels > 0, BODY) > 0.93
        assert topologies(fit.labels, BALL) == ((1, 0, 0),)


def test_seeds_that_would_break_the_topology_are_listed():
    fence = np.argwhere(ellipsoid(SHAPE, 8, (50, 100)) & ~ellipsoid(SHAPE, 5, (50, 100)))
    seeds, labels = [(50, 55), (50, 100), *fence], [1, 1, *[0] * len(fence)]
    fit = sf.deform(BODY, BALL, seeds, labels, start=sf.Fit.from_labels(BODY))
    assert fit.unmet and topologies(fit.labels, BALL) == ((1, 0, 0),)
    assert fit.unmet == tuple(np.flatnonzero(fit.labels[*np.transpose(seeds)] != labels))


@pytest.mark.parametrize("name", ["start", "guess"])
def test_a_mask_in_place_of_a_fit_is_refused_by_name(name):
    mask = sf.Template.ball(2).shape_at()
    with pytest.raises(sf.InputError, match=f"{name} must be a Fit"):
        sf.deform(mask, sf.Template.ball(2), **{name: mask})
