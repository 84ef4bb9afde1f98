"""File > Save for Labels layers, with the geometry of their image."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from .. import io
from . import geometry, grids


def write_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """napari's hook, which is given a layer's data and attributes, but not the layer."""
    data = data[0] if meta.get("multiscale") else data
    stand_in = Image(
        np.broadcast_to(np.uint8(0), data.shape),
        rgb=False,
        contrast_limits=(0, 1),
        visible=False,
        **{key: meta[key] for key in (*geometry.TRANSFORMS, "axis_labels", "metadata", "name")},
    )
    grid = grid_of(stand_in)
    if tuple(data.shape) != grid.full_shape:
        data = np.reshape(data, grid.full_shape)
    io.write_labels(path, data, grid, _segments(data, meta))
    return [path]


def save(layer: Labels, path: str) -> None:
    write_labels(path, *layer.as_layer_data_tuple()[:2])


def grid_of(layer: Layer) -> io.Geometry:
    """The geometry of the layer's file, unless the user has calibrated what had no voxel size."""
    known = grids.source(layer)
    return known if known and (known.unit or known.patient) else grids.of_layer(layer)


def _segments(data: Any, meta: dict[str, Any]) -> dict[int, io.Segment]:
    """Each label's name, from a feature `name`, and the colour in which the layer shows it."""
    features = meta["features"]
    names = {}
    if "name" in features:
        names = dict(zip(features.get("index", features.index), features["name"], strict=True))
    labels = np.unique(data[data != 0]).tolist() if isinstance(data, np.ndarray) else list(names)
    colours = meta["colormap"].model_copy(update={"use_selection": False})
    return {
        int(label): io.Segment(
            str(names.get(label, f"Segment_{int(label)}")),
            tuple(np.ravel(colours.map(int(label)))[:3].tolist()),
        )
        for label in labels
    }
