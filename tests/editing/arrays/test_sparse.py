import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from napari_shapefit import InputError
from napari_shapefit.editing.arrays.sparse import SparseLabels, shown
from napari_shapefit.editing.arrays.tiles import TiledArray

SHAPE = (70, 130, 5)
voxel_lists = st.lists(st.tuples(*(st.integers(0, n - 1) for n in SHAPE)), min_size=1, unique=True)
keys = basic_indices(SHAPE) | voxel_lists.map(lambda rows: tuple(np.array(rows).T))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(keys, min_size=1, max_size=4), keys)
def test_it_indexes_as_numpy_does(written, read):
    dense, sparse = np.zeros(SHAPE, np.uint16), SparseLabels(TiledArray.zeros(SHAPE, np.uint16))
    for key in written:
        values = np.random.default_rng(0).integers(0, 3, dense[key].shape, np.uint16)
        dense[key] = sparse[key] = values
    np.testing.assert_array_equal(sparse[read], dense[read])
    np.testing.assert_array_equal(sparse.astype(np.uint32), dense)
    assert sparse.max() == dense.max()


def test_background_takes_no_memory():
    sparse = shown(TiledArray.zeros((2048, 2048, 2048), np.uint16))
    sparse[5] = 0
    sparse[100, 100, 100] = 1
    assert len(sparse.tiled.tiles) == 1


def test_a_plane_too_large_to_draw_is_refused():
    with pytest.raises(InputError, match="crop the image"):
        shown(TiledArray.zeros((100_000, 100_000), np.uint16))
