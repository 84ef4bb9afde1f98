"""Sorting DICOM frames into images, by their own positions and times."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ..image import Image, arranged, timing
from . import files
from .files import File
from .frames import Frame, frames_of

SAME_PLACE = 0.01  # mm
EVEN = 0.1  # of a step, by which a slice may lie off a regular grid
_GAP = 1.4  # times the steps beside it


class Source(NamedTuple):
    """The `Geometry.header` of a DICOM image: what a segmentation of it refers to.

    Attributes
    ----------
    frames
        The file and the index there of each stored slice.
    slices
        Where those lie, in slices of the grid.
    whole
        Whether the grid's slices are those frames, neither tiles of them nor interpolated.
    """

    frames: tuple[tuple[str, int], ...]
    slices: np.ndarray
    whole: bool
    frame_of_reference: str | None


def groups(loaded: Iterable[File]) -> list[list[Frame]]:
    """The frames of each separate image."""
    found: dict[tuple, list[list[Frame]]] = {}
    seen: dict[tuple, list[Frame]] = {}
    damaged = []
    for file in loaded:
        if not files.has_pixels(file):
            damaged += [file] * files.should_have_pixels(file)
            continue
        folder, name = Path(file.filename).parent, file.get("SOPInstanceUID") or file.filename
        series = folder, file.get("SeriesInstanceUID"), file.get("SamplesPerPixel")
        for frame in frames_of(file):
            # Some anonymizers give all files one UID, so a copy has the same time too.
            twins = seen.setdefault((series, name, frame.index, frame.position.tobytes()), [])
            if any((it.order, it.contrast) == (frame.order, frame.contrast) for it in twins):
                continue
            twins.append(frame)
            alone = None if frame.placed else file.filename
            key = *series, frame.shape, alone, frame.get("StackID", "FrameContentSequence")
            alike = found.setdefault(key, [])
            group = next((it for it in alike if _parallel(it[0], frame)), None)
            if group is None:
                alike.append(group := [])
            group.append(frame)
    for file in damaged:
        folder = Path(file.filename).parent
        if any(key[0] == folder and files.may_be_of(file, key[1]) for key in found):
            raise files.cut_short(file.filename)
    return [part for alike in found.values() for group in alike for part in _by_scan(group)]


def _by_scan(frames: list[Frame]) -> list[list[Frame]]:
    """The scans of one series, such as contrast phases, that overlap but make no one grid.

    Acquisitions that repeat positions, lie end to end or interleave exactly make one image.
    """
    scans: dict[float | None, list[Frame]] = {}
    for frame in frames:
        scans.setdefault(frame.number("AcquisitionNumber"), []).append(frame)
    if len(scans) < 2 or min(map(len, scans.values())) < 2:
        return [frames]
    normal = frames[0].normal
    heights = [np.array([it.position for it in scan]) @ normal for scan in scans.values()]
    steps = np.diff(np.sort(np.concatenate(heights)))
    overlap = max(map(min, heights)) < min(map(max, heights))
    offset = steps.min() > SAME_PLACE and np.ptp(steps) > 0.05 * steps.mean()
    # CT phases often cover different lengths. One slice less is likelier a missing file.
    unequal = frames[0].get("Modality") == "CT" and np.ptp([*map(len, heights)]) > 1
    return list(scans.values()) if overlap and (offset or unequal) else [frames]


def without_localizers(found: list[list[Frame]]) -> list[list[Frame]]:
    """Unless there is nothing else. A lone slice across a volume of its series is one too."""
    volumes = {
        it[0].get("SeriesInstanceUID"): it[0] for it in found if len(it) > 2 and it[0].placed
    }

    def is_across(frame: Frame) -> bool:
        volume = volumes.get(frame.get("SeriesInstanceUID"))
        if volume is None:
            return False
        return not frame.placed or abs(frame.normal @ volume.normal) < 0.9

    kept = [
        it
        for it in found
        if "LOCALIZER" not in (it[0].get("ImageType") or ())
        if len(it) > 1 or not is_across(it[0])
    ]
    return kept or found


def name_of(frames: Sequence[Frame]) -> str:
    file, count = frames[0].file, len({id(frame.file) for frame in frames})
    name = str(file.get("SeriesDescription") or file.get("Modality") or "unnamed")
    return f"{name!r} ({count} file{'s' * (count > 1)}, such as {Path(file.filename).name})"


def image_of(frames: Sequence[Frame], axes: str | None) -> Image:
    stack = _sorted(frames)  # by (time, slice, contrast)
    column, first = stack[0, :, 0].tolist(), stack[0, 0, 0]
    data = _voxels(stack)
    positions = np.array([frame.position for frame in column])
    slices = np.arange(len(column), dtype=float)
    step = first.normal * abs(first.step or first.thickness or 1)
    if len(column) > 1:  # from the positions themselves, which keeps a tilted gantry's shear
        step = (positions[-1] - positions[0]) / (len(column) - 1)
    affine = first.affine(step)
    errors = np.linalg.norm(positions - positions[0] - np.outer(slices, step), axis=1)
    if errors.max() > EVEN * np.linalg.norm(step):
        affine, slices = _finest_grid(column, positions, affine)
        data = _interpolated(data, slices)

    rgb = data.ndim == 6
    if rgb and data.shape[2] > 1:
        raise InputError("it has several colour pictures of each place and time")
    source = Source(
        tuple((str(Path(it.file.filename).absolute()), it.index) for it in column),
        slices,
        data.shape[1] == len(column) and first.shape == (first.file.Rows, first.file.Columns),
        first.get("FrameOfReferenceUID"),
    )
    clocks = zip(*(frame.clocks for frame in stack[:, 0, 0]), strict=True)
    times = next((it for it in clocks if None not in it and (np.diff(it) > 0).all()), ())
    flat = len(column) == 1 and not first.placed
    return arranged(
        [data],
        "t" + "z?"[flat] + ("?yxc" if rgb else "cyx"),
        axes,
        affine,
        rgb=rgb,
        step_known=first.stepped,
        unit=None if first.sizes is None else "mm",
        patient=first.placed,
        located=first.placed,
        header=source,
        **timing(times),
    )


def places(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames at each position, along the normal."""
    heights = np.array([frame.position for frame in frames]) @ frames[0].normal
    order = np.argsort(heights, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1)
    return [[frames[n] for n in part] for part in parts]


