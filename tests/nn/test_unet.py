import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.special import softmax

from napari_shapefit.nn import unet
from napari_shapefit.nn.convolution import LEAK
from napari_shapefit.nn.inference import Network


@pytest.fixture(params=[(24, 28), (4, 8, 12), (45, 41), (3, 7, 5), (1, 6, 1)])
def case(request):
    rng = np.random.default_rng(0)
    weights = unet.initial(rng, 3, 2, (4, 8), len(request.param))
    return weights, rng.normal(size=(3, *request.param)).astype(np.float32)


def test_a_network_that_is_too_deep_is_refused():
    weights = unet.initial(np.random.default_rng(0), 1, 2, (4,) * (unet.MAX_DEPTH + 2), 2)
    with pytest.raises(ValueError, match="do not fit"):
        unet.check(weights, 1, 2, (128, 128))


def plain(weights, inputs):
    """The network of two levels, in double precision."""
    ndim = inputs.ndim - 1

    def layer(weight, maps):
        taps = weight[:, :-1].reshape(len(weight), -1, *(3,) * ndim)
        sums = [
            bias + sum(ndi.correlate(m, t, mode="constant") for m, t in zip(maps, row, strict=True))
            for row, bias in zip(taps, weight[:, -1].astype(float), strict=True)
        ]
        return np.maximum(sums, LEAK * np.array(sums))

    fine = layer(weights[1], layer(weights[0], inputs.astype(float)))
    even = np.pad(fine, [(0, 0), *((0, n % 2) for n in inputs.shape[1:])])
    coarse = np.mean(
        [even[:, *(slice(c, None, 2) for c in at)] for at in np.ndindex((2,) * ndim)], 0
    )
    for weight in weights[2:5]:
        coarse = layer(weight, coarse)
    doubled = np.kron(coarse, np.ones((1, *(2,) * ndim)))[*map(slice, fine.shape)]
    features = layer(weights[5], fine + doubled)
    return softmax((features.T @ weights[6][:, :-1].T + weights[6][:, -1]).T, 0)


def test_kernels_match_the_plain_network(case):
    np.testing.assert_allclose(unet.probabilities(*case), plain(*case), atol=1e-5)


def test_a_fixed_network_matches_the_plain_one(case):
    weights, inputs = case
    outputs = Network(weights, inputs.ndim - 1)(inputs)
    np.testing.assert_allclose(softmax(outputs, 0), plain(*case), atol=1e-5)


@pytest.mark.parametrize("widths", [(8,), (12, 20), (8, 24, 16, 40), (4, 4, 4, 4, 8)])
@pytest.mark.parametrize("grid", [(1, 1), (70, 53), (2, 90), (1, 9, 9), (9, 35, 38), (13, 2, 5)])
def test_a_fixed_network_matches_a_pass_both_ways(widths, grid):
    rng = np.random.default_rng(0)
    weights = unet.initial(rng, 11, 3, widths, len(grid))
    network, inputs = Network(weights, len(grid)), rng.normal(size=(11, *grid))
    axes = tuple(range(1, inputs.ndim))
    mirrored = np.flip(unet.Pass(weights, np.flip(inputs, axes)).outputs, axes)
    np.testing.assert_allclose(network(inputs), unet.Pass(weights, inputs).outputs, atol=1e-4)
    np.testing.assert_allclose(network(inputs, mirrored=True), mirrored, atol=1e-4)


@pytest.mark.parametrize(("features", "lanes"), [("+avx2,+fma,-avx512f", 8), ("+avx512f", 16)])
def test_the_vectors_follow_the_features_that_numba_compiles_for(features, lanes):
    command = [sys.executable, "-c", "from napari_shapefit.nn.simd import LANES; print(LANES)"]
    printed = subprocess.check_output(command, env=os.environ | {"NUMBA_CPU_FEATURES": features})
    assert int(printed) == lanes


def test_gradients_match_finite_differences(case):
    weights, inputs = case
    truth = np.array([inputs[0] > 0, inputs[0] <= 0], np.float32)
    for index, gradient in enumerate(unet.gradients(weights, inputs, truth)):
        step = 1e-7 * np.random.default_rng(index).normal(size=gradient.shape)
        losses = []
        for sign in (1, -1):
            changed = [w + sign * step if i == index else w for i, w in enumerate(weights)]
            found = plain(changed, inputs)
            dice = 2 * np.sum(found[1] * truth[1]) / (np.sum(found[1] + truth[1]) + 1)
            losses.append(-np.sum(truth * np.log(found), 0).mean() - unet.OVERLAP * dice)
        assert (losses[0] - losses[1]) / 2 == pytest.approx(np.sum(gradient * step), rel=1e-2)
