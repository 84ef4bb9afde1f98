import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_shapefit.core import boxes
from napari_shapefit.core.window import Window


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 50), min_size=2, max_size=3), st.integers(1, 600))
def test_blocks_hold_the_mean_of_a_ramp_at_their_centres(shape, blocks):
    box = boxes.moved(boxes.whole(shape), 5)
    window = Window.over(box, np.array([3.0, 1.0, 1.0])[-len(shape) :], blocks)
    assert np.prod(window.shape) <= blocks
    means = window.mean(np.indices(shape) + 5)
    assert means.shape == (len(shape), *window.shape)
    whole_blocks = boxes.whole(shape // window.step)
    for axis, ramp in enumerate(means):
        centres = window.origin[axis] + window.step[axis] * np.indices(window.shape)[axis]
        np.testing.assert_allclose(ramp[whole_blocks], centres[whole_blocks], atol=0.501)
        assert 5 <= ramp.min() <= ramp.max() <= shape[axis] + 4.001


def test_blocks_are_near_to_cubes():
    window = Window.over(boxes.whole((30, 120, 120)), np.array([4.0, 1.0, 1.0]), 30**3)
    assert window.spacing.tolist() == [4, 4, 4]


def test_resampling_interpolates_and_fills_beyond_the_window():
    coarse = Window(boxes.whole((2, 6)), np.array([2, 2]), np.ones(2))
    fine = Window(boxes.whole((1, 8)), np.array([1, 1]), np.ones(2))
    result = coarse.resample(np.array([[0, 4, 8]], np.float32), fine, -1)
    assert result.tolist() == [[0, 1, 3, 5, 7, 8, -1, -1]]
