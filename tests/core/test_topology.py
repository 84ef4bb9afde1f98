import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi
from skimage.measure import euler_number

from napari_shapefit.core.topology import Topology, clipped, labelled, morph, topology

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


def test_a_hole_that_is_not_there_is_not_made_up():
    disc = 10 - np.hypot(*np.indices((30, 30)) - 14.3)
    np.testing.assert_array_equal(labelled(np.array([-disc, disc]), [Topology(1, 1, 0)]), disc > 0)


def test_a_wall_thinner_than_a_voxel_is_closed_where_it_is():
    wall = 0.2 - abs(np.hypot(*np.indices((30, 30)) - 14.3) - 10)
    assert topology(wall > 0).pieces > 1
    result = labelled(np.array([-wall, wall]), [Topology(1, 1, 0)])
    assert topology(result) == (1, 1, 0)
    assert result[wall > 0].all() and wall[result > 0].min() > -0.5


def test_clipping_drops_a_sliver_but_keeps_a_real_part():
    bar, solid = np.ones((4, 100), np.uint8), [Topology(1, 0, 0)]
    for cut, kept in ((98, 98), (60, 99)):
        assert clipped(bar, np.indices(bar.shape)[1] != cut, solid)[0].sum() == kept
