"""Reading DICOM SEG: binary, fractional and label map."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import boxes
from ...core.errors import InputError
from ...core.fit import Patch, label_dtype
from ...core.segments import Segment
from .. import layering
from ..geometry import Geometry
from ..image import Image, Request
from . import files, stacks
from .files import File
from .frames import Frame, frames_of

# Segments are numbered from 1 without gaps, so a description keeps the label and its parent.
DESCRIPTION = re.compile(r"shapefit label (\d+)(?: in (\d+))?")
_TERMINOLOGY = (
    "TerminologyEntry:Segmentation category and type - DICOM master list~{}~{}~^^"
    "~Anatomic codes - DICOM master list~^^~^^|"
)
_CODE = ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")
_MOST_SLICES = 2**14


def read(file: File, request: Request) -> Image:
    request.pick([file.filename])
    if not files.has_pixels(file):
        raise files.cut_short(file.filename)
    frames = list(frames_of(file))
    geometry, places = (_in_space if frames[0].placed else _on_pictures)(frames, request.on)
    described = {it.SegmentNumber: _segment(it) for it in file.SegmentSequence if it.SegmentNumber}
    if len({label for label, _ in described.values()}) < len(described):
        described = {n: (n, it._replace(parent=None)) for n, (_, it) in described.items()}
    segments = dict(described.values())

    planes: dict[int, dict[tuple[int, ...], Patch]] = {}
    threshold = (file.get("MaximumFractionalValue") or 1) / 2
    for frame, plane, indices in zip(frames, files.planes(file), places, strict=True):
        if file.get("SegmentationType") != "LABELMAP":
            number = frame.get("ReferencedSegmentNumber", "SegmentIdentificationSequence")
            plane = (plane >= threshold) * np.uint16(number or 1)
        for number, patch in Patch(boxes.whole(plane.shape), plane).masks().items():
            own = planes.setdefault(described[number][0], {})
            if own.keys() & set(indices):
                raise InputError("it holds a segment at several times, which is not supported")
            own |= dict.fromkeys(indices, patch)
    return mask_of(planes, geometry, segments)


def mask_of(
    planes: dict[int, dict[tuple[int, ...], Patch]],
    geometry: Geometry,
    segments: dict[int, Segment],
) -> Image:
    """Each label's 2D masks, by the index of their plane, in as few layers as hold them."""
    masks = []
    for label, own in planes.items():
        inner, indices = boxes.union(it.box for it in own.values()), np.array(list(own), int)
        outer = boxes.around(indices) if indices.size else ()
        mask = np.zeros(boxes.shape(outer + inner), bool)
        for index, patch in own.items():
            mask[tuple(n - at.start for n, at in zip(index, outer, strict=True))] = patch.on(inner)
        masks.append((label, Patch(outer + inner, mask)))
    dtype = label_dtype(max(segments, default=0))
    layers = layering.packed(geometry.full_shape, dtype, masks, segments)
    if len(layers) == 1:
        return Image(layers[0], geometry, segments=segments)
    names = tuple(f"layer {n + 1}" for n in range(len(layers)))
    return Image(np.stack(layers, -1), geometry, names, segments=segments)


def _segment(item: Any) -> tuple[int, Segment]:
    colour = None
    if lab := item.get("RecommendedDisplayCIELabValue"):
        from highdicom.color import CIELabColor

        colour = tuple(it / 255 for it in CIELabColor.from_dicom_value(lab).to_rgb(clip=True))
    codes = [
        "^".join(str(it.get(key, "")) for key in _CODE)
        for kind in ("Category", "Type")
        for it in item.get(f"SegmentedProperty{kind}CodeSequence", ())
    ]
    own = DESCRIPTION.fullmatch(item.get("SegmentDescription") or "")
    label, parent = (int(own[1]), int(own[2] or 0)) if own else (item.SegmentNumber, 0)
    tags = _TERMINOLOGY.format(*codes) if len(codes) == 2 else ""
    return label, Segment(str(item.get("SegmentLabel") or ""), colour, parent or None, tags=tags)


def _in_space(frames: Sequence[Frame], on: Geometry | None) -> tuple[Geometry, list[list[tuple]]]:
    """The grid, and each frame's slices on it. Empty slices are commonly left out."""
    found = stacks.places(frames)
    first, last = found[0][0], found[-1][0]
    positions = np.array([frame.position for frame in frames])
    heights = (positions - first.position) @ first.normal
    unit = None if first.sizes is None else "mm"
    if on is not None and on.patient and on.ndim == 3 and first.sizes is not None:
        on = (on.uncorrected or on).in_unit("mm")
        step, at = on.affine[:3, 2], on.to_voxels(positions)[:, 0]
        slices = [stacks.slices_at(on.header, it) for it in at]
        rise, uneven = abs(step @ first.normal), max(map(len, filter(None, slices)), default=1) > 1
        parallel = abs(first.normal @ (on.affine[:3, :2] / on.sizes[:2])).max() < 0.01
        coarser = abs(first.step or 0) > 1.5 * rise and not uneven
        if parallel and None not in slices and not coarser:
            places = [[(n,) for n in it or ()] for it in slices]
            if all(0 <= n < on.shape[0] for it in places for (n,) in it):
                start = replace(frames[0], position=positions[0] - at[0] * step)
                return Geometry((on.shape[0], *first.shape), start.affine(step), unit, True), places
    if len(found) == 1 and on is not None and on.ndim == 2:
        grid = Geometry(first.shape, first.affine(first.normal), unit, True, sliced=True)
        return grid, [[()]] * len(frames)

    closest = np.diff([place[0].position @ first.normal for place in found]).min(initial=np.inf)
    for rise in (abs(first.step or 0), closest, first.thickness, 1 * (len(found) == 1)):
        if rise and np.isfinite(rise) and abs((heights / rise + 0.5) % 1 - 0.5).max() < stacks.EVEN:
            break
    else:
        raise InputError("its slices are unevenly spaced: open it with the image that it outlines")
    count = round(heights.max() / rise)
    if count > _MOST_SLICES:
        raise InputError(f"its few frames claim to span {count} slices")
    step = (last.position - first.position) / count if count else first.normal * rise
    grid = Geometry((count + 1, *first.shape), first.affine(step), unit, True)
    if not (count or first.step or first.thickness):
        grid = replace(grid, unit=None, plane_unit=unit)
    return grid, [[(round(height / rise),)] for height in heights]


def _on_pictures(
    frames: Sequence[Frame], on: Geometry | None
) -> tuple[Geometry, list[list[tuple]]]:
    """For the segmentation of a picture or a film, which has no position."""
    first = frames[0]
    unit = None if first.sizes is None else "mm"
    grid = Geometry(first.shape, first.affine(first.normal), unit, located=False)
    sources = [frame.get("SourceImageSequence", "DerivationImageSequence") for frame in frames]
    numbers = [int(it[0].get("ReferencedFrameNumber") or 1) if it else 1 for it in sources]
    count = on.frames if on is not None else max(numbers) if max(numbers) > 1 else None
    if max(numbers) > min(count or 1, _MOST_SLICES):
        raise InputError("it outlines frames that the image lacks")
    return replace(grid, frames=count), [[(n - 1,) if count else ()] for n in numbers]
