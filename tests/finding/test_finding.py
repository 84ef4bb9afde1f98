"""Finding the rest, through the public names."""

from itertools import product

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage as ndi
from shapes import ball, dice, noisy

import napari_shapefit as sf
from napari_shapefit.core import kernel
from napari_shapefit.evidence.guidance import at_size
from napari_shapefit.finding import candidates, centres
from napari_shapefit.workflows import samples


def pairs(found, truth):
    """The true label of each found object, or 0 if none shares more than half of their union."""
    matches = {}
    for label in np.unique(found[found > 0]).tolist():
        true = int(np.bincount(truth[found == label]).argmax())
        matches[label] = true * (dice(found == label, truth == true) > 2 / 3)
    return matches


def f1(found, truth):
    matches = pairs(found, truth)
    return 2 * np.count_nonzero(list(matches.values())) / (len(matches) + len(np.unique(truth)) - 1)


def only(truth, *labels):
    return truth * np.isin(truth, labels)


def lattice(shape, pitch, radii, spacing=1):
    """Balls in rows, whose radii repeat in turn."""
    truth = np.zeros(shape, np.uint8)
    steps = np.divide(pitch, np.broadcast_to(spacing, len(shape)))
    places = product(*(np.arange(step / 2, n, step) for step, n in zip(steps, shape, strict=True)))
    for label, place in enumerate(places, 1):
        truth[ball(shape, place, radii[label % len(radii)], spacing)] = label
    return truth


@pytest.fixture(scope="module")
def field():
    image, truth, seeds = samples.crowded_nuclei(160)
    middle = 1 + np.abs(seeds - 80).sum(1).argsort()[:3]
    examples = only(truth, *middle)
    return image.data, truth, examples, sf.find(image.data, examples)


def test_three_examples_give_the_other_nuclei_and_stay_as_they_are(field):
    _, truth, examples, found = field
    assert f1(found.labels, truth) > 0.9
    assert np.array_equal(only(found.labels, *np.unique(examples)), examples)
    assert min(found.scores) == examples.max() + 1
    assert all(ndi.label(mask.labels)[1] == 1 for mask in found.masks.values())


def test_a_threshold_only_drops_the_least_likely_objects(field):
    *_, examples, found = field
    middle = float(np.median(list(found.scores.values())))
    fewer = found.with_threshold(middle)
    assert 0 < len(fewer.scores) < len(found.scores) <= len(found.with_threshold(0).scores)
    assert min(fewer.scores.values()) >= middle
    assert np.array_equal(fewer.labels, found.labels * (found.labels <= max(fewer.scores)))
    assert np.array_equal(found.with_threshold(1).labels, examples)


def test_steps_report_progress_and_one_thread_gives_the_same(field, monkeypatch):
    image, _, examples, found = field
    monkeypatch.setattr(kernel, "cores", lambda: 1)
    steps = list(sf.find_steps(image, sf.Fit.from_labels(examples)))
    progress = [step.progress for step in steps]
    assert progress == sorted(progress) and (progress[0], progress[-1]) == (0, 1)
    assert [step.converged for step in steps] == [False] * (len(steps) - 1) + [True]
    assert not steps[0].scores and 0 < len(steps[1].scores) < len(found.scores)
    assert np.array_equal(steps[-1].labels, found.labels)


def test_tiles_of_a_lazy_image_leave_no_seams(field, monkeypatch):
    image, _, examples, found = field
    monkeypatch.setattr(centres, "_TILE", {2: 30})
    tiled = sf.find(da.from_array(image, 64), examples)
    assert f1(tiled.labels, found.labels) > 0.95


