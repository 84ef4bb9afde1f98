import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_shapefit.core import field, poses


@pytest.fixture(params=[2, 3])
def case(request):
    rng = np.random.default_rng(0)
    shape = (5, 6, 7)[: request.param]
    return rng.normal(size=(2, *shape)), rng.uniform(-1, 7, (len(shape), 600))


def test_sampling_is_linear_interpolation(case):
    values, cells = case
    expected = [ndi.map_coordinates(v, cells, order=1, mode="nearest") for v in values]
    np.testing.assert_allclose(field.sample(values, cells), expected, atol=1e-5)


def test_slopes_match_finite_differences(case):
    values, cells = case
    cells = np.floor(cells % 4) + 0.1 + 0.8 * (cells % 1)
    for slope, step in zip(
        field.sample_with_slopes(values, cells)[1],
        0.05 * np.eye(len(cells))[..., None],
        strict=True,
    ):
        change = field.sample(values, cells + step) - field.sample(values, cells - step)
        np.testing.assert_allclose(slope, change / 0.1, atol=1e-3)


def test_splatting_is_the_transpose_of_sampling(case):
    values, cells = case
    spread = field.splat(cells[:2], cells, values.shape[1:])
    expected = np.sum(cells[:2] * field.sample(values, cells))
    assert np.sum(spread * values) == pytest.approx(expected, rel=1e-4)


def test_blurring_and_regridding(case):
    values, ndim = case[0], len(case[1])
    expected = ndi.gaussian_filter(values, (0, *[1.3] * ndim))
    np.testing.assert_allclose(field.blurred(values, 1.3), expected, atol=1e-5)
    old = field.Field(values, np.full(ndim, 3.0), np.full(ndim, 2.0))
    new = old.on(np.full(ndim, 2.0), np.full(ndim, 1.7), (9,) * ndim)
    np.testing.assert_allclose(new.values, old.at(new.points()), atol=1e-5)


def test_sampling_a_grid_that_is_one_cell_wide(case):
    values, cells = case
    for axis in range(1, values.ndim):
        thin = values.take([0], axis)
        expected = [ndi.map_coordinates(v, cells, order=1, mode="nearest") for v in thin]
        np.testing.assert_allclose(field.sample(thin, cells), expected, atol=1e-5)
        assert field.splat(np.ones((1, 600)), cells, thin.shape[1:]).sum() == pytest.approx(600)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 15])
def test_dilation_is_a_maximum_filter(case, size):
    mask = case[0][0] > 1
    np.testing.assert_array_equal(field.dilated(mask, size), ndi.maximum_filter(mask, size))


def test_a_similarity_is_recovered(case):
    points, ndim = case[1], len(case[1])
    rng = np.random.default_rng(0)
    for linear in poses.orientations(rng, 16, ndim, reflect=True):
        pose = field.affine(2.5 * linear, rng.normal(size=ndim))
        found = poses.similarity(points, field.moved(pose, points))
        np.testing.assert_allclose(found, pose, atol=1e-4)
