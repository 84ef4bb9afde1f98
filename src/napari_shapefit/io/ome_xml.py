"""What the XML of an OME-TIFF says about its images, and about the files that hold them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import tifffile

from ..core.errors import InputError
from .geometry import STAGE
from .image import timing
from .units import length_unit, ratio, seconds

_MOST_PLANES = 2**22  # tifffile makes a list of all that are claimed


def master(path: Path, xml: str | None) -> tuple[Path, str | None]:
    """The TIFF file to open for the set that `path` belongs to, and the XML that describes it."""
    if xml is None:
        return path, None
    root = fromstring(xml)
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        path = path.with_name(pointer.attrib["MetadataFile"])
        if not path.is_file():
            raise InputError(f"the file that describes it, {path.name}, is missing")
        is_text = path.suffix.lower() in (".ome", ".xml")
        xml = path.read_text(encoding="utf-8") if is_text else str(tifffile.tiffcomment(path))
        root = fromstring(xml or "")
    claims = [
        math.prod(int(it.attrib[f"Size{axis}"]) for axis in "ZCT")
        for it in root.iterfind(".//{*}Pixels")
    ]
    counts = [int(it.get("PlaneCount", 0)) for it in root.iterfind(".//{*}TiffData")]
    if max(sum(claims), sum(counts)) > _MOST_PLANES:
        raise InputError(f"it claims to have {max(sum(claims), sum(counts))} planes")
    if path.suffix.lower() in (".ome", ".xml"):
        present = [it for it in _named(root, path) if it.is_file()]
        if not present:
            raise InputError("the TIFF files that it describes are missing")
        path = present[0]
    return path, xml


def files(path: Path, xml: str | None) -> list[Path]:
    """Those that describe or hold the images in `path`."""
    if xml is None:
        return []
    pointers = fromstring(xml).iterfind("{*}BinaryOnly")
    found = [path.with_name(it.attrib["MetadataFile"]) for it in pointers]
    root = fromstring(master(path, xml)[1] or xml)
    sets = [_named(image, path) for image in root.iterfind("{*}Image")]
    own = [named for named in sets if path in named] or [_named(root, path)]
    return list(dict.fromkeys([*found, *(file for named in own for file in named)]))


def image_of(path: Path, xml: str | None, every: Sequence[Any], series: Any) -> Element:
    """The description of one of tifffile's series, which skip the images that have no planes."""
    images = fromstring(xml or "").findall("{*}Image")
    if len(images) > len(every):
        images = [it for it in images if it.find(".//{*}TiffData") is not None]
        images = [it for it in images if any(map(Path.is_file, _named(it, path) or [path]))]
    if len(images) != len(every):
        raise InputError("some of its images have no planes: was it copied completely?")
    return images[every.index(series)]


def described(image: Element) -> dict[str, Any]:
    """The keywords of `arranged`, and a mask's `note`."""
    pixels = image.findall("{*}Pixels")[0]
    unit = length_unit(pixels.get("PhysicalSizeXUnit", "µm"))

    def length(owner: Element, key: str, default_unit: str | None = None) -> float:
        own = length_unit(owner.get(f"{key}Unit", default_unit))
        return float(owner.get(key, 0)) * ratio(own, unit) if own or not unit else 0

    def planes(along: str) -> list[Element]:
        others = [f"The{axis}" for axis in "ZCT" if axis != along]
        line = [it for it in pixels.iterfind("{*}Plane") if all(it.get(k) == "0" for k in others)]
        line.sort(key=lambda it: int(it.attrib[f"The{along}"]))
        return line if len(line) == int(pixels.attrib[f"Size{along}"]) else []

    x, y, z = (abs(length(pixels, f"PhysicalSize{axis}", "µm")) for axis in "XYZ")
    stack = planes("Z")
    steps = np.diff([length(it, "PositionZ") for it in stack])
    if not z and len(steps) and np.allclose(steps, steps.mean(), rtol=0.1, atol=0):
        z = abs(float(steps.mean()))
    affine = np.diag([x, y, z or x, 1]) if x and y else np.eye(4)
    if x and y and stack:
        affine[:3, 3] = [length(stack[0], f"Position{axis}") for axis in "XYZ"]

    stamps = [(it.get("DeltaT"), it.get("DeltaTUnit", "s")) for it in planes("T")]
    times = [float(at) * (seconds(1, name) or 0) for at, name in stamps if at]
    interval = seconds(float(pixels.get("TimeIncrement", 0)), pixels.get("TimeIncrementUnit", "s"))
    return {
        "affine": affine,
        "unit": unit if x and y else None,
        "step_known": bool(z),
        "located": bool(affine[:3, 3].any()),
        "header": STAGE,
        "interval": interval,
        **timing(times if len(times) == len(stamps) else ()),
        "names": [channel.get("Name", "") for channel in pixels.findall("{*}Channel")],
        "note": image.findtext("{*}Description", "").partition("shapefit=")[2],
    }


def _named(element: Element, path: Path) -> list[Path]:
    names = (it.get("FileName") for it in element.iterfind(".//{*}UUID"))
    return [path.parent / name for name in dict.fromkeys(names) if name]
