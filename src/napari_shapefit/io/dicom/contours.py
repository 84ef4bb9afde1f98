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
        for contour in item.get("ContourSequence") or ():
            if contour.ContourGeometricType.startswith("CLOSED"):
                points = np.reshape(np.array(contour.ContourData, float), (-1, 3))
                if len(points) < int(contour.get("NumberOfContourPoints") or 0):
                    raise files.cut_short(file.filename)
                _fill(planes.setdefault(label, {}), points, world, segments[label].name)
    return mask_of({label: it for label, it in planes.items() if it}, grid, segments)


def _fill(planes: dict[tuple, Patch], points: np.ndarray, grid: Geometry, name: str) -> None:
    """Add a contour to the masks of a structure. One within another is a hole."""
    voxels = grid.to_voxels(points)
    slices = stacks.slices_at(grid.header, voxels[:, 0].mean())
    if slices is None or np.ptp(voxels[:, 0]) > 0.5:
        raise InputError(f"the contours of {name!r} do not lie in the image's slices")
    limits = np.array((1, *grid.shape)[-3:])
    if (voxels.min(0) < -1.5).any() or (voxels.max(0) > limits + 0.5).any():
        raise InputError(f"part of {name!r} lies outside the image")
    inside = np.transpose(polygon(voxels[:, 1], voxels[:, 2], grid.shape[-2:]))
    for n in slices if len(inside) else ():
        if not 0 <= n < limits[0]:
            raise InputError(f"part of {name!r} lies outside the image")
        index = (n,) * (grid.ndim == 3)
        old = planes.get(index, Patch.empty(2, bool))
        box = boxes.union([boxes.around(inside), old.box])
        mask = old.on(box)
        mask[tuple((inside - boxes.low(box)).T)] ^= True
        planes[index] = Patch(box, mask)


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
