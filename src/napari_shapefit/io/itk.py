"""NRRD, with 3D Slicer's segmentations, and MetaImage, through SimpleITK."""

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core import boxes
from ..core.errors import InputError
from ..core.palette import colours
from .geometry import Geometry
from .image import Image, Segment, arranged
from .units import length_unit


@contextmanager
def quietly() -> Iterator[None]:
    """Keep ITK's warnings off the terminal, and its source code's paths out of errors."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        raise InputError(str(error).strip().splitlines()[-1].split("): ")[-1]) from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def tag(file: sitk.Image | sitk.ImageFileReader, key: str, default: str = "") -> str:
    return file.GetMetaData(key).strip() if file.HasMetaDataKey(key) else default


def affine_of(file: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    ndim = file.GetDimension()
    space = min(ndim, 3)
    steps = np.reshape(file.GetDirection(), (ndim, ndim)) * file.GetSpacing()
    affine = np.eye(4)
    affine[:space, :space] = steps[:space, :space]
    affine[:space, 3] = file.GetOrigin()[:space]
    return affine


def read(path: Path, axes: str | None) -> Image:
    with quietly():
        file = sitk.ReadImage(path, imageIO=_codec(path))
    data = sitk.GetArrayFromImage(file)
    found = "?tzyx"[-file.GetDimension() :]
    if file.GetNumberOfComponentsPerPixel() > 1:
        found += "t" if path.name.lower().endswith(".seq.nrrd") else "c"
    segments = _segments(file)
    image = arranged(
        [data],
        found,
        axes,
        affine_of(file),
        rgb=data.dtype == np.uint8 and not segments,
        **({"unit": "mm", "patient": True} if _codec(path) == "MetaImageIO" else _nrrd_space(path)),
        interval=file.GetSpacing()[3] if file.GetDimension() > 3 else None,
    )
    note = tag(file, "shapefit")
    return replace(
        image,
        geometry=image.geometry.with_note(note, placed=True),
        segments=segments if segments or note else None,
    )


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    name = path.name
    for_slicer = name.endswith(".seg.nrrd")
    if for_slicer and geometry.frames is not None:
        raise InputError("a .seg.nrrd file holds one frame: save a time series as .nii.gz")
    labels = labels.reshape((1, *labels.shape)[-3:] if for_slicer else geometry.stored_shape)
    sequence = name.endswith(".seq.nrrd") and labels.ndim == 4
    file = sitk.GetImageFromArray(np.moveaxis(labels, 0, -1) if sequence else labels, sequence)
    ndim = file.GetDimension()
    direction = np.eye(4)
    direction[:3, :3] = geometry.affine[:3, :3] / geometry.sizes
    file.SetDirection(direction[:ndim, :ndim].ravel().tolist())
    file.SetSpacing([*geometry.sizes.tolist(), geometry.interval or 1.0][:ndim])
    file.SetOrigin([*geometry.affine[:3, 3].tolist(), 0.0][:ndim])
    file.SetMetaData("shapefit", geometry.note())
    if name.endswith(".nrrd"):
        for key, value in _slicer_fields(labels, segments) if labels.ndim == 3 else ():
            file.SetMetaData(key, value)
    try:
        with quietly():
            sitk.WriteImage(file, path, useCompression=True, compressionLevel=1)
    except InputError as error:
        raise OSError(f"{error}: is the disk full?") from error
    if _stored_bytes(path) != labels.nbytes:  # ITK ignores errors as it closes a file
        raise OSError("the new file is incomplete: is the disk full?")


def companions(path: Path) -> list[Path]:
    """The files that a detached header names: one, a list, or a numbered series."""
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return []
    field = r"^(?:ElementDataFile\s*=|data ?file:)\s*(.*)"
    named = re.split(field, path.read_text(errors="replace"), maxsplit=1, flags=re.MULTILINE)
    first, rest = named[1].strip(), named[2]
    if first.startswith("LIST"):
        return [path.parent / line.strip() for line in rest.splitlines() if line.strip()]
    if "%" in first:
        return list(path.parent.glob(re.sub(r"%\d*d", "[0-9]*", first.split()[0])))
    return [path.parent / first]


def _stored_bytes(path: Path) -> int | None:
    """How many bytes the voxels of a file that `write` made unpack to; None if it is cut short.

    They are counted and not kept, so this takes no memory and a fraction of the time of writing.
    """
    last_line = b"ElementDataFile = LOCAL" if _codec(path) == "MetaImageIO" else b""
    stream, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # zlib or gzip, with its checksum
    with path.open("rb") as file, suppress(zlib.error):
        if any(line.strip() == last_line for line in file):
            while packed := file.read(2**12):
                size += len(stream.decompress(packed))
    return size if stream.eof else None


def _codec(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"


def _nrrd_space(path: Path) -> dict[str, Any]:
    """The two fields of the header that ITK drops: the unit, and whether axes are a patient's."""
    with path.open("rb") as file:
        header = b"".join(takewhile(lambda line: line not in (b"\n", b"\r\n"), file)).decode(
            errors="replace"
        )
    patient = re.search(r"^space: ", header, re.MULTILINE) is not None
    unit = re.search(r'^(?:space )?units: .*?"([^"]+)"', header, re.MULTILINE)
    return {"patient": patient, "unit": length_unit(unit[1]) if unit else "mm" if patient else None}


def _segments(file: sitk.Image) -> dict[int, Segment]:
    """The segments of a Slicer file. Of overlapping ones, those in its first layer."""
    return {
        int(tag(file, f"Segment{n}_LabelValue", "1")): Segment(
            tag(file, f"Segment{n}_Name"),
            tuple(map(float, tag(file, f"Segment{n}_Color").split())) or None,
        )
        for n in takewhile(lambda n: file.HasMetaDataKey(f"Segment{n}_ID"), count())
        if tag(file, f"Segment{n}_Layer", "0") == "0"
    }


def _slicer_fields(labels: np.ndarray, segments: Mapping[int, Segment]) -> list[tuple[str, str]]:
    fields = [
        ("Segmentation_ContainedRepresentationNames", "Binary labelmap|"),
        ("Segmentation_MasterRepresentation", "Binary labelmap"),
        ("Segmentation_ReferenceImageExtentOffset", "0 0 0"),
    ]
    box = boxes.bounds(labels)
    extent = " ".join(f"{s.start} {s.stop - 1}" for s in box[::-1])
    present = np.unique(labels[box])
    for n, label in enumerate(present[present > 0].tolist()):
        name, colour = segments.get(label, Segment(f"Segment_{label}"))
        colour = colour or tuple(colours(np.array(label)) / 255)
        values = {
            "ID": f"Segment_{label}",
            "Name": " ".join(name.split()),
            "Color": " ".join(f"{part:.6g}" for part in colour),
            "LabelValue": str(label),
            "Layer": "0",
            "Extent": extent,
        }
        fields += [(f"Segment{n}_{key}", value) for key, value in values.items()]
    return fields
