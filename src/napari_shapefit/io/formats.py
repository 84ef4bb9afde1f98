"""Reading images and writing masks, in the format that a file's name asks for."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.atomic import atomic
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Fit, label_dtype
from ..core.seeds import MAX_LABEL
from .geometry import Geometry
from .image import EAGER_BYTES, Image, Segment

PathLike = str | os.PathLike[str]

# The module for each suffix. It is imported on first use, as each brings a large library.
WRITTEN = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".seg.nrrd": "itk",
    ".seq.nrrd": "itk",
    ".nrrd": "itk",
    ".mha": "itk",
    ".ome.tif": "tiff",
    ".ome.tiff": "tiff",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".ome.zarr": "ome_zarr",
    ".zarr": "ome_zarr",
    ".png": "picture",
}
READ = WRITTEN | {".nhdr": "itk", ".mhd": "itk", ".btf": "tiff"}
READ |= dict.fromkeys([".jpg", ".jpeg", ".bmp"], "picture")
# The most voxels in a mask that is written in one piece, which is any format but OME-Zarr.
MAX_WHOLE = 2**32


class Sparse(NamedTuple):
    """A mask that is background but for some pieces, each of which comes with its index."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Iterable[tuple[tuple, np.ndarray]]


def suffix(path: PathLike) -> str:
    """The known suffix of an image's name, such as '.nii.gz'; '' if it has none."""
    return next((end for end in READ if Path(path).name.lower().endswith(end)), "")


def stem(path: PathLike) -> str:
    """The name of an image without its suffix."""
    name = Path(path).absolute().name
    return name[: len(name) - len(suffix(path))]


def mask_suffix(image: PathLike, geometry: Geometry) -> str:
    """The format for a mask that the programs which open `image` are most likely to open too."""
    own = suffix(image)
    if own.endswith(".zarr") or math.prod(geometry.full_shape) > EAGER_BYTES:
        return ".ome.zarr"
    if own in (".nrrd", ".mha", ".seq.nrrd"):
        return own
    return ".nii.gz" if geometry.patient or own.startswith(".nii") else ".tif"


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm"


def read_image(path: PathLike, *, axes: str | None = None) -> Image:
    """Read NIfTI, NRRD, MetaImage, a DICOM series, TIFF, OME-Zarr, PNG or JPEG.

    Parameters
    ----------
    path : path
        A file or folder. Any one file of a DICOM series stands for the series.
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
        If the file is missing, damaged or of another format.
    """
    return _read(Path(path), axes, as_labels=False)


def read_labels(path: PathLike, on: Geometry | None = None) -> Image:
    """Read a mask.

    Parameters
    ----------
    path : path
        A file or folder, in any format that `read_image` reads.
    on : Geometry, optional
        The grid to put it on. The file's may be a flipped, transposed or cropped copy of that.

    Returns
    -------
    Image
        `data` holds the labels, and `segments` their names and colours.

    Raises
    ------
    InputError
        If the file cannot be read, is no mask, or lies on another grid.
    """
    image = _read(Path(path), None, as_labels=True)
    data = image.data
    if image.channels:
        raise InputError(
            f"{path} is no mask with one label per voxel: it has {len(image.channels)} colours, "
            "channels or layers of overlapping segments"
        )
    if isinstance(data, np.ndarray) and data.dtype.kind != "u":
        data = data.astype(label_dtype(_largest(data, path)))
    image = replace(image, data=data)
    return image if on is None else image.on(on, path)


def write_labels(
    path: PathLike,
    labels: Any,
    geometry: Geometry | None = None,
    segments: Mapping[int, Segment] | None = None,
) -> None:
    """Write a mask on exactly the grid `geometry`, replacing `path` only once it is complete.

    Parameters
    ----------
    path : path
        Its suffix picks NIfTI, NRRD, Slicer's .seg.nrrd, MetaImage, TIFF, OME-Zarr or PNG.
    labels : array, Fit or mapping of int to Fit
        The array may be lazy. A mapping gives the fit of each frame that has one.
    geometry : Geometry, optional
        That of the image. By default an upright grid with a `Fit`'s spacing, or 1.
    segments : mapping of int to Segment, optional
        Names and colours by label, for NRRD and OME-Zarr.

    Raises
    ------
    InputError
        If the file cannot be written whole, as on a full disk. An old file then stays.
    """
    path = Path(path)
    if geometry is None:
        if isinstance(labels, Mapping):
            raise InputError("the fits of several frames need the image's geometry")
        geometry = Geometry.regular(labels.shape, getattr(labels, "spacing", None))
    module = writer(path, geometry)
    _, dtype, pieces = _sparse(labels, geometry)
    if WRITTEN[suffix(path)] == "ome_zarr":
        with atomic(path) as draft:
            module.write(draft, pieces, dtype, geometry, segments or {})
        return
    dense = np.zeros(geometry.full_shape, dtype)
    for index, block in pieces:
        dense[index] = block
    if dense.itemsize > 1:
        dense = dense.astype(label_dtype(dense.max()), copy=False)
    with atomic(path) as draft:
        lower = draft.with_name(draft.name.lower())  # the libraries know no other suffixes
        module.write(lower, dense, geometry, segments or {})
        lower.replace(draft)


