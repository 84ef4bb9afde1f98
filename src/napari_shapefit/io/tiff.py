"""ImageJ, OME, Zeiss LSM, Aperio and plain TIFF, through tifffile."""

import math
import re
import struct
from collections.abc import Mapping
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.polynomial.polynomial import polyval

from ..core.errors import InputError
from ..core.segments import Segment
from . import ome_xml
from .geometry import Geometry
from .image import EAGER_BYTES, Image, Request, arranged, guessed_axes, note_of
from .units import MICRONS, length_unit, ratio, seconds
from .views import Checked, Planes, mapped, view

Series = Any  # tifffile's TiffPageSeries

_LETTERS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "c", "E": "c"}
_POSITIONS = "RMP"  # tifffile's letters for regions, tiles and LSM's stage positions
_EXTRAS = ("thumbnail", "label", "macro", "label image", "macro image")  # of a slide scanner
_PACKING = {1: 1, 32773: 128, 8: 1032, 32946: 1032, 5: 4096}  # the most that each compression gains
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
_UNCALIBRATED = 20
# ImageJ's calibration functions beyond the polynomials, by their number.
_CURVES: dict[int, Any] = {
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    9: lambda x, a, b, c: a + b * np.log(np.maximum(x - c, 0.001)),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    21: lambda x: np.log10(255 / np.maximum(x, 0.5)),  # uncalibrated optical density
}


def is_plain(path: Path) -> bool:
    """Whether it is one whole picture or stack, with nothing that a plain reader would miss."""
    with tifffile.TiffFile(path) as file:
        if (
            file.is_imagej
            or file.is_ome
            or len(file.series) > 1
            or file.is_lsm
            or _described(file).get("unit")
        ):
            return False
        _check_complete(file, series := file.series[0])
        usual = ("yx", "zyx", "yxc", "zyxc") if _is_rgb(series) else ("yx", "zyx", "tzyx")
        return _axes(file, series, False) in usual


def read(path: Path, request: Request) -> Image:
    master, xml = ome_xml.master(path, _own_xml(path))
    # Micro-Manager's own index has neither voxel sizes nor the positions' names.
    flags: dict[str, Any] = {"omexml": xml, "is_mmstack": False} if xml else {}
    with tifffile.TiffFile(master, **flags) as file:
        if _is_cut_short(file) or not file.series:
            raise _cut_short()
        series, index, pages = _chosen(file, path, request)
        for part in pages or [series]:
            _check_complete(file, part)
        if series.kind == "ome":
            described = ome_xml.described(ome_xml.image_of(master, xml, file.series, series))
        else:
            described = _described(file)
        found, levels = _axes(file, series, request.as_labels), _levels(file, series, pages, flags)
    if pages:
        found = "z" + found
        if levels[0].ndim == 3 and not request.as_labels:
            found = guessed_axes(levels[0].shape)
    kept = [axis for axis in range(len(found)) if axis not in index]
    levels = [view(level, kept, index) for level in levels]
    if calibration := described.pop("calibration", None):
        levels = [mapped(level, calibration) for level in levels]
    note, found = described.pop("note", None), "".join(found[axis] for axis in kept)
    described.setdefault("affine", np.eye(4))
    described.setdefault("located", False)
    return arranged(levels, found, request.axes, rgb=_is_rgb(series), **described).with_note(note)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    axes = "T" * (geometry.frames is not None) + "ZYX"[-geometry.ndim :]
    sizes = dict(zip("XY" if geometry.plane_unit else "XYZ", geometry.spacing[::-1], strict=False))
    unit = geometry.unit or geometry.plane_unit or "pixel"
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"resolution": (1 / sizes["X"], 1 / sizes["Y"])}
    if ".ome." in path.name.lower() or labels.itemsize > 2:  # ImageJ has no wider integers
        metadata["Description"] = f"shapefit={note_of(geometry, segments)}"
        for axis, size in sizes.items():
            metadata[f"PhysicalSize{axis}"] = size
            metadata[f"PhysicalSize{axis}Unit"] = "in" if unit == "inch" else unit
        if geometry.interval:
            metadata["TimeIncrement"] = geometry.interval
        options |= {"ome": True, "photometric": "minisblack", "resolutionunit": "none"}
    else:
        metadata["unit"] = {"µm": "micron", "Å": "angstrom"}.get(unit, unit)
        metadata |= {"spacing": sizes["Z"]} if "Z" in sizes else {}
        metadata |= {"finterval": geometry.interval} if geometry.interval else {}
        metadata["shapefit"] = note_of(geometry, segments)
        if not geometry.patient:  # ImageJ's origin is the voxel that lies at the world's zero
            zero = geometry.to_voxels(np.zeros((1, 3)))[0, ::-1]
            metadata |= {f"{axis}origin": at for axis, at in zip("xyz", zero, strict=True) if at}
        options["imagej"] = True
    encoded = BytesIO()  # tifffile ignores errors as it closes a file
    tifffile.imwrite(encoded, labels, metadata=metadata, compression="zlib", **options)
    path.write_bytes(encoded.getbuffer())


