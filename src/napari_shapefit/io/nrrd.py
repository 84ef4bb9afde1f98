"""NRRD, with 3D Slicer's segmentations and sequences, through pynrrd."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from gzip import GzipFile
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np

from ..core.errors import InputError
from ..core.segments import Segment
from . import slicer
from .geometry import ITK, Geometry
from .image import Image, Request, arranged, scan_unit, timing
from .units import length_unit, ratio, seconds

_TO_LPS = {"ras": (-1, -1, 1), "las": (1, -1, 1), "lps": (1, 1, 1), "scannerxyz": (1, 1, 1)}
_SPACE = ("domain", "space", "???", "none")
_ASCII = {"µm": "um", "Å": "angstrom"}
_COLOURS = ("rgb-color", "rgba-color", "3-color", "4-color")
_FIRST_WORD = re.compile(r"^(axis|byte|data|line|space) ?(?=[a-z])")  # of a field's two


def read(path: Path, request: Request) -> Image:
    with path.open("rb") as file:
        header, files = _header(file, path)
        data = _voxels(header, file, files)
    found = _axes(header, path.name.lower().endswith(".seq.nrrd"))
    segments = None
    if "Segment0_ID" in header or "Segmentation_MasterRepresentation" in header:
        at = found.find("c")
        layers, segments = slicer.read(header, [data] if at < 0 else list(np.moveaxis(data, at, 0)))
        data = layers[0] if at < 0 else np.stack(layers, at)
    kinds = [kind.lower() for kind in header.get("kinds", ())]
    rgb = segments is None and bool(set(kinds) & {*_COLOURS, "vector"}) and data.dtype == np.uint8
    image = arranged([data], found, request.axes, rgb=rgb, **_placement(header, found[::-1]))
    return replace(image, segments=segments).with_note(header.get("shapefit"), placed=True)


def write(
    path: Path, labels: np.ndarray, geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    labels = labels.reshape(geometry.stored_shape)
    fields = slicer.fields_of([labels], segments) if labels.ndim == 3 or segments else {}
    if labels.ndim < 4:
        _write(path, labels, geometry, None, fields)
    elif path.name.endswith(".seq.nrrd"):
        _write(path, np.moveaxis(labels, 0, -1), geometry, "list", fields)
    else:
        _write(path, labels, geometry, "time", fields)


def write_layers(
    path: Path, layers: Sequence[np.ndarray], geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    layers = [layer.reshape((1, *layer.shape)[-3:]) for layer in layers]
    data, kind = (np.stack(layers, -1), "list") if len(layers) > 1 else (layers[0], None)
    _write(path, data, geometry, kind, slicer.fields_of(layers, segments))


def check(path: Path, geometry: Geometry) -> None:
    if path.name.lower().endswith(".seg.nrrd") and geometry.frames is not None:
        raise InputError("a .seg.nrrd file holds one frame: save a time series as .nii.gz")


def companions(path: Path) -> list[Path]:
    with path.open("rb") as file:
        return _header(file, path)[1]


def _header(file: IO[bytes], path: Path) -> tuple[dict[str, Any], list[Path]]:
    """The fields, and the files that a detached header names: one, a list or a numbered series."""
    # pynrrd would drop the letters beyond ASCII from names and units.
    raw = takewhile(bytes.strip, iter(lambda: file.readline(2**24), b""))
    lines = [_respelt(line.decode(errors="replace").strip()) for line in raw]
    named = [n for n, line in enumerate(lines) if line.startswith("data file:")]
    names = []
    if named:
        value = lines.pop(named[0]).partition(":")[2].strip()
        words = value.split()
        if words[0] == "LIST":
            lines, names = lines[: named[0]], lines[named[0] :]
        elif "%" in words[0] and len(words) > 3:
            first, last, step = map(int, words[1:4])
            names = [words[0] % n for n in range(first, last + np.sign(step), step)[: 2**17]]
        else:
            names = [value]
    return nrrd.read_header(lines), [path.parent / name for name in names]


def _respelt(line: str) -> str:
    """A field in the one spelling that pynrrd knows, of all that the format allows."""
    field, colon, value = line.partition(":")
    if not colon:
        return line
    if value.startswith("="):  # a key's value, in which a backslash escapes itself and newlines
        return re.sub(r"\\([\\n])", lambda match: match[1].replace("n", " "), line)
    field = _FIRST_WORD.sub(r"\1 ", field.lower())
    if field in ("space directions", "space origin"):
        value = re.sub(r"\(.*?\)", lambda vector: "".join(vector[0].split()), value)
    return f"{field}:{value}"


def _voxels(header: dict[str, Any], file: IO[bytes], files: list[Path]) -> np.ndarray:
    if missing := [part.name for part in files if not part.is_file()]:
        raise InputError(f"its data file {missing[0]} is missing")
    if not files:
        data = nrrd.read_data(header, file, index_order="C")
    else:
        sizes = header["sizes"]
        each = header | {"dimension": 1, "sizes": np.array([sizes.prod() // len(files)])}
        parts = [nrrd.read_data(each | {"data file": str(it.absolute())}) for it in files]
        data = np.concatenate(parts).reshape(sizes[::-1])
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def _directions(header: dict[str, Any]) -> list[np.ndarray | None]:
    """For each axis, fastest first, its step in the world; None for one that is not space."""
    steps = header.get("space directions", [None] * header["dimension"])
    return [None if step is None or np.isnan(step).any() else np.array(step) for step in steps]


def _axes(header: dict[str, Any], sequence: bool) -> str:
    """Our letters for the axes, slowest first."""
    kinds = [kind.lower() for kind in header.get("kinds", ["???"] * header["dimension"])]
    sequence = sequence or any(key.endswith(" index values") for key in header)
    sequence = sequence or "MultiVolume.NumberOfFrames" in header
    timed = ("list", *_SPACE) if "list" in kinds else ("vector", *_SPACE)  # ITK writes the latter
    space, letters = list("xyzt"), ""
    unnamed = len(kinds) > 3 and kinds[0] == "???" and "space directions" not in header
    for kind, step, size in zip(kinds, _directions(header), header["sizes"], strict=True):
        if unnamed and not letters and size <= 4:  # a few values in each voxel of a volume
            letters += "c"
            continue
        spatial = step is not None if "space directions" in header else kind in _SPACE
        if kind == "time" or (not spatial and kind in timed and sequence):
            letters += "t"
        elif spatial and space:
            letters += space.pop(0)
        else:
            letters += "t" if kind in _SPACE[:2] else "c"
    return letters[::-1]


def _placement(header: dict[str, Any], letters: str) -> dict[str, Any]:
    """The affine and the keywords of `arranged`. `letters` are the axes, fastest first."""
    count, directions = len(letters), _directions(header)
    spacings = np.nan_to_num(header.get("spacings", [0] * count))
    mins = np.nan_to_num(header.get("axis mins", [0] * count))
    if "axis maxs" in header:
        # Unless samples are nodes, those are the outer edges of the first and the last.
        centres = header.get("centerings") or header.get("centers", "cell").split()
        cells = np.array(centres) != "node"
        steps = np.nan_to_num(header["axis maxs"] - mins) / (header["sizes"] - ~cells).clip(1)
        spacings = np.where(spacings, spacings, steps)
        mins = mins + cells * spacings / 2
    units = header.get("units", [""] * count)
    space = [letters.index(axis) for axis in "xyz" if axis in letters]
    words = header.get("space", "").lower().removesuffix("-time").split("-")
    name = "".join(word[0] for word in words) if len(words) == 3 else "".join(words)
    signs = _TO_LPS.get(name[:3] if len(name) == 4 else name)

    affine = np.eye(4)
    if "space directions" in header:
        stated = header.get("space units", [""])[:3]
        named, sized = [length_unit(it) for it in stated], True
        for column, axis in enumerate(space):
            step = np.append(directions[axis], 0)[:3]  # type: ignore[arg-type]
            affine[:3, column] = step
        if len(space) == 2 and (normal := np.cross(*affine[:3, :2].T)).any():
            affine[:3, 2] = normal / np.linalg.norm(normal)
        affine[:3, 3] = np.nan_to_num([*header.get("space origin", (0, 0)), 0][:3])
        affine[: len(named)] *= np.array([[ratio(it, named[0])] for it in named])
        affine[:3] *= np.reshape(signs or (1, 1, 1), (3, 1))
    else:
        stated = [units[axis] for axis in space]
        named, sized = [length_unit(it) for it in stated], spacings[space[:2]].all()
        for column, axis in enumerate(space):
            factor = ratio(named[column], named[0])
            affine[column, [column, 3]] = (spacings[axis] * factor or 1), mins[axis] * factor
    unit = scan_unit(None, affine) if signs and not stated[0] else named[0]
    return {
        "affine": affine,
        "unit": unit if sized else None,
        "patient": bool(signs),
        "located": "space origin" in header or bool(mins.any()),
        "step_known": "space directions" in header or bool(spacings[space[-1]]),
        **_timing(header, letters.find("t"), spacings, units),
        "header": ITK,
    }


def _timing(header: dict[str, Any], axis: int, spacings: Any, units: list[str]) -> dict[str, Any]:
    if axis < 0:
        return {}
    if header.get(f"axis {axis} index type") == "numeric":
        values = header.get(f"axis {axis} index values", "").split()
        return timing([float(it) * (seconds(1, units[axis]) or 0) for it in values])
    if (step := _directions(header)[axis]) is not None:  # in a space of four dimensions
        return {"interval": seconds(step[-1], header.get("space units", [""])[-1])}
    return {"interval": seconds(spacings[axis], units[axis])}


def _write(
    path: Path, data: np.ndarray, geometry: Geometry, kind: str | None, fields: dict[str, str]
) -> None:
    """`kind` is that of a fourth axis: 'list' for the fastest, or 'time' for the slowest."""
    grid = geometry if geometry.header is ITK else geometry.in_unit("mm")
    ndim = data.ndim - bool(kind)

    def vector(values: np.ndarray) -> str:
        return f"({','.join(map(repr, values[:ndim].tolist()))})"

    def per_axis(space: list[str], other: str) -> str:
        return " ".join([other] * (kind == "list") + space + [other] * (kind == "time"))

    lines = [
        "NRRD0004",
        f"type: uint{8 * data.itemsize}",
        f"dimension: {data.ndim}",
        "space: left-posterior-superior" if ndim == 3 else "space dimension: 2",
        f"sizes: {' '.join(map(str, data.shape[::-1]))}",
        f"space directions: {per_axis([vector(it) for it in grid.affine.T[:ndim]], 'none')}",
        f"kinds: {per_axis(['domain'] * ndim, kind or '')}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {vector(grid.affine[:, 3])}",
    ]
    if grid.unit:
        lines.append("space units:" + f' "{_ASCII.get(grid.unit, grid.unit)}"' * ndim)
    for key, value in (fields | {"shapefit": geometry.note()}).items():
        lines.append(f"{key}:={value}".replace("\\", "\\\\"))
    with path.open("wb") as file:  # pynrrd cannot write names beyond ASCII
        file.write("\n".join([*lines, "\n"]).encode())
        with GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
            for plane in data:
                packed.write(plane.astype(data.dtype.newbyteorder("<")).tobytes())
