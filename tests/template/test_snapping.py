import numpy as np
from shapes import ball

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.core.field import Field, floats
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.topology import topology
from napari_shapefit.core.volume import Volume
from napari_shapefit.template.scene import TemplateScene
from napari_shapefit.template.snapping import snapped

SHAPE = (30, 30)
BOX = boxes.whole(SHAPE)


def result(drawn, wanted, seeds=None, labels=None, barrier=None):
    seeds, shape = Seeds.checked(seeds, labels, SHAPE, BOX), sf.Template.ball(2).shape
    scene = TemplateScene(Volume(wanted), seeds, BOX, barrier, shape=shape, has_object=True)
    scores = Field(floats([~wanted, wanted]), np.zeros(2), np.ones(2))
    return snapped(scene, Patch(BOX, drawn.astype(np.uint8)), scores).labels > 0


def test_a_surface_moves_by_one_voxel_but_not_over_seeds_or_the_barrier():
    drawn, wanted, expected, barrier = np.zeros((4, *SHAPE), bool)
    drawn[10:20, 10:20], wanted[5:25, 12:25], expected[9:21, 11:20] = True, True, True
    barrier[:, 20:] = True
    expected[[9, 10, 19, 20], 11] = False
    expected[9, 15], expected[15, 10] = False, True
    assert np.array_equal(result(drawn, wanted, [(9, 15), (15, 10)], [0, 1], barrier), expected)


def test_a_ring_stays_closed():
    ring = ball(SHAPE, (15, 15), 10) & ~ball(SHAPE, (15, 15), 8)
    assert topology(result(ring, ring & (np.indices(SHAPE)[0] != 15))) == (1, 1, 0)
