"""What leaves a document: its objects, their measurements and borders, and the mask."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import io
from ..analysis import meshing
from ..analysis.measurements import Row, measure, when
from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Model, Patch, label_dtype
from ..io.formats import Sparse
from .arrays import masks
from .arrays.frames import Frame, FrameView
from .grid import Grid
from .images import channels_of
from .state import LabelMap, Snapshot, StructureKey


class Region(NamedTuple):
    """The mask of one label in one frame and, while it matches, the model that drew it."""

    frame: Frame
    label: int
    patch: Patch
    model: Model | None
    model_label: int


class TableEntry(NamedTuple):
    """A row of the table, and a voxel of its object in the labels' coordinates."""

    row: Row
    voxel: np.ndarray
    key: StructureKey


def regions(state: LabelMap, spatial: tuple[int, ...]) -> Iterator[Region]:
    """Every positive label in every frame."""
    drawn = {(at, label): it for (at, _), it in state.outlines.items() for label in it.labels}
    parts = state.parts()
    for frame in masks.frames_in_use(state.labels, spatial):
        for label in (extents := masks.extents(state.labels, frame)):
            own = [label, *parts.get(label, ())]
            box = masks.spanning([extents[it] for it in own if it in extents])
            patch = Patch(box, masks.among(FrameView(state.labels, frame)[box], own))
            region = Region(frame, label, patch, None, label)
            if outline := drawn.get((frame, label)):
                fitted = masks.only(outline.patch, [label])
                if fitted.box == box and np.array_equal(patch.labels, fitted.labels > 0):
                    region = Region(frame, label, patch, outline.model, label - outline.offset)
            yield region


def segments(maps: Mapping[int, LabelMap]) -> tuple[dict[int, int], dict[int, io.Segment]]:
    """What to add to each map's labels so that no two maps share one, and the structures then."""
    offsets, used, own = {}, set[int](), {}
    for map_id, state in maps.items():
        named = {label for label, it in state.structures.items() if it.name and label > 0}
        own[map_id] = {label for label in state.labels.values if label > 0} | named
        offsets[map_id] = max(used) if used & own[map_id] else 0
        used |= {label + offsets[map_id] for label in own[map_id]}
    found = {}
    for map_id, state in maps.items():
        for label in sorted(own[map_id]):
            it = state.structure(label)
            parent = it.part_of and it.part_of + offsets[map_id]
            if it.parent and it.parent[0] in maps:
                parent = it.parent[1] + offsets[it.parent[0]]
            slicers = (str(it.features.get(name) or "") for name in ("segment_id", "segment_tags"))
            parent = parent if parent in used else None
            found[label + offsets[map_id]] = io.Segment(it.name, it.colour, parent, *slicers)
    return offsets, found


def measurements(snapshot: Snapshot, spatial: tuple[int, ...]) -> Iterator[TableEntry]:
    """An entry for each of the `regions` of every map."""
    images = [image for image in snapshot.images_in_use() if image.data is not None]
    offsets, known = segments(snapshot.maps)
    nested = any(it.parent for it in known.values())
    for map_id, state in snapshot.maps.items():
        for region in regions(state, spatial):
            geometry, label = (
                snapshot.grid.geometry_of(region.frame),
                region.label + offsets[map_id],
            )
            image = channels_of(images, snapshot.grid, region.frame) if images else None
            fit, names = _as_fit(region, geometry), image.names if image else ()
            (row,) = measure(fit, image, channel_axis=0, channels=names, geometry=geometry)
            own: Row = {"label": label, "name": known[label].name}
            own |= {"parent": known[label].parent or ""} if nested else {}
            row = _frame_columns(snapshot.grid, region.frame) | own | row | own
            voxel = region.frame.embed(_middle(region.patch))
            yield TableEntry(row, voxel, (map_id, region.label))


def borders(
    state: LabelMap, spatial: tuple[int, ...], only: Frame | None = None
) -> Iterator[tuple[Region, Any]]:
    """Each region with its `Mesh` or, in 2D, its outlines; in every frame or `only` in one."""
    for region in regions(state, spatial):
        if only in (None, region.frame):
            shape = meshing.Object(region.model_label, *region.patch, region.model)
            yield region, shape.mesh() if len(spatial) == 3 else shape.outlines()


def write_mask(
    path: str | os.PathLike[str],
    grid: Grid,
    maps: Mapping[int, LabelMap],
    usual_colour: Callable[[StructureKey], tuple[float, ...]],
) -> None:
    """Write all maps on the grid's geometry, with their structures' names, colours and parents."""
    across = grid.across(grid.spatial)
    if len(across) > 1:
        raise InputError(f"the labels have {len(across)} axes besides space; a file holds one")
    (offsets, known), layers = segments(maps), []
    dtype = label_dtype(max(known, default=0))
    for map_id, state in maps.items():
        labels, offset = state.labels, offsets[map_id]
        if (least := min(labels.values, default=0)) < 0:
            raise InputError(f"a mask cannot hold the negative label {least}: save the work")
        for label in labels.values:
            it = known[label + offset]
            colour = it.colour or usual_colour((map_id, label))
            known[label + offset] = it._replace(colour=colour)
        pieces = [
            (
                (*(frame[axis] for axis in across), *piece.box),
                masks.shifted(piece, offset, dtype).labels,
            )
            for frame in masks.frames_in_use(labels, grid.spatial)
            for piece in masks.pieces(labels, frame)
        ]
        layers.append(Sparse(grid.geometry.full_shape, dtype, pieces))
    filled = [
        layer for layer, state in zip(layers, maps.values(), strict=True) if state.labels.tiles
    ]
    io.write_labels(path, filled or layers[:1], grid.geometry, known)


def _as_fit(region: Region, geometry: io.Geometry) -> Fit:
    box, mask = region.patch
    patch = Patch(box, mask * label_dtype(region.model_label).type(region.model_label))
    return Fit(geometry.shape, geometry.spacing, lambda: patch, region.model)


def _frame_columns(grid: Grid, frame: Frame) -> Row:
    row: Row = {}
    for axis, (letter, index) in enumerate(zip(grid.label_letters, frame, strict=True)):
        if index is None or letter == "C":
            continue
        if letter != "T":
            row["slice"] = index
        elif "frame" in row:
            row[f"frame_{axis}"] = index
        else:
            row |= when(index, grid.geometry) or {"frame": index}
    return row


def _middle(patch: Patch) -> np.ndarray:
    """The object's voxel nearest to its centroid, which itself may lie in a hole."""
    voxels = np.argwhere(patch.labels)
    nearest = ((voxels - voxels.mean(0)) ** 2).sum(1).argmin()
    return voxels[nearest] + boxes.low(patch.box)
