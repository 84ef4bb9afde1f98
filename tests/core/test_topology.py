import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi
from skimage.measure import euler_number

from napari_shapefit import InputError
from napari_shapefit.core.topology import Topology, labelled, morph, topology

quick = settings(max_examples=30, deadline=None, derandomize=True)
dimensions, seeds = st.sampled_from([2, 3]), st.integers(0, 10**6)


def noise(seed, ndim, channels=1):
    values = np.random.default_rng(seed).normal(size=(channels, *(24 - 4 * ndim,) * ndim))
    return ndi.gaussian_filter(values, (0, *(0.8,) * ndim))


def test_known_shapes():
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    assert topology(ring) == (1, 1, 0)
    assert topology(ring[None]) == (1, 0, 1)
    assert topology(np.pad([[[0]]], 1, constant_values=1)) == (1, 1, 0)
    assert topology(np.eye(3)) == (1, 0, 0)
    assert topology(np.array([[1, 0, 1]])) == (2, 0, 0)
    assert topology(np.zeros((4, 4, 4))) == (0, 0, 0)


@quick
@given(seeds, dimensions)
def test_counts_add_up_to_the_euler_number(seed, ndim):
    mask = noise(seed, ndim)[0] > -0.05
    pieces, holes, tunnels = topology(mask)
    expected = euler_number(mask, connectivity=ndim)
    assert (pieces - holes if ndim == 2 else pieces + holes - tunnels) == expected


@quick
@given(seeds, dimensions)
def test_morphing_nears_the_target_and_keeps_each_topology(seed, ndim):
    labels, target = noise(seed, ndim, 3).argmax(0), noise(seed + 1, ndim, 3).argmax(0)
    result = morph(labels, target)
    assert ((result == labels) | (result == target)).all()
    assert np.sum(result != target) < np.sum(labels != target)
    assert all(topology(result == k) == topology(labels == k) for k in (1, 2))


@quick
@given(seeds, dimensions, st.integers(1, 2), st.integers(0, 2), st.integers(0, 1))
def test_any_distances_give_the_wanted_topology(seed, ndim, pieces, holes, tunnels):
    wanted = [Topology(1, 0, 0), Topology(pieces, holes, tunnels * (ndim == 3))]
    distances = 5 * noise(seed, ndim, 3)
    free = np.ones(distances.shape[1:], bool)
    free[:2] = False
    result = labelled(distances, wanted, free)
    assert [topology(result == k) for k in (1, 2)] == wanted
    assert not result[~free].any()


def test_a_wall_thinner_than_a_voxel_is_closed_where_it_is():
    wall = 0.2 - abs(np.hypot(*np.indices((30, 30)) - 14.3) - 10)
    assert topology(wall > 0).pieces > 1
    result = labelled(np.array([-wall, wall]), [Topology(1, 1, 0)], np.ones((30, 30), bool))
    assert topology(result) == (1, 1, 0)
    assert result[wall > 0].all() and wall[result > 0].min() > -0.5


def test_no_room_is_an_error():
    with pytest.raises(InputError, match="no room here for a shape with 1 piece, 1 hole"):
        labelled(np.zeros((2, 2, 9)), [Topology(1, 1, 0)], np.ones((2, 9), bool))
