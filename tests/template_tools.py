"""Generated objects for the tests of templates."""

from functools import cache

import numpy as np
from shapes import dice

import napari_shapefit as sf
from napari_shapefit.core.poses import rotations
from napari_shapefit.core.topology import topology


def least_dice(labels, truth):
    return min(dice(labels == label, truth == label) for label in np.unique(truth)[1:])


def topologies(labels, template):
    return tuple(topology(labels == label) for label in template.labels)


def acorn(shape=(72, 72), *, angle=0.0, size=14.0, long=1.0, centre=None, spacing=1.0):
    """Label 3 is a core, 2 a wall round it, and 7 a lobe on one side."""
    ndim = len(shape)
    centre = np.divide(shape, 2) if centre is None else centre
    turn = rotations(np.full((1, 2 * ndim - 3), angle))[0]
    points = ((np.indices(shape).T - centre) * spacing @ turn / size).T
    lobe = np.linalg.norm((points.T - [0.3, 0.0, 1.0][-ndim:]).T, axis=0) < 0.75
    points[0] /= long
    radius = np.linalg.norm(points, axis=0)
    return np.select([radius < 0.65, radius < 1, lobe], [3, 2, 7]).astype(np.uint8)


def picture(mask, noise=0.08, seed=0):
    grey = np.array([0.4, 0, 0.1, 1, 0, 0, 0, 0.75])[mask]
    return grey + np.random.default_rng(seed).normal(0, noise, mask.shape)


def middle(mask):
    """The voxel of a mask nearest to its centroid."""
    points = np.argwhere(mask)
    return points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]


def ellipsoid(shape, radii, centre=None, spacing=1.0):
    centre = np.divide(shape, 2) if centre is None else centre
    return np.linalg.norm((np.indices(shape).T - centre) * spacing / radii, axis=-1).T < 1


@cache
def population():
    """Acorns that differ in place, angle, size and grid, and in shape only by their length."""
    rng = np.random.default_rng(0)
    lengths = np.linspace(0.8, 1.25, 8)
    spacings = [(1.0, 1.0), (0.8, 1.2)] * 4
    masks = [
        acorn(
            (80 + i, 72),
            angle=rng.uniform(-3, 3),
            size=rng.uniform(12, 16),
            long=long,
            centre=rng.uniform(34, 42, 2),
            spacing=spacing,
        )
        for i, (long, spacing) in enumerate(zip(lengths, spacings, strict=True))
    ]
    return masks, spacings, lengths


@cache
def learnt():
    masks, spacings, _ = population()
    images = [picture(mask, seed=i) for i, mask in enumerate(masks)]
    return sf.learn(masks, images, spacings=spacings, effort=0.15)