def _parallel(first: Frame, second: Frame) -> bool:
    """Whether they differ in direction and pixel size by rounding alone."""
    if first.sizes is None or second.sizes is None:
        sized = first.sizes is second.sizes
    else:
        sized = abs(first.sizes / second.sizes - 1).max() < 1e-3
    return sized and abs(first.directions - second.directions).max() < 2e-3


def _sorted(frames: Sequence[Frame]) -> np.ndarray:
    found = places(frames)
    if len({len(place) for place in found}) > 1:
        raise InputError("some positions have more slices than others: is a file missing?")
    contrasts = 1
    if len(found[0]) > 1:
        for place in found:
            if np.ptp([frame.position for frame in place], axis=0).max() > 50 * SAME_PLACE:
                raise InputError("its slices lie beside each other, and make no one volume")
        counts = [Counter(frame.contrast for frame in place) for place in found]
        if all(it == counts[0] for it in counts) and len(set(counts[0].values())) == 1:
            contrasts = len(counts[0])
        for place in found:
            place.sort(key=lambda frame: (frame.contrast if contrasts > 1 else (), frame.order))
    return np.array(found, object).reshape(len(found), contrasts, -1).transpose(2, 0, 1)


def _voxels(stack: np.ndarray) -> np.ndarray:
    """The frames' rescaled values, in the smallest usual type that holds them."""
    frames: list[Frame] = stack.ravel().tolist()
    wanted: dict[int, dict[int, list[int]]] = {}
    for n, frame in enumerate(frames):
        wanted.setdefault(id(frame.file), {}).setdefault(frame.index, []).append(n)
    data = None
    for file in {id(frame.file): frame.file for frame in frames}.values():
        for index, plane in enumerate(files.planes(file)):
            for n in wanted[id(file)].get(index, ()):
                tile = plane[frames[n].tile]
                if data is None:
                    data = np.empty((len(frames), *tile.shape), tile.dtype.newbyteorder("="))
                if not np.can_cast(tile.dtype, data.dtype):
                    data = data.astype(np.promote_types(tile.dtype, data.dtype))
                data[n] = tile
    assert data is not None
    lines = np.array([frame.rescaling for frame in frames], float)
    if (lines != (1, 0)).any() and "ModalityLUTSequence" not in frames[0].file:
        reach = abs(lines[:, :1] * (data.min(), data.max()) + lines[:, 1:]).max()
        exact = data.dtype.kind != "f" and not (lines % 1).any() and reach < 2**31
        dtype = np.dtype(("i2" if reach < 2**15 else "i4") if exact else "f4")
        scaled = data.view(dtype) if dtype.itemsize == data.itemsize else np.empty_like(data, dtype)
        for n, (slope, offset) in enumerate(lines.astype(int if exact else float).astype(dtype)):
            scaled[n] = data[n].astype(dtype) * slope + offset
        data = scaled
    return data.reshape(*stack.shape, *data.shape[1:])


