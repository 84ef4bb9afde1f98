import numpy as np
import pytest
from shapes import ball, noisy

from napari_shapefit.core.field import Field, floats
from napari_shapefit.template.appearance import network_input, remapped


def test_remapping_is_linear_interpolation():
    values = np.random.default_rng(0).normal(0, 2, (9, 11))
    knots, levels = np.array([-3, -1, -1, 0.5, 3]), np.array([0, 4, 4, -2, 1])
    np.testing.assert_allclose(
        remapped(values, knots, levels), np.interp(values, knots, levels), atol=1e-5
    )


@pytest.mark.parametrize("contrast", [1, -1])
def test_the_odds_show_the_object_under_the_prior_whatever_its_contrast(contrast):
    truth, guess = ball((48, 48), (24, 27), 12), ball((48, 48), (24, 24), 11)
    prior = Field(floats([guess]), np.zeros(2), np.ones(2)).blurred(2)
    image = floats([noisy(contrast * truth)])
    odds = network_input(image, prior, placed=True)[-1]
    assert np.mean((odds > 0) == truth) > 0.97
    assert not network_input(image, prior, placed=False)[2:].any()
