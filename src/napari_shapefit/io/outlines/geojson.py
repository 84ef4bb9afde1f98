"""Objects as the GeoJSON that QuPath imports, in pixels."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.segments import Segment
from ..geometry import Geometry
from .polygons import Outline, outlines_in


def write_layers(
    path: Path, layers: Sequence[np.ndarray], geometry: Geometry, segments: Mapping[int, Segment]
) -> None:
    features = [
        _feature(outline, segments.get(outline.label, Segment("")))
        for outline in outlines_in(layers, geometry)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _feature(outline: Outline, segment: Segment) -> dict[str, Any]:
    polygons = [[[*it.tolist(), it[0].tolist()] for it in rings] for rings in outline.polygons]
    shape: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    if len(polygons) == 1:
        shape = {"type": "Polygon", "coordinates": polygons[0]}
    if outline.slice or outline.frame:
        shape["plane"] = {"c": -1, "z": outline.slice or 0, "t": outline.frame or 0}
    numbers = {"label": outline.label} | ({"parent": int(segment.parent)} if segment.parent else {})
    properties: dict[str, Any] = {"objectType": "annotation", "measurements": numbers}
    properties["name"] = segment.name or str(outline.label)
    if segment.colour:
        properties["color"] = [round(255 * float(part)) for part in segment.colour]
    return {"type": "Feature", "geometry": shape, "properties": properties}
