"""Reading and writing masks, in the format that a file's name asks for."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic import atomic
from ..core.errors import InputError
from ..core.fit import Fit, label_dtype
from ..core.seeds import MAX_LABEL
from ..core.segments import Segment
from . import formats, layering
from .formats import EXPORTED, WRITTEN, PathLike, Sparse
from .geometry import Geometry
from .image import Image, Request
from .views import mapped, view

# The most voxels in a mask that is written in one piece, which is any format but OME-Zarr.
MAX_WHOLE = 2**32
_LAYERED = (".seg.nrrd", *EXPORTED)
ROUNDING = 0.01  # how far from whole numbers a mask's scaled values may be


class Overlap(InputError):
    """Structures overlap, and the format has one label per voxel."""


def read_labels(path: PathLike, on: Geometry | None = None) -> Image:
    """Read a mask as one label image.

    Parameters
    ----------
    path : path
        A file or folder, in any format that `read_image` reads, or a DICOM SEG or RTSTRUCT.
    on : Geometry, optional
        The grid to put it on. The file's may be a flipped, transposed or cropped copy of that.

    Returns
    -------
    Image
        `data` holds the labels, and `segments` their names, colours and parents. A structure
        covers the parent that it lies in.

    Raises
    ------
    InputError
        If the file cannot be read, is no mask, lies on another grid, or holds structures that
        overlap otherwise: `read_layers` reads those.
    """
    mask, layers = _read(Path(path), on)
    flat = layering.flattened(layers, mask.segments or {})
    if flat is None:
        raise InputError(
            f"{path} is no mask with one label per voxel: its structures overlap (see read_layers)"
        )
    return replace(mask, data=flat)


def read_layers(path: PathLike, on: Geometry | None = None) -> list[Image]:
    """Read a mask whose structures may overlap or lie inside each other.

    Parameters
    ----------
    path, on
        As for `read_labels`.

    Returns
    -------
    list of Image
        Label images in which each structure is whole, each with its own `segments`. No label
        stands in two.

    Raises
    ------
    InputError
        If the file cannot be read, is no mask, or lies on another grid.
    """
    mask, layers = _read(Path(path), on)
    if mask.segments is None:
        return [mask]
    flat = layering.flattened(layers, mask.segments)
    parts = layering.separated(layers if flat is None else [flat], mask.segments)
    return [replace(mask, data=data, segments=own) for data, own in parts]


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
        Its suffix picks NIfTI, NRRD, Slicer's .seg.nrrd, MetaImage, TIFF, OME-Zarr, PNG, ImageJ's
        ROIs (.zip), QuPath's .geojson or DICOM SEG (.dcm).
    labels : array, Fit, mapping of int to Fit, or a list of these
        The array may be lazy. A mapping gives the fit of each frame that has one. A list holds
        layers that may overlap, of which no two share a label.
    geometry : Geometry, optional
        That of the image. By default an upright grid with a `Fit`'s spacing, or 1.
    segments : mapping of int to Segment, optional
        Names, colours and parents by label.

    Raises
    ------
    InputError
        If the format cannot hold the mask, or the file cannot be written whole, as on a full
        disk. An old file then stays.
    """
    path, segments = Path(path), segments or {}
    given = labels if isinstance(labels, list) else [labels]
    if geometry is None:
        if isinstance(given[0], Mapping):
            raise InputError("the fits of several frames need the image's geometry")
        geometry = Geometry.regular(given[0].shape, getattr(given[0], "spacing", None))
    module = writer(path, geometry)
    sparse = [_sparse(layer, geometry) for layer in given]
    layered = path.name.lower().endswith(_LAYERED)
    content: Any = sparse[0]
    if len(sparse) > 1 or not formats.suffix(path).endswith(".zarr"):
        layers = [_dense(layer) for layer in sparse]
        _check_unique(layers)
        if layered:
            content = [layer for layer, _ in layering.separated(layers, segments)]
        elif (content := layering.flattened(layers, segments)) is None:
            raise Overlap(
                f"structures overlap, which {path.name} cannot hold: save them as .seg.nrrd"
            )
        elif formats.suffix(path).endswith(".zarr"):
            content = _sparse(content, geometry)
    with atomic(path) as draft:
        lower = draft.with_name(draft.name.lower())  # the libraries know no other suffixes
        (module.write_layers if layered else module.write)(lower, content, geometry, segments)
        lower.replace(draft)


