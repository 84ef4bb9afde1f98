"""Zeiss CZI, read lazily through Zeiss's pylibCZIrw, which joins the tiles of a scene."""

import math
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np

from ...core.errors import InputError
from ..image import Image, Request, arranged
from ..views import Lazy, Planes
from . import library, placement, positions

_TYPES = {"Gray8": "u1", "Gray16": "u2", "Bgr24": "u1", "Bgr48": "u2"}


def read(path: Path, request: Request) -> Image:
    file = library("pylibCZIrw.czi", "czi").CziReader(str(path))
    xml = fromstring(file.raw_metadata)
    sizes = {axis: stop - start for axis, (start, stop) in file.total_bounding_box.items()}
    scenes = file.scenes_bounding_rectangle_no_pyramid
    names = {int(it.get("Index", -1)): it.get("Name") for it in xml.iterfind(".//Scenes/Scene")}
    others = {axis: size for axis, size in sizes.items() if axis not in "TZCYX"}
    choices = [
        (name, scene, at)
        for scene in scenes or [None]
        for name, at in positions(names.get(scene) or f"scene {(scene or 0) + 1}", others)
    ]
    _, scene, at = choices[request.pick([choice[0] for choice in choices])]
    area = file.total_bounding_rectangle_no_pyramid if scene is None else scenes[scene]
    counts = [sizes[axis] for axis in "TZC"]
    _check_complete(file, scene, at, math.prod(counts))

    kinds = set(file.pixel_types.values())
    dtype = np.result_type(*(_TYPES.get(kind, "f4") for kind in kinds))
    rgb = any(kind.startswith("Bgr") for kind in kinds)
    shape = (area.h, area.w, 3 if rgb else 1)

    def plane(t: int, z: int, c: int) -> Lazy:
        fetch = partial(file.read, plane=at | {"T": t, "Z": z, "C": c}, scene=scene)
        return _Plane(shape, dtype, area, fetch)

    metres = (xml.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ")
    interval = xml.findtext(".//Dimensions/T/Positions/Interval/Increment")
    return arranged(
        [Planes((*counts, *shape), dtype, 3, plane)],
        "tzcyxc",
        request.axes,
        names=[it.get("Name", "") for it in xml.iterfind(".//Image/Dimensions/Channels/Channel")],
        rgb=rgb,
        interval=float(interval or 0) or None,
        **placement([float(size or 0) * 1e6 for size in metres]),
    )


class _Plane(Lazy):
    """Only the part that is asked for is read, as a scanned slide may not fit in memory."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, area: Any, fetch: Any) -> None:
        super().__init__(shape, dtype)
        self._area, self._fetch = area, fetch

    def _read(self, parts: tuple) -> np.ndarray:
        y, x = (np.arange(size)[part] for size, part in zip(self.shape, parts[:2], strict=False))
        if not (y.size and x.size):
            return np.zeros(self.shape, self.dtype)[parts]
        corner = self._area.x + x.min(), self._area.y + y.min()
        block = self._fetch(roi=tuple(map(int, (*corner, np.ptp(x) + 1, np.ptp(y) + 1))))
        return block[..., ::-1][..., parts[2]].take(x - x.min(), 1).take(y - y.min(), 0)


def _check_complete(file: Any, scene: int | None, at: dict[str, int], count: int) -> None:
    """The library would give black planes for an acquisition that was stopped."""
    found = set()

    def note(_: int, block: Any) -> bool:
        place = block.coordinate.to_dict()
        if place.get("S", scene) == scene and all(place.get(a, n) == n for a, n in at.items()):
            found.add(tuple(place.get(axis) for axis in "TZC"))
        return True

    file.enumerate_subblocks(note)
    if len(found) < count:
        raise InputError(f"it holds only {len(found)} of its {count} planes")
