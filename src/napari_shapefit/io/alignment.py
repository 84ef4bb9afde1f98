"""Putting the voxels of a second file on the grid of the first."""

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from .geometry import ITK, Geometry
from .views import Planes, view

if TYPE_CHECKING:
    from .image import Image

_TOLERANCE = 0.25  # voxels by which any corner of two grids may differ


def regridded(data: Any, source: Geometry, target: Geometry, name: object) -> Any:
    """A mask or a channel on the grid `target`, which may be flipped, transposed or cropped."""
    if (source.ndim, target.ndim) == (2, 3) and source.sliced:  # a crop to one slice
        steps = target.in_unit(source.unit).affine[:3, :3]
        affine = source.affine.copy()
        affine[:3, 2] = steps[:, abs(affine[:3, 2] @ (steps / np.hypot.reduce(steps))).argmax()]
        data = np.expand_dims(data, int(source.frames is not None))
        source = replace(source, shape=(1, *source.shape), affine=affine)
    elif (source.ndim, target.ndim) == (3, 2) and source.shape[0] == 1:
        data, source = np.squeeze(data, int(source.frames is not None)), source.cut(0, 0)
    mapping = None
    if (source.ndim, source.frames) == (target.ndim, target.frames):
        mappings = (_mapping(*pair) for pair in product(_readings(source), _readings(target)))
        mapping = next((found for found in mappings if found is not None), None)
    if mapping is None:
        what = f"shape {source.full_shape}, not {target.full_shape}"
        if source.full_shape == target.full_shape:
            what = "another position, direction or spacing"
            what = what if source.frames == target.frames else "slices in place of frames"
        raise InputError(f"{name} is on another grid: it has {what}")
    if source.shape == target.shape and np.array_equal(mapping, np.eye(source.ndim + 1)):
        return data

    time = int(source.frames is not None)
    linear, offset = mapping[:-1, :-1], mapping[:-1, -1]
    order = abs(linear).argmax(0)  # the source's axis that each of the target's runs along
    taken, placed = [], []
    for axis, own in enumerate(order):
        indices = offset[own] + linear[own, axis] * np.arange(target.shape[axis])
        inside = np.flatnonzero((indices >= 0) & (indices < source.shape[own]))
        if not len(inside):
            raise InputError(f"{name} is on another grid: it lies outside the image")
        first, last = indices[inside[[0, -1]]].tolist()
        step = int(linear[own, axis])
        taken.append(slice(first, last + step if last + step >= 0 else None, step))
        placed.append(slice(inside[0], inside[-1] + 1))
    data = np.asarray(data)
    turned = view(data, [*range(time), *order + time, *range(time + source.ndim, data.ndim)])
    part = turned[(slice(None),) * time + tuple(taken)]
    if part.size < data.size and np.count_nonzero(part) != np.count_nonzero(data):
        raise InputError(f"{name} is on another grid: part of it lies outside the image")
    result = np.zeros(target.full_shape + data.shape[time + source.ndim :], data.dtype)
    result[(slice(None),) * time + tuple(placed)] = part
    return result


def resampled(image: Image, target: Geometry, name: object = "the image") -> Image:
    """`image` interpolated linearly on the grid `target`, and 0 where it has no voxels."""
    from scipy import ndimage as ndi

    source = image.geometry.in_unit(target.unit)
    if not (source.unit and target.unit) or source.patient != target.patient:
        raise InputError(f"{name} cannot be resampled: it and the image must say where they lie")
    if source.frames != target.frames:
        raise InputError(f"{name} cannot be resampled: it has another number of frames")
    order = [2, 1, 0, 3]
    matrix = np.linalg.solve(source.affine, target.affine)[np.ix_(order, order)]
    own, wanted = (1, *source.shape)[-3:], (1, *target.shape)[-3:]

    def along(values: np.ndarray, mode: str, degree: int) -> np.ndarray:
        return ndi.affine_transform(values, matrix, 0, wanted, np.float32, degree, mode)

    covered = along(np.ones(own, np.uint8), "grid-constant", 0)
    if not covered.any():
        raise InputError(f"{name} cannot be resampled: it lies outside the image")

    def volume(frame: int, channel: int) -> np.ndarray:
        values = np.asarray(image.channels_first(frame)[channel]).reshape(own)
        return (along(values, "nearest", 1) * covered).reshape(target.shape)

    shape = (target.frames or 1, len(image.channels) or 1, *target.shape)
    axes = [0] * bool(target.frames) + [*range(2, len(shape))] + [1] * bool(image.channels)
    data = view(Planes(shape, np.float32, 2, volume)[...], axes)
    return replace(image, data=data, geometry=target, coarser=())


