"""Where objects like the examples may be: blobs of their contrast, at about their thickness."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ..core import boxes
from ..core.boxes import Box
from ..core.window import Window
from ..evidence.descriptors import Looks
from ..evidence.profile import Profile
from ..evidence.settings import EXAMPLE_SIZES

_BLOCKS_PER_THICKNESS = {2: 4.5, 3: 3.5}
_TILE = {2: 384, 3: 96}  # blocks a side
_MOST_VOXELS = 2**25  # that are read at once
_SIGMAS = (0.27, 0.47, 0.82, 1.43)  # in thicknesses; each two in a row serve one of EXAMPLE_SIZES
_FAINTEST = 0.04  # blob, as a share of the examples' contrast
# A range is that of noise if the image is so rough in it, and so much rougher than round examples.
_MERE_NOISE, _ROUGHER, _MOST_RESCALING = 0.38, 1.3, 10
_APART = 2.0  # two centres are at least so many sigmas apart


class Centres(NamedTuple):
    """The strongest first."""

    points: np.ndarray  # (n, ndim) voxels
    sizes: np.ndarray  # how large each object may be, against the examples


def _grid(looks: Looks, profile: Profile) -> Window:
    volume = looks.volume
    side = profile.typical.thickness / _BLOCKS_PER_THICKNESS[volume.ndim]
    return Window.of_side(boxes.whole(volume.shape), volume.spacing, float(side))


def tiles(looks: Looks, profile: Profile) -> list[Box]:
    """Boxes that cover the image, each of which is searched in one piece."""
    grid = _grid(looks, profile)
    return _cut(grid.box, grid.step * _TILE[len(grid.box)])


def _cut(box: Box, sides: np.ndarray) -> list[Box]:
    corners = product(*map(range, boxes.low(box), boxes.high(box), sides, strict=True))
    return [boxes.intersection(boxes.between(low, low + sides), box) for low in corners]


def centres_in(looks: Looks, profile: Profile, tile: Box) -> Centres:
    """The maxima of differences of Gaussians (Lowe 2004). Tiles overlap, so none is cut."""
    grid, thickness = _grid(looks, profile), float(profile.typical.thickness)
    margin = np.ceil(5 * _SIGMAS[-1] * thickness / grid.spacing) * grid.step
    window = Window(boxes.padded(tile, margin, grid.box), grid.step, grid.voxel)
    image, roughness = _projected(looks, profile, window)
    # Where objects are rare, the image's range is that of its noise and not of their contrast.
    grain, usual = float(np.median(roughness)), float(profile.typical.round_about[-1])
    if grain > max(_MERE_NOISE, _ROUGHER * usual):
        image /= np.float32(min((grain / max(usual, 1e-9)) ** 2, _MOST_RESCALING))
    blocks, strengths, scales = map(
        np.concatenate, zip(*_blobs(image, window, thickness), strict=True)
    )
    order = np.argsort(-strengths, kind="stable")
    points, scales = window.middles(blocks[order]), scales[order]
    kept = _thinned(points * grid.voxel, _APART * thickness * np.take(_SIGMAS, scales))
    kept &= boxes.contains(tile, points)
    return Centres(points[kept], np.take(EXAMPLE_SIZES, scales[kept]))


def _projected(looks: Looks, profile: Profile, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The image along the profile's direction, and its roughness. Wide blocks are read in parts."""
    (image, roughness), whole = np.empty((2, *window.shape), np.float32), boxes.whole(window.shape)
    side = max(window.shape)
    while side > 1 and np.prod(np.minimum(side, window.shape) * window.step) > _MOST_VOXELS:
        side = (side + 1) // 2
    for part in _cut(whole, np.full(len(whole), side)):
        wider = boxes.padded(part, 1, whole)  # roughness depends on the neighbours
        values = looks.on(Window(window.voxels(wider), window.step, window.voxel))
        values = values[:, *boxes.within(part, wider)]
        image[part] = np.einsum("c,c...->...", profile.direction.astype(np.float32), values)
        roughness[part] = values[-1]
    return image, roughness


def _blobs(
    image: np.ndarray, window: Window, thickness: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each scale: the blocks of its maxima, their strengths and the scale's index."""
    sigmas = [sigma * thickness / window.spacing for sigma in _SIGMAS]
    blurred = (ndi.gaussian_filter(image, sigma, truncate=3) for sigma in sigmas)
    for scale, (fine, coarse) in enumerate(pairwise(blurred)):
        response = fine - coarse
        size = 2 * np.maximum(sigmas[scale].round().astype(int), 1) + 1
        tops = (response == ndi.maximum_filter(response, size)) & (response > _FAINTEST)
        yield np.argwhere(tops), response[tops], np.full(np.count_nonzero(tops), scale)


def _thinned(places: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Which places lie beyond the radius of every earlier one that is kept."""
    kept = np.ones(len(places), bool)
    for index, near in enumerate(KDTree(places).query_ball_point(places, radii)):
        if kept[index]:
            kept[[other for other in near if other > index]] = False
    return kept
