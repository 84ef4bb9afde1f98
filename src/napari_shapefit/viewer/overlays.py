"""Helper layers that show the polytopes and the pinned voxels."""

from typing import Any

import numpy as np
from napari.layers import Labels, Vectors
from napari.utils import DirectLabelColormap

from ..editing.frames import Frame
from ..editing.state import Pins
from . import geometry, roles
from .chunked import empty_labels, spare_3d_display, viewable
from .picture import Picture
from .session import Session


def show_polytopes(session: Session, picture: Picture | None) -> None:
    """Outline the current object's polytopes in the slice on show, as of `picture` if given."""
    viewer, labels = session.viewer, session.labels
    if not session.settings.show_polytopes:
        return roles.remove(viewer, roles.POLYTOPES)
    outline = session.ledger.state.outlines.get((session.frame, session.number))
    if picture is not None:
        edges = _edges(session, picture.job.frame, picture.fit.model)
    else:
        edges = _edges(session, session.frame, outline.model if outline else None)
    if (layer := roles.find(viewer, roles.POLYTOPES)) is None:
        look = {"edge_color": "yellow", "edge_width": 0.4, "vector_style": "line", "opacity": 1}
        roles.add(viewer, roles.POLYTOPES, Vectors(edges, **look, **geometry.placement(labels)))
    elif not np.array_equal(layer.data, edges):
        layer.data = edges
    return None


def _edges(session: Session, frame: Frame, model: Any) -> np.ndarray:
    """The start and the extent of each side of each polygon, shape (n, 2, ndim)."""
    polygons = []
    if hasattr(model, "outlines"):
        cut = [index for index, axis in enumerate(frame.axes) if axis not in session.displayed]
        position = session.position[list(frame.axes)]
        if len(frame.axes) == 2:
            polygons = model.outlines()
        else:
            polygons = [
                it for axis in cut or range(3) for it in model.outlines(axis, position[axis])
            ]
    corners = [frame.embed(polygon) for polygon in polygons]
    sides = [np.stack([it, np.roll(it, -1, 0) - it], 1) for it in corners]
    return np.concatenate([np.empty((0, 2, len(frame))), *sides])


def show_pins(session: Session) -> None:
    viewer, strokes = session.viewer, session.ledger.state.strokes
    if not session.settings.show_pins:
        return roles.remove(viewer, roles.PINNED)
    layer = roles.find(viewer, roles.PINNED)
    data = empty_labels(session.axes.shape, np.uint8)
    data[tuple(Pins.merged(strokes).voxels(data.shape).T)] = 1
    if not viewable(data, viewer.dims.ndisplay):
        return roles.remove(viewer, roles.PINNED)
    if layer is None:
        colours = DirectLabelColormap(color_dict={1: "#ffd000", None: "transparent"})
        layer = Labels(data, colormap=colours, opacity=0.5, **geometry.placement(session.labels))
        roles.add(viewer, roles.PINNED, layer)
    else:
        layer.data = data
    spare_3d_display(layer, viewer.dims)
    layer.editable = False
    return None
