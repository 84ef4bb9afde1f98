"""Reading DICOM RTSTRUCT, whose contours are filled on the grid of their image."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
from skimage.draw import polygon

from ...core import boxes
from ...core.errors import InputError
from ...core.fit import Patch
from ...core.segments import Segment
from ..geometry import Geometry
from ..image import Image, Request
from . import files, stacks
from .files import File
from .segmentation import mask_of


def read(file: File, request: Request) -> Image:
    request.pick([file.filename])
    if files.ends_early(file) or "ROIContourSequence" not in file:
        raise files.cut_short(file.filename)
    grid = request.on or _referenced_grid(file)
    world = (grid.uncorrected or grid).in_unit("mm")
    if not world.patient or grid.frames is not None:
        raise InputError("contours need a still scan with a position in the patient")
    own = {it.get("ReferencedFrameOfReferenceUID") for it in file.StructureSetROISequence} - {None}
    scanned = getattr(world.header, "frame_of_reference", None)
    if own and scanned and scanned not in own:
        raise InputError("its contours were drawn on another scan")

    numbers = [int(it.ROINumber) for it in file.StructureSetROISequence]
    shift = max(1 - min(numbers), 0)  # some planning systems count from 0
    segments = {
        number + shift: Segment(str(it.get("ROIName") or ""))
        for number, it in zip(numbers, file.StructureSetROISequence, strict=True)
    }
    planes: dict[int, dict[tuple[int, ...], Patch]] = {}
    for item in file.ROIContourSequence:
        label = int(item.ReferencedROINumber) + shift
        if colour := item.get("ROIDisplayColor"):
            segments[label] = segments[label]._replace(colour=tuple(it / 255 for it in colour))
        rings = []
        for contour in item.get("ContourSequence") or ():
            if contour.ContourGeometricType.startswith("CLOSED"):
                rings.append(np.reshape(np.array(contour.ContourData, float), (-1, 3)))
                if len(rings[-1]) < int(contour.get("NumberOfContourPoints") or 0):
                    raise files.cut_short(file.filename)
        if filled := _filled(rings, world, segments[label].name, bool(own and scanned)):
            planes[label] = filled
    return mask_of(planes, grid, segments)


def _filled(
    rings: list[np.ndarray], grid: Geometry, name: str, own_scan: bool
) -> dict[tuple[int, ...], Patch]:
    """The masks of a structure's contours, by the index of their plane.

    On their `own_scan` they may reach beyond the field of view, as a couch does.
    """
    by_slice: dict[int, list[np.ndarray]] = {}
    limits = np.array((1, *grid.shape)[-3:])
    for voxels in map(grid.to_voxels, filter(len, rings)):
        slices = stacks.slices_at(grid.header, voxels[:, 0].mean())
        if slices is None or np.ptp(voxels[:, 0]) > 0.5:
            raise InputError(f"the contours of {name!r} do not lie in the image's slices")
        beyond = (voxels.min(0) < -1.5).any() or (voxels.max(0) > limits + 0.5).any()
        if (beyond and not own_scan) or not all(0 <= n < limits[0] for n in slices):
            raise InputError(f"part of {name!r} lies outside the image")
        for n in slices:
            by_slice.setdefault(n, []).append(voxels[:, 1:])
    masks = {(n,) * (grid.ndim == 3): _plane(it, grid.shape[-2:]) for n, it in by_slice.items()}
    return {index: mask for index, mask in masks.items() if mask.labels.size}


def _plane(rings: list[np.ndarray], shape: tuple[int, ...]) -> Patch:
    """A ring within another is a hole.

    Programs that trace a mask draw through the centres of its outermost pixels, which then count.
    """
    mask = np.zeros(shape, bool)
    for ring in rings:
        mask[polygon(ring[:, 0], ring[:, 1], shape)] ^= True
    for ring in (it.round().astype(int) for it in rings if abs(it - it.round()).max() < 0.02):
        for start, stop in zip(ring, np.roll(ring, 1, 0), strict=True):
            centres = np.linspace(start, stop, np.gcd(*stop - start) + 1).round().astype(int)
            mask[tuple(centres[boxes.contains(boxes.whole(shape), centres)].T)] = True
    return Patch(boxes.whole(shape), mask).masks().get(1, Patch.empty(2, bool))


def _referenced_grid(file: File) -> Geometry:
    """Of the series that the file names, in its own folder or in one beside that."""
    wanted = {
        series.SeriesInstanceUID
        for world in file.get("ReferencedFrameOfReferenceSequence") or ()
        for study in world.get("RTReferencedStudySequence") or ()
        for series in study.get("RTReferencedSeriesSequence") or ()
    }
    worlds = {it.get("ReferencedFrameOfReferenceUID") for it in file.StructureSetROISequence}
    key, wanted = ("SeriesInstanceUID", wanted) if wanted else ("FrameOfReferenceUID", worlds)
    home = Path(file.filename).absolute().parent
    for folder in [home, *sorted({*home.glob("*/"), *home.parent.glob("*/")} - {home})]:
        found: list = []
        loaded = files.loaded(sorted(folder.glob("*")))
        with suppress(InputError, OSError):
            # A series elsewhere has a folder to itself, so the others are not read through.
            choose = filter if folder == home else takewhile
            images = list(choose(lambda it: it.get(key) in wanted, loaded))
            images = [it for it in images if it.get("Modality") not in ("SEG", "RTDOSE")]
            found = stacks.without_localizers(stacks.groups(images))
        if len(found) == 1:
            return stacks.image_of(found[0], None).geometry
    raise InputError("its contours have no grid: open it with the image that they were drawn on")
