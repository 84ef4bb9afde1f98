"""Where a layer's voxels lie in the world, units included."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ...core.errors import InputError
from ...editing.arrays import masks
from ...editing.arrays.tiles import TiledArray

# Units come first: napari goes on slicing with the old ones until another transform is set.
TRANSFORMS = ("units", "scale", "translate", "rotate", "shear", "affine")


def data_of(layer: Layer) -> Any:
    """An image's or a labels layer's array, at full resolution."""
    return layer.data[0] if layer.multiscale else layer.data


def shape_of(layer: Layer) -> tuple[int, ...]:
    """The shape at full resolution, without an axis of colours."""
    return tuple(int(n) for n in data_of(layer).shape[: layer.ndim])


def unit_factor(unit: Any, to: Any) -> float:
    """How many of `to` make one `unit`; 1 where they do not convert, as napari draws it."""
    if to is None or unit == to or unit.dimensionality != to.dimensionality:
        return 1.0
    return float((1.0 * unit).to(to).magnitude)


def matrix(layer: Layer, units: Sequence[Any] | None = None) -> np.ndarray:
    """The homogeneous matrix from data to world, in `units` or else the layer's own."""
    ndim = layer.ndim
    origin, *ends = (np.array(layer.data_to_world(point)) for point in np.eye(ndim + 1, ndim, -1))
    result = np.eye(ndim + 1)
    result[:ndim] = np.column_stack([*(end - origin for end in ends), origin])
    for back, (own, to) in enumerate(zip(layer.units[::-1], (units or ())[::-1], strict=False)):
        result[ndim - 1 - back] *= unit_factor(own, to)
    return result


def resized(homogeneous: np.ndarray, ndim: int) -> np.ndarray:
    """The matrix with leading axes dropped or added, since layers align on their last axes."""
    size = min(len(homogeneous), ndim + 1)
    result = np.eye(ndim + 1)
    result[-size:, -size:] = homogeneous[-size:, -size:]
    return result


def between(source: Layer, target: Layer) -> np.ndarray:
    """The matrix from the data coordinates of `source` to those of `target`, on target's axes."""
    return np.linalg.solve(matrix(target), resized(matrix(source, target.units), target.ndim))


def apply(homogeneous: np.ndarray, points: Any) -> np.ndarray:
    return np.asarray(points) @ homogeneous[:-1, :-1].T + homogeneous[:-1, -1]


def to_data(viewer: ViewerModel, layer: Layer, position: Any) -> np.ndarray:
    """A position in the viewer's world, in the layer's data coordinates."""
    world = np.asarray(position)[-layer.ndim :]
    return apply(np.linalg.inv(matrix(layer, viewer.dims.units)), world)


def shown_axes(viewer: ViewerModel, layer: Layer) -> tuple[int, ...]:
    """The layer's axes that the canvas shows."""
    return tuple(axis - viewer.dims.ndim + layer.ndim for axis in viewer.dims.displayed)


def position(viewer: ViewerModel, layer: Layer) -> np.ndarray:
    """The voxel at which the sliders stand."""
    point = to_data(viewer, layer, viewer.dims.point)
    return np.clip(np.round(point), 0, np.subtract(shape_of(layer), 1)).astype(int)


def same_grid(first: Layer, second: Layer) -> bool:
    return shape_of(first) == shape_of(second) and np.allclose(
        between(first, second), np.eye(first.ndim + 1), atol=1e-4
    )


def placement(
    layer: Layer, to_layer: np.ndarray | None = None, units: Sequence[Any] | None = None
) -> dict[str, Any]:
    """Keywords that put a new layer on the grid of `layer`.

    `to_layer` maps the new layer's data coordinates to those of `layer`, if they differ. Such a
    layer may have other `units`.
    """
    if to_layer is None:
        own = {name: getattr(layer, name) for name in (*TRANSFORMS, "axis_labels")}
        return own | {"affine": layer.affine.affine_matrix}
    names = {"axis_labels": layer.axis_labels[1 - len(to_layer) :]}
    return placement_at(matrix(layer, units), units or layer.units, to_layer) | names


def placement_at(world: np.ndarray, units: Sequence[Any], to_data: np.ndarray) -> dict[str, Any]:
    """A `placement` on a grid of which only the matrix from data to world is at hand."""
    world = resized(world, len(to_data) - 1) @ to_data
    scale, ndim = np.linalg.norm(world[:-1, :-1], axis=0), len(world) - 1
    plain = {"translate": np.zeros(ndim), "rotate": np.eye(ndim), "shear": np.eye(ndim)}
    return plain | {"scale": scale, "affine": world / np.append(scale, 1), "units": units[-ndim:]}


def stand_in(shape: Sequence[int], keywords: dict[str, Any]) -> Image:
    """A layer that takes no memory, for the sake of napari's own transforms."""
    data = np.broadcast_to(np.uint8(0), shape)
    return Image(data, rgb=False, contrast_limits=(0, 1), visible=False, **keywords)


def for_tools(viewer: ViewerModel, layer: Layer) -> dict[str, Any]:
    """A `placement` on `layer` in the viewer's units, by which napari sizes points and handles."""
    ndim, units = layer.ndim, viewer.dims.units
    if np.allclose(matrix(layer, units), matrix(layer)):
        return placement(layer)
    return placement(layer, np.eye(ndim + 1), units)


def place(layer: Layer, keywords: dict[str, Any]) -> None:
    """Move a layer that exists to a `placement`."""
    for name in TRANSFORMS:
        if name in keywords:
            setattr(layer, name, keywords[name])


def resampled(source: Layer, target: Layer) -> TiledArray:
    """The labels of `source` on the grid of `target`, each voxel from the nearest."""
    if source.ndim != target.ndim:
        raise InputError(
            f"'{source.name}' has {source.ndim} axes, but this image's labels need {target.ndim}"
        )
    to_source = None if same_grid(source, target) else between(target, source)
    return masks.regridded(data_of(source), shape_of(target), to_source)
