"""Images to try the product on. None needs a network, and all but `cell` are generated."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.atomic import atomic
from ..io import Geometry, Image, nifti, write_labels, write_table


class Sample(NamedTuple):
    """A generated image, the labels that it was drawn from, and a voxel deep in each object."""

    image: Image
    labels: np.ndarray
    seeds: np.ndarray


def cell() -> Image:
    """A cell floating in saline: a quantitative phase image by Müller et al. (2018), CC0."""
    from skimage import data

    pixels = data.cell()
    return Image(pixels, Geometry.regular(pixels.shape, 0.107, unit="µm"))


def nuclei_3d() -> Sample:
    """A confocal stack of seven nuclei of uneven brightness, some of which touch."""
    rng = np.random.default_rng(1)
    grid = Geometry.regular((40, 160, 160), (0.6, 0.3, 0.3), unit="µm")
    places = [(24, 24), (11, 10), (10, 27), (14.5, 36.5), (36, 37), (38, 22), (29, 9)]
    centres = np.insert(places, 0, 12, axis=1)
    depths = np.array([_blob(grid, centre, rng.uniform(4.6, 6.6, 3), rng) for centre in centres])
    labels = np.where(depths.max(0) > 0, depths.argmax(0) + 1, 0).astype(np.uint8)
    brightness = np.append(0.1, rng.uniform(0.5, 0.9, len(centres)))[labels]
    brightness *= 1 + 0.12 * _texture(grid, 0.6, rng)
    photons = rng.poisson(120 * ndi.gaussian_filter(brightness.clip(0), 0.9)).astype(np.uint16)
    return Sample(Image(photons, grid), labels, np.rint(centres / grid.spacing))


def crowded_nuclei(side: int = 512, seed: int = 0) -> Sample:
    """A field of nuclei of uneven brightness, many of which touch, among small bright specks."""
    from scipy.stats import qmc

    rng = np.random.default_rng(seed)
    grid = Geometry.regular((side, side), 0.5, unit="µm")
    places = qmc.PoissonDisk(2, radius=19 / side, seed=rng).fill_space() * side
    places = places[rng.random(len(places)) < 0.68]
    depths, labels = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.uint32)
    for label, place in enumerate(places, 1):
        box = boxes.padded(boxes.around(place[None].astype(int)), 15, boxes.whole(grid.shape))
        part = Geometry.regular(boxes.shape(box), 1.0)
        depth = _blob(part, place - boxes.low(box), rng.uniform(8, 11.5, 2), rng)
        labels[box][depth > depths[box]] = label
        depths[box] = np.maximum(depths[box], depth)
    brightness = np.append(0, rng.uniform(0.4, 0.9, len(places)))[labels]
    brightness *= (0.55 + 0.45 * np.tanh(5 * depths)) * (1 + 0.12 * _texture(grid, 0.7, rng))
    specks = (_texture(grid, 0.9, rng) > 2.9) & (labels == 0)
    light = 0.1 + 0.015 * _texture(grid, 15, rng) + brightness + 0.8 * specks
    photons = rng.poisson(120 * ndi.gaussian_filter(light.clip(0), 0.9)).astype(np.uint16)
    return Sample(Image(photons, grid), labels, places.astype(int))


def tumour(seed: int = 0) -> Sample:
    """An MR-like head with a bright, lobed lesion; each `seed` gives another patient."""
    rng = np.random.default_rng(seed)
    grid = Geometry.regular((60, 160, 136), (2.4, 1.2, 1.2), unit="mm", patient=True)
    middle = np.multiply(grid.shape, grid.spacing) / 2
    head = _blob(grid, middle, (66, 88, 72), rng, 0.01)
    folds = _texture(grid, 3, rng)
    grey = head < 0.3 + 0.08 * folds
    tissue = np.select([head < 0, head < 0.05, head < 0.11, grey], [0, 0.5, 0.08, 0.46], 0.37)
    for side in (-8, 8):
        tissue[_blob(grid, np.add(middle, (0, 0, side)), (12, 26, 5), rng) > 0] = 0.12
    centre = np.add(middle, (0, rng.uniform(-22, 22), int(rng.choice([-32, 32]))))
    lesion = _blob(grid, centre, rng.uniform(15, 21, 3), rng, 0.2) > 0
    tissue[lesion] = (0.78 + 0.04 * folds)[lesion]
    signal = ndi.gaussian_filter(tissue, (0.4, 0.9, 0.9)) + rng.normal(0, 0.03, grid.shape)
    image = Image((1000 * abs(signal)).astype(np.int16), grid)
    return Sample(image, lesion.astype(np.uint8), np.rint([centre / grid.spacing]))


def moving_cells() -> Sample:
    """Twelve frames of three drifting cells, of which the third fades out. Seeds are (t, y, x)."""
    rng = np.random.default_rng(2)
    grid = Geometry.regular((160, 200), 0.5, unit="µm", frames=12, interval=60.0)
    starts = np.array([(22, 20), (58, 35), (30, 76)])
    speeds = np.array([(0.6, 1.8), (0, 2), (0, 0)])
    labels = np.zeros(grid.full_shape, np.uint8)
    for frame in range(12):
        for n, centre in enumerate((starts + frame * speeds)[: 3 if frame < 8 else 2], 1):
            radii = 10 + np.array([1.5, -1.5]) * np.sin(frame / 2 + n)
            labels[frame][_blob(grid, centre, radii, np.random.default_rng(n)) > 0] = n
    brightness = ndi.gaussian_filter(np.where(labels, 90.0, 20.0), (0, 1, 1))
    seeds = np.insert(starts / grid.spacing, 0, 0, axis=1)
    return Sample(Image(rng.poisson(brightness).astype(np.uint8), grid), labels, seeds)


def population(count: int = 16, seed: int = 0) -> list[Sample]:
    """2D images of a bean-shaped organ that varies in pose, bend and taper.

    A neighbour that looks the same touches it, so only knowledge of the shape can part the two.
    """
    return [_bean(np.random.default_rng([seed, n])) for n in range(count)]


def mosaic() -> Sample:
    """Sixteen of `population` in one picture: twelve are labelled, and four are left to outline."""
    cases = population(16)

    def joined(tiles: list[np.ndarray]) -> np.ndarray:
        return np.block([tiles[start : start + 4] for start in range(0, 16, 4)])

    pixels = joined([case.image.data for case in cases])
    labels = joined([case.labels * (n if n <= 12 else 0) for n, case in enumerate(cases, 1)])
    geometry = Geometry.regular(pixels.shape, cases[0].image.spacing, unit="mm")
    return Sample(Image(pixels, geometry), labels, np.empty((0, 2)))


def write_study(folder: Path, cases: Sequence[Sample]) -> None:
    """Write samples into `folder` as images/NAME.nii.gz, masks/NAME.nii.gz and seeds/NAME.csv."""
    for part in ("images", "masks", "seeds"):
        (folder / part).mkdir(parents=True)
    for number, (image, labels, seeds) in enumerate(cases, 1):
        name = f"case{number:0{max(2, len(str(len(cases))))}}"
        with atomic(folder / f"images/{name}.nii.gz") as draft:
            nifti.save(draft, nifti.nifti_of(image.data, image.geometry))
        write_labels(folder / f"masks/{name}.nii.gz", labels, image.geometry)
        rows = [{f"axis-{n}": at for n, at in enumerate(point)} for point in seeds.tolist()]
        write_table(folder / f"seeds/{name}.csv", rows)


def _bean(rng: np.random.Generator) -> Sample:
    grid = Geometry.regular((112, 112), 1.0, unit="mm")
    centre, angle, size = rng.uniform(52, 60, 2), rng.uniform(0, 2 * np.pi), rng.uniform(27, 33)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    along, across = np.tensordot(turn, (np.indices(grid.shape).T - centre).T, 1) / size
    radius, taper = 1 / rng.uniform(0.6, 1.3), rng.uniform(0, 0.12)
    # Coordinates along and across an arc of that radius through the centre.
    along, across = radius * np.arctan2(along, across + radius), np.hypot(along, across + radius)
    across -= radius
    organ = abs(along) ** 2.6 + (across / (0.46 + taper * along).clip(0.1)) ** 2 < 1
    neighbour = np.hypot(along - rng.uniform(-0.5, 0.5), (across - 0.7) / 1.4) < 0.25
    tissue = np.where(organ | neighbour, 150, 85) + 7 * _texture(grid, 4, rng)
    noisy = ndi.gaussian_filter(tissue, 1) + rng.normal(0, 9, grid.shape)
    image = Image(noisy.clip(0, 255).astype(np.uint8), grid)
    return Sample(image, organ.astype(np.uint8), np.rint([centre]))


def _blob(
    grid: Geometry,
    centre: np.ndarray,
    radii: Sequence[float] | np.ndarray,
    rng: np.random.Generator,
    roughness: float = 0.05,
) -> np.ndarray:
    """1 at the centre of a lumpy ellipsoid and 0 on its surface; arguments are physical."""
    axes = zip(np.indices(grid.shape, sparse=True), grid.spacing, centre, radii, strict=True)
    offsets = [((i * step - at) / radius).astype(np.float32) for i, step, at, radius in axes]
    depth = 1 - np.sqrt(sum(offset**2 for offset in offsets))
    for *wave, phase in rng.normal(0, 2.5, (4, grid.ndim + 1)).tolist():
        travel = sum(k * offset for k, offset in zip(wave, offsets, strict=True))
        depth += roughness / 2 * np.sin(travel + 3 * phase)
    return depth


def _texture(grid: Geometry, grain: float, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(grid.shape, np.float32)
    smooth = ndi.gaussian_filter(noise, np.divide(grain, grid.spacing), mode="wrap")
    return smooth / smooth.std()
