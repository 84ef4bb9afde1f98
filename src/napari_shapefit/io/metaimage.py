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
from .geometry import Geometry
from .image import Image, Request, arranged, scan_unit

_LONGEST = 480  # bytes in a field that ITK can read again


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


def _affine(file: sitk.Image) -> np.ndarray:
    ndim = file.GetDimension()
    space = min(ndim, 3)
    steps = np.reshape(file.GetDirection(), (ndim, ndim)) * file.GetSpacing()
    affine = np.eye(4)
    affine[:space, :space] = steps[:space, :space]
    affine[:space, 3] = file.GetOrigin()[:space]
    return affine


def read(path: Path, request: Request) -> Image:
    fields, start, files = _header(path)
    _check_complete(path, fields, start, files)
    with _quietly():
        file = sitk.ReadImage(path, imageIO="MetaImageIO")
    data, affine = sitk.GetArrayFromImage(file), _affine(file)
    found = "?tzyx"[-file.GetDimension() :] + "c" * (file.GetNumberOfComponentsPerPixel() > 1)
    image = arranged(
        [data],
        found,
        request.axes,
        affine,
        rgb=data.dtype == np.uint8,
        unit=scan_unit(None, affine),
        patient=True,
    )
    if "Segment0_ID" in fields:
        image = replace(image, segments=slicer.read(fields, [data])[1])
    return image.with_note(fields.get("shapefit"), placed=True)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    labels = labels.reshape(geometry.stored_shape)
    grid, ndim = geometry.in_unit("mm"), labels.ndim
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
            key, equals, value = file.readline(2**16).decode(errors="replace").partition("=")
            if not equals and key.strip("\r") != "\n":
                raise InputError("its header ends without naming its data")
            fields[key.strip()] = value.strip()
        start, named = file.tell(), fields["ElementDataFile"]
        if named.upper().startswith("LIST"):
            names = [line.strip() for line in file.read().decode().splitlines() if line.strip()]
        elif "%" in named:
            pattern = re.sub(r"%\d*d", "[0-9]*", named.split()[0])
            names = sorted(str(it.absolute()) for it in path.parent.glob(pattern)) or [named]
        else:
            names = [named] * (named.upper() != "LOCAL")
    return fields, start, [path.parent / name for name in names]


def _check_complete(path: Path, fields: dict[str, str], start: int, files: list[Path]) -> None:
    """ITK takes the memory that the header claims, and passes over a failed checksum."""
    if missing := [part.name for part in files if not part.is_file()]:
        raise InputError(f"its data file {missing[0]} is missing")
    kind = fields.get("ElementType", "")
    widths = {"CHAR": 1, "SHORT": 2, "DOUBLE": 8, "LONG_LONG": 8}
    claimed = next((size for name, size in widths.items() if name in kind), 4)
    claimed *= math.prod(map(int, fields["DimSize"].split()))
    claimed *= int(fields.get("ElementNumberOfChannels", 1))
    parts = [(part, 0) for part in files] or [(path, start)]
    if fields.get("CompressedData", "").lower() == "true":
        stored = sum(_unpacked_size(*part) for part in parts)
    else:
        stored = sum(part.stat().st_size - offset for part, offset in parts)
    if stored < claimed and fields.get("BinaryData", "").lower() != "false":
        raise InputError("it is cut short or fails its checksum: was it copied completely?")


def _unpacked_size(path: Path, start: int) -> int:
    """Counted and not kept; 0 if the stream is damaged."""
    stream, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file, suppress(zlib.error):
        file.seek(start)
        while not stream.eof and (packed := file.read(2**14)):
            size += len(stream.decompress(packed))
    return size if stream.eof else 0
