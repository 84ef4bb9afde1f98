"""Between a session and saved work."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from ..core.errors import InputError
from ..core.fit import Patch
from ..editing.frames import Frame
from ..editing.work_file import Work
from ..io.formats import stem
from . import geometry, guides, roles
from .axes import Axes
from .chunked import empty_labels, occupied
from .ledger import Ledger
from .notices import reporting
from .readers import open_path
from .session import Session
from .settings import Settings
from .workspace import Workspace

_PLAIN = [it.name for it in fields(Settings) if isinstance(it.default, str | float | int)]
_fingerprints: WeakKeyDictionary[Image, tuple[Any, str]] = WeakKeyDictionary()


def fingerprint(image: Image) -> str:
    """Tells images apart by their shape and by three samples along their diagonal."""
    shape, data = geometry.shape_of(image), geometry.data_of(image)
    if (known := _fingerprints.get(image)) and known[0] is data:
        return known[1]  # a lazy image cannot be read once Python is exiting
    digest = hashlib.sha256(repr(shape).encode())
    for quarter in (1, 2, 3):
        *plane, y, x = (size * quarter // 4 for size in shape)
        part = data[(*plane, slice(max(y - 64, 0), y + 64), slice(max(x - 64, 0), x + 64))]
        digest.update(np.asarray(part, "<f4").tobytes())
    _fingerprints[image] = data, digest.hexdigest()
    return digest.hexdigest()


def source_of(image: Image) -> Path | None:
    path = image.metadata.get("path") or image.source.path
    return Path(path).absolute() if path else None


def beside(image: Image, ending: str) -> Path:
    """The name to offer for a file that belongs to `image`."""
    source = source_of(image) or Path(image.name.strip("./") or "image")
    return source.with_name(stem(source) + ending)


def _reference(image: Image) -> Callable[[], dict[str, Any]]:
    """How to find an image again. The function returned reads its voxels, on any thread."""
    path = source_of(image)
    about = {"name": image.name, "path": path and str(path), "sample": image.source.sample}
    about["matrix"] = geometry.matrix(image).tolist()
    about["units"] = [str(unit) for unit in image.units]
    return lambda: about | {"fingerprint": fingerprint(image)}


def snapshot(session: Session) -> Callable[[], Work]:
    """Note what the viewer shows. The function returned reads the arrays, on any thread."""
    image, settings, data = session.image, session.settings, session.labels.data
    state, letters = session.ledger.state, session.axes.letters
    chosen = {name: getattr(settings, name) for name in _PLAIN} | {"object": session.number}
    own, channels = _reference(image), [_reference(layer) for layer in settings.channels]
    probability = _reference(settings.probability) if settings.probability else lambda: None
    rectangles = guides.rectangles(session.viewer, session.labels)

    def read() -> Work:
        pieces = occupied(data, Frame([None] * data.ndim))
        tiles = [Patch(box, data[box]).trimmed() for box in pieces]
        about = own() | {"axes": letters}
        full = chosen | {"channels": [read() for read in channels], "probability": probability()}
        return Work(about, full, data.shape, tiles, state, rectangles, settings.template)

    return read


def restore(workspace: Workspace, path: str | os.PathLike[str]) -> None:
    """Open saved work in a new Labels layer, with its image. Nothing on show is replaced."""
    work, viewer = Work.load(path), workspace.viewer
    find = partial(_image, viewer, Path(path).parent)
    axes, channels, probability = Axes(find(work.image), work.image["axes"]), [], None
    for about in work.settings["channels"]:
        with reporting():  # the labels are worth having without it
            channels.append(find(about))
    if work.settings["probability"]:
        with reporting():
            probability = find(work.settings["probability"])
    largest = max((int(tile.labels.max(initial=0)) for tile in work.tiles), default=0)
    data = empty_labels(work.shape, np.promote_types(np.uint16, np.min_scalar_type(largest)))
    for tile in work.tiles:
        data[tile.box] = tile.labels
    labels = workspace.new_labels(axes, data)
    Ledger(labels, viewer.dims).state = work.state
    session = workspace.begin(axes, labels)
    chosen = {name: work.settings[name] for name in _PLAIN if name in work.settings}
    workspace.settings = replace(Settings(), **chosen)
    workspace.update(template=work.template, channels=tuple(channels), probability=probability)
    guides.draw_rectangles(viewer, labels, work.rectangles)
    session.select(work.settings["object"])


def _image(viewer: ViewerModel, folder: Path, about: dict[str, Any]) -> Image:
    """The image that work was done on: open already, beside the work, or where it was."""

    def match() -> Image | None:
        layers = roles.choices(viewer, Image)
        found = [layer for layer in layers if fingerprint(layer) == about["fingerprint"]]
        return max(found, key=lambda layer: layer.name == about["name"], default=None)

    if (image := match()) is not None:
        return image
    if about["sample"]:
        viewer.open_sample(*about["sample"])
    elif about["path"]:
        places = [Path(about["path"]), folder / Path(about["path"]).name]
        if path := next((place for place in places if place.exists()), None):
            open_path(viewer, path)
    if (image := match()) is None:
        raise InputError(
            f"this work needs the image '{about['path'] or about['name']}', which is missing "
            "or has changed: open that image first"
        )
    image.units = about["units"]  # the user may have calibrated the layer by hand
    if not np.allclose(geometry.matrix(image), about["matrix"]):
        image.affine = (
            about["matrix"] @ np.linalg.inv(geometry.matrix(image)) @ image.affine.affine_matrix
        )
    return image
