"""PNG, JPEG and BMP, through Pillow."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
import PIL.Image

from ..core.atomic import atomic
from ..core.errors import InputError
from ..core.segments import Segment
from .geometry import Geometry
from .image import Image, Request, arranged

_BIT_DEPTH = 24  # its place in a PNG file


def read(path: Path, request: Request) -> Image:
    encoded = path.read_bytes()
    with PIL.Image.open(BytesIO(encoded)) as file:
        file.verify()  # PNG's checksums, which decoding passes over
    with PIL.Image.open(BytesIO(encoded)) as file:
        # The decoder would fill in grey. A block of 64 pixels takes at least a bit.
        if file.format == "JPEG" and file.width * file.height > 512 * len(encoded):
            raise InputError("it is too small for the pixels that it claims to hold")
        if file.format == "PNG" and getattr(file, "n_frames", 1) > 1:
            raise InputError("it is an animation: save it as a TIFF stack")
        # In a mask with a palette, the labels are the palette's indices.
        if file.mode in ("1", "L", "I", "I;16", "F") or (request.as_labels and file.mode == "P"):
            data = np.array(file)
        elif file.format == "PNG" and encoded[_BIT_DEPTH] == 16:  # Pillow would keep 8 bits
            from imagecodecs import png_decode

            data = png_decode(encoded)
            data = data[..., : 3 if data.shape[-1] > 2 else 1]
        else:
            data = np.array(file.convert("RGB"))
    if data.ndim == 3 and (data == data[..., :1]).all():
        data = data[..., 0].copy()
    return arranged([data], "yxc"[: data.ndim], request.axes, np.eye(4), rgb=True, located=False)


def write(path: Path, labels: np.ndarray, _: Geometry, __: Mapping[int, Segment]) -> None:
    if labels.ndim != 2 or labels.itemsize > 2:
        raise InputError("PNG holds only 2D masks with labels up to 65535: save as .tif")
    path.write_bytes(_encoded(PIL.Image.fromarray(labels), compression=6))


def write_picture(path: Path, picture: PIL.Image.Image) -> None:
    """Write a PNG file quickly, replacing `path` only once it is complete."""
    with atomic(path) as draft:
        draft.write_bytes(_encoded(picture, compression=1))


def _encoded(picture: PIL.Image.Image, compression: int) -> bytes:
    encoded = BytesIO()
    picture.save(encoded, "PNG", compress_level=compression)
    return encoded.getvalue()
