"""Helper layers that show polytopes, pinned voxels, uncertainty and smooth borders."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Points, Shapes, Surface, Vectors
from napari.utils import DirectLabelColormap

from ...core import boxes
from ...core.fit import Patch
from ...editing.arrays import sparse
from ...editing.arrays.frames import Frame
from ...editing.arrays.tiles import TiledArray
from ...editing.results import Region
from ...io.meshes import joined
from .. import patches
from . import geometry, roles
from .structures import colour_of


def show_polytopes(viewer: ViewerModel, labels: Labels, frame: Frame, model: Any) -> None:
    """Outline a model's polytopes, if it has any, in the slice on show."""
    polygons, shown = [], geometry.shown_axes(viewer, labels)
    if hasattr(model, "outlines") and len(frame.axes) == 2:
        polygons = model.outlines()
    elif hasattr(model, "outlines"):
        position = geometry.position(viewer, labels)[list(frame.axes)]
        cut = [index for index, axis in enumerate(frame.axes) if axis not in shown] or range(3)
        polygons = [it for axis in cut for it in model.outlines(axis, position[axis])]
    sides = [np.stack([it, np.roll(it, -1, 0) - it], 1) for it in map(frame.embed, polygons)]
    edges = np.concatenate([np.empty((0, 2, len(frame))), *sides])
    if (layer := roles.find(viewer, roles.POLYTOPES)) is None:
        look = {"edge_color": "yellow", "edge_width": 0.4, "vector_style": "line", "opacity": 1}
        roles.add(viewer, roles.POLYTOPES, Vectors(edges, **look, **geometry.placement(labels)))
    elif not np.array_equal(layer.data, edges):
        layer.data = edges


def show_pins(viewer: ViewerModel, labels: Labels, pinned: TiledArray) -> None:
    layer, data = roles.find(viewer, roles.PINNED), sparse.shown(pinned.widened(np.uint8))
    if viewer.dims.ndisplay == 3 and getattr(data, "huge_volume", False):
        return roles.remove(viewer, roles.PINNED)
    if layer is None:
        colours = DirectLabelColormap(color_dict={1: "#ffd000", None: "transparent"})
        layer = Labels(data, colormap=colours, opacity=0.5, **geometry.placement(labels))
        roles.add(viewer, roles.PINNED, layer)
    else:
        layer.data = data
    patches.hide_in_3d(layer, viewer.dims)
    layer.editable = False
    return None


def show_uncertainty(viewer: ViewerModel, labels: Labels, frame: Frame, shares: Patch) -> None:
    to_labels = np.eye(labels.ndim + 1)
    to_labels[:-1, -1] = frame.embed(boxes.low(shares.box))
    data = shares.labels.reshape(boxes.shape(frame.embed_box(shares.box)))
    look = {"colormap": "inferno", "blending": "additive", "contrast_limits": (0, 1)}
    layer = Image(data, opacity=0.5, **look, **geometry.placement(labels, to_labels))
    roles.add(viewer, roles.UNCERTAINTY, layer)


def mark_place(viewer: ViewerModel, labels: Labels, point: np.ndarray) -> None:
    """Put a ring round a voxel, 36 screen pixels wide at the present zoom."""
    if (layer := roles.find(viewer, roles.PLACE)) is None:
        look = {"face_color": "transparent", "border_color": "cyan", "canvas_size_limits": (4, 48)}
        layer = Points(ndim=labels.ndim, **look, **geometry.for_tools(viewer, labels))
        roles.add(viewer, roles.PLACE, layer)
    layer.data, layer.visible = point[None], True
    layer.size = 36 / (viewer.scene.camera.zoom * abs(layer.scale[-1]))


def show_borders(
    viewer: ViewerModel, labels: Labels, borders: list[tuple[Region, Any]], voxels: list[Labels]
) -> None:
    """Add outlines or surfaces, in the colours of the labels on which they lie.

    The layers `voxels` are hidden in 3D display, where they would stick through a surface.
    """
    colours = [(*colour_of(labels.colormap, region.label), 1) for region, _ in borders]
    if len(borders[0][0].frame.axes) == 2:
        lines = [region.frame.embed(line) for region, own in borders for line in own]
        counts = [len(own) for _, own in borders]
        look = {"edge_width": 0.4, "edge_color": np.repeat(colours, counts, axis=0), "opacity": 1}
        look["features"] = {"label": np.repeat([region.label for region, _ in borders], counts)}
        outlines = Shapes(lines, shape_type="path", **look, **geometry.placement(labels))
        roles.add(viewer, "Outlines", outlines)
        return
    vertices, faces = joined((it.frame.embed(mesh.vertices), mesh.faces) for it, mesh in borders)
    # napari lights a flipped layer from behind, so flips go into the vertices instead.
    matrix = geometry.matrix(labels)[:-1]
    scale = np.linalg.norm(matrix[:, :-1], axis=0)
    layer = Surface(
        (vertices @ matrix[:, :-1].T / scale, faces),
        vertex_colors=np.repeat(colours, [len(mesh.vertices) for _, mesh in borders], axis=0),
        shading="smooth",
        scale=scale,
        translate=matrix[:, -1],
        units=labels.units,
    )
    roles.add(viewer, "Surfaces", layer)

    def back_in_2d() -> None:
        viewer.dims.events.ndisplay.disconnect(back_in_2d)
        for each in (layer, *voxels):
            each.visible = each is not layer

    for each in voxels:
        each.visible = False
    viewer.dims.ndisplay = 3
    viewer.dims.events.ndisplay.connect(back_in_2d)
