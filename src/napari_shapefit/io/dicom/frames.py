"""What a DICOM file says about each of its frames, wherever its kind keeps that."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydicom.datadict import tag_for_keyword
from pydicom.valuerep import DA, DT, TM

from ...core.errors import InputError
from .files import File, frame_count

type Lookup = Callable[..., Any]

_UPRIGHT = np.array([[1.0, 0, 0], [0, 1, 0]])
_CENTIMETRES = 3  # an ultrasound region's code for the unit


@dataclass(frozen=True, eq=False)
class Frame:
    """One plane of pixels.

    Attributes
    ----------
    index, tile
        Its place among the file's frames, and within that if it is a mosaic.
    get
        Looks an attribute up: `get(keyword)` or `get(keyword, functional group)`.
    placed
        Whether `position` and `directions` (along a row, along a column) are the patient's.
    sizes
        Of a pixel along a row and a column, in mm; None if unknown.
    stepped
        Whether the file gives the distance to the frames beside it.
    elapsed
        Seconds into a film, if the file gives them for each frame.
    """

    file: File
    index: int
    get: Lookup
    shape: tuple[int, int]
    position: np.ndarray
    directions: np.ndarray
    sizes: np.ndarray | None
    placed: bool = True
    stepped: bool = True
    tile: tuple[slice, slice] = (slice(None), slice(None))
    elapsed: float | None = None

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.directions)
        return normal / np.linalg.norm(normal)

    def affine(self, step: np.ndarray) -> np.ndarray:
        """Of a volume that begins with this frame."""
        affine = np.eye(4)
        affine[:3, :2] = self.directions.T * (1 if self.sizes is None else self.sizes)
        affine[:3, 2:] = np.transpose([step, self.position])
        return affine

    def number(self, keyword: str, group: str = "") -> float | None:
        values = numbers(self.get(keyword, group))
        return None if values is None else float(values[0])

    def counted(self, keyword: str) -> float | None:
        """This frame's entry in an attribute that has one for each frame."""
        values = numbers(self.get(keyword))
        return None if values is None else float(values[self.index])

    @property
    def thickness(self) -> float | None:
        return self.number("SliceThickness", "PixelMeasuresSequence")

    @property
    def step(self) -> float | None:
        """The distance between slices that the file states."""
        return self.number("SpacingBetweenSlices", "PixelMeasuresSequence") or None

    @property
    def rescaling(self) -> tuple[float, float]:
        group = "PixelValueTransformationSequence"
        slope = self.number("RescaleSlope", group) or self.number("DoseGridScaling") or 1
        return slope, self.number("RescaleIntercept", group) or 0

    @property
    def contrast(self) -> tuple:
        """What tells apart frames that show one place at one time, such as echoes."""
        kind = self.get("FrameType", "MRImageFrameTypeSequence") or self.get("ImageType") or ()
        return (
            self.number("EffectiveEchoTime", "MREchoSequence") or self.number("EchoTime") or 0,
            self.number("EchoNumbers") or 0,
            self.get("ComplexImageComponent", "MRImageFrameTypeSequence") or "",
            tuple(kind),
            *(self.counted(it) or 0 for it in ("EnergyWindowVector", "DetectorVector")),
        )

    @property
    def clocks(self) -> tuple[float | None, ...]:
        """The frame's time in seconds by each clock that it may have, the most telling first."""
        delay = self.number("NominalCardiacTriggerDelayTime", "CardiacSynchronizationSequence")
        counts = self.number("TriggerTime") if delay is None else delay
        since = [it and it / 1000 for it in (counts, self.number("FrameReferenceTime"))]
        return self.elapsed, *since, self._acquired()

    @property
    def order(self) -> tuple[float, ...]:
        """Sorts the frames of one place by time."""
        content = "FrameContentSequence"
        keys = [
            # Before the clocks, which may start again, as with each heartbeat.
            self.number("TemporalPositionIndex", content),
            self.number("TemporalPositionIdentifier"),
            *self.clocks,
            *map(self.counted, ("PhaseVector", "TimeSliceVector", "TimeSlotVector")),
            self.number("AcquisitionNumber"),
            self.number("InstanceNumber"),
        ]
        dimensions = np.atleast_1d(self.get("DimensionIndexValues", content) or 0).tolist()
        return (*(key or 0 for key in keys), *dimensions, self.index)

    def _acquired(self) -> float | None:
        with suppress(ValueError, AttributeError):
            stamp = self.get("FrameAcquisitionDateTime", "FrameContentSequence")
            if stamp := stamp or self.get("AcquisitionDateTime"):
                at: Any = DT(stamp)
                day = at
            else:
                at = TM(self.get("AcquisitionTime") or "")
                day = DA(self.get("AcquisitionDate") or "20000101")
            seconds = at.hour * 3600 + at.minute * 60 + at.second + at.microsecond / 1e6
            return (day.toordinal() - 730120) * 86400 + seconds
        return None