def _finest_grid(
    column: Sequence[Frame], positions: np.ndarray, affine: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For uneven slices, the affine of a grid through the closest, and where each lies on it."""
    along = affine[:3, 2] / np.linalg.norm(affine[:3, 2])
    heights = (positions - positions[0]) @ along
    steps = np.diff(heights)
    if abs(positions - positions[0] - np.outer(heights, along)).max() > EVEN * steps.mean():
        raise InputError("its slices do not lie along one line")
    thicknesses = np.array([frame.thickness or 0 for frame in column])
    changed = np.diff(thicknesses) != 0
    touching = changed & (steps < (1 + EVEN) * (thicknesses[1:] + thicknesses[:-1]) / 2)
    beside = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
    skipped = abs(np.diff([frame.number("InstanceNumber") or 0 for frame in column]))
    skipped = (skipped > skipped.min()) & ~changed & (steps > _GAP * steps.min())
    if (((steps > _GAP * beside) & ~touching) | skipped).any():
        raise InputError(
            f"its slices are from {steps.min():.3g} to {steps.max():.3g} mm apart: "
            "is a file missing?"
        )
    repeated = np.flatnonzero(abs(np.diff(steps)) < EVEN * steps[1:])
    closest = min(repeated if len(repeated) else range(len(steps)), key=steps.__getitem__)
    step = max(steps[closest], steps.mean() / 8)
    slices = (heights - heights[closest]) / step
    slices -= np.rint(slices[0])
    affine = affine.copy()
    affine[:3, 2:] = np.transpose([along * step, positions[0] - along * step * slices[0]])
    return affine, slices


def _interpolated(data: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """Linearly along the second axis, from planes at `slices` to all whole numbers."""
    wanted = np.interp(np.arange(round(slices[-1]) + 1), slices, np.arange(len(slices)))
    result = np.empty((len(data), len(wanted), *data.shape[2:]), data.dtype)
    for n, at in enumerate(wanted.round(2)):
        low, share = int(at), np.float32(at % 1)
        plane = (1 - share) * data[:, low] + share * data[:, low + 1] if share else data[:, low]
        result[:, n] = np.rint(plane) if share and data.dtype.kind != "f" else plane
    return result


def slices_at(source: object, at: float) -> list[int] | None:
    """The slices of a grid that show the plane `at`; None if that lies between its planes."""
    if not isinstance(source, Source) or np.allclose(np.diff(source.slices), 1):
        return [round(at)] if abs(at - round(at)) < 0.25 else None
    stored = abs(source.slices - at).argmin()
    if abs(source.slices[stored] - at) > 0.25:
        return None
    grid = np.arange(round(source.slices[-1]) + 1)
    return grid[abs(grid[:, None] - source.slices).argmin(1) == stored].tolist()
