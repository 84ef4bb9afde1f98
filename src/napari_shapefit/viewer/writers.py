"""File > Save for Labels layers, with the geometry of their image."""

from typing import Any

import numpy as np
from napari.layers import Image

from .. import io
from ..editing.frames import Frame
from ..io.formats import Sparse
from . import geometry, grids
from .chunked import Chunked, occupied


def write_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """napari's hook, which is given a layer's data and attributes, but not the layer."""
    data = data[0] if meta.get("multiscale") else data
    # An array that takes no memory; as a layer, it has napari's own transforms.
    stand_in = Image(
        np.broadcast_to(np.uint8(0), data.shape),
        rgb=False,
        contrast_limits=(0, 1),
        visible=False,
        **{key: meta[key] for key in (*geometry.TRANSFORMS, "axis_labels", "metadata", "name")},
    )
    grid = grids.of_file(stand_in)
    if grid is None or not grid.unit:  # then the user may have set a scale
        grid = grids.of_layer(stand_in)
    kept = grids.real_axes(data.shape)
    parts = []
    if isinstance(data, Chunked):
        for box in occupied(data, Frame([None] * data.ndim)):
            index = tuple(side if axis in kept else 0 for axis, side in enumerate(box))
            parts.append((tuple(box[axis] for axis in kept), data[index]))
        data = Sparse(grid.full_shape, np.dtype(f"u{min(data.dtype.itemsize, 4)}"), parts)
    elif isinstance(data, np.ndarray):
        data = data.reshape(grid.full_shape)
        parts.append(((), data))
    present = {label for _, part in parts for label in np.unique(part[part != 0]).tolist()}
    io.write_labels(path, data, grid, _segments(present, meta))
    return [path]


def _segments(labels: set[int], meta: dict[str, Any]) -> dict[int, io.Segment]:
    """Each label's name, from a feature `name`, and the colour in which the layer shows it."""
    features, names = meta["features"], {}
    if "name" in features:
        names = dict(zip(features.get("index", features.index), features["name"], strict=True))
    colours = meta["colormap"].model_copy(update={"use_selection": False})
    return {
        label: io.Segment(
            str(names.get(label, f"Segment_{label}")),
            tuple(np.ravel(colours.map(label))[:3].tolist()),
        )
        for label in sorted(map(int, labels or names))
    }
