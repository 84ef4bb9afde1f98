import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from shapes import ball, dice, noisy

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.dnsm.polytopes import Polytopes

DISC = ball((80, 96), (40, 50), 20)
Y, X = np.indices((128, 128)) - 63.7
RADIUS, ANGLE = np.hypot(Y, X), np.arctan2(Y, X)


@pytest.mark.parametrize("contrast", [1, -1])
@pytest.mark.parametrize(
    ("shape", "radius"), [((40, 40), 5), ((90, 80), 25), ((700, 600), 220), ((50, 60, 55), 15)]
)
def test_bright_and_dark_balls_of_any_size(shape, radius, contrast):
    centre = np.divide(shape, 2)
    truth = ball(shape, centre, radius)
    fit = sf.grow(contrast * noisy(truth), [centre + radius / 4])
    assert dice(fit.labels, truth) > 0.96
    assert fit.labels.dtype.kind == "u"
    assert fit.energy[-1] < fit.energy[0] / 4


@pytest.mark.parametrize(
    ("truth", "seed"),
    [
        ((np.maximum(abs(Y), abs(X)) < 40) & ((Y < -5) | (X < -5)), (40, 40)),
        (32 + 12 * np.cos(5 * ANGLE) > RADIUS, (64, 64)),
        ((RADIUS > 24) & (RADIUS < 42), (64, 30)),
        ((RADIUS > 24) & (RADIUS < 42) & (abs(ANGLE) > 0.7), (64, 30)),
        ((abs(X - 12 * np.sin(Y / 14)) < 6) & (abs(Y) < 50), (64, 64)),
    ],
    ids=["L", "star", "ring", "C", "snake"],
)
def test_polytopes_are_added_until_a_concave_shape_is_covered(truth, seed):
    fit = sf.grow(noisy(truth), [seed])
    assert dice(fit.labels, truth) > 0.96
    assert len(fit.polytopes) > 1


@pytest.mark.parametrize("radius", [15, 23, 30])
@pytest.mark.parametrize("sigma", [0.05, 0.25])
def test_a_dab_of_a_wide_brush_finds_the_whole_object(radius, sigma):
    truth = ball((110, 120), (55, 60), radius)
    dab = sum(ball(truth.shape, (55, x), 4.5) for x in range(56, 65))
    assert dice(sf.grow(noisy(truth, sigma), np.argwhere(dab)).labels, truth) > 0.95


def test_a_dab_in_one_slice_finds_the_whole_ball():
    truth = ball((60, 64, 64), (30, 32, 32), 22)
    dab = np.insert(np.argwhere(ball((64, 64), (32, 30), 4.5)), 0, 30, axis=1)
    assert dice(sf.grow(noisy(truth), dab).labels, truth) > 0.95


@pytest.mark.parametrize("shape", [(120, 120), (100, 100, 100)])
def test_a_nucleus_that_dims_towards_its_edge_is_found_whole(shape):
    away = np.linalg.norm(np.indices(shape) - shape[0] / 2, axis=0) / 25
    image = noisy((away < 1) * (1 - 0.4 * away**2), 0.04)
    assert dice(sf.grow(image, [np.divide(shape, 2) + 2]).labels, away < 1) > 0.95


def test_texture_alone_is_enough():
    image = np.random.default_rng(0).normal(size=DISC.shape) * np.where(DISC, 1, 0.2)
    assert dice(sf.grow(image, [[40, 50]]).labels, DISC) > 0.92


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_channel_that_shows_the_object_decides(axis):
    image = np.stack([noisy(DISC * 0, seed=1), noisy(DISC), noisy(DISC * 0, seed=2)], axis)
    assert dice(sf.grow(image, [[40, 50]], channel_axis=axis).labels, DISC) > 0.95


def test_spacing_is_physical():
    truth = ball((16, 70, 70), (8, 35, 35), 22, spacing=(4, 1, 1))
    image = noisy(truth)
    fit = sf.grow(image, [[8, 35, 35]], spacing=(4, 1, 1))
    assert dice(fit.labels, truth) > 0.95
    in_metres = sf.grow(image, [[8, 35, 35]], spacing=(4e-6, 1e-6, 1e-6))
    assert dice(in_metres.labels, fit.labels) > 0.995


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image > 0.5,
        lambda image: (100 * image + 60).astype(np.uint8),
        lambda image: (9000 * image - 20000).astype(">i2"),
        lambda image: (1000 * image).astype(np.int64) + 2**40,
        lambda image: image.astype(np.float16),
        lambda image: image * np.float32(1e-30),
        lambda image: image.astype(float) * 1e300,
        lambda image: image.tolist(),
    ],
)
def test_any_dtype_and_range(convert):
    assert dice(sf.grow(convert(noisy(DISC)), [[40, 50]]).labels, DISC) > 0.97


