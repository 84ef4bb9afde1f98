"""Which format a file has, and reading an image in it."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.boxes import Box
from ..core.errors import InputError
from .geometry import Geometry
from .image import EAGER_BYTES, Image, Request, SeveralImages

type PathLike = str | os.PathLike[str]

# The module for each suffix. It is imported on first use, as each brings a large library.
WRITTEN = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".seg.nrrd": "nrrd",
    ".seq.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".mha": "metaimage",
    ".ome.tif": "tiff",
    ".ome.tiff": "tiff",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".ome.zarr": "ome_zarr",
    ".zarr": "ome_zarr",
    ".png": "picture",
}
# Written for other programs, and no images.
EXPORTED = {
    ".zip": "outlines.imagej_rois",
    ".geojson": "outlines.geojson",
    ".dcm": "dicom.seg_writing",
}
READ = WRITTEN | {".nhdr": "nrrd", ".mhd": "metaimage"}
READ |= dict.fromkeys([".hdr", ".img", ".hdr.gz", ".img.gz", ".mgz", ".mgh"], "nifti")
READ |= dict.fromkeys([".ome.btf", ".btf", ".ome.tf8", ".tf8", ".ome.tf2", ".tf2"], "tiff")
READ |= dict.fromkeys([".companion.ome", ".lsm", ".svs"], "tiff")
_MAKERS = {".czi": "makers.czi", ".lif": "makers.lif", ".nd2": "makers.nd2"}
READ |= _MAKERS
READ |= dict.fromkeys([".jpg", ".jpeg", ".bmp"], "picture")
# The formats in which a file may hold separate images, and those that may span several files.
_MICROSCOPY = ("tiff", "ome_zarr", *_MAKERS.values())
_COLLECTIONS = ("dicom", "slices", *_MICROSCOPY)
_SPREAD = ("dicom", "tiff", "nrrd", "metaimage", "nifti")


class Sparse(NamedTuple):
    """A mask that is background but for some pieces, each of which comes with its index."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Iterable[tuple[tuple, np.ndarray]]


def numbered(path: PathLike) -> tuple[Path, int | None]:
    """The file and the number in a name such as 'a.lif#2', which means its second image."""
    path = Path(path)
    match = re.fullmatch(r"(.+)#([1-9]\d{0,8})", path.name)
    if match is None or os.path.lexists(path):
        return path, None
    return path.with_name(match[1]), int(match[2])


def file_of(path: PathLike) -> Path:
    """The file or folder that holds the image `path`."""
    return numbered(path)[0]


def suffix(path: PathLike) -> str:
    """The known suffix of an image's name, such as '.nii.gz'; '' if it has none."""
    name = file_of(path).name.lower()
    return next((end for end in READ if name.endswith(end)), "")


def stem(path: PathLike) -> str:
    """The name of an image without its suffix."""
    file, number = numbered(Path(path).absolute())
    name = re.sub(r"(?i)(?<=.)\.(dcm|ima)$", "", file.name[: len(file.name) - len(suffix(file))])
    return name if number is None else f"{name}-{number}"


def mask_suffix(image: PathLike, geometry: Geometry) -> str:
    """The format for a mask that the programs which open `image` are most likely to open too."""
    own = suffix(image)
    if own.endswith(".zarr") or math.prod(geometry.full_shape) > EAGER_BYTES:
        return ".ome.zarr"
    if own in (".nrrd", ".mha", ".seq.nrrd"):
        return own
    if geometry.sheared and not own.startswith(".nii"):
        return ".nrrd"  # ITK cannot take a shear from NIfTI
    return ".nii.gz" if geometry.patient or own.startswith(".nii") else ".tif"


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_dicom(path: Path) -> bool:
    """By its mark, by its name or, in an old file without a preamble, by its first tag."""
    with path.open("rb") as file:
        head = file.read(132)
    bare = re.match(rb"[\x02\x08]\0[\0-\x18]\0(UL|OB|CS|DA|UI|.\0\0\0)", head, re.DOTALL)
    return head[128:] == b"DICM" or bool(bare) or path.suffix.lower() == ".dcm"


def holds_dicom(folder: Path) -> bool:
    """Whether a file in or below `folder` looks like DICOM."""
    return any(is_dicom(path) for path in folder.rglob("[!.]*") if path.is_file())


def read_image(path: PathLike, *, axes: str | None = None) -> Image:
    """Read a scan, a microscope's file or a picture.

    Parameters
    ----------
    path : path
        A file or folder. Any one file of a DICOM series stands for the series. Where it holds
        several images, 'a.lif#2' is the second.
    axes : str, optional
        What the array's axes are if the file has it wrong, slowest first: letters of 'tzyxc'.

    Returns
    -------
    Image
        `data` has axes ([t,] [z,] y, x [, channel]) and may be lazy. `geometry`, `spacing` and
        `channel_axis` describe it.

    Raises
    ------
    InputError
        If the file is missing, damaged or of another format, or holds several images.
    """
    return read(Path(path), Request(axes))


def read(path: Path, request: Request) -> Image:
    file, number = numbered(path)
    if not file.exists():
        raise InputError(f"cannot read {file}: there is no such file or folder")
    try:
        name, request = format_of(file), request._replace(number=number or request.number)
        if name == "dicom" and file.is_file() and not is_dicom(file):
            raise InputError(f"it is not DICOM, and its name ends in none of {', '.join(READ)}")
        if name not in _COLLECTIONS:
            request.pick([file.name])
        return module(name).read(file, request)
    except SeveralImages as error:
        error.args = (f"cannot read {path}: {error}",)
        raise
    except (InputError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except Exception as error:  # a damaged file makes each library raise errors of its own
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"cannot read {path}, which may be damaged: {reason}") from error


def images_in(path: Path) -> list[str]:
    """The names of the separate images in a microscope's file; none if it is one, or unreadable."""
    if format_of(path) in _MICROSCOPY:
        try:
            read(path, Request(number=0))
        except SeveralImages as error:
            return error.names if len(error.names) > 1 else []
        except InputError:  # which reading it will report
            pass
    return []


def module(name: str) -> Any:
    return import_module(f".{name}", __package__)


def blocks(array: Any) -> Iterator[tuple[Box, np.ndarray]]:
    """A lazy array in pieces that fit in memory, each with its box."""
    steps = (1, 256, 256, 256)[-len(array.shape) :] if len(array.shape) > 2 else (4096, 4096)
    cuts = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(array.shape, steps, strict=True)
    ]
    return ((box, np.asarray(array[box])) for box in product(*cuts))


def companions(path: Path) -> list[Path]:
    """The other files that may hold voxels of the image in the file `path`."""
    path = file_of(path)
    try:
        if path.is_file() and (name := format_of(path)) in _SPREAD:
            return module(name).companions(path) if name != "dicom" or is_dicom(path) else []
    except Exception:  # it is no image, or a damaged one, which reading it will report
        return []
    return []


def format_of(path: Path) -> str:
    if path.is_dir():
        return "ome_zarr" if is_zarr(path) else "dicom" if holds_dicom(path) else "slices"
    if suffix(path) == ".img" and path.is_file() and not path.with_suffix(".hdr").exists():
        return "dicom" if is_dicom(path) else "nifti"  # some scanners use Analyze's suffix
    return READ.get(suffix(path), "dicom")
