"""How well each of many poses of a template suits an image of variance 1."""

from collections.abc import Callable, Mapping

import numpy as np

from ...core.field import Field, floats, transformed
from ...core.interpolation import sample_with_slopes
from ...core.poses import scales
from ..deformation.shape import TemplateShape, even_indices

type Fitness = Callable[[np.ndarray], np.ndarray]  # of each pose in a stack; a perfect one has 1

# A variance, as a share of the image's, below which contrast counts for little.
NOISE_VARIANCE = 0.1


def correlations(
    image: Field, poses: np.ndarray, points: np.ndarray, pattern: np.ndarray
) -> np.ndarray:
    """As (channels, poses): of the image at the posed `points` with `pattern` (channels, n)."""
    values = centred(image.at(transformed(poses, points)))
    pattern = centred(pattern)
    norms = np.einsum("cpn,cpn->cp", values, values) * np.square(pattern).sum(1, keepdims=True)
    return np.einsum("cpn,cn->cp", values, pattern) / np.sqrt(norms + 1e-20)


def centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(-1, keepdims=True)


def contrast(shape: TemplateShape, image: Field) -> Fitness:
    """How well a pose divides the image, when the structures' appearance is unknown."""
    homogeneity, edge_strength = _homogeneity(shape, image), _edge_strength(shape, image)
    return lambda poses: 0.4 * homogeneity(poses) + 0.6 * edge_strength(poses)


def overlap(shape: TemplateShape, outlines: Mapping[int, Field]) -> Fitness:
    """The mean Dice between some posed regions and the chances that each has its own outline."""
    inside = shape.inside(400)
    points = {region: inside.points[:, inside.regions == region] for region in outlines}
    sizes = {region: float(it.values.sum() * it.step.prod()) for region, it in outlines.items()}

    def dice(region: int, poses: np.ndarray) -> np.ndarray:
        shared = outlines[region].at(transformed(poses, points[region]))[0].sum(1)
        each = shape.volume / len(inside.regions) * scales(poses) ** shape.ndim
        return 2 * shared / (points[region].shape[1] + sizes[region] / each)

    return lambda poses: np.mean([dice(region, poses) for region in outlines], 0)


def _homogeneity(shape: TemplateShape, image: Field) -> Fitness:
    """How much less the image varies within each structure and hole than over all with a rim."""
    parts, points = shape.parts.values.ravel(), shape.parts.points().reshape(shape.ndim, -1)
    near = np.flatnonzero((shape.field.at(points)[0] < 0.2 * shape.radius) | (parts > 0))
    chosen = near[even_indices(len(near), 100 * shape.ndim)]
    points = points[:, chosen]
    members = parts[chosen, None] == np.setdiff1d(parts[chosen], 0)
    means = floats(members / members.sum(0))

    def fitness(poses: np.ndarray) -> np.ndarray:
        values = centred(image.at(transformed(poses, points)))
        squares = np.square(values).sum(0)
        within = abs(squares @ means - np.square(values @ means).sum(0)) + NOISE_VARIANCE / 3
        return 1 - np.sqrt(within / (squares.mean(1, keepdims=True) + NOISE_VARIANCE / 3)).mean(1)

    return fitness


def _edge_strength(shape: TemplateShape, image: Field) -> Fitness:
    """How consistently the image steps the same way across the surface between each two regions."""
    surface, field = shape.surface, shape.field
    chosen = even_indices(len(surface.behind), 60 * shape.ndim)
    points, each = surface.points[:, chosen], np.arange(len(chosen))
    low, high = np.sort([surface.behind[chosen], surface.ahead[chosen]], 0)
    slopes = sample_with_slopes(field.values, field.grid_coordinates(points))[1]
    normals = (slopes[:, high, each] - slopes[:, low, each]) / field.step[:, None]
    across = 0.06 * shape.radius * normals / (np.linalg.norm(normals, axis=0) + 1e-9)
    sides = np.stack([points + across, points - across], 1)
    pairs = high.astype(int) * len(field.values) + low
    members = pairs[:, None] == np.unique(pairs)
    means, shares = floats(members / members.sum(0)), np.sqrt(members.sum(0))
    shares[low[members.argmax(0)] == 0] /= 2  # the background differs from side to side

    def fitness(poses: np.ndarray) -> np.ndarray:
        values = image.at(transformed(poses, sides))
        steps = values[:, :, 0] - values[:, :, 1]
        steady = np.square(steps @ means).sum(0) / (
            (np.square(steps) @ means).sum(0) + NOISE_VARIANCE
        )
        return np.sqrt(steady) @ shares / shares.sum()

    return fitness
