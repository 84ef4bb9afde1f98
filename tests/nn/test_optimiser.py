import numpy as np
import pytest

from napari_shapefit.nn.optimiser import DECAY, Optimiser


def test_the_first_step_goes_downhill_however_large_the_gradient():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(4, 3 * 9 + 1)), rng.normal(size=(2, 5))]
    gradients = [rng.normal(size=weight.shape) for weight in weights]
    small = Optimiser(2).step(weights, gradients, 0.01)
    large = Optimiser(2).step(weights, [1024 * gradient for gradient in gradients], 0.01)
    for old, gradient, one, other in zip(weights, gradients, small, large, strict=True):
        assert ((one - old * (1 - 0.01 * DECAY)) * gradient).sum() < 0
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("ndim", [2, 3])
def test_it_learns_a_filter_from_inputs_that_hardly_differ(ndim):
    rng, size = np.random.default_rng(0), 2 * 3**ndim
    inputs = np.r_[rng.normal(size=400) + 0.05 * rng.normal(size=(size, 400)), np.ones((1, 400))]
    wanted, optimiser = rng.normal(0, size**-0.5, (4, size + 1)), Optimiser(ndim)
    weights = [0 * wanted, np.zeros((1, 5))]
    for rate in np.linspace(0.03, 0, 400):
        gradient = (weights[0] - wanted) @ inputs @ inputs.T
        weights = optimiser.step(weights, [gradient, 0 * weights[1]], rate)
    assert np.linalg.norm(weights[0] - wanted) < 0.05 * np.linalg.norm(wanted)
