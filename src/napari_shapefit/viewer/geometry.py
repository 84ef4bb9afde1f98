"""Where a layer's voxels lie in the world, units included."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

# Units come first: napari goes on slicing with the old ones until another transform is set.
TRANSFORMS = ("units", "scale", "translate", "rotate", "shear", "affine")


def data_of(layer: Layer) -> Any:
    """An image's or a labels layer's array, at full resolution."""
    return layer.data[0] if layer.multiscale else layer.data


def shape_of(layer: Layer) -> tuple[int, ...]:
    """The shape at full resolution, without an axis of colours."""
    return tuple(int(n) for n in data_of(layer).shape[: layer.ndim])


def _factor(unit: Any, to: Any) -> float:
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
        result[ndim - 1 - back] *= _factor(own, to)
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


def mind_units(viewer: ViewerModel, layer: Layer) -> None:
    """Make napari's own mouse tools land under the cursor on this layer.

    napari draws all layers in the smallest unit that any has, but `world_to_data`, which the
    tools call, takes the position to be in the layer's own unit.
    """
    dims = viewer.dims

    def world_to_data(position: Any) -> np.ndarray:
        own = np.array(position, float)
        pairs = zip(own, layer.units[::-1], (dims.units or ())[::-1], strict=False)
        for back, (_, unit, shown) in enumerate(pairs, 1):
            own[-back] /= _factor(unit, shown)
        return type(layer).world_to_data(layer, own)

    layer.world_to_data = world_to_data


def same_grid(first: Layer, second: Layer) -> bool:
    return shape_of(first) == shape_of(second) and np.allclose(
        between(first, second), np.eye(first.ndim + 1), atol=1e-4
    )


def spacing(layer: Layer, axes: Sequence[int]) -> tuple[tuple[float, ...], str]:
    """The size of a voxel along `axes`, all in one unit, and that unit's symbol."""
    unit = layer.units[axes[-1]]
    sizes = np.linalg.norm(matrix(layer, [unit] * layer.ndim)[:-1, list(axes)], axis=0)
    return tuple(sizes.tolist()), "px" if str(unit) == "pixel" else f"{unit:~P}"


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
    ndim = len(to_layer) - 1
    world = resized(matrix(layer, units), ndim) @ to_layer
    scale = np.linalg.norm(world[:-1, :-1], axis=0)
    return {
        "scale": scale,
        "affine": world / np.append(scale, 1),
        "units": (units or layer.units)[-ndim:],
        "axis_labels": layer.axis_labels[-ndim:],
    }


def for_tools(viewer: ViewerModel, layer: Layer) -> dict[str, Any]:
    """A `placement` on `layer` in the viewer's units, by which napari sizes points and handles."""
    ndim, units = layer.ndim, viewer.dims.units
    if np.allclose(matrix(layer, units), matrix(layer)):
        return placement(layer)
    plain = {"translate": np.zeros(ndim), "rotate": np.eye(ndim), "shear": np.eye(ndim)}
    return plain | placement(layer, np.eye(ndim + 1), units)


def place(layer: Layer, keywords: dict[str, Any]) -> None:
    """Move a layer that exists to a `placement`."""
    for name in TRANSFORMS:
        if name in keywords:
            setattr(layer, name, keywords[name])
