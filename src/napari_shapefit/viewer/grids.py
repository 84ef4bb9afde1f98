"""The geometry, as files have it, of a layer."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import napari
import numpy as np
from napari.layers import Image, Layer

from .. import io
from ..core.errors import InputError
from ..editing.frames import Frame
from ..io.formats import READ, suffix
from ..io.units import length_unit
from . import geometry, roles


def real_axes(shape: Sequence[int]) -> list[int]:
    """The axes that a file keeps: the last two, and the others that are longer than 1."""
    return [axis for axis, size in enumerate(shape) if size > 1 or axis >= len(shape) - 2]


def of_file(layer: Layer) -> io.Geometry | None:
    """The geometry of the file that a layer is from, or that the image under it is from."""
    viewer = napari.current_viewer()
    shape = geometry.shape_of(layer)
    for other in [layer, *reversed(roles.choices(viewer, Image) if viewer else [])]:
        found = other.metadata.get("geometry")
        if other is not layer and not _aligned(layer, other):
            continue
        path = other.source.path if isinstance(other, Image) else None
        if found is None and path and READ.get(suffix(path)) != "picture":
            with suppress(InputError, OSError):  # another reader has opened it
                found = _read(path, Path(path).stat().st_mtime_ns)
        if isinstance(found, io.Geometry) and found.full_shape == tuple(
            shape[axis] for axis in real_axes(shape)
        ):
            return found
    return None


def of_layer(layer: Layer, axes: Sequence[int] | None = None) -> io.Geometry:
    """A geometry from the layer's own transform. Space is `axes`, by default the last three."""
    shape, frames = geometry.shape_of(layer), None
    if axes is None:
        axes = real_axes(shape)
        if len(axes) > 4:
            raise InputError(f"'{layer.name}' has {len(axes)} axes, and a file holds at most four")
        if len(axes) == 4 or (len(axes) == 3 and layer.axis_labels[axes[0]] in ("t", "time")):
            axes, frames = axes[1:], shape[axes[0]]
    unit = layer.units[axes[-1]]
    own, kept = [*axes[::-1], -1], [*range(len(axes)), 3]
    affine = np.eye(4)
    affine[np.ix_(kept, kept)] = geometry.matrix(layer, [unit] * layer.ndim)[np.ix_(own, own)]
    return io.Geometry(tuple(shape[a] for a in axes), affine, length_unit(unit), frames=frames)


def of_space(layer: Layer, axes: Sequence[int]) -> io.Geometry:
    """For measuring along `axes`: the file's geometry, unless the user has set another scale."""
    own, filed = of_layer(layer, axes), of_file(layer)
    if filed is None or filed.shape != own.shape:
        return own
    unchanged = own.unit == filed.unit and np.allclose(own.spacing, filed.spacing)
    return filed if unchanged or (own.unit is None and set(own.spacing) == {1}) else own


def of_frame(space: io.Geometry, axes: Sequence[int], frame: Frame) -> io.Geometry:
    """`space` along `axes`, or the slice of it that `frame` is."""
    for n, axis in enumerate(axes):
        if (index := frame[axis]) is not None:
            return space.cut(n, index)
    return space


def _aligned(layer: Layer, image: Image) -> bool:
    """Whether the planes coincide; the image may have an axis of channels that `layer` lacks."""
    plane = geometry.between(layer, image)[-3:, -3:]
    return geometry.shape_of(layer)[-2:] == geometry.shape_of(image)[-2:] and np.allclose(
        plane, np.eye(3), atol=1e-4
    )


@lru_cache(maxsize=16)
def _read(path: str, changed: int) -> io.Geometry:
    return io.read_image(path).geometry
