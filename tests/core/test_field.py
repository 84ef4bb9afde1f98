import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_shapefit.core import field, poses


@pytest.fixture(params=[2, 3])
def case(request):
    rng = np.random.default_rng(0)
    shape = (5, 6, 7)[: request.param]
    return rng.normal(size=(2, *shape)), rng.uniform(-1, 7, (len(shape), 600))


def test_blurring_and_regridding(case):
    values, ndim = case[0], len(case[1])
    expected = ndi.gaussian_filter(values, (0, *[1.3] * ndim))
    np.testing.assert_allclose(field.blurred(values, 1.3), expected, atol=1e-5)
    old = field.Field(values, np.full(ndim, 3.0), np.full(ndim, 2.0))
    new = old.on(np.full(ndim, 2.0), np.full(ndim, 1.7), (9,) * ndim)
    np.testing.assert_allclose(new.values, old.at(new.points()), atol=1e-5)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 15])
def test_dilation_is_a_maximum_filter(case, size):
    mask = case[0][0] > 1
    np.testing.assert_array_equal(field.dilated(mask, size), ndi.maximum_filter(mask, size))


def test_a_similarity_is_recovered(case):
    points, ndim = case[1], len(case[1])
    rng = np.random.default_rng(0)
    for linear in poses.orientations(rng, 16, ndim, reflect=True):
        pose = field.affine(2.5 * linear, rng.normal(size=ndim))
        found = poses.similarity(points, field.transformed(pose, points))
        np.testing.assert_allclose(found, pose, atol=1e-4)
