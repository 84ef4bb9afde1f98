import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from napari_shapefit import InputError
from napari_shapefit.viewer.chunked import Chunked, empty_labels

SHAPE = (70, 130, 5)
voxel_lists = st.lists(st.tuples(*(st.integers(0, n - 1) for n in SHAPE)), min_size=1, unique=True)
keys = basic_indices(SHAPE) | voxel_lists.map(lambda rows: tuple(np.array(rows).T))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(keys, min_size=1, max_size=4), keys)
def test_it_indexes_as_numpy_does(written, read):
    dense, chunked = np.zeros(SHAPE, np.uint16), Chunked(SHAPE, np.uint16)
    for key in written:
        values = np.random.default_rng(0).integers(0, 3, dense[key].shape, np.uint16)
        dense[key] = chunked[key] = values
    np.testing.assert_array_equal(chunked[read], dense[read])
    np.testing.assert_array_equal(chunked.astype(np.uint32), dense)
    assert chunked.max() == dense.max()


def test_background_takes_no_memory():
    chunked = Chunked((2048, 2048, 2048), np.uint16)
    chunked[5] = 0
    chunked[100, 100, 100] = 1
    assert len(chunked.stored) == 1


def test_a_plane_too_large_to_draw_is_refused():
    with pytest.raises(InputError, match="crop the image"):
        empty_labels((100_000, 100_000))
