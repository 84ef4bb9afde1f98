"""A DICOM series, from its folder or from any one of its files, through SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from .formats import is_dicom
from .image import Image, Request, arranged
from .metaimage import affine_of, quietly, tag

_SERIES, _DESCRIPTION, _INSTANCE = "0020|000e", "0008|103e", "0020|0013"


def holds_dicom(folder: Path) -> bool:
    """Whether a file in or below `folder` looks like DICOM."""
    return any(is_dicom(path) for path in folder.rglob("*") if path.is_file())


def read(path: Path, request: Request) -> Image:
    with quietly():
        headers = [_header(name) for name in _files(path)]
        if len({(h.GetSize(), tuple(np.round(h.GetDirection(), 3))) for h in headers}) > 1:
            raise InputError("the slices of this series differ in size or direction")
        if len(headers) == 1:
            affine, stack = affine_of(headers[0]), np.zeros((1, 1), int)
        elif headers[0].GetSize()[2] > 1:
            raise InputError("its files each hold many frames: open one of them")
        else:
            affine, stack = _stacked(headers)
        # Each slice has its own rescaling, so their types may differ.
        planes = [sitk.GetArrayFromImage(headers[n].Execute()) for n in stack.ravel()]
    data = np.concatenate(planes)
    data = data.reshape(len(stack), -1, *data.shape[1:])
    found = "tzyxc"[: data.ndim]
    if len(headers) == 1 and tag(headers[0], "0018|1063"):  # a film, with a time per frame
        found = "zt" + found[2:]
    return arranged([data], found, request.axes, affine, rgb=True, unit="mm", patient=True)


def _header(name: str | Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(name))
    reader.ReadImageInformation()
    return reader


def _files(path: Path) -> tuple[str, ...]:
    """The files of the series that `path` means."""
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    if path.is_file():
        header = _header(path)
        uid = tag(header, _SERIES)
        return (uid and header.GetSize()[2] == 1 and names(str(path.parent), uid)) or (str(path),)
    folders = [str(folder) for folder in (path, *sorted(path.rglob("*"))) if folder.is_dir()]
    series = [
        names(folder, uid)
        for folder in folders
        for uid in sitk.ImageSeriesReader.GetGDCMSeriesIDs(folder)
    ]
    if not series:
        raise InputError("the folder holds no DICOM series")
    if len(series) > 1:
        listed = "; ".join(
            f"{tag(_header(files[0]), _DESCRIPTION) or 'unnamed'!r} "
            f"({len(files)} files, such as {Path(files[0]).relative_to(path)})"
            for files in series
        )
        raise InputError(
            f"the folder holds {len(series)} DICOM series, so open one file of the series that "
            f"you want: {listed}"
        )
    return series[0]


def _stacked(headers: list[sitk.ImageFileReader]) -> tuple[np.ndarray, np.ndarray]:
    """The affine of slices, and their indices by (frame, slice)."""
    affine = affine_of(headers[0])
    origins = np.array([header.GetOrigin() for header in headers])
    heights = origins @ np.cross(*affine[:3, :2].T) / np.prod(headers[0].GetSpacing()[:2])
    order = np.argsort(heights)
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > 0.01) + 1)
    if len({len(place) for place in places}) > 1:
        raise InputError("some positions in this series have more slices than others")
    instances = [int(tag(header, _INSTANCE) or 0) for header in headers]
    stack = np.transpose([sorted(place, key=instances.__getitem__) for place in places])
    origins = origins[stack[0]]
    affine[:3, 3] = origins[0]
    if len(origins) > 1:
        # From the positions themselves, which keeps the shear of a tilted gantry.
        affine[:3, 2] = step = (origins[-1] - origins[0]) / (len(origins) - 1)
        errors = origins - np.linspace(origins[0], origins[-1], len(origins))
        if abs(errors).max() > 0.1 * np.linalg.norm(step):
            gaps = np.linalg.norm(np.diff(origins, axis=0), axis=1)
            raise InputError(
                f"its slices are unevenly spaced, from {gaps.min():.3g} to {gaps.max():.3g} mm "
                "apart: is a file missing?"
            )
    return affine, stack


def companions(path: Path) -> list[Path]:
    return [other for other in path.parent.iterdir() if other.is_file() and is_dicom(other)]
