"""Measuring and meshing the objects of a session, off the interface's thread."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Shapes, Surface

from .. import io
from ..analysis.measurements import Row, measure, when
from ..analysis.meshing import Object
from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, label_dtype
from ..editing.frames import Frame
from ..io.meshes import joined
from . import geometry, grids
from .session import Found, Session


class Measured(NamedTuple):
    """A row of the table, and a voxel of its object in the labels' data coordinates."""

    row: Row
    voxel: np.ndarray


class Survey:
    """Made on the interface's thread. Each generator yields all that it has so far."""

    def __init__(self, session: Session) -> None:
        self.session, self.frame = session, session.frame
        self.space = grids.of_space(session.labels, session.axes.spatial)

    def measurements(self) -> Iterator[list[Measured]]:
        results: list[Measured] = []
        yield results
        for found in self.session.objects():
            grid = grids.of_frame(self.space, self.session.axes.spatial, found.frame)
            channels = self.session.channels(found.frame)
            (row,) = measure(
                _fit(found, grid), channels, channel_axis=0, channels=channels.names, geometry=grid
            )
            row = self._place(found.frame) | row | {"label": found.label}
            results.append(Measured(row, found.frame.embed(_middle(found.patch))))
            yield results

    def borders(self, only: Frame | None = None) -> Iterator[list[tuple[Found, Any]]]:
        """Each object with its `Mesh` or, in 2D, its outlines; in every frame or `only` in one."""
        results = []
        for found in self.session.objects():
            if only in (None, found.frame):
                obj = Object(found.model_label, *found.patch, found.model)
                results.append((found, obj.mesh() if obj.mask.ndim == 3 else obj.outlines()))
                yield results
        if not results:
            raise InputError(
                "there is no object yet" if only is None else "this frame has no object"
            )

    def layer(self) -> Iterator[Surface | Shapes | None]:
        """Ends with the borders as a layer that lies on the labels, in their colours."""
        for borders in self.borders():  # noqa: B007
            yield None
        yield self._layer(borders)

    def _layer(self, borders: list[tuple[Found, Any]]) -> Surface | Shapes:
        labels = self.session.labels
        palette = labels.colormap.model_copy(update={"use_selection": False})
        colours = [np.ravel(palette.map(found.label)) for found, _ in borders]
        if len(self.frame.axes) == 2:
            lines = [found.frame.embed(line) for found, own in borders for line in own]
            counts = [len(own) for _, own in borders]
            return Shapes(
                lines,
                shape_type="path",
                edge_width=0.4,
                edge_color=np.repeat(colours, counts, axis=0),
                features={"label": np.repeat([found.label for found, _ in borders], counts)},
                opacity=1,
                **geometry.placement(labels),
            )
        vertices, faces = joined(
            (it.frame.embed(mesh.vertices), mesh.faces) for it, mesh in borders
        )
        shades = np.repeat(colours, [len(mesh.vertices) for _, mesh in borders], axis=0)
        # napari lights a flipped layer from behind, so flips go into the vertices instead.
        matrix = geometry.matrix(labels)[:-1]
        scale = np.linalg.norm(matrix[:, :-1], axis=0)
        return Surface(
            (vertices @ matrix[:, :-1].T / scale, faces),
            vertex_colors=shades,
            shading="smooth",
            scale=scale,
            translate=matrix[:, -1],
            units=labels.units,
        )

    def _place(self, frame: Frame) -> Row:
        """The columns that name a frame."""
        axes = self.session.axes
        row: Row = {}
        for axis, (letter, index) in enumerate(zip(axes.of_labels, frame, strict=True)):
            if index is None or letter == "C":
                continue
            if letter != "T":
                row["slice"] = index
            else:
                name = f"frame_{axis}" if "frame" in row else "frame"
                row |= when(index, self.space) or {name: index}
        return row


def _fit(found: Found, grid: io.Geometry) -> Fit:
    box, mask = found.patch
    patch = Patch(box, mask * label_dtype(found.model_label).type(found.model_label))
    return Fit(grid.shape, grid.spacing, lambda: patch, found.model)


def _middle(patch: Patch) -> np.ndarray:
    """The object's voxel nearest to its centroid, which itself may lie in a hole."""
    voxels = np.argwhere(patch.labels)
    nearest = ((voxels - voxels.mean(0)) ** 2).sum(1).argmin()
    return voxels[nearest] + boxes.low(patch.box)
