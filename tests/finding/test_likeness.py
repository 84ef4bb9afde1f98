"""Descriptors against exact shapes, and the perceptron's training."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import ball, noisy

from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.volume import Volume
from napari_shapefit.evidence import likeness
from napari_shapefit.evidence.descriptors import Looks, describe
from napari_shapefit.evidence.profile import MOST, Profile
from napari_shapefit.finding.detections import Occupied, Outline, apart
from napari_shapefit.nn.weights import weights_file
from training import likeness as training
from training import manifest, scenes


def patch(mask):
    return Patch(boxes.whole(mask.shape), mask).trimmed()


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 1), (2, 1, 1)])
def test_a_ball_has_its_radius_and_the_shape_of_a_ball(spacing):
    shape = np.divide(40, spacing).astype(int)
    mask = ball(shape, shape / 2, 12, spacing)
    found = describe(Looks.of(Volume(3.0 * mask + 5, spacing)), patch(mask))
    assert [found.radius, found.thickness, found.reach] == pytest.approx([12] * 3, rel=0.12)
    assert [found.elongation, found.fill, found.compactness] == pytest.approx([1] * 3, abs=0.08)
    assert found.inside[0] - found.round_about[0] == pytest.approx(1, abs=0.15)
    assert found.evenness[0] > 0.9 and not found.cut


def test_an_ellipse_has_the_ratio_of_its_axes():
    mask = ball((30, 70), (15, 35), 27, (3, 1))
    found = describe(Looks.of(Volume(mask)), patch(mask))
    assert [found.elongation, found.fill] == pytest.approx([3, 1], rel=0.05)
    assert found.compactness < 0.87


@pytest.fixture(scope="module")
def profile():
    mask = ball((40, 40), (20, 20), 8)
    image = noisy(np.dstack([mask, 0.5 * mask, 0 * mask]))
    return Profile.of(Looks.of(Volume(image, channel_axis=-1)), [patch(mask)], [patch(~mask)])


def test_a_profile_comes_back_from_its_arrays_unless_they_are_damaged(profile):
    arrays = replace(profile, nested=True, margin=2.0).to_arrays()
    again = Profile.from_arrays(arrays).to_arrays()
    assert all(np.array_equal(again[name], array) for name, array in arrays.items())
    for name in ("radius", "inside", "spread"):
        for damaged in (arrays[name][1:], arrays[name] * np.nan):
            with pytest.raises(ValueError, match="do not fit"):
                Profile.from_arrays(arrays | {name: damaged})


def test_the_examples_lie_one_above_their_surroundings(profile):
    assert profile.direction @ profile.contrast == pytest.approx(1)


def test_joining_keeps_the_latest_examples_and_rejections(profile):
    for _ in range(10):
        profile = profile.joined(profile)
    assert (profile.wanted.sum(), len(profile.descriptors.radius)) == (MOST, 2 * MOST)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29), st.floats(0, 1)), max_size=12))
def test_settled_outlines_never_overlap_and_do_not_depend_on_worse_ones(discs):
    def settled(least):
        outlines = [Outline(patch(ball((30, 30), (y, x), 5)), s) for y, x, s in discs if s >= least]
        kept = apart(outlines, Occupied(np.array([7, 7]), []))
        return [(mask.on(boxes.whole((30, 30))).tolist(), score) for mask, score in kept]

    assert np.max(sum(np.array(mask, int) for mask, _ in settled(0))) <= 1
    assert settled(0.5) == [pair for pair in settled(0) if pair[1] >= 0.5]


def test_the_perceptron_was_fitted_to_the_packages_networks():
    record = json.loads(likeness.WEIGHTS.with_suffix(".json").read_text())
    assert record["sha256"] == manifest.digest(likeness.WEIGHTS)
    assert record["networks"] == [manifest.digest(weights_file(ndim)) for ndim in (2, 3)]


def test_fitting_tells_generated_objects_from_other_outlines():
    rng = np.random.default_rng(1)
    crowds = filter(None, (training.crowd_of(rng, scenes.crowded(rng, 2)) for _ in range(20)))
    crowd = next(c for c in crowds if c.overlaps.min() < 0.3 < 0.7 < c.overlaps.max())
    layers = training.fitted(rng, {"generated": [crowd]})
    odds = likeness.log_odds(crowd.profile, crowd.descriptors, crowd.opinions, layers)
    assert odds[crowd.overlaps > 0.7].mean() > 0 > odds[crowd.overlaps < 0.3].mean()


def test_the_loss_is_that_of_the_packages_perceptron_and_has_its_gradient():
    rng = np.random.default_rng(0)
    rows, truth, shares = rng.normal(size=(30, 4)), rng.random(30), np.full(30, 1 / 30)
    flat, way = rng.normal(size=(2, 5 * training.HIDDEN + 4))
    value, gradient = training.loss(flat, rows, truth, shares)
    odds = likeness.perceptron(training.layers_of(flat, 4), rows)
    entropy = truth * np.log1p(np.exp(-odds)) + (1 - truth) * np.log1p(np.exp(odds))
    assert value == pytest.approx(entropy.mean() + training.DECAY * flat @ flat)
    above, below = (training.loss(flat + h * way, rows, truth, shares)[0] for h in (1e-6, -1e-6))
    assert gradient @ way == pytest.approx((above - below) / 2e-6, rel=1e-5)
