"""MetaImage, through SimpleITK."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.segments import Segment
from . import slicer
from .geometry import ITK, Geometry
from .image import Image, Request, arranged, scan_unit
from .units import length_unit

_LONGEST = 480  # bytes in a field that ITK can read again
_UNITS = {"µm": "um", "cm": "cm"}  # that the format has, other than mm
_DAMAGED = "it is cut short or fails its checksum: was it copied completely?"


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep ITK's warnings off the terminal, and its source code's paths out of errors."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        raise InputError(str(error).strip().splitlines()[-1].split("): ")[-1]) from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def _affine(file: sitk.ImageFileReader) -> np.ndarray:
    ndim = file.GetDimension()
    space = min(ndim, 3)
    steps = np.reshape(file.GetDirection(), (ndim, ndim)) * file.GetSpacing()
    affine = np.eye(4)
    affine[:space, :space] = steps[:space, :space]
    affine[:space, 3] = file.GetOrigin()[:space]
    return affine


def read(path: Path, request: Request) -> Image:
    fields, start, files = _header(path)
    if missing := [part.name for part in files if not part.is_file()]:
        raise InputError(f"its data file {missing[0]} is missing")
    file = sitk.ImageFileReader()
    file.SetFileName(str(path))
    file.SetImageIO("MetaImageIO")
    with _quietly():
        file.ReadImageInformation()
        data = _voxels(file, fields, [(part, 0) for part in files] or [(path, start)])
    slope = np.float32(fields.get("ElementToIntensityFunctionSlope", 1))
    offset = np.float32(fields.get("ElementToIntensityFunctionOffset", 0))
    if (slope, offset) != (1, 0):
        data = data * slope + offset
    affine, sized = _affine(file), fields.keys() & {"ElementSpacing", "ElementSize"}
    found = "?tzyx"[-file.GetDimension() :] + "c" * (file.GetNumberOfComponents() > 1)
    image = arranged(
        [data],
        found,
        request.axes,
        affine,
        rgb=data.dtype == np.uint8,
        unit=scan_unit(length_unit(fields.get("DistanceUnits")), affine) if sized else None,
        patient=True,
        header=ITK,
    )
    if "Segment0_ID" in fields:
        image = replace(image, segments=slicer.read(fields, [data])[1])
    return image.with_note(fields.get("shapefit"), placed=True)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    labels = labels.reshape(geometry.stored_shape)
    unit = _UNITS.get(geometry.unit or "") if geometry.header is ITK else None
    grid, ndim = geometry if unit else geometry.in_unit("mm"), labels.ndim
    direction = np.eye(4)
    direction[:3, :3] = grid.affine[:3, :3] / grid.sizes
    packed = zlib.compress(np.ascontiguousarray(labels, labels.dtype.newbyteorder("<")).data, 1)
    numbers = {
        "TransformMatrix": direction[:ndim, :ndim].T.ravel().tolist(),
        "Offset": [*grid.affine[:3, 3].tolist(), 0][:ndim],
        "ElementSpacing": [*grid.sizes.tolist(), geometry.interval or 1][:ndim],
        "DimSize": labels.shape[::-1],
    }
    notes = slicer.fields_of([labels], segments) if segments else {}
    notes["shapefit"] = geometry.note().replace(", ", ",")
    if len(notes["shapefit"]) > _LONGEST:
        notes["shapefit"] = replace(geometry, uncorrected=None, times=()).note()
    fields = {
        "ObjectType": "Image",
        "NDims": ndim,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(packed),
        **({"DistanceUnits": unit} if unit else {}),
        **{key: " ".join(map(repr, values)) for key, values in numbers.items()},
        **{key: text for key, text in notes.items() if len(text.encode()) <= _LONGEST},
        "ElementType": {1: "MET_UCHAR", 2: "MET_USHORT", 4: "MET_UINT"}[labels.itemsize],
        "ElementDataFile": "LOCAL",
    }
    # ITK's own writer ignores a full disk.
    header = "".join(f"{key} = {value}\n" for key, value in fields.items())
    path.write_bytes(header.encode() + packed)


def companions(path: Path) -> list[Path]:
    return _header(path)[2]


def _header(path: Path) -> tuple[dict[str, str], int, list[Path]]:
    """The fields, where they end, and the files that they name: one, a list or a series."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:
            line = file.readline(2**16).decode(errors="replace")
            key, *value = re.split("[=:]", line, maxsplit=1)
            if not (value or line.isspace()):
                raise InputError("its header ends without naming its data")
            fields[key.strip()] = "".join(value).strip()
        start, named = file.tell(), fields["ElementDataFile"]
        if named.upper().startswith("LIST"):
            names = [line.strip() for line in file.read().decode().splitlines() if line.strip()]
        elif "%" in named:
            pattern = re.sub(r"%\d*d", "[0-9]*", named.split()[0])
            names = sorted(str(it.absolute()) for it in path.parent.glob(pattern)) or [named]
        else:
            names = [named] * (named.upper() != "LOCAL")
    return fields, start, [path.parent / name for name in names]


def _voxels(
    file: sitk.ImageFileReader, fields: dict[str, str], parts: list[tuple[Path, int]]
) -> np.ndarray:
    """From `parts`, which are files with the offset of their data.

    ITK would take the memory that the header claims, and give noise if it fails to unpack them.
    """
    dtype = sitk.GetArrayFromImage(sitk.Image((1, 1), file.GetPixelID())).dtype
    count = file.GetNumberOfComponents()
    shape = (*file.GetSize()[::-1], *[count] * (count > 1))
    claimed = math.prod(shape) * dtype.itemsize
    if not _is_true(fields, "CompressedData"):
        stored = sum(part.stat().st_size - offset for part, offset in parts)
        if stored >= claimed or not _is_true({"BinaryData": "True"} | fields, "BinaryData"):
            return sitk.GetArrayFromImage(file.Execute())
    else:
        unpacked = bytearray()
        for part in parts:
            for piece in _unpacked(*part):
                unpacked += piece[: claimed - len(unpacked)]
        if len(unpacked) == claimed:
            data = np.frombuffer(unpacked, dtype).reshape(shape)
            swapped = _is_true(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
            return data.byteswap(inplace=True) if swapped else data
    raise InputError(_DAMAGED)


def _unpacked(path: Path, start: int) -> Iterator[bytes]:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with path.open("rb") as file, suppress(zlib.error):
        file.seek(start)
        while not stream.eof and (packed := file.read(2**14)):
            yield stream.decompress(packed)
    if not stream.eof:
        raise InputError(_DAMAGED)


def _is_true(fields: dict[str, str], *keys: str) -> bool:
    return any(fields.get(key, "").startswith(("T", "t", "1")) for key in keys)