def test_nans_are_missing_data():
    image = noisy(DISC)
    image[np.random.default_rng(0).random(image.shape) < 0.05] = np.nan
    image[40, 50], image[:, 75:], image[30, 45] = np.nan, np.nan, np.inf
    assert dice(sf.grow(image, [[40, 50]]).labels, DISC) > 0.96


def test_a_hot_pixel_changes_nothing():
    image = noisy(DISC)
    image[45, 45] = 1e6
    assert dice(sf.grow(image, [[40, 50]]).labels, DISC) > 0.97


def test_the_result_is_the_level_set_and_the_same_each_time():
    image = noisy(DISC)
    fit, again = sf.grow(image, [[40.4, 49.6]]), sf.grow(image, [[39.6, 50.4]])
    assert (again.labels == fit.labels).all()
    assert (image == noisy(DISC)).all()
    model = Polytopes.from_arrays(fit.polytopes.to_arrays())
    assert ((model.implicit(1, boxes.whole(DISC.shape)) > 0) == fit.labels).all()


def test_steps_grow_from_a_ball_to_the_result():
    steps = list(sf.grow_steps(noisy(DISC), [[40, 50]]))
    assert 0 < steps[0].labels.sum() < 30 < steps[5].labels.sum() < 0.7 * DISC.sum()
    assert [step.converged for step in steps] == [False] * (len(steps) - 1) + [True]
    assert (steps[-1].labels == sf.grow(noisy(DISC), [[40, 50]]).labels).all()


@pytest.mark.parametrize("count", [1, 5])
def test_the_papers_energy_with_a_fixed_number_of_polytopes(count):
    fit = sf.grow(noisy(DISC), [[40, 50]], energy="chan-vese", polytopes=count, faces=16)
    assert fit.polytopes.parts[0].weights.shape == (count, 16, 3)
    assert dice(fit.labels, DISC) > 0.97


def test_a_hundred_touching_nuclei_compete():
    centres = np.argwhere(np.ones((10, 10))) * 17 + 15
    away, nearest = KDTree(centres).query(np.moveaxis(np.indices((184, 184)), 0, -1))
    truth = np.where(away < 9.2, nearest + 201, 0)
    clicks = centres + np.random.default_rng(0).integers(-1, 2, centres.shape)
    labels = sf.grow(noisy(truth > 0), clicks, np.arange(201, 301)).labels
    assert np.mean([dice(labels == k, truth == k) for k in range(201, 301)]) > 0.88


def test_objects_that_lie_apart_can_share_a_label():
    centres = [[30, 40], [300, 380], [50, 350], [52, 382]]
    truth = sum(ball((340, 420), centre, 11) for centre in centres)
    labels = sf.grow(noisy(truth), centres).labels
    assert dice(labels, truth) > 0.95
    assert ndi.label(labels)[1] == 4


def test_strokes():
    marks = np.select([RADIUS < 14, abs(RADIUS - 32) < 2, RADIUS > 55], [2, 3, 1])
    truth = np.select([RADIUS < 24, RADIUS < 42], [1, 2])
    labels = sf.grow(noisy(truth), np.argwhere(marks), marks[marks > 0] - 1).labels
    assert min(dice(labels == k, truth == k) for k in (1, 2)) > 0.96


def test_box_and_barrier_confine_the_result():
    expected = DISC & (np.indices(DISC.shape)[1] < 55)
    boxed = sf.grow(noisy(DISC), [[40, 45]], box=np.s_[:, :55]).labels
    barred = sf.grow(noisy(DISC), [[40, 45]], barrier=DISC & ~expected).labels
    for labels in (boxed, barred):
        assert dice(labels, expected) > 0.96
        assert not labels[DISC & ~expected].any()


@pytest.mark.parametrize("margin", [0, 4, 20])
def test_a_tight_or_loose_box_gives_the_same_object(margin):
    truth = ball((60, 70, 70), (30, 35, 35), 13)
    box = boxes.padded(boxes.bounds(truth), margin, boxes.whole(truth.shape))
    assert dice(sf.grow(noisy(truth), [[30, 33, 36]], box=box).labels, truth) > 0.96


