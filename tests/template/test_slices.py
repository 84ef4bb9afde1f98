import numpy as np
from shapes import dice, noisy
from template_tools import ellipsoid

from napari_shapefit.field import Field
from napari_shapefit.template.slices import with_partial_voxels


def test_a_slice_counts_from_a_third_full_and_sharp_edges_stay():
    shares = np.reshape([0, 0, 0.15, 1, 1, 1, 0.48, 0, 0], (-1, 1, 1)) * ellipsoid((50, 50), 14)
    for sign in (1, -1):
        image = Field(noisy(sign * shares, 0.02)[None], np.zeros(3), np.array([6.0, 1, 1]))
        found = with_partial_voxels(np.where(shares == 1, 1.0, -1.0), image) > 0
        assert not found[shares < 0.4].any()
        assert dice(found[6], shares[6]) > 0.9
