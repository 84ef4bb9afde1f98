"""The last voxel of a surface, where the image shows finer detail than the lattice can follow."""

import numpy as np

from ..core import boxes
from ..core.field import Field, dilated, floats
from ..core.fit import Patch
from ..core.topology import morph, winners
from .scene import TemplateScene


def snapped(scene: TemplateScene, drawn: Patch, scores: Field) -> Patch:
    """Each voxel beside a surface in the neighbouring region that scores best there.

    The topology, the seeds' voxels and the barrier stay as they are.
    """
    regions, count, corner = drawn.labels, len(scores.values), boxes.low(drawn.box)
    beside = np.zeros(regions.shape, bool)
    for index in range(1, count):
        beside |= dilated(regions == index, 3) & dilated(regions != index, 3)
    beside &= scene.free(drawn.box)
    beside[*(scene.seeds.inside(drawn.box).points - corner).T] = False
    places = floats((np.argwhere(beside) + corner) * scene.volume.spacing).T
    values = scores.bordered(np.arange(count) == 0).at(places)
    for index, row in enumerate(values):
        row[~dilated(regions == index, 3)[beside]] = -np.inf
    target = regions.copy()
    target[beside] = winners(values)
    return Patch(drawn.box, morph(regions, target))
