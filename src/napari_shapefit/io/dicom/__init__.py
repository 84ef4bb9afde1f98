"""DICOM images, segmentations and contours, from a folder or any one file, through pydicom."""

import warnings
from contextlib import suppress
from pathlib import Path

from ...core.errors import InputError
from ..image import Image, Request
from . import contours, files, segmentation, stacks

_MASKS = {"SEG": segmentation.read, "RTSTRUCT": contours.read}


def read(path: Path, request: Request) -> Image:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")  # of values that break a VR's rules
        own = files.load(path) if path.is_file() else None
        if own is not None and "DirectoryRecordSequence" in own:  # a DICOMDIR
            own, path = None, path.parent
        if own is not None:
            if own.get("Modality") in _MASKS:
                return _MASKS[own.Modality](own, request)
            if not files.has_pixels(own):
                raise InputError(f"it holds no image: it is {files.kind_of(own)}, or cut short")
            found = stacks.groups(files.series_of(own))
            found = [it for it in found if any(frame.file is own for frame in it)]
        else:
            loaded = files.below(path)
            masks = [it for it in loaded if it.get("Modality") in _MASKS]
            images = [it for it in loaded if it.get("Modality") not in _MASKS]
            found = stacks.groups(images)
            if masks and (request.as_labels or not found):
                own = masks[request.pick([Path(it.filename).name for it in masks])]
                return _MASKS[own.Modality](own, request)
            if not found:
                raise InputError("the folder holds no DICOM image")
        found = stacks.without_localizers(found)
        frames = found[request.pick([stacks.name_of(it) for it in found])]
        return stacks.image_of(frames, request.axes)


def is_mask(path: Path) -> bool:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return files.load(path).get("Modality") in _MASKS
    return False


def is_image(path: Path) -> bool:
    """Whether it is no mask, report or index. A damaged file is one, so that it is reported."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        own = files.load(path)
        return own.get("Modality") not in _MASKS and files.should_have_pixels(own)
    return True


def companions(path: Path) -> list[Path]:
    """The files of the series that make one image with `path`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        own = files.load(path)
        if not files.has_pixels(own) or own.get("Modality") in _MASKS:
            return []
        found = stacks.groups(files.series_of(own))
    frames = (frame for it in found if any(f.file is own for f in it) for frame in it)
    return sorted({Path(frame.file.filename) for frame in frames})
