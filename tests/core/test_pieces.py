import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_shapefit.core.pieces import piece_boxes, piece_count


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (30, 41), (9, 1), (1, 8, 9), (11, 12, 13)])
@pytest.mark.parametrize("share", [0, 0.08, 0.3, 0.55, 1])
def test_pieces_are_those_of_scipy(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    pieces, count = ndi.label(mask)
    assert piece_count(mask) == count
    assert piece_count(mask, diagonal=True) == ndi.label(mask, np.ones((3,) * mask.ndim))[1]
    assert piece_boxes(mask) == (ndi.find_objects(pieces) if count else [])
