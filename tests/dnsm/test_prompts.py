"""Boxes, lassos and painted slices, and what a fit says about itself."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from shapes import ball, dice, noisy

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.nn.inference import Network

DISC = ball((80, 96), (40, 50), 20)
BALL = ball((44, 56, 56), (22, 28, 28), 16)
CELL, NUCLEUS = ball((160, 160), (80, 80), 45), ball((160, 160), (78, 84), 14)


def box_round(mask, margin=2):
    return boxes.padded(boxes.bounds(mask), margin, boxes.whole(mask.shape))


@pytest.mark.parametrize("truth", [DISC, BALL, DISC & ~ball(DISC.shape, (40, 56), 13)])
def test_a_box_alone_gives_the_object_in_it(truth):
    fit = sf.grow(noisy(truth), box=box_round(truth))
    assert fit.labels.max() == 1
    assert dice(fit.labels, truth) > 0.95


def test_a_click_in_a_colony_gives_one_rod():
    y, x = np.indices((240, 240))
    across, along = (y - 120 + 9.5) % 19 - 9.5, (x - 120 + 29) % 58 - 29
    rods = np.hypot(across, (abs(along) - 19).clip(0)) < 8.5
    rods &= (abs(y - 120) < 66) & (abs(x - 120) < 87)
    pieces = ndi.label(rods)[0]
    image = noisy(ndi.gaussian_filter(rods * 1.0, 1.7), 0.03)
    assert dice(sf.grow(image, [[120, 125]]).labels, pieces == pieces[120, 120]) > 0.85


def test_a_box_gives_the_cell_or_the_nucleus_that_fills_it():
    cell, nucleus = ball((80, 80), (40, 40), 22), ball((80, 80), (40, 40), 12)
    image = noisy(0.3 * cell + 0.7 * nucleus, 0.03)
    for truth, box in ((cell, np.s_[17:64, 17:64]), (nucleus, np.s_[27:54, 27:54])):
        assert dice(sf.grow(image, [[40, 40]], box=box).labels, truth) > 0.95


def test_a_box_alone_may_be_the_whole_image():
    truth = DISC[box_round(DISC, 3)]
    assert dice(sf.grow(noisy(truth), box=np.s_[:, :]).labels, truth) > 0.95


def test_a_box_alone_in_a_constant_image_is_refused():
    with pytest.raises(sf.InputError, match="constant or NaN in the box"):
        sf.grow(np.ones((30, 30)), box=np.s_[5:20, 5:20])


def test_a_result_from_a_box_alone_is_corrected_by_background_clicks():
    other = ball(DISC.shape, (40, 76), 12) & ~DISC
    image, box = noisy(DISC + 0.6 * other), box_round(DISC | other)
    fit = sf.grow(image, [[40, 79]], [0], box=box, start=sf.Fit.from_labels(DISC | other))
    assert dice(fit.labels, DISC) > 0.96


def test_a_lasso_is_a_box_with_a_line_of_background():
    loop = ball(DISC.shape, (41, 49), 25)
    line = np.argwhere(ndi.binary_dilation(loop) & ~loop)
    fit = sf.grow(noisy(DISC), line, np.zeros(len(line)), box=boxes.bounds(loop))
    assert dice(fit.labels, DISC) > 0.96


@pytest.mark.parametrize("with_background", [False, True])
def test_one_painted_slice_gives_the_whole_object(with_background):
    painted = np.zeros_like(BALL)
    painted[17] = with_background | BALL[17]
    fit = sf.grow(noisy(BALL, 0.3), np.argwhere(painted), BALL[painted])
    assert dice(fit.labels, BALL) > 0.95
    assert (fit.labels == BALL)[painted].all()


def test_painted_slices_are_joined_where_the_image_shows_nothing():
    painted = np.zeros_like(BALL)
    painted[[10, 18, 26, 34]] = True
    labels = sf.grow(noisy(0 * BALL), np.argwhere(painted), BALL[painted]).labels
    assert min(dice(labels[z], BALL[z]) for z in range(12, 33)) > 0.8


@pytest.mark.parametrize("side", [2, 3, 10])
def test_many_clicks_under_one_label_give_those_objects(side):
    y, x = np.indices((60 * side, 60 * side))
    cells = np.hypot(y % 60 - 30, x % 60 - 30) <= 9
    labels = sf.grow(noisy(cells, 0.04), 60 * np.argwhere(np.ones((side, side))) + 30).labels
    assert dice(labels, cells) > 0.95
    assert ndi.label(labels)[1] == side**2


@pytest.mark.parametrize("solid", [DISC, BALL])
def test_a_background_click_in_a_core_hollows_the_object(solid):
    middle = np.array(ndi.center_of_mass(solid))
    rim = solid & ~ball(solid.shape, middle, 10)
    seeds = [middle + 13 * np.eye(solid.ndim)[-1], middle]
    fit = sf.grow(noisy(rim), seeds, [1, 0], start=sf.Fit.from_labels(solid))
    assert dice(fit.labels, rim) > 0.93


def test_alternatives_are_of_other_sizes_and_can_be_corrected():
    image = noisy(0.5 * CELL + 0.5 * NUCLEUS, 0.05)
    fit = sf.grow(image, [[78, 84]], [4])
    readings = [fit, *fit.alternatives]
    sizes = np.sort([np.count_nonzero(other.labels) for other in readings])
    assert 2 <= len(readings) <= 4
    assert (sizes[1:] > 1.15 * sizes[:-1]).all()
    assert all(other.labels[78, 84] == 4 and other.converged for other in readings)
    assert max(dice(other.labels, NUCLEUS) for other in readings) > 0.95
    cell = max(readings, key=lambda other: dice(other.labels, CELL))
    assert dice(cell.labels, CELL) > 0.95
    again = sf.grow(image, [[78, 84], [80, 37]], [4, 0], start=cell)
    assert (again.labels == cell.labels)[:, 70:].all()
    assert again.alternatives == ()


def test_alternatives_are_made_only_when_read(monkeypatch):
    fit, runs = sf.grow(noisy(CELL + 1.0 * NUCLEUS), [[78, 84]]), []
    run = Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda *a, **k: runs.append(1) or run(*a, **k))
    assert fit.labels.any()
    assert not runs
    assert fit.alternatives is fit.alternatives
    assert runs


def test_several_objects_and_plain_labels_have_no_alternatives():
    assert sf.grow(noisy(DISC), [[40, 40], [40, 60]], [1, 2]).alternatives == ()
    assert sf.Fit.from_labels(DISC).alternatives == ()
    assert sf.Fit.from_labels(DISC).confidence is None


def test_confidence_falls_as_the_object_fades():
    clear, faint = (sf.grow(noisy(DISC, sigma), [[40, 50]]) for sigma in (0.1, 6))
    assert 0 <= faint.confidence < clear.confidence - 0.05
    assert 0.9 < clear.confidence <= 1
    assert next(sf.grow_steps(noisy(DISC), [[40, 50]])).confidence is None
    assert sf.grow(noisy(DISC), [[40, 50]], start=clear).confidence == clear.confidence


@pytest.mark.parametrize("prompt", [{"seeds": [[40, 50]]}, {"box": box_round(DISC, 6)}])
def test_the_papers_method_runs_without_the_network(monkeypatch, prompt):
    monkeypatch.delattr(Network, "__call__")
    fit = sf.grow(noisy(DISC), energy="chan-vese", **prompt)
    assert dice(fit.labels, DISC) > 0.97
    assert (fit.confidence, fit.alternatives) == (None, ())


def test_the_papers_method_keeps_to_a_lesion_whose_vessel_leads_out_of_every_window():
    head, lesion = ball((200, 200), (100, 100), 60), ball((200, 200), (100, 110), 14)
    image = head + 0.6 * lesion
    image[99:102, 40:110] = 1.6
    found = sf.grow(noisy(image, 0.05), [[100, 110]], energy="chan-vese").labels > 0
    assert found[lesion].mean() > 0.9
    assert found.sum() < 1.5 * lesion.sum()  # with a piece of the vessel, but not the head


def test_the_papers_method_widens_its_window_for_a_large_object():
    truth = ball((400, 420), (200, 210), 110)
    assert dice(sf.grow(noisy(truth), [[200, 200]], energy="chan-vese").labels, truth) > 0.97
