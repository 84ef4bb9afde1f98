"""Leica LIF, read lazily through liffile."""

from pathlib import Path
from threading import Lock
from weakref import finalize

import numpy as np

from ...core.errors import InputError
from ..image import Image, Request, arranged, timing
from ..views import Planes
from . import library, placement, positions

_LETTERS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "c", "λ": "c", "Λ": "c"}


def read(path: Path, request: Request) -> Image:
    file = library("liffile").LifFile(path)
    lock = Lock()  # the file has one position
    finalize(lock, file.close)
    choices = [
        (name, image, at)
        for image in file.images
        if not image.is_flim and {"X", "Y"} <= image.sizes.keys()
        for name, at in positions(
            image.name, {axis: size for axis, size in image.sizes.items() if axis not in _LETTERS}
        )
    ]
    _, image, at = choices[request.pick([choice[0] for choice in choices])]
    frames, block = image.frames, image.memory_block
    if block.offset + max(block.size, image.nbytes) > path.stat().st_size:
        raise InputError("the file ends before its last plane: was it copied completely?")
    counted = _LETTERS.keys() - frames.frame_dims
    outer = {axis: size for axis, size in image.sizes.items() if axis in counted}

    def plane(*index: int) -> np.ndarray:
        with lock:
            return image.frame(**at, **dict(zip(outer, index, strict=True)))

    places = [image.coords.get(axis, ()) for axis in "XYZ"]
    return arranged(
        [Planes((*outer.values(), *frames.frame_shape), frames.dtype, len(outer), plane)],
        "".join(_LETTERS.get(axis, "?") for axis in (*outer, *frames.frame_dims)),
        request.axes,
        rgb="S" in image.sizes,
        **timing(image.coords.get("T", ())),
        **placement([(it[1] - it[0]) * 1e6 if len(it) > 1 else None for it in places]),
    )