def axes_like(source: Geometry, target: Geometry) -> str | None:
    """The `axes` that give a scan of the same place in other planes the planes of `target`."""
    if not (source.patient and target.patient and source.ndim == target.ndim == 3):
        return None
    source = source.in_unit(target.unit)
    cosines = abs((source.affine[:3, :3] / source.sizes).T @ (target.affine[:3, :3] / target.sizes))
    letters = "".join("xyz"[column] for column in cosines.argmax(1)[::-1])
    corners = target.to_voxels(source.to_world(np.array([(0, 0, 0), source.shape]) - 0.5))
    meet = (corners.max(0) > 0).all() and (corners.min(0) < target.shape).all()
    return letters if meet and letters != "zyx" and cosines.max(1).min() > 0.95 else None


def _readings(grid: Geometry) -> list[Geometry]:
    """The grid, and the forms in which other files of the same image may have it."""
    others = [grid.uncorrected, grid.unsheared if grid.sheared else None]
    others += [replace(grid, unit="mm")] if grid.header is ITK and grid.unit else []
    return [grid, *(replace(other, shape=grid.shape) for other in others if other)]


def _mapping(source: Geometry, target: Geometry) -> np.ndarray | None:
    """From the target's voxels to the source's, in array order, if it is one of whole numbers."""
    same = np.eye(source.ndim + 1, dtype=int) if source.shape == target.shape else None
    scans = source.patient and target.patient
    if _is_bare(source) or (_is_bare(target) and not scans and (source.unit or source.plane_unit)):
        return same
    own, other = (replace(grid, unit=grid.unit or grid.plane_unit) for grid in (source, target))
    own = own.in_unit(other.unit)
    if source.plane_unit or target.plane_unit:
        own = own.with_sizes((other.spacing[0], *own.spacing[1:]))

    ndim, kept = source.ndim, [*range(source.ndim)[::-1], 3]
    exact = np.linalg.solve(own.affine, other.affine)[np.ix_([2, 1, 0, 3], kept)]
    whole = np.rint(exact).astype(int)
    drift = abs(exact - whole)[:3] @ (*target.shape, 1)
    linear = abs(whole[3 - ndim : 3, :-1])
    turned = (linear.sum(0) == 1).all() and (linear.sum(1) == 1).all()
    located = same is None or source.located
    if located and drift.max() < _TOLERANCE and turned and not whole[: 3 - ndim].any():
        return whole[3 - ndim :]
    if _is_bare(target) and not scans and not np.allclose(source.spacing, 1):
        return same
    if source.located and source.patient == target.patient:
        return None
    # One of the two does not say where it lies in the other's world.
    sizes = abs(np.divide(own.spacing, other.spacing) - 1)
    close = (sizes * target.shape < _TOLERANCE) | (sizes < 1e-3)
    return same if close.all() else None


def _is_bare(grid: Geometry) -> bool:
    """Whether it has no more than programs write by default."""
    identity = np.array_equal(abs(grid.affine), np.eye(4))
    return identity and (grid.unit is None or grid.patient) and not grid.plane_unit
