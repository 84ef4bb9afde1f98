"""File > Save for Labels layers, with the geometry of their image."""

from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels

from ...editing.arrays import sparse
from ...editing.results import write_mask
from ...editing.state import LabelMap
from ..layers import geometry, roles, structures
from ..layers.image import file_geometry, grid_of, protect_images
from ..workspace import all_links


def write_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """napari's hook, which is given a layer's data and attributes, but not the layer."""

    def colour(key: tuple[int, int]) -> tuple[float, ...]:
        return structures.colour_of(meta["colormap"], key[1])

    if viewer := napari.current_viewer():
        protect_images(viewer, Path(path))
    for link in all_links():
        if link.layer.metadata is meta["metadata"] and link.suitable:
            link.absorb()
            write_mask(path, link.grid, {link.map_id: link.state}, colour)
            return [path]
    labels = sparse.tiled(data[0] if meta.get("multiscale") else data)
    kept = (*geometry.TRANSFORMS, "axis_labels", "metadata", "features", "colormap")
    blank = np.broadcast_to(np.uint8(0), labels.shape)
    layer = Labels(blank, visible=False, **{key: meta[key] for key in kept})
    grid = grid_of(layer)
    for image in reversed(roles.choices(viewer, Image) if viewer else []):
        # The image may have an axis of channels that the labels lack.
        under = np.allclose(geometry.between(layer, image)[-3:, -3:], np.eye(3), atol=1e-4)
        if grid.of_file is None and under and (filed := file_geometry(image)):
            layer.metadata = {"geometry": filed}
            grid = grid_of(layer)
    write_mask(path, grid, {0: LabelMap.of(labels, structures.read(layer, labels))}, colour)
    return [path]
