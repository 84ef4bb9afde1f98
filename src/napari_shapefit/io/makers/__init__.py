"""The microscope makers' own formats, and what their readers share."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ...core.errors import InputError


def library(name: str, extra: str = "microscopy") -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f'this format needs more packages: run pip install ".[{extra}]" in the clone'
        ) from error


def positions(name: str, sizes: Mapping[str, int]) -> list[tuple[str, dict[str, int]]]:
    """The name and the indices of each image along axes that are neither space, time nor colour."""
    apart = {axis: size for axis, size in sizes.items() if size > 1}
    if np.prod([1.0, *apart.values()]) > 2**16:
        raise InputError("it claims to have more images than it can hold")
    places = [dict(zip(apart, at, strict=True)) for at in np.ndindex(*apart.values())]
    return [(" ".join([name, *(f"{a}{n + 1}" for a, n in at.items())]), at) for at in places]


def placement(microns: Sequence[float | None]) -> dict[str, Any]:
    """The keywords of `arranged` for the sizes along x, y and z, of which any may be unknown."""
    x, y, z = (round(abs(size or 0), 9) for size in microns)
    if not (x and y):
        return {"affine": np.eye(4), "located": False}
    affine = np.diag([x, y, z or x, 1])
    return {"affine": affine, "unit": "µm", "step_known": z > 0, "located": False}