class Counted:
    """A lazy image that notes the most voxels of one read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.most = array, array.shape, array.dtype, 0

    def __getitem__(self, box):
        self.most = max(self.most, self.array[box].size)
        return self.array[box]


def test_large_objects_are_sought_in_reads_of_a_bounded_size(monkeypatch):
    truth = lattice((900, 900), 300, [50])
    image, examples = Counted(noisy(truth > 0)), only(truth, 1)
    whole = sf.find(image.array, examples)
    monkeypatch.setattr(centres, "_MOST_VOXELS", 400**2)
    assert np.array_equal(sf.find(image, examples).labels, whole.labels)
    assert f1(whole.labels, truth) == 1 and image.most <= 512**2


def test_what_was_learnt_finds_objects_in_another_exposure(field):
    template = field[-1].template
    image, truth, _ = samples.crowded_nuclei(128, seed=1)
    assert f1(sf.find(image.data * 30.0 + 500, template).labels, truth) > 0.85
    assert not sf.find(noisy(np.zeros((96, 96))), template).labels.any()
    with pytest.raises(sf.InputError, match=r"2D with 1 channel.*2D with 3"):
        sf.find(np.zeros((32, 32, 3)), template, channel_axis=-1)
    with pytest.raises(sf.InputError, match="same unit"):
        sf.find(image.data, template, spacing=(1e-3, 1e-3))


def test_a_template_finds_a_rare_object_without_trying_all_the_noise(monkeypatch):
    crowd, rare = lattice((90, 90), 30, [7]), ball((400, 400), (200, 100), 7)
    template, tried = sf.find(noisy(crowd > 0, 0.05), only(crowd, 1, 2)).template, []
    monkeypatch.setattr(candidates, "at_size", lambda *a: tried.append(a) or at_size(*a))
    assert dice(sf.find(noisy(rare, 0.05), template).labels > 0, rare) > 0.9
    assert len(tried) < 20


def test_an_object_that_was_found_can_be_corrected(field):
    image, _, _, found = field
    label = min(found.scores)
    edge = np.argwhere(found.labels == label)[0]
    corrected = sf.grow(image, [edge], [0], start=found).labels
    assert corrected[*edge] == 0 and dice(corrected == label, found.labels == label) > 0.8
    assert np.array_equal(corrected * (corrected != label), found.labels * (found.labels != label))


def test_balls_in_thick_slices():
    truth = lattice((20, 40, 60), 20, [6, 7], (2, 1, 1))
    found = sf.find(noisy(truth > 0), only(truth, 1, 2), spacing=(2, 1, 1))
    assert f1(found.labels, truth) == 1


def test_objects_of_another_size_count_only_once_one_is_an_example():
    truth = lattice((120, 120), 40, [14, 4])
    image, large = noisy(truth > 0, 0.05), only(truth, 2, 4, 6, 8)
    assert f1(sf.find(image, only(truth, 2, 4)).labels, large) == 1
    assert f1(sf.find(image, only(truth, 1, 2, 4)).labels, truth) == 1


def test_whole_cells_or_their_nuclei_are_found_as_the_examples_are():
    cells, nuclei = lattice((90, 135), 45, [15, 17]), lattice((90, 135), 45, [7])
    image = noisy(0.4 * (cells > 0) + 0.6 * (nuclei > 0), 0.04)
    for truth in (cells, nuclei):
        assert f1(sf.find(image, only(truth, 1, 2)).labels, truth) == 1
    assert f1(sf.find(image, sf.learn([cells == 1], [image], effort=1e-9)).labels, cells) == 1


def test_outlines_reach_as_far_as_the_user_draws_them():
    drawn = lattice((80, 120), 40, [14])
    found = sf.find(noisy(lattice((80, 120), 40, [12]) > 0), only(drawn, 1, 2))
    assert dice(found.labels, drawn) > 0.96


def test_objects_that_differ_only_in_roughness():
    truth = lattice((100, 150), 50, [15])
    image = noisy(np.zeros(truth.shape)) * np.where(truth, 6, 1)
    assert f1(sf.find(image, only(truth, 1, 2)).labels, truth) == 1


def test_a_rejected_object_teaches_what_to_leave_out():
    truth = lattice((100, 100), 25, [8])
    image = noisy(np.where(truth % 2, 1, 0.65) * (truth > 0), 0.05)
    examples = only(truth, 1, 7, 11)
    assert f1(sf.find(image, examples).labels, truth) == 1
    taught = sf.find(image, examples, rejected=only(truth, 6))
    assert f1(taught.labels, truth * (truth % 2)) == 1
    assert f1(sf.find(image, taught.template).labels, truth * (truth % 2)) == 1


def test_one_label_may_hold_the_examples_and_a_barrier_keeps_objects_out():
    truth = lattice((75, 75), 25, [8])
    image, barrier = noisy(truth > 0), np.indices(truth.shape)[0] > 50
    image[:4] = np.nan
    found = sf.find(image, only(truth, 1, 2) > 0, barrier=barrier)
    assert sorted(pairs(found.labels * (found.labels > 1), truth).values()) == [3, 4, 5, 6]


def test_a_film_takes_in_new_objects_under_labels_that_no_frame_has_had():
    truth = lattice((60, 90), 30, [9])
    shown = [(1, 2, 6), (1, 2), (1, 2, 4), (1, 2, 4)]
    frames = [noisy(only(truth, *labels) > 0, 0.05, seed) for seed, labels in enumerate(shown)]
    steps = sf.propagate(sf.Fit.from_labels(only(truth, *shown[0])), frames[1:], find=sf.find)
    results = [pairs(fit.labels, truth) for _, fit in steps if fit.converged]
    assert results == [{1: 1, 2: 2}, {1: 1, 2: 2, 7: 4}, {1: 1, 2: 2, 7: 4}]


@pytest.mark.parametrize(
    "examples", [np.eye(24, dtype=int) * (np.arange(24) == 5), np.ones((24, 24), int)]
)
@pytest.mark.parametrize("image", [np.zeros((24, 24)), np.full((24, 24), np.nan)])
def test_an_image_that_shows_nothing_gives_the_examples_alone(image, examples):
    assert np.array_equal(sf.find(image, examples).labels, examples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": np.zeros((20, 20))}, "holds no object"),
        ({"examples": np.ones((20, 21))}, r"examples has shape \(20, 21\)"),
        ({"examples": np.full((20, 20), 0.5)}, "whole numbers"),
        ({"examples": sf.Template.ball(2)}, "does not know how its objects look"),
        ({"rejected": np.ones(3)}, "rejected has shape"),
        ({"barrier": np.ones(3)}, "barrier has shape"),
        ({"threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.find(np.zeros((20, 20)), **{"examples": np.eye(20), **options})


@pytest.mark.parametrize("radius", [11, 14])
def test_a_guided_click_is_drawn_more_as_the_examples_are(radius):
    drawn = lattice((80, 80), 40, [radius])
    image = noisy(ndi.gaussian_filter(1.0 * (lattice((80, 80), 40, [12.5]) > 0), 2), 0.05)
    plain, guided = (
        dice(sf.grow(image, [[60, 60]], examples=it).labels, drawn == 4)
        for it in (None, only(drawn, 1, 2, 3))
    )
    assert guided > plain + 0.01


def test_examples_guide_a_click_to_their_size_but_not_one_on_another_kind():
    cells, nuclei = lattice((70, 140), 70, [17]), lattice((70, 140), 70, [6])
    other = ball(cells.shape, (55, 70), 9)
    image = noisy(0.5 * (cells > 0) + 0.5 * (nuclei > 0) - 0.5 * other, 0.03)
    for truth in (cells, nuclei):
        assert dice(sf.grow(image, [[35, 105]], examples=only(truth, 1)).labels, truth == 2) > 0.9
    plain = sf.grow(image, [[55, 70]]).labels
    assert np.array_equal(sf.grow(image, [[55, 70]], examples=only(cells, 1)).labels, plain)