def test_a_lazy_image_is_read_only_round_the_object():
    class Huge:
        shape, dtype, read = (4096,) * 3, np.float32, 0

        def __getitem__(self, box):
            Huge.read += np.prod(boxes.shape(box))
            return noisy(ball(boxes.shape(box), 2000 - boxes.low(box), 10))

    assert sf.grow(Huge(), [[2000] * 3]).patch.labels.sum() == pytest.approx(4189, rel=0.08)
    assert Huge.read < 200**3


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.data(), st.lists(st.integers(1, 24), min_size=2, max_size=3), st.integers(0, 99))
def test_every_seed_gets_its_label_on_any_image(data, shape, seed):
    shape = [shape[0] + 1, *shape[1:]]
    voxel = st.tuples(*(st.integers(0, n - 1) for n in shape))
    seeds = np.array(data.draw(st.lists(voxel, min_size=1, max_size=8, unique=True)))
    rng = np.random.default_rng(seed)
    labels = rng.permutation([1, *rng.choice([0, 1, 70000], len(seeds) - 1)])
    image = ndi.gaussian_filter(rng.normal(size=shape), seed % 3)
    fit = sf.grow(image, seeds, labels, spacing=rng.uniform(0.3, 3, len(shape)))
    assert (fit.labels[*seeds.T] == labels).all()
    assert set(np.unique(fit.labels)) <= {0, *labels}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seeds": []}, "no seeds"),
        ({"labels": [0]}, "all seeds are background"),
        ({"seeds": [[40, 96]]}, "outside the image"),
        ({"seeds": [[40, np.nan]]}, "finite"),
        ({"seeds": [[1, 2, 3]]}, r"shape \(n, 2\)"),
        ({"labels": [1, 1]}, "one per seed"),
        ({"labels": [-1]}, "whole numbers"),
        ({"image": np.ones(DISC.shape)}, "constant"),
        ({"image": np.full(DISC.shape, np.nan)}, "NaN"),
        ({"image": np.ones(5)}, "2 or 3 spatial axes"),
        ({"image": DISC * 1j}, "real numbers"),
        ({"spacing": (1, 0)}, "positive"),
        ({"spacing": (1, 1, 1)}, "one per axis"),
        ({"channel_axis": 2}, "no axis"),
        ({"box": np.s_[:10, :10]}, "outside the box"),
        ({"box": np.s_[5:5, :]}, "no voxel"),
        ({"barrier": np.ones((3, 3))}, "barrier has shape"),
        ({"start": DISC}, "must be a Fit"),
        ({"energy": "other"}, "energy must be"),
        ({"polytopes": 0}, "polytopes must be"),
        ({"image": np.broadcast_to(0, (10**5,) * 2), "seeds": [[0, 0], [9e4, 9e4]]}, "limit"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(sf.InputError, match=cause):
        sf.grow(**{"image": noisy(DISC), "seeds": [[40, 50]]} | change)


def test_fitting_loads_neither_napari_nor_qt(monkeypatch):
    monkeypatch.setenv("NUMBA_THREADING_LAYER", "workqueue")
    script = (
        "import sys; from napari_shapefit.dnsm.fitting import warm_up; warm_up();"
        "print(sorted({'napari', 'qtpy', 'PyQt6'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("resumed", [False, True])
def test_a_seed_on_the_barrier_is_unmet(resumed):
    disc = ball((64, 64), 32, 18)
    barrier = np.zeros(disc.shape, np.uint8)
    barrier[:, 40:] = 7
    start = sf.grow(noisy(disc), [(32, 25)], barrier=barrier) if resumed else None
    seeds, labels = [(32, 25), (32, 45), (5, 60)], [1, 1, 0]
    steps = list(sf.grow_steps(noisy(disc), seeds, labels, barrier=barrier, start=start))
    assert not any(step.labels[:, 40:].any() for step in steps)
    assert steps[-1].unmet == (1,)
    assert dice(steps[-1].labels, disc & (barrier == 0)) > 0.9


def test_an_only_seed_deep_in_the_barrier_outlines_nothing():
    disc = ball((64, 64), 32, 18)
    fit = sf.grow(noisy(disc), [(32, 32)], barrier=disc)
    assert fit.unmet == (0,) and not fit.labels.any()
