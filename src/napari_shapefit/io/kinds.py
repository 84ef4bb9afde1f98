"""What kind of thing a file holds, for a viewer that is handed any."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from . import formats
from .image import Image

_MASK_NAME = re.compile(r"(^|[^a-z])(labels?|masks?|seg|segmentation)($|[^a-z])")


def needs_our_reader(path: Path) -> bool:
    """Whether it has geometry or markups that a plain image reader would lose."""
    if formats.is_zarr(path):
        from .ome_zarr import is_ome

        return is_ome(path)
    if path.is_dir():
        from .dicom import holds_dicom

        return holds_dicom(path)
    kind = formats.READ.get(formats.suffix(path))
    if kind == "tiff":
        from .tiff import is_plain

        return not is_plain(path)
    if path.suffix.lower() == ".json":
        return b'"markups"' in path.read_bytes()
    return kind != "picture"


def is_mask(image: Image, path: Path) -> bool:
    """Whether the file says so, or its name and its values both do."""
    if image.channels:
        return image.segments is not None
    named = _MASK_NAME.search(formats.stem(path).lower()) and isinstance(image.data, np.ndarray)
    return image.segments is not None or bool(
        named and image.data.min() == 0 and image.data.max() < 256 and not (image.data % 1).any()
    )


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
