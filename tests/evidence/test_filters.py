import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from napari_shapefit.evidence import filters
from napari_shapefit.evidence.likelihood import BANDWIDTH, FLOOR, log_likelihoods, log_odds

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


@pytest.mark.parametrize("shape", [(13, 17), (6, 7, 9), (2, 3000)])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_signed_distances_are_euclidean_in_any_unit(shape, unit):
    inside, spacing = np.indices(shape).sum(0) < 5, unit * SPACING[-len(shape) :]
    depth, away = (ndi.distance_transform_edt(side, spacing) for side in (inside, ~inside))
    expected = np.where(inside, depth - spacing.min() / 2, spacing.min() / 2 - away)
    found = filters.signed_distances(inside.astype(int), 3, spacing)
    np.testing.assert_allclose(found[:2], [-expected, expected], 1e-5)
    np.testing.assert_allclose(found[2], spacing.min() / 2 - np.linalg.norm(shape * spacing), 1e-5)


@shapes
def test_geodesic_finds_the_cheapest_paths(shape):
    size, links = np.prod(shape), links_of(shape).reshape(3, -1)
    costs = np.where(links, 1 + noise((3, size)), filters.FAR)
    axes, blocks = np.nonzero(links)
    ends = blocks + np.array(filters.strides_of(shape))[axes]
    graph = coo_array((costs[links], (blocks, ends)), (size, size))
    expected = dijkstra(graph, directed=False, indices=size // 2)
    result = filters.geodesic(np.arange(size) == size // 2, costs, shape)
    # A few sweeps can miss a path that turns often, but never invent one.
    assert (result >= expected - 1e-4).all()
    assert result.mean() == pytest.approx(expected.mean(), rel=0.01)


@shapes
def test_connected_keeps_the_pieces_that_hold_a_source(shape):
    values, sources = noise(shape) - np.float32(0.1), noise(shape, 1) > 0.98
    expected = ndi.binary_propagation(sources, mask=sources | (values > 0.5))
    result = filters.connected(values.ravel(), sources.ravel(), shape)
    assert result.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_each_region_is_the_likeliest_for_its_own_values(channels):
    regions = np.arange(3).repeat(400).reshape(30, 40)
    image = regions + 0.3 * noise((channels, 30, 40), 1)
    known = np.where(noise(regions.shape) > 0.5, regions, -1)
    assert (log_likelihoods(image, known, 3).argmax(0) == regions).all()


@shapes
def test_jumps_are_the_lengths_of_the_changes_along_links(shape):
    rows = noise((2, *shape))
    changes = [np.linalg.norm(np.roll(rows, -1, axis) - rows, axis=0) for axis in (1, 2, 3)]
    result = filters.jumps_of(rows.reshape(2, -1), shape).reshape(3, *shape)
    np.testing.assert_allclose(result, changes * links_of(shape), atol=1e-6)


def test_log_odds_compare_two_smoothed_histograms():
    values, weights = noise(500), noise((2, 500), 1)
    weights[0] *= values
    bins, tables = np.rint(63 * values).astype(int), []
    for shares in weights:
        counts = np.bincount(bins, shares, 64)
        smooth = ndi.gaussian_filter(counts, 64 * BANDWIDTH, mode="nearest", truncate=2.5)
        tables.append(smooth / smooth.sum() + FLOOR / 64)
    expected = np.log(tables[0] / tables[1])[bins]
    np.testing.assert_allclose(log_odds(values[None], *weights), expected, atol=1e-4)
