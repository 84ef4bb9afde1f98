import numpy as np
import pytest
from scipy import ndimage as ndi
from shapes import ball, dice, noisy

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.evidence import corrections, gathering
from napari_shapefit.evidence.corrections import Corrected

SHAPE = (90, 130)
LEFT, RIGHT = ball(SHAPE, (45, 40), 22), ball(SHAPE, (45, 92), 17)
COLUMN = np.indices(SHAPE)[1]


def test_a_mask_is_reopened_unchanged_with_a_model_that_fits_it():
    mask = 7 * (LEFT | RIGHT)
    fit = sf.grow(noisy(mask), None, start=sf.Fit.from_labels(mask))
    assert (fit.labels == mask).all()
    assert dice(fit.polytopes.implicit(7, np.s_[0:90, 0:130]) > 0, mask) > 0.97


def test_one_click_adds_the_whole_missing_part_and_changes_nothing_else():
    start = sf.Fit.from_labels(LEFT & (COLUMN < 48))
    fit = sf.grow(noisy(LEFT), [[45, 35], [45, 55]], start=start)
    assert dice(fit.labels, LEFT) > 0.97
    assert (fit.labels == start.labels)[:, :42].all()


def test_one_click_removes_a_whole_leak():
    leak = RIGHT | (ball(SHAPE, (45, 68), 9) & ~LEFT)
    fit = sf.grow(noisy(LEFT), [[45, 40], [45, 92]], [1, 0], start=sf.Fit.from_labels(LEFT | leak))
    assert dice(fit.labels, LEFT) > 0.96
    assert (fit.labels == LEFT)[:, :52].all()


def test_a_click_on_another_object_adds_it():
    image = noisy(LEFT | RIGHT)
    first = sf.grow(image, [[45, 40]])
    second = sf.grow(image, [[45, 40], [45, 92]], start=first)
    assert dice(second.labels, LEFT | RIGHT) > 0.97
    assert (second.labels == first.labels)[:, :68].all()


def test_a_click_on_another_object_keeps_a_mask_that_has_no_seed():
    labels = sf.grow(noisy(LEFT | RIGHT), [[45, 92]], start=sf.Fit.from_labels(LEFT)).labels
    assert dice(labels, LEFT | RIGHT) > 0.97
    assert (labels == LEFT)[:, :68].all()


def test_a_new_label_leaves_the_old_one_alone():
    image = noisy(LEFT | RIGHT)
    first = sf.grow(image, [[45, 40]])
    labels = sf.grow(image, [[45, 92]], [300], start=first).labels
    assert ((labels == 1) == first.labels).all()
    assert dice(labels == 300, RIGHT) > 0.96


def test_a_background_click_parts_neighbours_that_look_the_same():
    other = ball(SHAPE, (45, 76), 17) & ~LEFT
    labels = sf.grow(noisy(LEFT | other), [[45, 40], [45, 78]], [1, 0]).labels
    assert dice(labels, LEFT) > 0.93


def test_clicks_on_the_border_before_a_background_click_only_correct():
    image, seeds = noisy(LEFT), [[45, 40], [45, 64], [45, 19]]
    labels = sf.grow(image, seeds, [1, 1, 0]).labels
    assert labels[*np.transpose(seeds)].tolist() == [1, 1, 0]
    assert dice(labels, LEFT) > 0.93


def test_painting_one_slice_pulls_its_neighbours():
    truth = ball((40, 48, 48), (20, 24, 24), 15)
    missing = truth & (np.indices(truth.shape)[2] > 31)
    stroke = np.argwhere(missing & (np.indices(truth.shape)[0] == 20))
    fit = sf.grow(noisy(truth), stroke, start=sf.Fit.from_labels(truth & ~missing))
    assert fit.labels[*stroke.T].all()
    assert fit.labels[18:23][missing[18:23]].mean() > 0.8
    assert not (fit.labels & ~ndi.binary_dilation(truth, iterations=2)).any()


@pytest.mark.parametrize("still_there", [True, False])
def test_a_guess_is_followed_or_dropped(still_there):
    moved = np.roll(RIGHT, (4, -3), (0, 1)) * still_there
    labels = sf.grow(noisy(LEFT | moved), None, guess=sf.Fit.from_labels(LEFT + 2 * RIGHT)).labels
    assert dice(labels == 1, LEFT) > 0.96
    assert dice(labels == 2, moved) > 0.95 if still_there else 2 not in labels