def companions(path: Path) -> list[Path]:
    """The files over which an OME-TIFF is spread."""
    return ome_xml.files(path, _own_xml(path))


def _own_xml(path: Path) -> str | None:
    if path.suffix.lower() == ".ome":
        return path.read_text(encoding="utf-8")
    with tifffile.TiffFile(path) as file:
        return file.ome_metadata


def _chosen(
    file: tifffile.TiffFile, path: Path, request: Request
) -> tuple[Series, dict[int, int], list[Series]]:
    """The series that is meant and its position, or else all, if each is a plane of one stack."""
    found = [it for it in file.series if (it.name or "").lower() not in _EXTRAS]
    found = [it for it in found if not it.keyframe.is_reduced] or file.series[:1]
    if file.is_lsm:
        found = found[:1]
    if found[0].kind == "ome" and len(found) > 1:  # each position may have a file of its own
        own = [it for it in found if any(p and p.parent.filename == path.name for p in it.pages)]
        found = own or found
    kinds = {(it.kind, it.shape, it.dtype, it.name, len(it)) for it in found}
    if len(found) > 1 and len(kinds) == 1 and found[0].kind == "shaped" and len(found[0]) == 1:
        request.pick([path.name])
        return found[0], {}, found
    choices = []
    for series in found:
        apart = [n for n, axis in enumerate(series.axes) if axis in _POSITIONS[: 2 + file.is_lsm]]
        if (count := math.prod(series.shape[n] for n in apart)) > 2**16:
            raise _cut_short()
        name = series.name or " x ".join(map(str, series.shape))
        for n, at in enumerate(np.ndindex(*(series.shape[axis] for axis in apart)), 1):
            label = f"{name} position {n}" if count > 1 else name
            choices.append((label, series, dict(zip(apart, at, strict=True))))
    _, series, index = choices[request.pick([it[0] for it in choices])]
    return series, index, []


def _levels(
    file: tifffile.TiffFile, series: Series, pages: list[Series], flags: dict[str, Any]
) -> list[Any]:
    path = file.filehandle.path
    if series.nbytes * (len(pages) or 1) <= EAGER_BYTES:
        return [np.stack([it.asarray() for it in pages]) if pages else series.asarray()]
    if pages:
        plane = partial(tifffile.imread, path, is_shaped=False)
        return [Planes((len(pages), *series.shape), series.dtype, 1, lambda n: plane(key=n))]
    import zarr

    store = partial(tifffile.imread, path, aszarr=True, series=file.series.index(series), **flags)
    return [Checked(zarr.open(store(level=n), mode="r"), path) for n in range(len(series.levels))]


def _cut_short() -> InputError:
    return InputError("the file ends before its last plane: was it copied completely?")