def frames_of(file: File) -> Iterator[Frame]:
    if "TotalPixelMatrixRows" in file:
        raise InputError("it is a tiled slide: convert it to OME-Zarr or OME-TIFF")
    count = frame_count(file)
    own = file.get("PerFrameFunctionalGroupsSequence") or ()
    if own and len(own) != count:
        raise InputError(f"it describes {len(own)} frames, but holds {count}")
    shared = list(file.get("SharedFunctionalGroupsSequence") or ())
    for index in range(count):
        frame = _frame(file, index, partial(_look_up, file, [*own[index : index + 1], *shared]))
        if count > 1 and not (own and frame.placed):
            frame = _in_sequence(frame)
        yield from _tiles(frame) if "MOSAIC" in (frame.get("ImageType") or ()) else [frame]


def numbers(value: Any) -> np.ndarray | None:
    return None if value is None or value == "" else np.array(value, float, ndmin=1)


def _look_up(file: File, groups: list[Any], keyword: str, group: str = "") -> Any:
    for owner in groups if group else ():
        if (items := owner.get(group)) and items[0].get(keyword) is not None:
            return items[0].get(keyword)
    tag = tag_for_keyword(keyword)
    return file[tag].value if tag in file.keys() else None  # noqa: SIM118 (thrice as fast)


def _frame(file: File, index: int, get: Lookup) -> Frame:
    position = numbers(get("ImagePositionPatient", "PlanePositionSequence"))
    directions = numbers(get("ImageOrientationPatient", "PlaneOrientationSequence"))
    if (
        position is None
        and (detectors := get("DetectorInformationSequence"))
        and get("SliceVector")
    ):
        position = numbers(detectors[0].get("ImagePositionPatient"))
        directions = numbers(detectors[0].get("ImageOrientationPatient"))
    shape, sizes = (file.Rows, file.Columns), _pixel_size(get)
    if position is None or directions is None or not directions.any():
        return Frame(file, index, get, shape, np.zeros(3), _UPRIGHT, sizes, placed=False)
    return Frame(file, index, get, shape, position, directions.reshape(2, 3), sizes)


def _pixel_size(get: Lookup) -> np.ndarray | None:
    regions = {
        (round(abs(it.PhysicalDeltaX) * 10, 9), round(abs(it.PhysicalDeltaY) * 10, 9))
        for it in get("SequenceOfUltrasoundRegions") or ()
        if it.get("PhysicalUnitsXDirection") == it.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    if regions:  # two views at different depths have no one size
        return np.array(regions.pop()) if len(regions) == 1 and all(min(regions)) else None
    magnified = numbers(get("EstimatedRadiographicMagnificationFactor") or 1)
    for keyword, group, factor in (
        ("PixelSpacing", "PixelMeasuresSequence", 1),
        ("ImagerPixelSpacing", "FramePixelDataPropertiesSequence", magnified),
        ("ImagePlanePixelSpacing", "", 1),
        ("NominalScannedPixelSpacing", "", 1),
    ):
        if (sizes := numbers(get(keyword, group))) is not None and (sizes > 0).all():
            return np.broadcast_to(sizes[::-1] / factor, 2)
    return None


def _in_sequence(frame: Frame) -> Frame:
    """A frame of a file that gives one position at most, and says how its frames follow."""
    steps, pace = numbers(frame.get("FrameTimeVector")), frame.number("FrameTime")
    if steps is not None:
        return replace(frame, elapsed=float(steps[: frame.index + 1].sum()) / 1000)
    if rate := frame.number("CineRate"):
        pace = pace or 1000 / rate
    if pace:
        return replace(frame, elapsed=frame.index * pace / 1000)
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if (offsets := numbers(frame.get(keyword))) is not None:
            offset = offsets[frame.index] - offsets[0]
            return replace(frame, position=frame.position + offset * frame.normal)
    place = frame.counted("SliceVector")
    repeats = ("TimeSliceVector", "TimeSlotVector", "DetectorVector", "EnergyWindowVector")
    timed = frame.get("Modality") in ("US", "XA", "RF") and not frame.step
    if place is None and (timed or any(map(frame.get, repeats))):
        return frame
    offset = (frame.index if place is None else place - 1) * (frame.step or 1)
    return replace(frame, position=frame.position + offset * frame.normal, stepped=bool(frame.step))


def _tiles(frame: Frame) -> Iterator[Frame]:
    """The slices of a Siemens mosaic, whose position is that of a slice as large as all of it."""
    with warnings.catch_warnings(action="ignore"):  # the package calls itself experimental
        from nibabel.nicom import csareader

    header = csareader.get_csa_header(frame.file, "image")
    count, normal = None, frame.normal
    with suppress(KeyError):
        count = frame.file.get_private_item(0x19, 0x0A, "SIEMENS MR HEADER").value
    if header:
        count = count or csareader.get_n_mosaic(header)
        stated = csareader.get_slice_normal(header)
        normal = -normal if stated is not None and stated @ normal < 0 else normal
    step = frame.step or frame.thickness
    if not (count and step) or frame.sizes is None:
        raise InputError("it is a mosaic, but has lost the number or the distance of its slices")
    across = math.ceil(math.sqrt(count))
    rows, columns = (size // across for size in frame.shape)
    margins = np.subtract(frame.shape, (rows, columns))[::-1] / 2
    first = frame.position + (margins * frame.sizes) @ frame.directions
    for n in range(count):
        top, left = n // across * rows, n % across * columns
        tile = slice(top, top + rows), slice(left, left + columns)
        yield replace(frame, shape=(rows, columns), position=first + n * step * normal, tile=tile)