def writer(path: Path, geometry: Geometry) -> Any:
    """The module that writes a mask to `path`. Call it early to refuse before any work is done."""
    known = WRITTEN | EXPORTED
    name = next((known[end] for end in known if path.name.lower().endswith(end)), None)
    if name is None:
        raise InputError(f"cannot write a mask as {path.name}: end it in {', '.join(known)}")
    if path.exists() and not (formats.is_zarr(path) if name == "ome_zarr" else path.is_file()):
        raise InputError(f"cannot write {path}: something of another kind has that name")
    if name != "ome_zarr" and math.prod(geometry.full_shape) > MAX_WHOLE:
        raise InputError(f"a mask of shape {geometry.full_shape} is too large for any but .zarr")
    module = formats.module(name)
    if hasattr(module, "check"):
        module.check(path, geometry)
    return module


def _read(path: Path, on: Geometry | None) -> tuple[Image, list[Any]]:
    """The mask with its first layer as `data`, and all its layers."""
    mask = formats.read(path, Request(as_labels=True, on=on))
    if mask.channels and mask.segments is None:
        raise InputError(
            f"{path} is no mask with one label per voxel: it has {len(mask.channels)} colours "
            "or channels"
        )
    mask = replace(mask, data=_as_labels(mask.data, path))
    mask = mask if on is None else mask.on(on, path)
    last = len(mask.geometry.full_shape)
    layers = [view(mask.data, range(last), {last: n}) for n in range(len(mask.channels))]
    layers = layers or [mask.data]
    return replace(mask, data=layers[0], channels=(), rgb=False), layers


def _as_labels(data: Any, name: object) -> Any:
    if data.dtype.kind == "u":
        return data
    if not isinstance(data, np.ndarray):
        return mapped(data, lambda block: _as_labels(block, name).astype(np.uint32))
    if data.dtype.kind == "f" and abs(data - (whole := np.rint(data))).max(initial=0) < ROUNDING:
        data = whole
    return data.astype(label_dtype(_largest(data, name)))


def _largest(labels: np.ndarray, name: object) -> int:
    """The largest label, after checking that all are labels."""
    low, high = labels.min(initial=0), labels.max(initial=0)
    if not (low >= 0 and high <= MAX_LABEL) or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise InputError(f"{name} is no mask: its values are not all whole numbers from 0 up")
    return int(high)


def _check_shape(shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if tuple(shape) != wanted:
        raise InputError(f"the labels have shape {tuple(shape)}, but the image has {wanted}")


def _check_unique(layers: list[np.ndarray]) -> None:
    seen: set[int] = set()
    for layer in layers if len(layers) > 1 else ():
        own = layering.extents(layer).keys()
        if shared := seen & own:
            raise InputError(f"label {min(shared)} stands in two layers: give each its own labels")
        seen |= own


def _dense(mask: Sparse) -> np.ndarray:
    dense = np.zeros(mask.shape, mask.dtype)
    for index, block in mask.pieces:
        dense[index] = block
    return dense.astype(label_dtype(dense.max()), copy=False) if dense.itemsize > 1 else dense


def _sparse(labels: Any, geometry: Geometry) -> Sparse:
    if not isinstance(labels, Mapping):
        _check_shape(labels.shape, geometry.full_shape)
    if isinstance(labels, Sparse):
        return labels
    if isinstance(labels, np.ndarray):
        return Sparse(labels.shape, label_dtype(_largest(labels, "the array")), [((...,), labels)])
    if not isinstance(labels, Fit | Mapping):
        dtype = np.dtype(f"u{min(np.dtype(labels.dtype).itemsize, 4)}")
        return Sparse(labels.shape, dtype, formats.blocks(labels))
    pieces = []
    for frame, fit in ({0: labels} if isinstance(labels, Fit) else labels).items():
        _check_shape(fit.shape, geometry.shape)
        box, patch = fit.patch
        pieces.append((box if geometry.frames is None else (frame, *box), patch))
    largest = max((patch.max(initial=0) for _, patch in pieces), default=0)
    return Sparse(geometry.full_shape, label_dtype(largest), pieces)
