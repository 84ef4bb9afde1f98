import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi
from shapes import ball, dice, noisy

from napari_shapefit.core import boxes
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.volume import Volume
from napari_shapefit.core.window import Window
from napari_shapefit.evidence.prediction import NetworkInput, predict, predict_each
from napari_shapefit.evidence.scene import Scene
from napari_shapefit.evidence.window_data import Target

DISC = ball((40, 44), (20, 24), 11)


def asked(image, points, labels=None, *, window=None, box=None, barrier=None, **options):
    volume = Volume(image, **options)
    box = boxes.checked(box, volume.shape)
    seeds = Seeds.checked(points, labels, volume.shape, box)
    target = Target(Scene(volume, seeds, box, barrier), 1, seeds.points[seeds.labels == 1])
    return target, Window.over(window or boxes.whole(volume.shape), volume.spacing, 10**5)


def test_cues_match_their_formulas():
    barrier = np.indices(DISC.shape)[1] < 3
    network_input = NetworkInput(
        *asked(
            noisy(DISC),
            [[20, 22], [5, 40], [35, 8]],
            [1, 2, 0],
            window=np.s_[1:39, 0:44],
            barrier=barrier,
        )
    )
    cues, image = network_input.cues, network_input.data.rows.reshape(38, 44)
    away = [np.hypot(*(np.indices((38, 44)).T - p).T) for p in ([19, 22], [4, 40], [34, 8])]
    nearness = 6 / (3 + np.array(away))
    nearness[2][barrier[1:39]] = -1
    np.testing.assert_allclose(cues[5:8], nearness, 1e-5)

    along = image - np.average(image, weights=np.maximum(nearness[0] / 2 - 0.55, 0))
    smooth = ndi.gaussian_filter(image, 0.6, mode="nearest", truncate=2.5)
    jumps = [abs(np.diff(smooth, axis=a, append=smooth.take([-1], a))) for a in (0, 1)]
    noise = 0.003 + np.average(sum(jumps) / 2, weights=(nearness[0] / 2) ** 4 + 30 / image.size)
    np.testing.assert_allclose(cues[0], 3 * along, atol=1e-4)
    np.testing.assert_allclose(cues[2], 2 * along / (abs(along) + 5 * noise), atol=1e-3)
    assert not cues[[1, 8, 9, 11]].any()
    for odds_or_lead in cues[3:5]:
        assert dice(odds_or_lead > 0, DISC[1:39]) > 0.9


def test_ranks_are_taken_round_the_outline_so_far():
    before = np.where(DISC, 1, -1).astype(np.float32)
    cues = NetworkInput(*asked(noisy(DISC), [[20, 24]]), before).cues
    haze = ndi.gaussian_filter(before, 2.5, mode="nearest", truncate=2.5)
    weights = 1 - haze**2 + 0.03 * cues[5] ** 2
    values = cues[0][..., None, None]
    ranks = (weights * (1 + np.sign(values - cues[0])) / 2).sum((2, 3)) / weights.sum()
    at_seeds = np.average(ranks, weights=np.maximum(cues[5] / 2 - 0.55, 0))
    np.testing.assert_allclose(cues[10], 4 * (ranks - at_seeds), atol=0.06)
    assert dice(cues[12] > 0, DISC) > 0.9


def test_the_box_cue_falls_to_zero_at_the_sides():
    cue = NetworkInput(*asked(noisy(DISC), [[20, 24]], box=np.s_[5:36, 8:41])).cues[9]
    assert cue[20, 24] == 2
    assert np.flatnonzero(cue[20] > 0)[[0, -1]].tolist() == [8, 40]
    assert np.flatnonzero(cue[:, 24] > 0)[[0, -1]].tolist() == [5, 35]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 2), st.floats(1e-3, 1e3), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_cues_ignore_the_scale_and_sign_of_intensities(channels, scale, sign, seed):
    image = noisy(np.array([DISC, np.roll(DISC, 9, 0)][:channels]), 0.2, seed).astype(float)
    first, second = (
        NetworkInput(*asked(values, [[20, 24]], channel_axis=0)).cues
        for values in (image, sign * scale * image + 7)
    )
    assert np.isclose(first, second, atol=0.01).mean() > 0.999  # a value may round to another bin


def test_thick_slices_may_lie_along_any_axis():
    image = noisy(ball((9, 30, 34), (4, 15, 17), 11, (4, 1, 1)))
    first = predict(*asked(image, [[4, 15, 17]], spacing=(4, 1, 1)))
    second = predict(*asked(image.transpose(1, 2, 0), [[15, 17, 4]], spacing=(1, 1, 4)))
    assert dice(second.mask, first.mask.transpose(1, 2, 0)) > 0.995


@pytest.mark.parametrize("axis", range(3))
def test_one_slice_of_a_volume_is_seen_as_2d(axis):
    prediction = predict(*asked(np.expand_dims(noisy(DISC), axis), [np.insert([20, 24], axis, 0)]))
    assert dice(prediction.mask.squeeze(), DISC) > 0.97


def test_a_window_that_holds_the_object_scores_above_one_that_cuts_it():
    whole = predict(*asked(noisy(DISC), [[20, 24]]))
    part = predict(*asked(noisy(DISC), [[20, 24]], window=np.s_[14:27, 18:31]))
    assert whole.score > 2 > part.score
    assert whole.spill == 0


def test_each_window_of_a_volume_is_shown_both_ways():
    target, window = asked(noisy(ball((20, 22, 24), (10, 11, 13), 6)), [[10, 11, 12]])
    for prediction in predict_each(target, [window] * 2):
        np.testing.assert_array_equal(prediction.logits, predict(target, window).logits)


def test_windows_in_turn_are_the_two_halves_of_a_mirrored_answer():
    target, window = asked(noisy(DISC), [np.array(DISC.shape) // 2])
    first, second, third = (it.logits for it in predict_each(target, [window] * 3))
    assert (first == third).all() and (first != second).any()
    np.testing.assert_allclose((first + second) / 2, predict(target, window).logits, atol=1e-4)