def test_uncertainty_marks_where_trials_disagree():
    fit = sf.Fit.from_labels(LEFT)
    asked = []

    def refit(seeds, labels):
        asked.append(seeds[0])
        return sf.Fit.from_labels(LEFT | RIGHT * (len(asked) == 1))

    *_, shares = sf.uncertainty(refit, fit, [[45, 60]], trials=4)
    assert (shares.on(np.s_[0:90, 0:130]) == RIGHT / 4).all()
    assert len(np.unique(asked, axis=0)) > 1
    assert LEFT[*np.transpose(asked)].all()


def test_a_deep_click_that_shows_the_same_object_keeps_a_distant_edit():
    bump, bite = ball(SHAPE, (45, 64), 13) & (abs(np.indices(SHAPE)[0] - 45) < 6), COLUMN < 22
    start = sf.Fit.from_labels(LEFT & ~bite)
    fit = sf.grow(noisy(LEFT | bump), [[45, 40], [45, 74]], start=start)
    assert fit.labels[bump].mean() > 0.8
    assert not fit.labels[bite].any()


def test_a_click_is_central_in_the_error_that_it_is_meant_for():
    def centrality(point, wanted):
        mask, wanted = (Patch(boxes.whole(SHAPE), it) for it in (LEFT, wanted))
        return corrections._centrality(np.array(point), mask, wanted, np.ones(2))

    depths = 1 + ndi.distance_transform_edt(RIGHT)
    for point in (45, 92), (45, 100), (40, 90):
        assert centrality(point, LEFT | RIGHT) == pytest.approx(
            depths[point] / depths.max(), abs=0.1
        )
    assert centrality((45, 92), RIGHT) == pytest.approx(17 / 22, abs=0.1)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_border_that_is_redrawn_where_no_edge_shows_stays_as_drawn(ndim, label):
    shape, middle = (40, 70, 90)[-ndim:], (20,) * (ndim - 2)
    solid, bump = ball(shape, (*middle, 35, 40), 17), ball(shape, (*middle, 35, 57), 9)
    wanted = solid | bump if label else solid & ~bump
    stroke = np.zeros(shape, bool)
    stroke[middle] = (wanted != solid)[middle]
    seeds = [[*middle, 35, 36], *np.argwhere(stroke)]
    labels = [1] + [label] * stroke.sum()
    fit = sf.grow(noisy(solid), seeds, labels, start=sf.Fit.from_labels(solid))
    assert (fit.labels == wanted)[middle].all()
    assert dice(fit.labels, wanted) > dice(solid ^ stroke, wanted) - 0.02


def test_not_this_near_the_edge_of_an_object_without_seeds_leaves_most_of_it():
    small = ball(SHAPE, (45, 40), 9)
    fit = sf.grow(noisy(small), [[45, 46]], [0], start=sf.Fit.from_labels(small))
    assert not fit.labels[45, 46] and dice(fit.labels, small) > 0.8


def test_a_line_from_inside_into_a_missing_part_adds_all_of_it():
    start = sf.Fit.from_labels(LEFT & (COLUMN < 46))
    fit = sf.grow(noisy(LEFT), [[45, x] for x in range(38, 57)], start=start)
    assert dice(fit.labels, LEFT) > 0.97


def test_a_deep_click_that_adds_takes_nothing_away():
    tail = ball(SHAPE, (45, 20), 14) & (abs(np.indices(SHAPE)[0] - 45) < 2)
    start = sf.Fit.from_labels(ball(SHAPE, (45, 30), 9) | tail)
    fit = sf.grow(noisy(LEFT), [[45, 30], [45, 50]], start=start)
    assert fit.labels[LEFT].mean() > 0.95
    assert fit.labels[tail].all()


def test_a_corrected_mask_keeps_a_limb_that_is_thinner_than_the_models_blocks(monkeypatch):
    body = ball((70, 70, 110), (35, 35, 35), 30)
    wanted = body.copy()
    wanted[35, 35, 35:105] = True
    mask = Patch(boxes.whole(wanted.shape), wanted).trimmed()
    monkeypatch.setattr(gathering, "corrected", lambda *_: Corrected(mask, 0.9))
    fit = sf.grow(noisy(body), [(35, 35, 35), (10, 10, 10)], [1, 0])
    np.testing.assert_array_equal(fit.labels, wanted)
