"""Files as napari layers.

Voxels keep the file's order, so a layer's data coordinates are those of seed files and of the
command line. The layer's `scale` is the spacing, and its `affine` holds the flips.
"""

import html
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtWidgets import QInputDialog

from ... import io
from ...core.errors import InputError
from ...editing.state import Structure
from ...io import formats, kinds, seeds
from ...io.alignment import axes_like
from ...io.image import SeveralImages
from ...io.records import Record
from ...io.units import UNIT_NAMES
from ...io.views import view
from ...workflows import pipeline
from .. import patches
from ..layers import geometry, roles, structures
from ..layers.image import file_geometry, grid_of
from ..layers.labels import LabelsLink
from ..waiting import Cancelled, wait_for, window_on_show

type LayerData = tuple[Any, dict[str, Any], str]

_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari's hook. It declines what napari's own reader opens as well as we would."""
    if not isinstance(path, str | os.PathLike):
        return None
    file = Path(path)
    with suppress(Exception):  # a damaged file is ours, so that reading it names the cause
        if not kinds.needs_our_reader(file):
            return None
    return _read_unless_cancelled


def _read_unless_cancelled(path: str) -> list[Any]:
    try:
        return read(path)
    except Cancelled:
        return [(None,)]  # napari's way to say that there is no layer to add


def read(
    path: str | os.PathLike[str],
    labels: bool = False,
    axes: str | None = None,
    overlay: bool = True,
) -> list[LayerData]:
    """The layers in any file that the plugin knows. With `labels`, it must be a mask.

    With `overlay`, a scan takes the planes of an open one of the same place.
    """
    patches.prefer_our_writers()
    path, under = Path(path).absolute(), _top_image()
    grid = None if under is None else file_geometry(under)
    if path.name.lower().endswith(seeds.SUFFIXES):
        return [_points(path, under)]
    try:
        return wait_for(partial(_read, path, grid, labels, axes, overlay), path.name)
    except SeveralImages as error:
        if (number := _ask_which(path, error.names)) is None:
            raise
        return read(path.with_name(f"{path.name}#{number}"), labels, axes, overlay)


def _ask_which(path: Path, names: list[str]) -> int | None:
    """The number of the image that the user picks. Without a window on show, nobody is asked."""
    if (window := window_on_show()) is None:
        return None
    items = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    question = f"<p>{html.escape(path.name)} holds {len(names)} images. Which one?</p>"
    item, chosen = QInputDialog.getItem(window, "Open", question, items, 0, False)
    if not chosen:
        raise Cancelled(f"none of the images in {path.name} was chosen")
    return items.index(item) + 1


def _read(
    path: Path, grid: io.Geometry | None, labels: bool, axes: str | None, overlay: bool
) -> list[LayerData]:
    """`grid` is that of the image on top. It touches no layer, so any thread may call it."""
    if path.suffix == Record.SUFFIX:
        return batch_case(path)
    image = None if labels or kinds.is_dicom_mask(path) else io.read_image(path, axes=axes)
    if image is None or kinds.is_mask(image, path):
        return _mask(path, grid)
    if overlay and axes is None and grid and (letters := axes_like(image.geometry, grid)):
        with suppress(InputError):  # frames and channels would need letters too
            image, axes = io.read_image(path, axes=letters), letters
    layers = layers_of(image, formats.stem(path), path, axes)
    return layers + [it for mask in kinds.masks_in(path) for it in _mask(mask, image.geometry)]


def open_path(
    viewer: ViewerModel,
    path: str | os.PathLike[str],
    labels: bool = False,
    axes: str | None = None,
    overlay: bool = True,
) -> list[Layer]:
    """Add the layers in a file to `viewer`."""
    return [viewer.add_layer(Layer.create(*layer)) for layer in read(path, labels, axes, overlay)]


def layers_of(
    image: io.Image, name: str, path: Path | None = None, axes: str | None = None
) -> list[LayerData]:
    """An Image layer for each channel, or one for a colour picture."""
    levels, last = [image.data, *image.coarser], len(image.geometry.full_shape)
    if image.rgb or not image.channels:
        channels = [(levels, {"name": name, "rgb": image.rgb})]
    else:
        channels = [
            (
                [view(level, range(last), {last: n}) for level in levels],
                {"name": f"{name} {channel}", "rgb": False, "blending": "additive"}
                | {"colormap": _COLOURS[n % len(_COLOURS)]},
            )
            for n, channel in enumerate(image.channels)
        ]
    layers: list[LayerData] = []
    for data, keywords in channels:
        keywords |= placement(image.geometry, path, axes)
        keywords["contrast_limits"] = kinds.value_range(data[0])
        layers.append((data if image.coarser else data[0], keywords, "image"))
    return layers


def placement(
    grid: io.Geometry, path: Path | None = None, axes: str | None = None
) -> dict[str, Any]:
    """Keywords that show a layer on `grid` unmirrored, slice by slice."""
    signs, origin = grid.view()
    time = int(grid.frames is not None)
    unit = UNIT_NAMES.get(grid.unit or "", "pixel")
    return {
        "scale": (1.0,) * time + grid.spacing,
        "translate": (0.0,) * time + tuple(signs * origin),
        "affine": np.diag([*[1.0] * time, *signs, 1.0]),
        "units": ("pixel",) * time + (unit,) * grid.ndim,
        "axis_labels": ("t",) * time + tuple("zyx"[-grid.ndim :]),
        "metadata": {"geometry": grid} | ({"path": str(path), "file_axes": axes} if path else {}),
    }


def _top_image() -> Image | None:
    viewer = napari.current_viewer()
    return next(reversed(roles.choices(viewer, Image)), None) if viewer else None


def _mask(path: Path, grid: io.Geometry | None) -> list[LayerData]:
    """A mask on an image's `grid` if it belongs there, and otherwise on its own."""
    if grid is not None:
        with suppress(InputError):
            return [_labels(mask, path) for mask in io.read_layers(path, grid)]
    return [_labels(mask, path) for mask in io.read_layers(path)]


