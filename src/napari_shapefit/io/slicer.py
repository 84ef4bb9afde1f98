"""The fields in which 3D Slicer describes the segments of a mask."""

import re
from collections.abc import Mapping, Sequence
from itertools import count, takewhile

import numpy as np

from ..core.palette import colours
from ..core.segments import Segment
from . import layering

# Slicer keeps the tags that it does not know.
_PARENT = re.compile(r"Shapefit\.Parent:([^|]*)\|")


def read(
    fields: Mapping[str, str], layers: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], dict[int, Segment]]:
    """The layers and their segments. Labels that an earlier layer has used get new numbers."""
    listed = [
        f"Segment{n}_" for n in takewhile(lambda n: f"Segment{n}_ID" in fields, count())
    ]  # before Slicer 4.11, each segment had a layer of its own
    old = len(layers) > 1 and not any(key + "Layer" in fields for key in listed)
    places = [
        (int(fields.get(key + "Layer", n * old)), int(fields.get(key + "LabelValue", 1)))
        for n, key in enumerate(listed)
    ]
    spare = count(max((value for _, value in places), default=0) + 1)
    labels: dict[tuple[int, int], int] = {}
    used = set()
    for place in sorted(places):
        labels[place] = next(spare) if place[1] in used else place[1]
        used.add(place[1])
    by_id = {fields[key + "ID"]: labels[at] for key, at in zip(listed, places, strict=True)}

    segments = {}
    for key, place in zip(listed, places, strict=True):
        label, tags = labels[place], fields.get(key + "Tags", "")
        parent = _PARENT.search(tags)
        segments[label] = Segment(
            fields.get(key + "Name", ""),
            tuple(map(float, fields.get(key + "Color", "").split())) or None,
            by_id.get(parent[1]) if parent else None,
            "" if fields[key + "ID"] == f"Segment_{label}" else fields[key + "ID"],
            _PARENT.sub("", tags),
        )
    result = []
    for n, layer in enumerate(layers):
        numbers = {old: new for (at, old), new in labels.items() if at == n and old != new}
        result.append(layering.renumbered(layer, numbers) if numbers else layer)
    return result, segments


def fields_of(layers: Sequence[np.ndarray], segments: Mapping[int, Segment]) -> dict[str, str]:
    """For layers with the axes (z, y, x). A segment without voxels is listed too."""
    fields = {
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    places = {
        label: (n, box)
        for n, layer in enumerate(layers)
        for label, box in layering.extents(layer).items()
    }
    described = {it: segments.get(it, Segment("")) for it in sorted({*places, *segments} - {0})}
    ids: dict[int, str] = {}
    taken: set[str] = set()
    for label, segment in described.items():
        ids[label] = segment.id or f"Segment_{label}"
        while ids[label] in taken:
            ids[label] += "_"
        taken.add(ids[label])
    for n, (label, segment) in enumerate(described.items()):
        layer, box = places.get(label, (0, (slice(0, 0),) * 3))
        colour = segment.colour or tuple(colours(np.array(label)) / 255)
        parent = f"Shapefit.Parent:{ids[segment.parent]}|" if segment.parent in ids else ""
        values = {
            "ID": ids[label],
            "Name": segment.name or f"Segment_{label}",
            "Color": " ".join(f"{part:.6g}" for part in colour),
            "LabelValue": str(label),
            "Layer": str(layer),
            "Extent": " ".join(f"{s.start} {s.stop - 1}" for s in box[-3:][::-1]),
            "Tags": parent + segment.tags,
        }
        fields |= {f"Segment{n}_{key}": " ".join(it.split()) for key, it in values.items() if it}
    return fields
