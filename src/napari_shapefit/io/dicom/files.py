"""Finding DICOM files, and decoding their pixels."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder

from ...core.errors import InputError
from ..formats import is_dicom
from . import jpeg

File = Any  # a pydicom FileDataset, whose pixels are read when they are first used

_PIXELS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
# The most by which a transfer syntax can shrink pixels, where there is a bound.
_PACKING = {uid.RLELossless: 64, uid.DeflatedExplicitVRLittleEndian: 1032}


def load(path: Path) -> File:
    file = pydicom.dcmread(str(path), defer_size=2**14, force=True)
    if "TransferSyntaxUID" not in file.file_meta:
        implicit, little = file.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return file


def below(folder: Path) -> list[File]:
    return list(loaded(sorted(folder.rglob("*"))))


def series_of(own: File) -> list[File]:
    """The files beside `own` that may make one image with it, itself included."""
    path, series = Path(own.filename), own.get("SeriesInstanceUID")
    if not ("ImagePositionPatient" in own or "PerFrameFunctionalGroupsSequence" in own):
        return [own]
    others = loaded(other for other in sorted(path.parent.iterdir()) if other != path)
    return [own, *(it for it in others if may_be_of(it, series))]


def may_be_of(file: File, series: str | None) -> bool:
    """A file that is cut short may end before or within the name of its series."""
    own = file.get("SeriesInstanceUID")
    return own == series if has_pixels(file) else (series or "").startswith(own or "")


def ends_early(file: File) -> bool:
    """Whether its last element is longer than what is left of it."""
    last = file.get_item(max(file.keys()), keep_deferred=True)
    size = getattr(last, "length", 0) % 0xFFFFFFFF  # which stands for a length not given
    return bool(size) and last.value_tell + size > Path(file.filename).stat().st_size


def has_pixels(file: File) -> bool:
    return any(tag in file for tag in _PIXELS)


def should_have_pixels(file: File) -> bool:
    known = "Modality" in file or "Directory" in kind_of(file)
    return has_pixels(file) or "Image" in kind_of(file) or not known


def kind_of(file: File) -> str:
    kind = file.file_meta.get("MediaStorageSOPClassUID") or file.get("SOPClassUID")
    return kind.name if kind else "of no known kind"


def frame_count(file: File) -> int:
    """After checking that the file is large enough to hold them."""
    count, syntax = int(file.get("NumberOfFrames") or 1), file.file_meta.TransferSyntaxUID
    least = count * file.Rows * file.Columns * file.BitsAllocated / 8 / _PACKING.get(syntax, 1)
    if syntax.is_compressed and syntax not in _PACKING:
        least = 8 * count
    if least > Path(file.filename).stat().st_size:
        raise cut_short(file.filename)
    return count


def cut_short(path: str | Path) -> InputError:
    return InputError(f"{Path(path).name} is damaged or cut short: was it copied completely?")


def planes(file: File) -> Iterator[np.ndarray]:
    """The stored values of each frame, or its colours."""
    decoder: Any = get_decoder(file.file_meta.TransferSyntaxUID)
    jpeg.add_to(decoder)
    count = int(file.get("NumberOfFrames") or 1)
    # One at a time only where that saves memory: frames of bits may begin within a byte.
    singly = count > 1 and file.BitsAllocated == 1 and not file.Rows * file.Columns % 8
    try:
        if singly:
            decoded: Any = (plane for plane, _ in decoder.iter_array(file))
        else:
            whole = decoder.as_array(file, allow_excess_frames=False)[0]
            decoded = iter(whole if count > 1 else [whole])
        for _ in range(count):
            plane = next(decoded)
            if file.PhotometricInterpretation == "PALETTE COLOR" and file.get("Modality") != "SEG":
                plane = apply_color_lut(plane, file)[..., :3]
                plane = (plane >> 8 * (plane.itemsize - 1)).astype(np.uint8)
            yield apply_modality_lut(plane, file) if "ModalityLUTSequence" in file else plane
    except (StopIteration, ValueError) as error:
        raise cut_short(file.filename) from error
    file.pop(_PIXELS[0], None)


def loaded(paths: Iterable[Path]) -> Iterator[File]:
    for path in paths:
        if not path.name.startswith(".") and path.is_file() and is_dicom(path):
            try:
                yield load(path)
            except Exception as error:
                raise cut_short(path) from error
