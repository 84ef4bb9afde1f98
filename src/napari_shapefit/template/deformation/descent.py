"""The energy of a deformed template (equations 6 and 7 of the paper), and its descent.

The unknown is the inverse of the paper's map, from the template to the image. The update is the
same, but the image's force then acts on facets that are listed once, so a step costs only as
much as the surface.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.field import Field, blurred, dilated, floats, transformed
from ...core.interpolation import sample, sample_with_slopes, splat
from ...core.poses import similarity
from . import lattice
from .shape import TemplateShape

COARSE, MEDIUM, FINE = 0.33, 0.15, 0.07  # widths of the gradient's smoothing, in radii
MAX_STEPS = 25  # at most, per level
MOMENTUM = 0.6
RATE = 2.0  # grid steps of the scores per iteration, under full force
# Resists motion everywhere, which keeps the lattice far from the surface from folding.
DAMPING = 0.15
# A level ends when force times motion, in grid steps, is less all over the surface.
TOLERANCE = 0.06
LABEL_TOLERANCE = 0.005  # the same for given labels, which have no noise to stop short of
MIN_JACOBIAN = 0.02  # the least Jacobian determinant of the deformation


class DescentStep(NamedTuple):
    nodes: np.ndarray
    energy: float


class Decomposition(NamedTuple):
    """A map as a pose, a mix of modes and a residual."""

    inverse_pose: np.ndarray  # the similarity from the image to the template
    weights: np.ndarray
    residual: np.ndarray  # (ndim, facets)


def decompose(shape: TemplateShape, facets: np.ndarray) -> Decomposition:
    """The pose and the weights that leave least of the facets' positions unexplained."""
    inverse_pose = similarity(facets, shape.surface.points)
    shifts = transformed(inverse_pose, facets) - shape.surface.points
    weights = np.einsum("kn,n->k", shape.mode_projection, shifts.ravel())
    explained = np.einsum("k,kn->n", weights, shape.surface_modes)
    return Decomposition(inverse_pose, weights, shifts - explained.reshape(shifts.shape))


def pose_of(shape: TemplateShape, nodes: np.ndarray) -> np.ndarray:
    return np.linalg.inv(decompose(shape, sample(nodes, shape.surface.points)).inverse_pose)


def _determinants(m: np.ndarray) -> np.ndarray:
    if len(m) == 2:
        return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    cofactors = [m[1, i - 2] * m[2, i - 1] - m[1, i - 1] * m[2, i - 2] for i in range(3)]
    return np.einsum("in,in->n", m[0], cofactors)


class DeformationEnergy:
    """Minus the scores that the regions collect, plus the penalty on unexplained deformation.

    `scores` has a channel for each region, which is high where the image looks like that region.
    Differences reach about 1. Under `stiffness` 1, that force holds the surface one radius from
    where the pose and the modes would put it. Beyond the grid of scores lies background, except
    beyond the corners `seen`, where all regions score the same.
    """

    def __init__(
        self,
        shape: TemplateShape,
        scores: Field,
        stiffness: float,
        nodes: np.ndarray,
        seen: np.ndarray | None = None,
    ) -> None:
        self.shape, self.spring = shape, stiffness / shape.radius
        beyond = np.where(np.arange(len(scores.values)), -1, 0)  # all is background there
        self.scores = scores.with_values(scores.values - scores.values[0]).bordered(beyond)
        for axis, (low, high) in enumerate(() if seen is None else seen.T):
            places = self.scores.origin[axis] + scores.step[axis] * np.arange(
                self.scores.shape[axis]
            )
            unseen = abs(places - (low + high) / 2) > (high - low + 0.99 * scores.step[axis]) / 2
            self.scores.values.swapaxes(0, axis + 1)[unseen] = 0
        self.inside = shape.inside(1000)
        self.element_volume = abs(float(np.linalg.det(pose_of(shape, nodes))))
        self.pitch = self.element_volume ** (1 / shape.ndim)
        self.score_step = floats(np.maximum(scores.step, self.pitch / 3))

    def value(self, nodes: np.ndarray, parts: Decomposition) -> float:
        points, slopes = sample_with_slopes(nodes, self.inside.points)
        scores = self.scores.at(points)[self.inside.regions, np.arange(points.shape[1])]
        gain = np.mean(scores * abs(_determinants(slopes))) / self.element_volume
        penalty = self.spring / 2 * np.square(parts.residual).sum() * self.shape.surface.area
        return float(penalty / self.shape.volume - gain)

    def forces(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, Decomposition]:
        """Per area of each facet: the force on it, and the grid steps that a move crosses."""
        surface = self.shape.surface
        points, slopes = sample_with_slopes(nodes, surface.points)
        parts = decompose(self.shape, points)
        scores, each = self.scores.at(points), np.arange(points.shape[1])
        volume_ratio = abs(_determinants(slopes)) / self.element_volume
        push = (scores[surface.behind, each] - scores[surface.ahead, each]) * volume_ratio
        residual = np.einsum("ji,jn->in", floats(parts.inverse_pose[:-1, :-1]), parts.residual)
        pull = np.einsum("ijn,jn->in", slopes, residual)
        across = np.einsum("ijn,in->jn", slopes, surface.normals) / self.score_step[:, None]
        reach = np.sqrt(np.einsum("jn,jn->n", across, across)) * volume_ratio
        return push * surface.normals - self.spring * pull, reach, parts


