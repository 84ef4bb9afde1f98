"""Writing DICOM SEG, through highdicom."""

import re
import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code

from ... import __version__
from ...core.errors import InputError
from ...core.palette import colours
from ...core.segments import Segment
from .. import layering
from ..geometry import Geometry
from . import files
from .stacks import Source

_TISSUE = Code("85756007", "SCT", "Tissue")
_ALGORITHM = Code("123110", "DCM", "Artificial Intelligence")
# These may be empty, but highdicom needs them to be there, and anonymizers remove them.
_COPIED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime"),
)


def check(path: Path, geometry: Geometry) -> None:
    if not isinstance(geometry.header, Source):
        raise InputError(
            f"cannot write {path.name}: a DICOM SEG refers to the DICOM image that it outlines, "
            "with that image's own voxel size; save as .seg.nrrd"
        )
    if geometry.frames is not None or (geometry.ndim == 3 and not geometry.patient):
        raise InputError(f"cannot write {path.name} for a film or a time series: save as .nii.gz")


def write_layers(
    path: Path, layers: Sequence[np.ndarray], geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    source: Source = geometry.header
    layers = [layer.reshape((1, *layer.shape)[-3:]) for layer in layers]
    homes = {label: layer for layer in layers for label in layering.extents(layer)}
    if not homes:
        raise InputError(f"there is no object to write to {path.name}")
    labels = sorted({*homes, *segments} - {0})
    numbers = {label: n for n, label in enumerate(labels, 1)}
    if len(layers) == 1:
        pixels = layering.renumbered(layers[0], numbers)
    else:
        pixels = np.zeros((*layers[0].shape, len(labels)), bool)
        for label, layer in homes.items():
            pixels[..., numbers[label] - 1] = layer == label

    encoded = BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):  # of the source's faults
            names = dict.fromkeys(name for name, _ in source.frames)
            step = abs(np.linalg.det(geometry.affine)) / geometry.sizes[:2].prod()
            images = [_source(name, step) for name in names]
            count = int(images[0].get("NumberOfFrames") or 1)
            placement = {}
            if not source.whole or (count > 1 and len(images) > 1):
                images, placement = images[: 1 if count > 1 else None], _placement(geometry)
            elif count > 1:  # in the order of the file's frames
                ordered = np.zeros((count, *pixels.shape[1:]), pixels.dtype)
                ordered[[index for _, index in source.frames]] = pixels
                pixels = ordered
            segmentation = hd.seg.Segmentation(
                images,
                pixels,
                "BINARY",
                [_description(numbers[it], it, segments.get(it, Segment(""))) for it in labels],
                series_instance_uid=hd.UID(),
                series_number=300,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer="napari-shapefit",
                manufacturer_model_name="napari-shapefit",
                software_versions=__version__,
                device_serial_number="0",
                series_description="Segmentation",
                specific_character_set="ISO_IR 192",
                **placement,
            )
            segmentation.save_as(encoded)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"cannot write {path.name} from this image's headers: {error}") from error
    path.write_bytes(encoded.getbuffer())


def _source(name: str, step: float) -> Any:
    if not Path(name).is_file():
        raise InputError(f"{name} has been moved")
    file = files.load(Path(name))
    for keyword in _COPIED:
        file.setdefault(keyword, "")
    if "ImagePositionPatient" in file or "PerFrameFunctionalGroupsSequence" in file:
        file.setdefault("FrameOfReferenceUID", file.SeriesInstanceUID)
    if "ImagePositionPatient" in file:
        file.SliceThickness = file.get("SliceThickness") or round(step, 6)
        file.SpacingBetweenSlices = round(step, 6)  # readers go by it, and scanners misstate it
    return file


def _placement(grid: Geometry) -> dict[str, Any]:
    """For slices that are not the source's own frames."""
    x, y, z = grid.sizes.tolist()
    corners = grid.affine[:3, 3] + np.outer(range(grid.shape[0]), grid.affine[:3, 2])
    directions = (grid.affine[:3, :2] / (x, y)).T.ravel().tolist()
    return {
        "pixel_measures": hd.PixelMeasuresSequence((y, x), z, z),
        "plane_orientation": hd.PlaneOrientationSequence("PATIENT", directions),
        "plane_positions": [hd.PlanePositionSequence("PATIENT", it) for it in corners.tolist()],
    }


def _description(number: int, label: int, segment: Segment) -> Any:
    entry = re.search(r"TerminologyEntry:[^~]*~([^~]*)~([^~|]*)", segment.tags)
    codes = [part.split("^") for part in entry.groups()] if entry else []
    category, kind = _TISSUE, _TISSUE
    if codes and all(len(code) == 3 and all(code) for code in codes):
        category, kind = (Code(value, scheme, meaning[:64]) for scheme, value, meaning in codes)
    colour = np.multiply(segment.colour, 255) if segment.colour else colours(np.array(label))
    description = hd.seg.SegmentDescription(
        number,
        " ".join(segment.name.replace("\\", "/").split())[:64] or f"Segment_{label}",
        category,
        kind,
        "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence("napari-shapefit", _ALGORITHM, __version__),
        display_color=hd.color.CIELabColor.from_rgb(*np.rint(colour).astype(int).tolist()),
    )
    inside = f" in {segment.parent}" if segment.parent else ""
    description.SegmentDescription = f"shapefit label {label}{inside}"
    return description