def _is_cut_short(file: tifffile.TiffFile) -> bool:
    """tifffile would only log this, and give the planes that are left."""
    if (place := file.pages.next_page_offset) is None:
        return False
    file.filehandle.seek(place)
    (offset,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    return offset >= file.filehandle.size


def _check_complete(file: tifffile.TiffFile, series: Series) -> None:
    """tifffile fills in planes that are missing, and falls back on fewer axes."""
    key = series.keyframe
    claimed = (file.shaped_metadata or [{}])[0].get("shape") if len(file.series) == 1 else None
    if (
        (file.is_imagej and series.kind not in ("imagej", "ome", "mmstack"))
        or (claimed and math.prod(claimed) > series.size)
        or math.prod(key.chunked) > len(key.dataoffsets)
    ):
        raise _cut_short()
    chunk = math.prod(key.chunks) * key.bitspersample / 8
    if not key.is_jfif and chunk > max(key.databytecounts) * _PACKING.get(key.compression, 2**20):
        raise _cut_short()
    if series.kind != "ome" and series.dataoffset is not None:
        if series.dataoffset + series.nbytes > file.filehandle.size:
            raise _cut_short()
        return
    if any(page is None for page in series.pages) or len(series) * key.size < series.size:
        raise InputError("some of its planes are missing: is one of its files gone?")
    for page in series.pages:
        if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise _cut_short()


def _is_rgb(series: Series) -> bool:
    return "S" in series.axes and series.keyframe.photometric != tifffile.PHOTOMETRIC.MINISBLACK


def _axes(file: tifffile.TiffFile, series: Series, as_labels: bool) -> str:
    """Our letters for tifffile's. Axes that it cannot name are slices, then frames."""
    axes, shape = series.axes, series.shape
    stated = series.kind == "shaped" and "axes" in (file.shaped_metadata or [{}])[0]
    plain = series.kind in ("shaped", "uniform", "generic") and not stated
    if plain and not (axes.endswith("S") and _is_rgb(series)):
        if not as_labels:
            return guessed_axes(shape)
        axes = axes.replace("S", "Q") if series.kind == "shaped" and axes[-1] != "S" else axes
    named = [_LETTERS.get(axis, "!" if axis in _POSITIONS + "AHL" else "?") for axis in axes]
    spare = [axis for axis in "zt" if axis not in named]
    for i in reversed(range(len(named))):
        if named[i] == "?" and shape[i] > 1 and spare:
            named[i] = spare.pop(0)
    return "".join(named).replace("!", "?")


def _described(file: tifffile.TiffFile) -> dict[str, Any]:
    """The keywords of `arranged`, a mask's `note`, and the values' `calibration`."""
    page = file.pages.first
    sizes = [1 / dots if dots else 1.0 for dots in page.resolution]
    if file.is_imagej:
        fields = file.imagej_metadata or {}
        placed = fields.keys() & {"unit", "spacing"} or page.resolutionunit not in _RESOLUTION_UNITS
        return _imagej(fields, sizes) | ({} if placed else _by_resolution(file, sizes))
    if tags := file.lsm_metadata:
        x, y, z = (tags[f"VoxelSize{axis}"] * 1e6 for axis in "XYZ")
        placement = {"affine": np.diag([x or 1, y or 1, z or 1, 1]), "step_known": z > 0}
        return placement | {"unit": "µm" if x else None, "interval": tags["TimeIntervall"] or None}
    return _by_resolution(file, sizes)


def _by_resolution(file: tifffile.TiffFile, sizes: list[float]) -> dict[str, Any]:
    """The pixel size in a slide's description or TIFF's own tags, which have no slice step."""
    page = file.pages.first
    if file.is_svs and (size := re.search(r"\|\s*MPP = ([\d.]+)", page.description)):
        x = y = float(size[1])
    else:
        unit = _RESOLUTION_UNITS.get(page.resolutionunit)
        x, y = np.multiply(sizes, MICRONS[unit] if unit else np.inf)
        if max(x, y) > (10 if unit == "inch" else 50):  # the setting for a printer or a screen
            return {"affine": np.eye(4), "step_known": False}
    return {"affine": np.diag([x, y, x, 1]), "unit": "µm", "step_known": False}


def _imagej(tags: dict[str, Any], sizes: list[float]) -> dict[str, Any]:
    unit = length_unit(tags.get("unit"))
    sizes = [*sizes, abs(float(tags.get("spacing", 1))) or 1.0]  # ImageJ leaves a step of 1 out
    affine = np.eye(4)
    for i, axis in enumerate("xyz"):
        affine[i, i] = sizes[i] * ratio(length_unit(tags.get(f"{axis}unit")), unit)
        affine[i, 3] = -float(tags.get(f"{axis}origin", 0)) * affine[i, i]
    described: dict[str, Any] = {
        "affine": affine,
        "unit": unit,
        "located": bool(affine[:3, 3].any()),
    }

    described["interval"] = seconds(tags.get("finterval", 0), tags.get("tunit", "sec"))
    terms = [float(tags[f"c{n}"]) for n in range(5) if f"c{n}" in tags]
    if (function := tags.get("cf", _UNCALIBRATED)) != _UNCALIBRATED:
        if function not in (*range(4), *_CURVES):
            raise InputError(
                f"its values have ImageJ's calibration number {function}, which is not known "
                "here: convert it with Image > Type > 32-bit in ImageJ"
            )
        if terms or function in _CURVES:
            described["calibration"] = partial(_calibrated, function, terms)
    return described | {"note": tags.get("shapefit")}


def _calibrated(function: int, terms: list[float], values: np.ndarray) -> np.ndarray:
    if terms == [-32768, 1] and values.dtype == np.uint16:  # how ImageJ stores signed values
        return (values ^ 0x8000).view(np.int16)
    x = values.astype(np.float32)
    result = _CURVES[function](x, *terms) if function in _CURVES else polyval(x, terms)
    return np.asarray(result, np.float32)
