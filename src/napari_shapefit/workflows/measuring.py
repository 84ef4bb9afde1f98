"""A mask's file together with its image, to be measured."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from .. import io
from ..core.errors import InputError
from ..io.formats import suffix
from ..io.views import view
from . import pipeline


def load(
    mask: Path, paths: Sequence[Path], axes: str | None, spacing: str | None, resample: bool
) -> tuple[list[io.Image], io.Image]:
    """A mask's layers and their image, with any sizes and axes with which the mask was made."""
    if not paths:
        layers = io.read_layers(mask)
        grid = layers[0].geometry
        if axes is not None:
            grid = io.read_image(mask, axes=axes).geometry
            if grid.full_shape != layers[0].geometry.full_shape:
                raise InputError(f"{mask} has no channels, so its axes cannot be {axes!r}")
        grid = grid if spacing is None else grid.with_spacing(spacing)
        return [replace(layer, geometry=grid) for layer in layers], io.Image(None, grid)
    image = pipeline.load(paths, axes, spacing, resample)
    if suffix(mask):
        layers = io.read_layers(mask)
        own = layers[0].geometry
        if axes is None and layers[0].segments is not None and len(paths) == 1:
            image = _with_axes_of(image, own)
        layers = [layer.on(image.geometry, mask) for layer in layers]
        corrected = own.uncorrected or (own.unit and not image.geometry.unit)
        if spacing is None and corrected and own.shape == image.geometry.shape:
            image = replace(image, geometry=own)
    else:
        layers = io.read_layers(mask, on=image.geometry)
    return layers, image


def _with_axes_of(image: io.Image, mask: io.Geometry) -> io.Image:
    """`image` with frames for slices, or channels for either, if only that gives it the mask's."""
    grid, shape = image.geometry, tuple(image.data.shape)
    if (grid.ndim, grid.frames) == (mask.ndim, mask.frames) or grid.shape[-2:] != mask.shape[-2:]:
        return image
    space = range(len(grid.full_shape) - 2, len(grid.full_shape))
    others = [axis for axis in range(len(shape)) if axis not in space]
    for order in permutations(others):
        lead, rest = order[: len(mask.full_shape) - 2], order[len(mask.full_shape) - 2 :]
        if len(rest) < 2 and tuple(shape[axis] for axis in lead) == mask.full_shape[:-2]:
            if grid.patient and grid.shape != mask.shape:
                break
            names = tuple(f"channel {n + 1}" for axis in rest for n in range(shape[axis]))
            geometry = replace(grid, shape=mask.shape, frames=mask.frames, interval=mask.interval)
            if mask.ndim == 2 and grid.plane_unit:
                geometry = replace(geometry, unit=grid.plane_unit, plane_unit=None)
            elif mask.ndim > grid.ndim:
                geometry = replace(geometry, unit=None, plane_unit=grid.unit)
            return io.Image(view(image.data, [*lead, *space, *rest]), geometry, names)
    return image
