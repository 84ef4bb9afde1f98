import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.editing.arrays import masks
from napari_shapefit.editing.arrays.frames import Frame
from napari_shapefit.editing.arrays.tiles import TiledArray


def whole(array):
    return array[boxes.whole(array.shape)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from([(300, 270), (11, 70, 130), (2, 9, 1, 65, 66)]), st.integers(0, 2**16))
def test_edits_agree_with_numpy_and_leave_earlier_copies_alone(shape, seed):
    rng, dense = np.random.default_rng(seed), np.zeros(shape, np.int16)
    versions = [(TiledArray.zeros(shape, np.int16), dense.copy())]
    for edit in range(6):
        tiled, corners = (
            versions[-1][0],
            np.sort(rng.integers(0, np.add(shape, 1), (2, len(shape))), 0),
        )
        box = boxes.between(*corners)
        if edit % 3 == 0:
            dense[box] = rng.integers(-1, 3, boxes.shape(box))
            tiled = tiled.with_patch(Patch(box, dense[box]))
        elif edit % 3 == 1:
            voxels = rng.integers(0, shape, (40, len(shape)))
            dense[tuple(voxels.T)] = 7
            tiled = tiled.with_voxels(voxels, 7)
            np.testing.assert_array_equal(tiled.at(voxels // 2), dense[tuple(voxels.T // 2)])
        else:
            dense[box] = 0
            tiled = tiled.with_masked(tiled.differences(dense), dense)
        versions.append((tiled, dense.copy()))
    for tiled, expected in versions:
        np.testing.assert_array_equal(whole(tiled), expected)
        np.testing.assert_array_equal(whole(tiled.differences(versions[-1][0])), expected != dense)
        assert tiled.values == set(np.unique(expected)) - {0}
        assert (tiled.count, tiled.negative) == (np.count_nonzero(expected), expected.min() < 0)
        assert tiled.tiles.keys() == TiledArray.of(expected).tiles.keys()


def test_a_copy_costs_only_the_tiles_that_change():
    first = TiledArray.of(np.ones((16, 128, 128), np.uint8))
    second = first.with_voxels(np.array([[3, 4, 5]]), 2)
    assert len(first.tiles) == 8 and len(first.unshared(second)) == 1
    assert first.with_voxels(np.array([[3, 4, 5]]), 1) is first
    with pytest.raises(ValueError, match="read-only"):
        next(first.patches()).labels[0] = 0


def test_objects_are_found_across_tiles_and_frames():
    dense = np.zeros((10, 100, 100), np.uint8)
    dense[9, 60:70, 10:90], dense[2, 0, 0] = 3, 4
    tiled, frame = TiledArray.of(dense), Frame([9, None, None])
    assert masks.extents(tiled, frame) == {3: (slice(60, 70), slice(10, 90))}
    np.testing.assert_array_equal(
        masks.extract(tiled, frame, [3, 4]).labels, dense[9, 60:70, 10:90]
    )
