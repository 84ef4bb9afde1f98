"""Objects as a set for ImageJ's ROI Manager, through roifile."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from ...core.errors import InputError
from ...core.segments import Segment
from ..geometry import Geometry
from .polygons import Outline, outlines_in

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a composite ROI's path
_LARGEST = 60000  # ImageJ's coordinates have 16 bits


def check(path: Path, geometry: Geometry) -> None:
    if max(geometry.shape[-2:]) > _LARGEST:
        raise InputError(f"ImageJ's ROIs reach only {_LARGEST} pixels: save as .geojson")


def write_layers(
    path: Path, layers: Sequence[np.ndarray], geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    with path.open("wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for outline in outlines_in(layers, geometry):
            segment = segments.get(outline.label, Segment(""))
            at = {"t": outline.frame, "z": outline.slice}
            place = "".join(f"-{axis}{n + 1}" for axis, n in at.items() if n is not None)
            name = re.sub(r'[\\/:*?"<>|\s]+', " ", f"{outline.label}{place} {segment.name}").strip()
            archive.writestr(f"{name}.roi", _roi(outline, name, segment).tobytes())


def _roi(outline: Outline, name: str, segment: Segment) -> ImagejRoi:
    rings = [ring for polygon in outline.polygons for ring in polygon]
    corners = np.concatenate(rings)
    roi = ImagejRoi(name=name, version=228)
    (roi.left, roi.top), (roi.right, roi.bottom) = corners.min(0).tolist(), corners.max(0).tolist()
    if len(rings) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.POLYGON, len(corners)
        roi.integer_coordinates = corners - corners.min(0)
    else:
        steps = [
            [*np.column_stack([[_MOVE] + [_LINE] * (len(ring) - 1), ring]).ravel(), _CLOSE]
            for ring in rings
        ]
        roi.multi_coordinates = np.concatenate(steps).astype(np.float32)
        roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    planes = [n + 1 for n in (outline.frame, outline.slice) if n is not None]
    if planes:  # a hyperstack goes by the first two, and a plain stack by the third
        roi.t_position, roi.z_position = (
            0 if n is None else n + 1 for n in (outline.frame, outline.slice)
        )
        roi.position = planes[0] * (len(planes) == 1)
    if segment.colour:
        roi.stroke_color = bytes([255, *(round(255 * float(part)) for part in segment.colour)])
    return roi
