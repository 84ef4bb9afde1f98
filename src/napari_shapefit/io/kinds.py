"""What kind of thing a file holds, for a viewer that is handed any."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from . import formats
from .image import Image
from .masks import ROUNDING
from .records import Record

_MASK_NAME = re.compile(r"(^|[^a-z])(labels?|masks?|seg|segmentation)($|[^a-z])")


def needs_our_reader(path: Path) -> bool:
    """Whether it has geometry or markups that a plain image reader would lose."""
    if formats.numbered(path)[1]:
        return True
    kind = formats.format_of(path)
    if kind == "ome_zarr":
        return formats.module(kind).is_ome(path)
    if kind == "slices":
        return bool(formats.module(kind).series_in(path))
    if kind == "tiff":
        return not formats.module(kind).is_plain(path)
    if path.suffix.lower() in (".json", ".fcsv"):
        return path.suffix.lower() == ".fcsv" or b'"markups"' in path.read_bytes()
    if kind == "dicom":
        return path.is_dir() or path.suffix == Record.SUFFIX or formats.is_dicom(path)
    return kind != "picture"


def is_dicom_mask(path: Path) -> bool:
    """Whether it is a SEG or an RTSTRUCT, whose grid may depend on the image's."""
    dicom = path.is_file() and formats.format_of(path) == "dicom" and formats.is_dicom(path)
    return dicom and formats.module("dicom").is_mask(path)


def masks_in(path: Path) -> list[Path]:
    """The masks that lie inside an image's folder."""
    inside = formats.format_of(formats.file_of(path)) == "ome_zarr"
    return formats.module("ome_zarr").masks_in(path) if inside else []


def named_as_mask(path: Path) -> bool:
    return bool(_MASK_NAME.search(formats.stem(path).lower()))


def is_mask(image: Image, path: Path) -> bool:
    """Whether the file says so, or its name and its values both do."""
    if image.channels:
        return image.segments is not None
    named = named_as_mask(path) and isinstance(image.data, np.ndarray)
    if image.segments is not None or not named:
        return image.segments is not None
    data = image.data
    whole = data.dtype.kind != "f" or abs(data - np.rint(data)).max() < ROUNDING
    return bool(whole and abs(float(data.min())) < ROUNDING and data.max() < 256)


def value_range(data: Any) -> tuple[float, float] | None:
    """From a sample of the whole array, since a few planes of a stack may be blank.

    None for bytes, and for a lazy or constant array.
    """
    if not isinstance(data, np.ndarray) or data.dtype in (np.uint8, bool):
        return None
    step = max(1, round((data.size / 1e6) ** (1 / data.ndim)))
    sample = data[(slice(None, None, step),) * data.ndim]
    sample = sample[np.isfinite(sample)]
    varied = sample.size and sample.min() < sample.max()
    return (float(sample.min()), float(sample.max())) if varied else None
