import dask.array
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from napari_shapefit.io.views import view

ARRAY = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.permutations([0, 2, 3]), st.data())
def test_a_lazy_view_is_indexed_as_numpy_would(order, data):
    expected = ARRAY.transpose(1, *order)[2][..., None]
    lazy = view(dask.array.from_array(ARRAY), [*order, None], {1: 2})
    key = data.draw(basic_indices(expected.shape[:-1], allow_ellipsis=False))
    assert lazy.shape == expected.shape and np.array_equal(lazy[key], expected[key])
    assert np.array_equal(lazy[..., 0], expected[..., 0])
