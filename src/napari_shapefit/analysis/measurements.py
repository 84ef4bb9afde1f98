"""Size, position, shape and brightness of labelled objects, in physical units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from skimage.measure import mesh_surface_area

from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, merged
from ..core.segments import Segment, lineage
from ..core.volume import Volume, checked_spacing
from ..io.geometry import Geometry
from ..io.units import ratio
from . import convexity
from .meshing import Object, objects_in

type Row = dict[str, Any]

_STATISTICS: Row = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max, "sum": np.sum}


def measure(
    labels: Fit | ArrayLike,
    image: Any = None,
    *,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    channels: Sequence[str] = (),
    geometry: Geometry | None = None,
    segments: Mapping[int, Segment] | None = None,
) -> list[Row]:
    """Measure the size, position, shape and brightness of each object.

    Parameters
    ----------
    labels : Fit or array
        A fit or a mask, in 2D or 3D.
    image : array, optional
        Gives each channel's mean, standard deviation, range and sum, and is read only at objects.
        Voxels that are NaN or infinite are left out, and counted in `intensity_skipped`.
    spacing : float or sequence of float, optional
        The physical size of a voxel. By default the fit's, or 1.
    channel_axis : int, optional
        The axis of `image` that holds colours or modalities.
    channels : sequence of str, optional
        Names for the intensity columns.
    geometry : Geometry, optional
        Of the image's file, in place of `spacing`. Positions and directions are then in its world.
    segments : mapping of int to Segment, optional
        Names and parents by label. A parent is measured with the structures inside it.

    Returns
    -------
    list of dict
        One row per object by rising label, ready for `write_table` or `pandas.DataFrame`.
    """
    size = np.shape(labels)
    ndim = len(size)
    if ndim not in (2, 3):
        raise InputError(f"labels must be 2D or 3D, but have shape {size}; measure one frame")
    volume = None if image is None else Volume(image, channel_axis=channel_axis)
    for name, other in (("image", volume), ("geometry", geometry)):
        if other is not None and other.shape != size:
            raise InputError(f"the labels have shape {size}, but the {name} has {other.shape}")
    if geometry is None:
        spacing = getattr(labels, "spacing", None) if spacing is None else spacing
        steps, origin = np.diag(checked_spacing(spacing, ndim))[:, ::-1], np.zeros(ndim)
    else:
        geometry = geometry.known
        world = 3 if geometry.sliced else ndim
        steps, origin = geometry.affine[:world, :ndim].T[::-1], geometry.affine[:world, 3]
    unit = {} if geometry is None else {"unit": geometry.unit_name}
    segments = segments or {}
    nested = any(segment.parent for segment in segments.values())
    rows = []
    for obj in _with_children(list(objects_in(labels)), segments):
        segment = segments.get(obj.label, Segment(""))
        row: Row = {"label": obj.label, "name": segment.name}
        row |= ({"parent": segment.parent or ""} if nested else {}) | unit | _size(obj, steps)
        if geometry is not None and geometry.patient and geometry.unit and ndim == 3:
            row["volume_ml"] = row["volume"] * ratio(geometry.unit, "cm") ** 3
        row |= convexity.measured(obj.mask, steps, _slice_axis(geometry)) | _roundness(row)
        row |= _moments(obj, steps, origin)
        row |= _intensities(obj, volume, channels) if volume else {}
        weights = getattr(obj.model, "mode_weights", ())
        rows.append(row | {f"mode_{n}": float(weight) for n, weight in enumerate(weights, 1)})
    return rows


def when(frame: int, geometry: Geometry) -> Row:
    """The columns that say which frame a row is from; none for a still image."""
    if geometry.frames is None:
        return {}
    if len(geometry.times) == geometry.frames:
        return {"frame": frame, "seconds": geometry.times[frame]}
    return {"frame": frame} | ({"seconds": frame * geometry.interval} if geometry.interval else {})


def _with_children(objects: list[Object], segments: Mapping[int, Segment]) -> list[Object]:
    """Each object together with those that lie in it, unless it is in another label image."""
    families: dict[int, list[Object]] = {}
    for obj in objects:
        for label in lineage(obj.label, segments):
            families.setdefault(label, []).append(obj)
    result = []
    for obj in objects:
        if len(family := families[obj.label]) > 1:
            obj = Object(obj.label, *merged([Patch(it.box, it.mask) for it in family]), None)
        result.append(obj)
    return result


def _slice_axis(geometry: Geometry | None) -> int:
    """Across the slices as they were acquired: the coarsest axis, or else the most axial."""
    if geometry is None or geometry.ndim == 2 or not geometry.patient:
        return 0
    spacing = np.array(geometry.spacing)
    if spacing.max() > 1.1 * np.median(spacing):
        return int(spacing.argmax())
    return int((abs(geometry.affine[2, 2::-1]) / spacing).argmax())


def _roundness(size: Row) -> Row:
    """1 for a disc or a ball, and less the longer the border is for the object's size."""
    if "area" in size:
        return {"circularity": min(4 * np.pi * size["area"] / size["perimeter"] ** 2, 1.0)}
    return {"sphericity": min((36 * np.pi * size["volume"] ** 2) ** (1 / 3) / size["surface"], 1.0)}


def _size(obj: Object, steps: np.ndarray) -> Row:
    """`steps` has a row per array axis: how far one voxel along it goes in the world."""
    voxels = int(np.count_nonzero(obj.mask))
    size = voxels * float(np.sqrt(np.linalg.det(steps @ steps.T)))
    if obj.mask.ndim == 2:
        sides = np.concatenate([np.diff(line, axis=0) for line in obj.outlines()]) @ steps
        return {"voxels": voxels, "area": size, "perimeter": float(np.hypot.reduce(sides.T).sum())}
    vertices, faces = obj.mesh()
    area = float(mesh_surface_area(vertices @ steps, faces))
    return {"voxels": voxels, "volume": size, "surface": area}


def _moments(obj: Object, steps: np.ndarray, origin: np.ndarray) -> Row:
    """The centroid, and the axes of the ellipse or ellipsoid with the same second moments."""
    ndim = obj.mask.ndim
    points = np.array(np.nonzero(obj.mask), float)
    centre = (points.mean(1) + boxes.low(obj.box)) @ steps + origin
    spread = np.cov(points, bias=True) + np.eye(ndim) / 12  # a voxel is a box, not a point
    variances, directions = np.linalg.eigh(steps.T @ spread @ steps)
    row = {f"centroid_{axis}": at for axis, at in zip("xyz", centre.tolist(), strict=False)}
    for n in range(1, ndim + 1):
        row[f"axis_{n}"] = 2 * float(np.sqrt((ndim + 2) * variances[-n]))
    for n in range(1, ndim + 1):
        direction = directions[:, -n] * np.sign(max(directions[:, -n], key=abs)) + 0.0
        row |= {f"axis_{n}_{a}": part for a, part in zip("xyz", direction.tolist(), strict=False)}
    return row


def _intensities(obj: Object, volume: Volume, channels: Sequence[str]) -> Row:
    if len(set(channels)) != volume.channels:
        channels = [str(n + 1) for n in range(volume.channels)]
    row: Row = {}
    for name, channel in zip(channels, volume.read(obj.box), strict=True):
        values = channel[obj.mask].astype(float)
        finite = values[np.isfinite(values)]
        end = f"_{name}" if volume.channels > 1 else ""
        for key, statistic in _STATISTICS.items():
            row[f"intensity_{key}{end}"] = float(statistic(finite)) if finite.size else np.nan
        if finite.size < values.size:
            row[f"intensity_skipped{end}"] = values.size - finite.size
    return row
