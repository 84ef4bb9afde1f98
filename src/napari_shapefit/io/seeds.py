"""Seeds from napari's Points CSV, Fiji's point tables and 3D Slicer's markups."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.seeds import MAX_LABEL
from .geometry import ITK, STAGE, Geometry
from .tables import TextTable, read_table, read_text
from .units import length_unit, ratio

SUFFIXES = (".mrk.json", ".json", ".fcsv", ".csv", ".tsv", ".txt")
_PIXELS = ("px", "pixel", "pixels", "voxel", "voxels")
_FIJI_SUMMARY = ("Mean", "SD", "Min", "Max")  # the rows that Summarize adds
_TO_LPS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}


def read_seeds(
    path: str | os.PathLike[str], geometry: Geometry | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Read seeds from napari's Points CSV, a Fiji table or 3D Slicer's markups.

    Parameters
    ----------
    path : path
        The file.
    geometry : Geometry, optional
        The grid of the image that they mark. Voxel sizes that were corrected do not move them.

    Returns
    -------
    points : (n, ndim) array
        Voxel coordinates in array order, after the frame if `geometry` has a time axis. With no
        `geometry` they are the file's own numbers in that order, and Slicer's are in LPS.
    labels : (n,) array
        From a `label` column, Fiji's counter or type, or the name of a Slicer point; otherwise 1.

    Raises
    ------
    InputError
        If the file holds no seeds, or one lies outside the image.
    """
    path = Path(path)
    if is_markups(path):
        world, labels = _json(path) if path.suffix.lower() == ".json" else _fcsv(path)
        points = world[:, ::-1] if geometry is None else _from_slicer(world, geometry)
    else:
        table = read_table(path, _is_header, "the columns axis-0, axis-1 (napari) or X, Y (Fiji)")
        table = _without_summary(table)
        points = _napari(table) if "axis0" in table.columns else _fiji(table, geometry)
        labels = _labels(table)
    if not len(points):
        raise InputError(f"{path} holds no seeds")
    return points if geometry is None else _on_grid(points, geometry, path), labels


def is_markups(path: Path) -> bool:
    """Whether the file is Slicer's, and so in a scanner's coordinates."""
    return path.suffix.lower() in (".json", ".fcsv")


def _without_summary(table: TextTable) -> TextTable:
    last = list(table.rows)[-4:]
    if len(last) == 4 and all(
        it in table.rows[n][:2] for it, n in zip(_FIJI_SUMMARY, last, strict=True)
    ):
        return replace(table, rows=dict(list(table.rows.items())[:-4]))
    for line in last[-1:]:
        if {"total", "sum", "mean", "average"} & {text.lower() for text in table.rows[line]}:
            raise InputError(f"{table.path}, line {line}: this sums up the rows, so delete it")
    return table


