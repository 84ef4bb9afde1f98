"""Nikon ND2, read lazily through nd2."""

import math
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import finalize

import numpy as np

from ...core.errors import InputError
from ..image import Image, Request, arranged
from ..views import Planes
from . import library, placement, positions


def read(path: Path, request: Request) -> Image:
    file = library("nd2").ND2File(path)
    lock = Lock()  # the file has one position
    finalize(lock, file.close)
    loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
    inner = {axis: size for axis, size in file.sizes.items() if axis in "CYXS"}
    count, stored = math.prod(loops.values()), file.attributes.sequenceCount
    if stored < count:  # the library would give black planes
        raise InputError(f"it holds only {stored} of its {count} planes")
    raw = file.attributes.compressionType is None and not file.is_legacy
    if file.nbytes > path.stat().st_size * (1 if raw else 1032):
        raise InputError("the file ends before its last plane: was it copied completely?")
    apart = {axis: size for axis, size in loops.items() if axis not in "TZ"}
    choices = positions("position", apart)
    _, at = choices[request.pick([name for name, _ in choices])]

    def plane(t: int, z: int) -> np.ndarray:
        index = [(at | {"T": t, "Z": z})[axis] for axis in loops]
        with lock:
            frame = np.array(
                file.read_frame(np.ravel_multi_index([0, *index], [1, *loops.values()]))
            )
        return frame[..., ::-1] if "S" in inner else frame  # stored as blue, green, red

    channels = getattr(file.metadata, "channels", None) or []
    sizes: list[float | None] = [None] * 3
    if channels:
        known = zip(
            channels[0].volume.axesCalibration, channels[0].volume.axesCalibrated, strict=True
        )
        sizes = [size if calibrated else None for size, calibrated in known]
    return arranged(
        [Planes((loops.get("T", 1), loops.get("Z", 1), *inner.values()), file.dtype, 2, plane)],
        "tz" + "".join(inner).lower().replace("s", "c"),
        request.axes,
        names=[it.channel.name for it in channels],
        rgb="S" in inner,
        interval=_interval(file.experiment),
        **placement(sizes),
    )


def _interval(loops: list[Any]) -> float | None:
    """As it was measured, or else as it was set; None if phases of the experiment differ."""
    timed = [loop.parameters for loop in loops if loop.type in ("TimeLoop", "NETimeLoop")]
    phases = [phase for it in timed for phase in getattr(it, "periods", [it])]
    periods = [phase.periodDiff.avg or phase.periodMs for phase in phases]
    return periods[0] / 1000 or None if periods and np.allclose(periods, periods[0], 0.1) else None