def _structure(label: int, segment: io.Segment) -> Structure:
    name = "" if segment.name == f"Segment_{label}" else segment.name  # a format's stand-in
    features = {"parent": segment.parent, "segment_id": segment.id, "segment_tags": segment.tags}
    features = {column: value for column, value in features.items() if value}
    return Structure(name, segment.colour, features=features)


def _labels(mask: io.Image, path: Path) -> LayerData:
    keywords: dict[str, Any] = placement(mask.geometry, path) | {"name": formats.stem(path)}
    named = {label: _structure(label, segment) for label, segment in (mask.segments or {}).items()}
    keywords |= structures.keywords(named)
    data = mask.data
    if isinstance(data, np.ndarray) and not data.flags.writeable:
        data = data.copy()
    return data, keywords, "labels"


def _points(path: Path, under: Layer | None) -> LayerData:
    """Points on the image `under` if they belong there, and otherwise in their own coordinates."""
    points, labels = io.read_seeds(path)
    keywords: dict[str, Any] = {}
    if seeds.is_markups(path):
        keywords = placement(io.Geometry((1, 1, 1), unit="mm", patient=True)) | {"metadata": {}}
    if under is not None:
        with suppress(InputError):
            grid = grid_of(under)
            points = grid.read_seeds(path)[0]
            to_image = np.eye(len(grid.shape) + 1) if grid.channel_axis == 0 else None
            keywords = geometry.placement(under, to_image)
    return points, keywords | {"name": path.stem, "features": {"label": labels}}, "points"


def case_images(
    files: Sequence[Path], axes: str | None = None, spacing: str | None = None
) -> list[LayerData]:
    """As a batch reads them: whatever else is open, and without a question."""
    images = ((file, pipeline.load([file], axes, spacing)) for file in files)
    return [it for file, image in images for it in layers_of(image, formats.stem(file), file, axes)]


def batch_case(path: Path) -> list[LayerData]:
    """A batch's case: its image, and its mask to correct."""
    record = Record.load(path)
    layers = case_images(list(map(Path, record.images)), record.axes, record.spacing)
    mask = path.parent.parent / record.mask
    for n, part in enumerate(io.read_layers(mask, on=layers[0][1]["metadata"]["geometry"])):
        data, keywords, kind = _labels(part, mask)
        keywords["metadata"] |= {roles.TO_CORRECT: n == 0, roles.BATCH_MASK: str(mask)}
        look = {"name": f"{path.stem} labels", "opacity": LabelsLink.OPACITY}
        layers.append((data, keywords | look, kind))
    return layers
