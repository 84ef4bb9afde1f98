"""The entries of File > Open Sample."""

import numpy as np

from ... import io
from ...workflows import samples
from .readers import LayerData, layers_of, placement


def cell() -> list[LayerData]:
    return layers_of(samples.cell(), "cell")


def nuclei_3d() -> list[LayerData]:
    return layers_of(samples.nuclei_3d().image, "nuclei")


def tumour() -> list[LayerData]:
    return layers_of(samples.tumour().image, "head")


def moving_cells() -> list[LayerData]:
    return layers_of(samples.moving_cells().image, "moving cells")


def population() -> list[LayerData]:
    """Sixteen organs in one picture: twelve are labelled to learn from, and four are left."""
    cases = samples.population(16)

    def mosaic(tiles: list[np.ndarray]) -> np.ndarray:
        return np.block([tiles[start : start + 4] for start in range(0, 16, 4)])

    pixels = mosaic([case.image.data for case in cases])
    labels = mosaic([case.labels * (n if n <= 12 else 0) for n, case in enumerate(cases, 1)])
    geometry = io.Geometry.regular(pixels.shape, cases[0].image.spacing, unit="mm")
    examples = labels, placement(geometry) | {"name": "examples"}, "labels"
    return [*layers_of(io.Image(pixels, geometry), "population"), examples]
