"""OME-Zarr 0.4 and 0.5 and bare Zarr arrays, read lazily through zarr."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.segments import Segment
from .formats import Sparse
from .geometry import Geometry
from .image import Image, Request, arranged, note_of
from .units import UNIT_NAMES, length_unit, ratio

_SECONDS = {"millisecond": 1e-3, "second": 1, "minute": 60, "hour": 3600}


def is_ome(path: Path) -> bool:
    node = zarr.open(path, mode="r")
    return isinstance(node, zarr.Group) and "multiscales" in _image_group(node)[1]


def read(path: Path, request: Request) -> Image:
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return arranged(
            [node], "?" * (node.ndim - 4) + "tzyx"[-node.ndim :], request.axes, np.eye(4)
        )
    group, attributes = _image_group(node)
    if "multiscales" not in attributes:
        raise InputError("it is no OME-Zarr image; in a plate, open the folder of one field")
    scales = attributes["multiscales"][0]
    described = [{"name": a} if isinstance(a, str) else a for a in scales.get("axes", "tczyx")]
    kinds = {"time": "t", "channel": "c"}
    found = "".join(kinds.get(a.get("type", ""), a["name"][0].lower()) for a in described)
    units = {axis: a.get("unit", "") for axis, a in zip(found, described, strict=True)}

    scale, shift = np.ones(len(found)), np.zeros(len(found))
    for owner in (scales["datasets"][0], scales):
        for step in owner.get("coordinateTransformations", []):
            factor = step.get("scale", 1)
            scale, shift = scale * factor, shift * factor + step.get("translation", 0)
    unit = length_unit(units.get("x"))
    affine = np.eye(4)
    for i, axis in enumerate("xyz"):
        if (at := found.find(axis)) >= 0:
            affine[i, [i, 3]] = np.array([scale[at], shift[at]]) * ratio(
                length_unit(units[axis]), unit
            )
    image = arranged(
        [group[level["path"]] for level in scales["datasets"]],
        found,
        request.axes,
        affine,
        names=[c.get("label", "") for c in attributes.get("omero", {}).get("channels", [])],
        unit=unit,
        interval=float(scale[found.find("t")]) * _SECONDS.get(units.get("t", ""), 0) or None,
    )
    if "image-label" in attributes:
        image = replace(image, segments=_segments(attributes["image-label"]))
    return image.with_note(group.attrs.get("shapefit"))


def write(
    path: Path,
    mask: Sparse,
    geometry: Geometry,
    segments: Mapping[int, Segment],
) -> None:
    """Write version 0.4, which every reader knows. Only the chunks that hold labels take space."""
    unit = {"unit": UNIT_NAMES[geometry.unit]} if geometry.unit else {}
    axes = [{"name": name, "type": "space", **unit} for name in "zyx"[-geometry.ndim :]]
    scale, shift = list(geometry.spacing), geometry.affine[: geometry.ndim, 3][::-1].tolist()
    chunks = [64] * 3 if geometry.ndim == 3 else [512] * 2
    if geometry.frames is not None:
        axes.insert(0, {"name": "t", "type": "time"})
        axes[0] |= {"unit": "second"} if geometry.interval else {}
        scale, shift, chunks = [geometry.interval or 1.0, *scale], [0.0, *shift], [1, *chunks]
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    attributes: dict[str, Any] = {
        "multiscales": [{"version": "0.4", "name": "labels", "axes": axes, "datasets": datasets}],
        "image-label": {"version": "0.4"},
        "shapefit": note_of(geometry, segments),
    }
    if segments:
        attributes["image-label"]["properties"] = [
            {"label-value": label, "name": segment.name} for label, segment in segments.items()
        ]
    if colours := {label: s.colour for label, s in segments.items() if s.colour}:
        attributes["image-label"]["colors"] = [
            {"label-value": label, "rgba": [round(255 * part) for part in (*colour, 1)]}
            for label, colour in colours.items()
        ]
    array = zarr.create_group(path, zarr_format=2, attributes=attributes).create_array(
        "0",
        shape=geometry.full_shape,
        chunks=tuple(map(min, chunks, geometry.full_shape)),
        dtype=mask.dtype,
        fill_value=0,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    # One chunk at a time: after a failure, zarr would go on writing the others in the background.
    for index, block in mask.pieces:
        for box, part in _by_chunk(index, block, array.shape, array.chunks):
            if part.any():
                array[box] = part


def _by_chunk(
    index: tuple, block: np.ndarray, shape: tuple[int, ...], chunks: tuple[int, ...]
) -> Iterator[tuple[Box, np.ndarray]]:
    """The parts of `array[index] = block` that each lie in one chunk, with their boxes."""
    given = [
        slice(i, i + 1) if isinstance(i, int | np.integer) else i for i in index if i is not ...
    ]
    given += [slice(None)] * (len(shape) - len(given))
    whole = tuple(slice(*s.indices(n)[:2]) for s, n in zip(given, shape, strict=True))
    block = block.reshape(boxes.shape(whole))
    cuts = [
        [slice(start, start + size) for start in range(s.start // size * size, s.stop, size)]
        for s, size in zip(whole, chunks, strict=True)
    ]
    for chunk in product(*cuts):
        box = boxes.intersection(chunk, whole)
        yield box, block[boxes.within(box, whole)]


def _image_group(group: Any) -> tuple[Any, dict[str, Any]]:
    """The group that holds the image, and its OME attributes."""
    attributes = group.attrs.get("ome", dict(group.attrs))
    if "bioformats2raw.layout" in attributes and "0" in group:
        return _image_group(group["0"])
    return group, attributes


def _segments(described: dict[str, Any]) -> dict[int, Segment]:
    names = {p["label-value"]: p.get("name") for p in described.get("properties", [])}
    colours = {c["label-value"]: c.get("rgba", []) for c in described.get("colors", [])}
    return {
        int(label): Segment(
            str(names.get(label) or f"Segment_{label}"),
            tuple(part / 255 for part in colours.get(label, [])[:3]) or None,
        )
        for label in names | colours
    }
