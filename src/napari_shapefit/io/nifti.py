"""NIfTI-1 and NIfTI-2, through nibabel."""

from collections.abc import Mapping
from dataclasses import replace
from gzip import GzipFile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .geometry import Geometry
from .image import EAGER_BYTES, Image, Segment, arranged
from .units import MICRONS, length_unit

_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # to and from NIfTI's right, anterior, superior
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_UNITS = {"µm": "micron", "mm": "mm", "m": "meter", None: "unknown"}
_PLACEMENT = [
    *["pixdim", "xyzt_units", "toffset", "qform_code", "sform_code"],
    *["quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"],
    *["srow_x", "srow_y", "srow_z"],
]
# Marks a mask of an image that came from no scanner, which must not be turned like one's.
_NO_PATIENT = b"shapefit 1: no patient axes"


def read(path: Path, axes: str | None) -> Image:
    file: Any = nib.load(path, mmap=path.stat().st_size > EAGER_BYTES)
    header, proxy = file.header, file.dataobj
    scaled = (proxy.slope, proxy.inter) != (1, 0)
    data = np.asarray(proxy, np.float32 if scaled else proxy.dtype.newbyteorder("=")).T
    found = "??ctzyx"[-data.ndim :]
    if rgb := data.dtype.names is not None:
        data, found = structured_to_unstructured(data), found + "c"

    placed = bool(header["sform_code"] or header["qform_code"])
    patient = placed and bool(header["descrip"] != _NO_PATIENT)
    affine = _LPS @ file.affine if placed else np.diag([*header["pixdim"][1:4], 1.0])
    length, time = header.get_xyzt_units()
    interval = float(header["pixdim"][4]) * _SECONDS.get(time, 0) if "t" in found else 0
    image = arranged(
        [data],
        found,
        axes,
        affine,
        rgb=rgb,
        unit=length_unit(length) or (None if header["descrip"] == _NO_PATIENT else "mm"),
        patient=patient,
        interval=interval or None,
        header=header,
    )
    return replace(image, segments={}) if header.get_intent()[0] == "label" else image


def write(path: Path, labels: np.ndarray, geometry: Geometry, _: Mapping[int, Segment]) -> None:
    file = nifti_of(labels, geometry)
    file.header.set_intent("label")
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
    source = geometry.header
    wide = isinstance(source, nib.Nifti2Header) or max(data.shape) >= 2**15
    kind = nib.Nifti2Image if wide else nib.Nifti1Image
    file = kind(data.reshape(geometry.stored_shape).T, None, dtype=data.dtype)
    header = file.header
    if source is not None:
        for key in _PLACEMENT:
            header[key] = source[key]
        header["descrip"] = _NO_PATIENT if source["descrip"] == _NO_PATIENT else b""
    else:
        affine, unit = _LPS @ geometry.affine, geometry.unit
        if unit is not None and unit not in _UNITS:
            affine[:3] *= MICRONS[unit]
            unit = "µm"
        directions = geometry.affine[:3, :3] / geometry.sizes
        square = np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)
        header.set_qform(affine, int(square))  # a quaternion cannot hold a tilted gantry's shear
        header.set_sform(affine, 1)
        header.set_xyzt_units(_UNITS[unit], "sec" if geometry.interval else "unknown")
        header["pixdim"][4] = geometry.interval or 1
        header["descrip"] = b"" if geometry.patient else _NO_PATIENT
    return file
