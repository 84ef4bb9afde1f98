import numpy as np
import pytest
from scipy.special import expit

from napari_shapefit.core import boxes
from napari_shapefit.dnsm import kernels
from napari_shapefit.dnsm.descent import BALL, balls
from napari_shapefit.dnsm.polytopes import Part, Polytopes, cover, packed

SHAPES = [(24, 32), (16, 20, 24)]


def formula(weights, shape):
    """Equations 3 and 4 of the paper."""
    points = np.stack([*np.indices(shape), np.ones(shape)], -1)
    g = expit(-np.einsum("...k,ijk->...ij", points, weights)).prod(-1)
    return 1 - (1 - g).prod(-1)


def random_model(shape, faces=12):
    rng = np.random.default_rng(0)
    weights = balls(rng.uniform(0.35, 0.65, (3, len(shape))) * shape, np.ones(len(shape)), faces)
    weights[..., -1] -= rng.uniform(4, 12, weights.shape[:2])
    return weights


def sweep(weights, evidence):
    grid = evidence.reshape(kernels.tiled(evidence.shape))
    moments, worth = np.empty((*weights.shape[:2], 9)), np.empty(len(weights))
    tile = kernels.tile_shape(evidence.shape)
    energy = kernels.sweep(packed(weights), tile, grid, np.empty_like(grid), moments, worth)
    return energy, moments, worth


@pytest.mark.parametrize("shape", [*SHAPES, (21, 13), (1, 19, 22), (9, 10, 11)])
def test_value_is_the_papers_formula(shape):
    weights = random_model(shape)
    expected = formula(weights, shape)
    assert expected.max() > 0.9 > 0.1 > expected.min()
    np.testing.assert_allclose(cover(weights, boxes.whole(shape)), expected, atol=3e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_gradient_matches_finite_differences(shape):
    weights = random_model(shape)
    evidence = np.random.default_rng(1).normal(0.3, 1, shape).astype(np.float32)
    energy, moments, _ = sweep(weights, evidence)
    assert energy == pytest.approx(-(evidence * formula(weights, shape)).sum(), rel=2e-3)

    expected = np.empty(weights.shape)
    for index in np.ndindex(weights.shape):
        nudge = np.zeros(weights.shape)
        nudge[index] = 1e-6
        change = formula(weights + nudge, shape) - formula(weights - nudge, shape)
        expected[index] = -(evidence * change).sum() / 2e-6
    gradient = moments[..., kernels.PUSH + 3 - len(shape) : kernels.PUSH + 4]
    np.testing.assert_allclose(gradient, expected, atol=3e-3 * np.abs(expected).max())


@pytest.mark.parametrize("shape", SHAPES)
def test_worth_is_the_energy_that_dropping_a_polytope_costs(shape):
    weights, evidence = random_model(shape), np.ones(shape, np.float32)
    whole = formula(weights, shape).sum()
    expected = [whole - formula(np.delete(weights, i, 0), shape).sum() for i in range(3)]
    np.testing.assert_allclose(sweep(weights, evidence)[2], expected, atol=2e-3 * whole)


@pytest.mark.parametrize("faces", [6, 32, 128])
@pytest.mark.parametrize("ndim", [2, 3])
def test_starting_balls_hold_their_seed_and_stay_small(ndim, faces):
    shape = (11,) * ndim
    inside = formula(balls(np.full((1, ndim), 5), np.ones(ndim), faces), shape) > 0.5
    assert inside[(5,) * ndim]
    assert np.linalg.norm(np.argwhere(inside) - 5, axis=1).max() <= 2 * BALL


def test_outline_of_a_cube_is_a_square_on_the_slices_that_cut_it():
    normals = np.vstack([np.eye(3), -np.eye(3)])
    weights = np.column_stack([normals, [-8, -8, -8, 2, 2, 2]])[None]
    model = Polytopes((Part(1, boxes.whole((12, 12, 12)), weights),))
    (corners,) = model.outlines(1, 5)
    assert sorted(corners.round(6).tolist()) == [[2, 5, 2], [2, 5, 8], [8, 5, 2], [8, 5, 8]]
    assert model.outlines(1, 10) == []
