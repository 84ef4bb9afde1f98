"""The helper layers that the plugin adds, told apart from the user's own."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from .. import patches

SEEDS = "Seeds"
PLACEMENT = "Template"
POLYTOPES = "Polytopes"
PINNED = "Pinned"
UNCERTAINTY = "Where to check"
PLACE = "Check here"
OF_LABELS = (PLACEMENT, POLYTOPES, PINNED, UNCERTAINTY, PLACE)  # they go with the labels

# Keys in the metadata of the user's own layers.
TO_CORRECT = "to_correct"  # a mask that is opened together with its image
BATCH_MASK = "batch_mask"  # the file of a batch that a corrected mask should replace
STAND_IN = "stand_in"  # the sample that fills a window opened without an image


def role(layer: Layer) -> str | None:
    """What a helper layer is for; None for any other layer."""
    name, owner = layer.metadata.get("shapefit", (None, None))
    return name if owner == id(layer) else None  # a duplicate has the metadata too


def find(viewer: ViewerModel, name: str) -> Any:
    """The helper layer with the role `name`, or None."""
    return next((layer for layer in viewer.layers if role(layer) == name), None)


def add(viewer: ViewerModel, name: str, layer: Layer) -> Any:
    """Add a helper layer in place of any with the same role, and leave the selection alone."""
    remove(viewer, name)
    layer.name, layer.metadata["shapefit"] = name, (name, id(layer))
    patches.convert_units(viewer, layer)
    patches.insert_quickly(viewer, layer)
    return layer


def hand_to(viewer: ViewerModel, layer: Layer, mode: str) -> None:
    """Give the mouse to a layer."""
    viewer.layers.selection.active, layer.mode = layer, mode
    if not layer.visible:  # setting it draws the layer anew
        layer.visible, layer.mode = True, mode


def remove(viewer: ViewerModel, *names: str) -> None:
    for layer in [layer for layer in viewer.layers if role(layer) in names]:
        viewer.layers.remove(layer)


def choices(viewer: ViewerModel, kind: type[Layer]) -> list[Any]:
    """The user's own layers of one kind, from the bottom up."""
    return [layer for layer in viewer.layers if isinstance(layer, kind) and role(layer) is None]
