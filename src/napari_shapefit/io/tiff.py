"""ImageJ, OME and plain TIFF, through tifffile."""

import struct
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..core.errors import InputError
from ..core.segments import Segment
from .geometry import Geometry
from .image import EAGER_BYTES, Image, Request, arranged, note_of
from .units import MICRONS, length_unit, ratio

_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}


def is_plain(path: Path) -> bool:
    """Whether the file says nothing about its axes and voxel size."""
    with tifffile.TiffFile(path) as file:
        return not (file.is_imagej or file.is_ome)


def read(path: Path, request: Request) -> Image:
    with tifffile.TiffFile(path) as file:
        if _is_cut_short(file):
            raise InputError("the file ends before its last plane: was it copied completely?")
        series = file.series[0]
        describe = _ome if file.is_ome else _imagej if file.is_imagej else _plain
        affine, note, others = describe(file)
        found = _axes(series.axes, series.shape)
        rgb = "S" in series.axes and series.keyframe.photometric != tifffile.PHOTOMETRIC.MINISBLACK
        if series.nbytes <= EAGER_BYTES:
            levels: list[Any] = [series.asarray()]
        else:
            import zarr

            stores = [
                tifffile.imread(path, aszarr=True, level=n) for n in range(len(series.levels))
            ]
            levels = [zarr.open(store, mode="r") for store in stores]
    image = arranged(levels, found, request.axes, affine, rgb=rgb, **others)
    return image.with_note(note)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    axes = "T" * (geometry.frames is not None) + "ZYX"[-geometry.ndim :]
    sizes = dict(zip("XYZ", geometry.spacing[::-1], strict=False))
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"resolution": (1 / sizes["X"], 1 / sizes["Y"])}
    if ".ome." in path.name.lower() or labels.itemsize > 2:  # ImageJ has no wider integers
        metadata["Description"] = f"shapefit={note_of(geometry, segments)}"
        for axis, size in sizes.items():
            metadata[f"PhysicalSize{axis}"] = size
            metadata[f"PhysicalSize{axis}Unit"] = geometry.unit or "pixel"
        if geometry.interval:
            metadata["TimeIncrement"] = geometry.interval
        options |= {"ome": True, "photometric": "minisblack", "resolutionunit": "none"}
    else:
        metadata["unit"] = (geometry.unit or "pixel").replace("µm", "micron")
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
    with tifffile.TiffFile(path) as file:
        parts = ElementTree.fromstring(file.ome_metadata or "<OME/>").iterfind(".//{*}UUID")
    return [path.parent / name for part in parts if (name := part.get("FileName"))]


def _is_cut_short(file: tifffile.TiffFile) -> bool:
    """tifffile would only log this, and give the planes that are left."""
    if (place := file.pages.next_page_offset) is None:
        return False
    file.filehandle.seek(place)
    (offset,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    return offset >= file.filehandle.size


def _axes(axes: str, shape: tuple[int, ...]) -> str:
    """Our letters for tifffile's. Axes that it cannot name are slices, then frames."""
    named = [{"S": "c"}.get(axis, axis.lower()) if axis in "TZYXCS" else "?" for axis in axes]
    spare = [axis for axis in "zt" if axis not in named]
    for i in reversed(range(len(named))):
        if named[i] == "?" and shape[i] > 1 and spare:
            named[i] = spare.pop(0)
    return "".join(named)


def _pixel_size(file: tifffile.TiffFile) -> list[float]:
    return [1 / dots if dots else 1.0 for dots in file.pages.first.resolution]


def _plain(file: tifffile.TiffFile) -> tuple[np.ndarray, str | None, dict[str, Any]]:
    # Dots per inch are a printer's setting; dots per centimetre come from microscopes.
    page = file.pages.first
    if page.resolutionunit != tifffile.RESUNIT.CENTIMETER or min(page.resolution) < 200:
        return np.eye(4), None, {}
    x, y = np.multiply(_pixel_size(file), MICRONS["cm"])
    return np.diag([x, y, x, 1]), None, {"unit": "µm"}


def _imagej(file: tifffile.TiffFile) -> tuple[np.ndarray, str | None, dict[str, Any]]:
    tags = file.imagej_metadata or {}
    unit = length_unit(tags.get("unit"))
    sizes = [*_pixel_size(file), abs(float(tags.get("spacing", 1))) or 1.0]
    affine = np.eye(4)
    for i, axis in enumerate("xyz"):
        affine[i, i] = sizes[i] * ratio(length_unit(tags.get(f"{axis}unit")), unit)
        affine[i, 3] = -float(tags.get(f"{axis}origin", 0)) * affine[i, i]
    interval = tags.get("finterval", 0) * _SECONDS.get(tags.get("tunit", "sec"), 0)
    return affine, tags.get("shapefit"), {"unit": unit, "interval": interval or None}


def _ome(file: tifffile.TiffFile) -> tuple[np.ndarray, str | None, dict[str, Any]]:
    image = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image")[0]
    pixels = image.findall("{*}Pixels")[0]
    units = {axis: length_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XYZ"}
    sizes = [float(pixels.get(f"PhysicalSize{a}", 0)) * ratio(units[a], units["X"]) for a in "XYZ"]
    affine = np.diag([size or sizes[0] or 1.0 for size in sizes] + [1.0])
    seconds = _SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0)
    others = {
        "unit": units["X"] if sizes[0] else None,
        "interval": float(pixels.get("TimeIncrement", 0)) * seconds or None,
        "names": [channel.get("Name", "") for channel in pixels.findall("{*}Channel")],
    }
    return affine, image.findtext("{*}Description", "").partition("shapefit=")[2], others
