"""The entries of File > Open Sample."""

from ...workflows import samples
from .readers import LayerData, layers_of, placement


def cell() -> list[LayerData]:
    return layers_of(samples.cell(), "cell")


def nuclei_3d() -> list[LayerData]:
    return layers_of(samples.nuclei_3d().image, "nuclei")


def crowded_nuclei() -> list[LayerData]:
    return layers_of(samples.crowded_nuclei().image, "crowded nuclei")


def tumour() -> list[LayerData]:
    return layers_of(samples.tumour().image, "head")


def moving_cells() -> list[LayerData]:
    return layers_of(samples.moving_cells().image, "moving cells")


def population() -> list[LayerData]:
    image, labels, _ = samples.mosaic()
    examples = labels, placement(image.geometry) | {"name": "examples"}, "labels"
    return [*layers_of(image, "population"), examples]
