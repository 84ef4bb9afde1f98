import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from napari_shapefit.appearance import filters
from napari_shapefit.appearance.likelihood import log_likelihoods

SPACING = np.array([2.0, 1.0, 0.7])
shapes = pytest.mark.parametrize("shape", [(1, 13, 17), (6, 7, 9)])


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def links_of(shape):
    return np.array(
        [index < size - 1 for index, size in zip(np.indices(shape), shape, strict=True)]
    )


@shapes
@pytest.mark.parametrize("sigma", [0.6, 2.0, 9.0])
def test_blur_is_a_gaussian_filter(shape, sigma):
    expected = ndi.gaussian_filter(noise(shape), sigma / SPACING, mode="nearest", truncate=2.5)
    result = filters.blur(noise(shape).ravel(), shape, sigma, SPACING)
    np.testing.assert_allclose(result, expected.ravel(), atol=1e-5)


@shapes
def test_distance_is_euclidean(shape):
    sources = noise(shape) > 0.97
    expected = ndi.distance_transform_edt(~sources, SPACING).ravel()
    np.testing.assert_allclose(filters.distance(sources.ravel(), shape, SPACING), expected, 1e-5)


@shapes
def test_geodesic_finds_the_cheapest_paths(shape):
    size, links = np.prod(shape), links_of(shape).reshape(3, -1)
    costs = np.where(links, 1 + noise((3, size)), filters.FAR)
    axes, cells = np.nonzero(links)
    ends = cells + np.array(filters.strides_of(shape))[axes]
    graph = coo_array((costs[links], (cells, ends)), (size, size))
    expected = dijkstra(graph, directed=False, indices=size // 2)
    result = filters.geodesic(np.arange(size) == size // 2, costs, shape, True)
    # A few sweeps can miss a path that turns often, but never invent one.
    assert (result >= expected - 1e-4).all()
    assert result.mean() == pytest.approx(expected.mean(), rel=0.01)


@shapes
def test_enclosure_counts_the_lines_that_meet_the_mask_on_both_sides(shape):
    mask = noise(shape) > 0.8
    lines = filters.lines_of(shape)
    cells, expected = np.argwhere(np.ones(shape)), np.zeros(mask.size)
    for line in lines:
        met = []
        for sign in (1, -1):
            rays = cells[:, None] + sign * np.arange(max(shape))[:, None] * line
            inside = ((rays >= 0) & (rays < shape)).all(2)
            met.append((inside & mask[*(rays % shape).T].T).any(1))
        expected += (met[0] & met[1]) / len(lines)
    result = filters.enclosure(mask.astype(np.float32).ravel(), shape)
    np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_relaxed_cut_reaches_the_best_of_all_masks(shape, seed):
    gain = 4 * noise(12, seed) - 2
    costs = noise((2, 3, 12), seed + 9) * links_of(shape).reshape(3, -1)
    masks = (np.arange(2**12)[:, None] >> np.arange(12)) & 1
    worth = masks @ gain
    for axis, stride in enumerate(filters.strides_of(shape)):
        change = np.roll(masks, -stride, 1) - masks
        worth -= (change > 0) @ costs[0, axis] + (change < 0) @ costs[1, axis]
    inside = np.zeros(12, np.float32)
    filters.relaxed_cut(gain, costs, shape, inside, np.zeros((3, 12), np.float32), 2000)
    assert (inside > 0.5).tolist() == masks[worth.argmax()].tolist()


@shapes
def test_connected_keeps_the_pieces_that_hold_a_source(shape):
    values, sources = noise(shape) - np.float32(0.1), noise(shape, 1) > 0.98
    expected = ndi.binary_propagation(sources, mask=sources | (values > 0.5))
    links = links_of(shape).reshape(3, -1)
    result = filters.connected(values.ravel(), sources.ravel(), links, shape)
    assert result.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_each_region_is_the_likeliest_for_its_own_values(channels):
    regions = np.arange(3).repeat(400).reshape(30, 40)
    image = regions + 0.3 * noise((channels, 30, 40), 1)
    known = np.where(noise(regions.shape) > 0.5, regions, -1)
    assert (log_likelihoods(image, known, 3).argmax(0) == regions).all()


def test_geodesic_can_cost_the_highest_sill():
    sills = np.full((3, 5), filters.FAR)
    sills[2, :4] = 2, 1, 3, 1
    result = filters.geodesic(np.arange(5) == 0, sills, (1, 1, 5), False)
    assert result.tolist() == [0, 2, 2, 3, 3]
