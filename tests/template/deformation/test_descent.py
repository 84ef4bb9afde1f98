from dataclasses import replace

import numpy as np
import pytest
from template_tools import acorn

import napari_shapefit as sf
from napari_shapefit.core.field import Field, affine, blurred, floats, indices, transformed
from napari_shapefit.core.interpolation import sample
from napari_shapefit.template.deformation import lattice
from napari_shapefit.template.deformation.descent import DeformationEnergy, decompose, descend
from napari_shapefit.template.deformation.shape import TemplateShape


def smooth(shape, sigma, size, seed=0):
    values = blurred(np.random.default_rng(seed).normal(size=shape), sigma)
    return floats(values * size / values.std())


@pytest.fixture(params=[2, 3])
def shape(request):
    return sf.Template.from_labels(acorn((44,) * request.param, size=11)).shape


def test_jacobians_of_an_affine_map(shape):
    linear = np.eye(shape.ndim) + np.random.default_rng(0).normal(0, 0.3, (shape.ndim,) * 2)
    found = lattice.jacobians(transformed(affine(linear, 1), shape.nodes))
    np.testing.assert_allclose(found[(slice(-1),) * shape.ndim], np.linalg.det(linear), rtol=1e-3)


def test_a_fold_is_seen(shape):
    nodes = shape.nodes.copy()
    nodes[(0, *(5,) * shape.ndim)] += 1.5
    assert lattice.jacobians(nodes).min() == pytest.approx(-0.5)


def test_the_inverse_undoes_the_map(shape):
    nodes = 2 * (shape.nodes + smooth(shape.nodes.shape, 4, 0.5)) - 8
    sources = lattice.inverse(nodes, (14,) * shape.ndim, np.ones(nodes.shape[1:], bool))
    np.testing.assert_allclose(sample(nodes, sources), indices(sources.shape[1:]), atol=0.05)


@pytest.mark.parametrize("stiffness", [0, 100])
def test_forces_match_finite_differences_of_the_energy(shape, stiffness):
    grid = shape.nodes.shape
    nodes = 2 * (shape.nodes + smooth(grid, 5, 0.5)) + 10
    values = smooth((4, *np.multiply(grid[1:], 2) + 20), 14, 1, seed=1)
    energy = DeformationEnergy(
        shape, Field(values, np.zeros(shape.ndim), np.ones(shape.ndim)), stiffness, nodes
    )
    energy.inside = shape.inside(10**6)
    forces, points = energy.forces(nodes)[0], shape.surface.points
    velocity = smooth(grid, 6, 0.03, seed=2) + 0.005 * (shape.nodes.T - shape.centre).T

    def value(sign):
        stepped = sample(nodes, shape.nodes + sign * velocity)
        return energy.value(stepped, decompose(shape, sample(stepped, points)))

    work = np.sum(forces * sample(velocity, points)) * shape.surface.area / shape.volume
    assert (value(-1) - value(1)) / 2 == pytest.approx(work, rel=0.1)


def test_only_what_the_modes_cannot_explain_is_penalised():
    shape = sf.Template.ball(2).shape
    stretch = floats((shape.nodes.T - shape.centre) * [0.1, -0.1]).T
    facets = 3 * sample(shape.nodes + 1.5 * stretch, shape.surface.points) + 7
    assert abs(decompose(shape, facets).residual).max() > 2
    parts = decompose(replace(shape, modes=stretch[None]), facets)
    assert parts.weights == pytest.approx([1.5], abs=0.05)
    assert abs(parts.residual).max() < 0.6


def test_descent_lowers_the_energy(shape: TemplateShape):
    target = shape.field.with_values(np.tanh(shape.field.values) / 2)
    states = list(descend(shape, shape.nodes + smooth(shape.nodes.shape, 5, 0.7), target, 1))
    assert states[-1].energy < states[0].energy - 0.02
    energy = DeformationEnergy(shape, target, 1, states[0].nodes)
    best = energy.value(shape.nodes, decompose(shape, shape.surface.points))
    assert states[-1].energy == pytest.approx(best, abs=0.02)
