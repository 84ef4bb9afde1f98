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
from .formats import Sparse, is_zarr, numbered
from .geometry import Geometry
from .image import Image, Request, arranged, guessed_axes, note_of
from .units import UNIT_NAMES, length_unit, ratio, seconds
from .views import Checked

_LETTERS = {"time": "t", "channel": "c"} | {letter: letter for letter in "tczyx"}


def is_ome(path: Path) -> bool:
    node = zarr.open(path, mode="r")
    return isinstance(node, zarr.Group) and bool(_images(node))


def masks_in(path: Path) -> list[Path]:
    """The folders of the labels that lie inside an image."""
    folder, number = numbered(path)
    root = zarr.open(folder, mode="r")
    images = _images(root) if isinstance(root, zarr.Group) else []
    found = _masks(images[(number or 1) - 1]) if images else []
    return [folder / mask.path for mask in found]


def read(path: Path, request: Request) -> Image:
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        request.pick([path.name])
        found = "?????tzyx"[-node.ndim :] if request.as_labels else guessed_axes(node.shape)
        return arranged([Checked(node, path)], found, request.axes, np.eye(4), located=False)
    groups = _images(node)
    if not groups:
        raise InputError("it is no OME-Zarr image")
    if request.as_labels:
        groups = [mask for group in groups for mask in _masks(group) or [group]]
    group = groups[request.pick([it.path for it in groups])]
    attributes = _attributes(group)
    scales = attributes["multiscales"][0]
    described = [{"name": a} if isinstance(a, str) else a for a in scales.get("axes", "tczyx")]
    found = _letters(described)
    units = {axis: a.get("unit", "") for axis, a in zip(found, described, strict=True)}

    scale, shift, located = np.ones(len(found)), np.zeros(len(found)), False
    scaled = False
    for owner in (scales["datasets"][0], scales):
        for step in owner.get("coordinateTransformations", []):
            factor = step.get("scale", 1)
            scale, shift = scale * factor, shift * factor + step.get("translation", 0)
            located, scaled = located or "translation" in step, scaled or "scale" in step
    unit = length_unit(units.get("x")) if scaled and length_unit(units.get("y")) else None
    affine = np.eye(4)
    for i, axis in enumerate("xyz"):
        if (at := found.find(axis)) >= 0:
            affine[i, [i, 3]] = np.array([scale[at], shift[at]]) * ratio(
                length_unit(units[axis]), unit
            )
    image = arranged(
        [Checked(group[level["path"]], path) for level in scales["datasets"]],
        found,
        request.axes,
        affine,
        names=[c.get("label", "") for c in attributes.get("omero", {}).get("channels", [])],
        unit=unit,
        step_known=not unit or bool(length_unit(units.get("z"))),
        located=located,
        interval=seconds(scale[found.find("t")], units.get("t")) if scaled else None,
    )
    if "image-label" in attributes or _is_listed(path / group.path):
        image = replace(image, segments=_segments(attributes.get("image-label", {})))
    return image.with_note(group.attrs.get("shapefit"))


def write(
    path: Path,
    mask: Sparse,
    geometry: Geometry,
    segments: Mapping[int, Segment],
) -> None:
    """Write version 0.4, which every reader knows. Only the chunks that hold labels take space."""
    known = geometry.unit or geometry.plane_unit
    unit = {"unit": UNIT_NAMES[known]} if known else {}
    axes = [{"name": name, "type": "space", **unit} for name in "zyx"[-geometry.ndim :]]
    if geometry.plane_unit:
        del axes[0]["unit"]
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
    described: dict[str, Any] = {}
    zarr.create_group(
        zarr.storage.MemoryStore(described), zarr_format=2, attributes=attributes
    ).create_array(
        "0",
        shape=geometry.full_shape,
        chunks=tuple(map(min, chunks, geometry.full_shape, strict=True)),
        dtype=mask.dtype,
        fill_value=0,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    # One file at a time: after a failure, zarr would go on writing the others in the background.
    (path / "0").mkdir(parents=True)
    for name, content in described.items():
        (path / name).write_bytes(content.to_bytes())
    array = zarr.open_array(path / "0", mode="r+")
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


def _letters(axes: list[dict[str, Any]]) -> str:
    """Ours for the file's axes. Spatial ones of other names are z, y and x, in that order."""
    letters = [
        _LETTERS.get(it.get("type", "")) or _LETTERS.get(it["name"].lower(), "?") for it in axes
    ]
    space = [n for n, it in enumerate(axes) if it.get("type") == "space"]
    names = [axes[n]["name"].lower() for n in space]
    for n, letter in zip(space[::-1], names[::-1] if {*names} <= {*"zyx"} else "xyz", strict=False):
        letters[n] = letter
    return "".join(letters)


def _attributes(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", dict(group.attrs))


def _images(group: Any) -> list[Any]:
    """The groups that hold images: itself, or a plate's fields, a converted file's series."""
    attributes = _attributes(group)
    if "multiscales" in attributes:
        return [group]
    listed = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    names = [it["path"] for it in listed or ()] or attributes.get("labels", [])
    if not names and "bioformats2raw.layout" in attributes:
        names = sorted(filter(str.isdigit, group.group_keys()), key=int)
    return [image for name in names for image in _images(group[name])]


def _is_listed(path: Path) -> bool:
    """Whether the group above lists this one as labels."""
    above = path.absolute().parent
    return is_zarr(above) and path.name in _attributes(zarr.open(above, mode="r")).get("labels", ())


def _masks(image: Any) -> list[Any]:
    return _images(image["labels"]) if "labels" in image else []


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