def descend(
    shape: TemplateShape,
    nodes: np.ndarray,
    scores: Field,
    stiffness: float,
    widths: Sequence[float] = (COARSE, FINE),
    tolerance: float = TOLERANCE,
    seen: np.ndarray | None = None,
) -> Iterator[DescentStep]:
    """Lower the energy from coarse to fine, by composing the map with small smooth steps."""
    energy = DeformationEnergy(shape, scores, stiffness, nodes, seen)
    points, grid = shape.surface.points, nodes.shape[1:]
    score_step = float(energy.score_step.min()) / energy.pitch  # in the lattice's units
    facets = splat(np.ones((1, points.shape[1])), points, grid)
    for width in widths:
        sigma = max(width * shape.radius, 0.7, 0.7 * score_step)
        least_gain = tolerance * score_step * blurred(facets, sigma).max()
        velocity, rate = np.zeros_like(nodes), RATE
        for iteration in range(MAX_STEPS):
            forces, reach, parts = energy.forces(nodes)
            # Dividing by the smoothed resistance makes a step a distance, whatever the width.
            resistance = reach / rate + 2 * energy.spring
            pushed = splat(np.vstack([forces, resistance]), points, grid)
            smoothed = blurred(pushed, sigma)
            if np.einsum("i,i->", pushed[:-1].ravel(), velocity.ravel()) < 0:  # it overshot
                velocity[...], rate = 0, 0.6 * rate
            velocity *= MOMENTUM
            velocity += smoothed[:-1] / (smoothed[-1] + DAMPING * smoothed[-1].max())
            velocity.clip(-0.5 * sigma, 0.5 * sigma, out=velocity)
            yield DescentStep(nodes, energy.value(nodes, parts))
            following = _composed(shape, nodes, velocity, parts.inverse_pose)
            if following is None:
                break
            nodes = following
            gains = np.einsum("i...,i...->...", smoothed[:-1], velocity)
            if iteration > 1 and gains.max() < least_gain:
                break
    yield DescentStep(nodes, energy.value(nodes, decompose(shape, sample(nodes, points))))


def _composed(
    shape: TemplateShape, nodes: np.ndarray, velocity: np.ndarray, inverse_pose: np.ndarray
) -> np.ndarray | None:
    """The map after a step, eased where the lattice would fold; None if it still would."""
    displacements = transformed(inverse_pose, nodes) - shape.nodes
    shifts = velocity + sample(displacements, shape.nodes + velocity)
    for _ in range(12):
        folded = lattice.jacobians(shape.nodes + shifts) < MIN_JACOBIAN
        if not folded.any():
            return transformed(np.linalg.inv(inverse_pose), shape.nodes + shifts)
        near = dilated(folded, 2)  # the corners of those elements
        share = np.minimum(3 * blurred(near[None], 0.7), 1)
        shifts += share * (blurred(shifts, 0.7) - shifts)
    return None
