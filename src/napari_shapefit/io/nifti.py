"""NIfTI-1 and NIfTI-2, and their kin Analyze and FreeSurfer's MGH, through nibabel."""

import math
from collections.abc import Mapping
from dataclasses import replace
from gzip import GzipFile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..core.errors import InputError
from ..core.segments import Segment
from .geometry import Geometry
from .image import EAGER_BYTES, Image, Request, arranged, note_of, scan_unit
from .units import length_unit, seconds
from .views import mapped

_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # to and from NIfTI's right, anterior, superior
_UNITS = {"µm": "micron", "mm": "mm", "m": "meter", None: "unknown"}
_PLACEMENT = [
    *["pixdim", "xyzt_units", "toffset", "qform_code", "sform_code"],
    *["quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"],
    *["srow_x", "srow_y", "srow_z"],
]
# Marks a mask of an image that came from no scanner, which must not be turned like one's.
_NO_PATIENT = b"shapefit 1: no patient axes"
_NOTE = b"shapefit="  # begins a comment among the header's extensions
_DEFLATE_RATIO = 1032  # the most that gzip can pack


def read(path: Path, request: Request) -> Image:
    if missing := [part.name for part in companions(path) if not part.is_file()]:
        raise InputError(f"the other file of its pair, {missing[0]}, is missing")
    file: Any = nib.load(path)
    if isinstance(file, nib.Cifti2Image):
        raise InputError("it is CIFTI, which holds values on surfaces and no image")
    header, data = file.header, _voxels(file.dataobj)
    found = "??ctzyx"[-len(file.shape) :]
    rgb = len(data.shape) > len(file.shape)
    found += "c" * rgb
    if not isinstance(header, nib.Nifti1Header):
        return arranged([data], found, request.axes, rgb=rgb, **_older_placement(file))

    placed = bool(header["sform_code"] or header["qform_code"])
    patient = placed and bool(header["descrip"] != _NO_PATIENT)
    affine = _LPS @ file.affine if placed else np.diag([*header["pixdim"][1:4], 1.0])
    codes = int(header["xyzt_units"])
    length, time = (nib.nifti1.unit_codes.label.get(codes & bits) for bits in (7, 56))
    image = arranged(
        [data],
        found,
        request.axes,
        affine,
        rgb=rgb,
        unit=scan_unit(length_unit(length), affine) if patient else length_unit(length),
        patient=patient,
        located=placed,
        interval=seconds(header["pixdim"][4], time),
        header=header,
    )
    if header["intent_code"] == nib.nifti1.intent_codes["label"]:
        image = replace(image, segments={})
    comments = (it.get_content() for it in header.extensions if it.get_code() == 6)
    note = next((it[len(_NOTE) :].decode() for it in comments if it.startswith(_NOTE)), None)
    # Tools that derive an image from a mask keep the extensions.
    return image if image.segments is None else image.with_note(note, placed=True)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    file = nifti_of(labels, geometry)
    file.header.set_intent("label")
    unknown = geometry.plane_unit or (geometry.patient and not geometry.unit)
    if segments or unknown or geometry.uncorrected or geometry.times:
        note = _NOTE + note_of(geometry, segments).encode()
        file.header.extensions.append(nib.nifti1.Nifti1Extension("comment", note))
    save(path, file)


def save(path: Path, file: nib.Nifti1Image) -> None:
    """Through a stream of our own, which is closed and raises if the disk is full."""
    with path.open("wb") as stream:
        if path.suffix == ".gz":
            with GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
                file.to_stream(packed)
        else:
            file.to_stream(stream)


def nifti_of(data: np.ndarray, geometry: Geometry) -> nib.Nifti1Image:
    source: Any = geometry.header if isinstance(geometry.header, nib.Nifti1Header) else None
    wide = isinstance(source, nib.Nifti2Header) or max(data.shape) >= 2**15
    kind = nib.Nifti2Image if wide else nib.Nifti1Image
    file = kind(data.reshape(geometry.stored_shape).T, None, dtype=data.dtype)
    header = file.header
    if source is not None:
        for key in _PLACEMENT:
            header[key] = source[key]
        header["descrip"] = _NO_PATIENT if source["descrip"] == _NO_PATIENT else b""
    else:
        if geometry.unit not in _UNITS:
            geometry = geometry.in_unit("mm" if geometry.unit in ("cm", "inch") else "µm")
        # A quaternion cannot hold a tilted gantry's shear, and ITK opens no file without one.
        header.set_qform(_LPS @ (geometry.unsheared if geometry.sheared else geometry).affine, 1)
        header.set_sform(_LPS @ geometry.affine, 1)
        header.set_xyzt_units(_UNITS[geometry.unit], "sec" if geometry.interval else "unknown")
        header["pixdim"][4] = geometry.interval or 1
        header["descrip"] = b"" if geometry.patient else _NO_PATIENT
    return file


def companions(path: Path) -> list[Path]:
    """The other half of a .hdr and .img pair."""
    if not path.name.lower().removesuffix(".gz").endswith((".hdr", ".img")):
        return []
    files = nib.Nifti1Pair.filespec_to_file_map(path).values()
    return [Path(str(it.filename)) for it in files if Path(str(it.filename)) != path]


def _voxels(proxy: Any) -> Any:
    """Slowest axis first. nibabel would take the memory that is claimed, and skip the checksum."""
    path, shape = Path(proxy.file_like), tuple(map(int, proxy.shape[::-1]))
    size, packed = math.prod(shape) * proxy.dtype.itemsize, path.suffix.lower() in (".gz", ".mgz")
    short = InputError("the file ends before its last voxel: was it copied completely?")
    if proxy.offset + size > path.stat().st_size * (_DEFLATE_RATIO if packed else 1):
        raise short
    data: np.ndarray
    if not packed and size > EAGER_BYTES:
        data = np.memmap(path, proxy.dtype, "c", proxy.offset, shape)
    else:
        data = np.empty(shape, proxy.dtype)
        raw = data.reshape(-1).view(np.uint8).data
        with GzipFile(path) if packed else path.open("rb") as file:
            file.seek(proxy.offset)
            if sum(file.readinto(raw[at : at + 2**20]) for at in range(0, size, 2**20)) < size:
                raise short
            while packed and file.read(2**20):  # the checksum is at the end
                pass
    if data.dtype.names:
        return structured_to_unstructured(data)
    slope, offset = np.float32(proxy.slope), np.float32(proxy.inter)
    if (slope, offset) != (1, 0):
        return mapped(data, lambda block: block * slope + offset)
    native = data.dtype.newbyteorder("=")
    return data if data.dtype.isnative else mapped(data, lambda block: block.astype(native))


def _older_placement(file: Any) -> dict[str, Any]:
    """MGH lies in a scanner's world. Analyze has sizes in mm, and no reliable directions."""
    if isinstance(file, nib.MGHImage):
        interval = seconds(file.header["tr"], "ms")
        return {"affine": _LPS @ file.affine, "unit": "mm", "patient": True, "interval": interval}
    affine = np.diag([*(abs(size) or 1 for size in file.header["pixdim"][1:4].tolist()), 1.0])
    named = length_unit(file.header["vox_units"].item().decode(errors="replace"))
    return {"affine": affine, "unit": scan_unit(named, affine), "located": False}
