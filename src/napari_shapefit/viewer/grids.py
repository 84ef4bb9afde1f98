"""The file geometry behind a layer."""

from collections.abc import Sequence
from contextlib import suppress

import napari
import numpy as np
from napari.layers import Image, Layer

from .. import io
from ..errors import InputError
from ..io.geometry import length_unit
from . import geometry


def source(layer: Layer) -> io.Geometry | None:
    """The geometry of the file that a layer is from, or that the image under it is from."""
    viewer = napari.current_viewer()
    images = [other for other in viewer.layers if isinstance(other, Image)] if viewer else []
    for candidate in [layer, *reversed(images)]:
        if candidate is layer or geometry.same_grid(layer, candidate):
            found = _of_file(candidate)
            if found and found.full_shape == _squeezed(geometry.shape_of(layer), found):
                return found
    return None


def of_layer(layer: Layer, axes: Sequence[int] | None = None) -> io.Geometry:
    """A geometry from the layer's own transform. Space is `axes`, by default the last three."""
    shape = geometry.shape_of(layer)
    frames = None
    if axes is None:
        timed = layer.ndim > 3 or (layer.ndim == 3 and layer.axis_labels[0] in ("t", "time"))
        if layer.ndim > 4:
            raise InputError(f"'{layer.name}' has {layer.ndim} axes, and a file holds at most four")
        axes, frames = range(int(timed), layer.ndim), shape[0] if timed else None
    unit = layer.units[axes[-1]]
    matrix = geometry.matrix(layer, [unit] * layer.ndim)
    affine = np.eye(4)
    kept = [*range(len(axes)), 3]
    affine[np.ix_(kept, kept)] = matrix[np.ix_([*axes[::-1], -1], [*axes[::-1], -1])]
    return io.Geometry(tuple(shape[a] for a in axes), affine, length_unit(unit), frames=frames)


def _of_file(layer: Layer) -> io.Geometry | None:
    if isinstance(known := layer.metadata.get("geometry"), io.Geometry):
        return known
    if isinstance(layer, Image) and layer.source.path:  # opened by another reader
        with suppress(InputError):
            found = io.read_image(layer.source.path).geometry
            return found if found.unit else None
    return None


def _squeezed(shape: tuple[int, ...], like: io.Geometry) -> tuple[int, ...]:
    """`shape` without the axes of length 1 that stand for channels."""
    return shape if len(shape) == len(like.full_shape) else tuple(n for n in shape if n > 1)
