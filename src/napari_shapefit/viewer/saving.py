"""Between a session and saved work."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from .. import boxes
from ..errors import InputError
from ..fit import Patch
from ..frames import Frame
from ..io.work import Work
from . import geometry, guides, roles
from .axes import Axes
from .chunked import empty_labels, occupied
from .ledger import Ledger
from .readers import open_path
from .session import Session
from .settings import Settings
from .workspace import Workspace

_PLAIN = [it.name for it in fields(Settings) if isinstance(it.default, str | float | int)]


def fingerprint(image: Image) -> str:
    """Tells images apart by their shape and by three samples along their diagonal."""
    shape, data = geometry.shape_of(image), geometry.data_of(image)
    digest = hashlib.sha256(repr(shape).encode())
    for quarter in (1, 2, 3):
        *plane, y, x = (size * quarter // 4 for size in shape)
        part = data[(*plane, slice(max(y - 64, 0), y + 64), slice(max(x - 64, 0), x + 64))]
        digest.update(np.asarray(part, "<f4").tobytes())
    return digest.hexdigest()


def source_of(image: Image) -> Path | None:
    path = image.metadata.get("path") or image.source.path
    return Path(path).absolute() if path else None


def snapshot(session: Session) -> Callable[[], Work]:
    """Note what the viewer shows. The function returned reads the arrays, on any thread."""
    image, settings, data = session.image, session.settings, session.labels.data
    path, state = source_of(image), session.ledger.state
    about = {"name": image.name, "path": path and str(path), "sample": image.source.sample}
    about |= {"axes": session.axes.letters, "matrix": geometry.matrix(image).tolist()}
    chosen = {name: getattr(settings, name) for name in _PLAIN} | {
        "channels": [layer.name for layer in settings.channels],
        "probability": settings.probability and settings.probability.name,
        "object": session.number,
    }
    rectangles = guides.rectangles(session.viewer, session.labels)

    def read() -> Work:
        tiles = []
        for piece in occupied(data, Frame([None] * data.ndim)):
            box = boxes.moved(boxes.bounds(data[piece]), boxes.low(piece))
            tiles.append(Patch(box, data[box].copy()))
        known = about | {"fingerprint": fingerprint(image)}
        return Work(known, chosen, data.shape, tiles, state, rectangles, settings.template)

    return read


def restore(workspace: Workspace, path: str | os.PathLike[str]) -> None:
    """Open saved work in a new Labels layer, with its image. Nothing on show is replaced."""
    work, viewer = Work.load(path), workspace.viewer
    axes = Axes(_image(viewer, work.image, Path(path).parent), work.image["axes"])
    largest = max((int(tile.labels.max(initial=0)) for tile in work.tiles), default=0)
    data = empty_labels(work.shape, np.promote_types(np.uint16, np.min_scalar_type(largest)))
    for tile in work.tiles:
        data[tile.box] = tile.labels
    labels = workspace.new_labels(axes, data)
    Ledger(labels, viewer.dims).state = work.state
    session = workspace.begin(axes, labels)
    images = {layer.name: layer for layer in roles.choices(viewer, Image)}
    chosen = {name: work.settings[name] for name in _PLAIN if name in work.settings}
    workspace.settings = replace(Settings(), **chosen)
    workspace.update(
        template=work.template,
        channels=tuple(images[name] for name in work.settings["channels"] if name in images),
        probability=images.get(work.settings["probability"]),
    )
    guides.draw_rectangles(viewer, labels, work.rectangles)
    session.select(work.settings["object"])


def _image(viewer: ViewerModel, about: dict[str, Any], folder: Path) -> Image:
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
            f"this work belongs to the image '{about['path'] or about['name']}', which is missing "
            "or has changed: open that image first"
        )
    if not np.allclose(geometry.matrix(image), about["matrix"]):  # calibrated by hand
        image.affine = (
            about["matrix"] @ np.linalg.inv(geometry.matrix(image)) @ image.affine.affine_matrix
        )
    return image
