"""What leaves a document: its objects, their measurements and borders, and the mask."""

import os
from collections.abc import Callable, Iterator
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
from .state import LabelMap, Snapshot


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


def regions(state: LabelMap, spatial: tuple[int, ...]) -> Iterator[Region]:
    """Every positive label in every frame."""
    drawn = {(at, label): it for (at, _), it in state.outlines.items() for label in it.labels}
    for frame in masks.frames_in_use(state.labels, spatial):
        for label, box in masks.extents(state.labels, frame).items():
            patch = Patch(box, FrameView(state.labels, frame)[masks.spanning([box])] == label)
            region = Region(frame, label, patch, None, label)
            if outline := drawn.get((frame, label)):
                fitted = masks.only(outline.patch, [label])
                if fitted.box == box and np.array_equal(patch.labels, fitted.labels > 0):
                    region = Region(frame, label, patch, outline.model, label - outline.offset)
            yield region


def measurements(snapshot: Snapshot, map_id: int, spatial: tuple[int, ...]) -> Iterator[TableEntry]:
    """An entry for each of `regions`."""
    images = [image for image in (snapshot.image, *snapshot.channels) if image.data is not None]
    for region in regions(snapshot.maps[map_id], spatial):
        geometry = snapshot.grid.geometry_of(region.frame)
        image = channels_of(images, snapshot.grid, region.frame) if images else None
        fit, names = _as_fit(region, geometry), image.names if image else ()
        (row,) = measure(fit, image, channel_axis=0, channels=names, geometry=geometry)
        row = _frame_columns(snapshot.grid, region.frame) | row | {"label": region.label}
        yield TableEntry(row, region.frame.embed(_middle(region.patch)))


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
    state: LabelMap,
    usual_colour: Callable[[int], tuple[float, ...]],
) -> None:
    """Write the labels on the grid's geometry, with their structures' names and colours."""
    labels, across = state.labels, grid.across(grid.spatial)
    if len(across) > 1:
        raise InputError(f"the labels have {len(across)} axes besides space; a file holds one")
    present = labels.values
    if min(present, default=0) < 0:
        raise InputError(f"a mask cannot hold the negative label {min(present)}: save the work")
    pieces = (
        ((*(frame[axis] for axis in across), *box), piece)
        for frame in masks.frames_in_use(labels, grid.spatial)
        for box, piece in masks.pieces(labels, frame)
    )
    named = {label for label, structure in state.structures.items() if structure.name and label > 0}
    segments = {}
    for label in sorted(present | named):
        structure = state.structure(label)
        name, colour = structure.name or f"Segment_{label}", structure.colour or usual_colour(label)
        segments[label] = io.Segment(name, colour)
    mask = Sparse(grid.geometry.full_shape, label_dtype(labels.largest), list(pieces))
    io.write_labels(path, mask, grid.geometry, segments)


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