def _from_slicer(world: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Slicer converts NIfTI's units to mm, but takes those of other formats for mm as they are."""
    filed = geometry.uncorrected or geometry
    readings = [filed.in_unit("mm").to_voxels(world)]
    if not filed.patient or filed.header is ITK:
        readings.append(filed.to_voxels(world))
    shape = (1, *geometry.shape)[-3:]
    return next((points for points in readings if _inside(points, shape).all()), readings[0])


def _on_grid(points: np.ndarray, geometry: Geometry, path: Path) -> np.ndarray:
    shape = geometry.full_shape
    for column in reversed(range(points.shape[1] - 2)):
        if points.shape[1] > len(shape) and (abs(points[:, column]) <= 0.5).all():
            points = np.delete(points, column, axis=1)  # an only slice, or an axis of channels
    if points.shape[1] == geometry.ndim < len(shape):
        points = np.insert(points, 0, 0, axis=1)  # the first frame
    if points.shape[1] != len(shape):
        raise InputError(
            f"the seeds in {path} have {points.shape[1]} coordinates, but the image has shape "
            f"{shape} without its channels"
        )
    if len(outside := np.flatnonzero(~_inside(points, shape))):
        raise InputError(
            f"seed {outside[0] + 1} in {path} lies outside the image: it is at voxel "
            f"{points[outside[0]].round(1).tolist()}, and the image has shape {shape}"
        )
    return points


def _inside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return boxes.contains(boxes.whole(shape), points + 0.5)


def _coordinate(columns: Collection[str], axis: str) -> str | None:
    """The column such as 'x', 'x (px)' or 'x (µm)'."""
    named = (c for c in columns if c[:1] == axis)
    return next((c for c in named if c[1:] in ("", *_PIXELS) or _unit(c)), None)


def _unit(column: str) -> str | None:
    return length_unit(column[1:]) if len(column) > 2 else None  # XM is Fiji's centre of mass


def _is_header(columns: Collection[str]) -> bool:
    return {"axis0", "axis1"} <= set(columns) or all(_coordinate(columns, a) for a in "xy")


def _napari(table: TextTable) -> np.ndarray:
    if "shapetype" in table.columns:
        raise InputError(f"{table.path} holds a Shapes layer, not points")
    axes = sorted({c for c in table.columns if re.fullmatch(r"axis\d", c)})
    return np.transpose([table.numbers(axis) for axis in axes])


def _fiji(table: TextTable, geometry: Geometry | None) -> np.ndarray:
    names = [name for axis in "zyx" if (name := _coordinate(table.columns, axis))]
    # The Cell Counter's Slice counts channels and frames too.
    counted = ("zpos", "tpos") if "zpos" in table.columns else ("slice", "frame")
    if counted[0] in table.columns:
        names = names[-2:]
    elif geometry and len(geometry.full_shape) == 4 and len(names) == 2:
        raise InputError(f"{table.path} has no column Slice or Z, but the image has slices")
    points = np.transpose([table.numbers(name) for name in names])
    if all(units := [_unit(name) for name in names]):
        points = points * [ratio(unit, units[-1]) for unit in units]
    if geometry is not None and len(points) and len(names) <= geometry.ndim:
        points = _in_voxels(points, names[-1], table, geometry)
    for column in counted:
        if column in table.columns:
            points = np.insert(points, 0, np.subtract(table.numbers(column), 1), axis=1)
    if geometry and geometry.ndim == 3 and counted[0] in table.columns:
        # Fiji counts the stored slices, between which an uneven DICOM series has gained others.
        stored = getattr((geometry.uncorrected or geometry).header, "slices", ())
        if 1 < len(stored) != geometry.shape[0]:
            points[:, -3] = np.interp(points[:, -3], range(len(stored)), stored, -1, np.inf)
    return points


def _in_voxels(points: np.ndarray, column: str, table: TextTable, geometry: Geometry) -> np.ndarray:
    """Fiji writes pixels or, for a calibrated image, lengths, and does not say which."""
    count, named, filed = points.shape[1], _unit(column), geometry.uncorrected or geometry
    if column[1:] in _PIXELS or (not named and {"type", "slice", "value"} <= set(table.columns)):
        return points
    if filed.unit or filed.plane_unit or not named:
        geometry = filed
    unit = geometry.unit or (geometry.plane_unit if count == 2 else None)
    if named and not unit:
        raise InputError(
            f"the seeds in {table.path} are in {named}, but the image has no voxel size"
        )
    origin = 0 if geometry.patient or geometry.header is STAGE else geometry.affine[:count, 3][::-1]
    scaled = (points * ratio(named, unit) - origin) / geometry.spacing[-count:]
    if named:
        return scaled
    if abs(scaled - points).max() < 0.5:
        return points
    as_pixels, as_lengths = (_inside(p, geometry.shape[-count:]).all() for p in (points, scaled))
    if not (as_pixels and as_lengths):
        return scaled if as_lengths else points
    if not (points % 1).any():
        if abs(scaled - scaled.round()).max() > 0.05:
            return points  # lengths would not all be whole numbers
    elif not table.columns[0] or "slice" in table.columns:
        return scaled  # Fiji's own table, which follows the calibration
    raise InputError(
        f"X and Y in {table.path} could be pixels or lengths: name the columns 'X (px)' and "
        f"'Y (px)', or 'X ({unit or 'mm'})' and 'Y ({unit or 'mm'})'"
    )


def _labels(table: TextTable) -> np.ndarray:
    names = [c for c in ("label", "labels") if c in table.columns]
    if names and "axis0" not in table.columns:
        # Fiji's own Label column holds the image's title, then ':' and the place in the stack.
        titles = {text.partition(":")[0] for text in table.texts(names[0]).values()}
        if len(titles) == 1 and re.search(r"[^\d\s.,+-]", titles.pop()):
            names = []
    if names:
        values = np.array(table.numbers(names[0]))
    elif "counter" in table.columns:
        values = np.add(table.numbers("counter"), 1)
    elif {"type", "slice", "value"} <= set(table.columns):  # the Cell Counter's
        values = np.array(table.numbers("type"))
    else:
        values = np.ones(len(table.rows))
    for line, value in zip(table.rows, values.tolist(), strict=True):
        if value % 1 or not 0 <= value <= MAX_LABEL:
            raise InputError(
                f"{table.path}, line {line}: a label is a whole number from 0 up, not {value:g}"
            )
    return values.astype(np.int64)


def _named_labels(names: Collection[str]) -> np.ndarray:
    """Slicer's points have names: '2' is label 2, 'background-1' is 0, and any other is 1."""
    return np.array(
        [
            int(name) if re.fullmatch(r"\d{1,9}", name) else not name.startswith("background")
            for name in (name.strip().lower() for name in names)
        ],
        np.int64,
    )


def _in_lps(points: object, system: str, path: Path) -> np.ndarray:
    signs = _TO_LPS.get(system.strip().upper())
    if signs is None:
        raise InputError(f"{path}: the coordinate system must be RAS or LPS, not {system!r}")
    world = np.array(points, float).reshape(-1, 3) * signs
    if not np.isfinite(world).all():
        raise InputError(f"{path}: the position {points} is not three numbers")
    return world


def _fcsv(path: Path) -> tuple[np.ndarray, np.ndarray]:
    # A return before a comma is the end of a description that was pasted in.
    text = re.sub(r"\r\n?", "\n", read_text(path, newline="").replace("\r,", ","))
    system = re.search(r"CoordinateSystem\s*=\s*(\w*)", text, re.IGNORECASE)
    if system is None:
        raise InputError(f"{path} lacks the line '# CoordinateSystem = LPS' (or RAS)")
    text = re.sub(r"#\s*columns\s*=", "", text, flags=re.IGNORECASE)
    # Slicer 5 writes two more values than it names.
    text = re.sub(r"(?i)(.)associatedNodeID", r"\g<0>\1status\1automatic", text, count=1)
    table = read_table(path, lambda c: {"x", "y", "z"} <= set(c), "the columns x, y, z", text)
    points = np.transpose([table.numbers(axis) for axis in "xyz"])
    names = table.texts("label").values() if "label" in table.columns else [""] * len(points)
    return _in_lps(points, system[1], path), _named_labels(names)


def _json(path: Path) -> tuple[np.ndarray, np.ndarray]:
    text = read_text(path)
    try:
        placed = [
            (point, markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm"))
            for markup in json.loads(text)["markups"]
            for point in markup.get("controlPoints", [])
            if point.get("positionStatus") not in ("undefined", "missing", "preview")
        ]
        points = [
            _in_lps(point["position"], system, path) * ratio(length_unit(np.ravel(unit)[0]), "mm")
            for point, system, unit in placed
        ]
        world = np.reshape(points, (len(placed), 3))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is no 3D Slicer markups file: {reason}") from None
    return world, _named_labels([str(point.get("label", "")) for point, *_ in placed])