def writer(path: Path, geometry: Geometry) -> Any:
    """The module that writes a mask to `path`. Call it early to refuse before any work is done."""
    name = WRITTEN.get(suffix(path))
    if name is None:
        raise InputError(f"cannot write a mask as {path.name}: end it in {', '.join(WRITTEN)}")
    if path.exists() and not (is_zarr(path) if name == "ome_zarr" else path.is_file()):
        raise InputError(f"cannot write {path}: something of another kind has that name")
    if name != "ome_zarr" and math.prod(geometry.full_shape) > MAX_WHOLE:
        raise InputError(f"a mask of shape {geometry.full_shape} is too large for any but .zarr")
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
    name = _format_of(path)
    if not path.is_file() or name not in ("dicom", "itk", "tiff"):
        return []
    try:
        if name == "dicom":  # telling the series in a folder apart would take far longer
            others = path.parent.iterdir() if is_dicom(path) else ()
            return [other for other in others if other.is_file() and is_dicom(other)]
        return import_module(f".{name}", __package__).companions(path)
    except Exception:  # it is no image, or a damaged one, which reading it will report
        return []


def _format_of(path: Path) -> str:
    if path.is_dir():
        return "ome_zarr" if is_zarr(path) else "dicom"
    return READ.get(suffix(path), "dicom")


def _read(path: Path, axes: str | None, as_labels: bool) -> Image:
    if not path.exists():
        raise InputError(f"cannot read {path}: there is no such file or folder")
    name = _format_of(path)
    module = import_module(f".{name}", __package__)
    try:
        if name == "dicom" and path.is_file() and not is_dicom(path):
            raise InputError(f"it is not DICOM, and its name ends in none of {', '.join(READ)}")
        return module.read(path, axes, **({"as_labels": as_labels} if name == "picture" else {}))
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except Exception as error:  # a damaged file makes each library raise errors of its own
        reason = " ".join(str(error).split())
        raise InputError(f"cannot read {path}, which may be damaged: {reason}") from error


def _largest(labels: np.ndarray, name: object) -> int:
    """The largest label, after checking that all are labels."""
    low, high = labels.min(initial=0), labels.max(initial=0)
    if not (low >= 0 and high <= MAX_LABEL) or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise InputError(f"{name} is no mask: its values are not all whole numbers from 0 up")
    return int(high)


def _check_shape(shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if tuple(shape) != wanted:
        raise InputError(f"the labels have shape {tuple(shape)}, but the image has {wanted}")


def _sparse(labels: Any, geometry: Geometry) -> Sparse:
    if not isinstance(labels, Mapping):
        _check_shape(labels.shape, geometry.full_shape)
    if isinstance(labels, Sparse):
        return labels
    if isinstance(labels, np.ndarray):
        return Sparse(labels.shape, label_dtype(_largest(labels, "the array")), [((...,), labels)])
    if not isinstance(labels, Fit | Mapping):
        dtype = np.dtype(f"u{min(np.dtype(labels.dtype).itemsize, 4)}")
        return Sparse(labels.shape, dtype, blocks(labels))
    pieces = []
    for frame, fit in ({0: labels} if isinstance(labels, Fit) else labels).items():
        _check_shape(fit.shape, geometry.shape)
        box, patch = fit.patch
        pieces.append((box if geometry.frames is None else (frame, *box), patch))
    largest = max((patch.max(initial=0) for _, patch in pieces), default=0)
    return Sparse(geometry.full_shape, label_dtype(largest), pieces)
