import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_shapefit.core import interpolation


@pytest.fixture(params=[2, 3])
def case(request):
    rng = np.random.default_rng(0)
    shape = (5, 6, 7)[: request.param]
    return rng.normal(size=(2, *shape)), rng.uniform(-1, 7, (len(shape), 600))


def test_sampling_is_linear_interpolation(case):
    values, coordinates = case
    expected = [ndi.map_coordinates(v, coordinates, order=1, mode="nearest") for v in values]
    np.testing.assert_allclose(interpolation.sample(values, coordinates), expected, atol=1e-5)


def test_slopes_match_finite_differences(case):
    values, coordinates = case
    coordinates = np.floor(coordinates % 4) + 0.1 + 0.8 * (coordinates % 1)
    for slope, step in zip(
        interpolation.sample_with_slopes(values, coordinates)[1],
        0.05 * np.eye(len(coordinates))[..., None],
        strict=True,
    ):
        change = interpolation.sample(values, coordinates + step) - interpolation.sample(
            values, coordinates - step
        )
        np.testing.assert_allclose(slope, change / 0.1, atol=1e-3)


def test_splatting_is_the_transpose_of_sampling(case):
    values, coordinates = case
    spread = interpolation.splat(coordinates[:2], coordinates, values.shape[1:])
    expected = np.sum(coordinates[:2] * interpolation.sample(values, coordinates))
    assert np.sum(spread * values) == pytest.approx(expected, rel=1e-4)


def test_sampling_a_grid_that_is_one_point_wide(case):
    values, coordinates = case
    for axis in range(1, values.ndim):
        thin = values.take([0], axis)
        expected = [ndi.map_coordinates(v, coordinates, order=1, mode="nearest") for v in thin]
        np.testing.assert_allclose(interpolation.sample(thin, coordinates), expected, atol=1e-5)
        assert interpolation.splat(
            np.ones((1, 600)), coordinates, thin.shape[1:]
        ).sum() == pytest.approx(600)


def test_resampling_is_sampling_on_a_grid(case):
    values, coordinates = case
    axes = [along[: 9 + n] for n, along in enumerate(coordinates)]
    points = np.array(np.meshgrid(*axes, indexing="ij"))
    for source in (values, values[:, :1], values[..., :1]):
        expected = interpolation.sample(source, points)
        np.testing.assert_allclose(interpolation.resample(source, axes), expected, atol=1e-5)


def test_resampling_fills_from_half_a_step_beyond_the_grid():
    axes = [np.array([0, 0.6]), np.array([-0.6, -0.5, 0.25, 1.5, 1.6])]
    result = interpolation.resample(np.array([[0, 8]]), axes, fill=-1)
    assert result.tolist() == [[-1, 0, 2, 8, -1], [-1] * 5]
