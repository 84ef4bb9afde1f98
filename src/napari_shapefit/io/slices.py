"""A folder of numbered pictures, each of which is one plane."""

import math
import re
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from . import formats
from .image import EAGER_BYTES, Image, Request, arranged
from .views import Planes

# What the word before a number says that it counts; "p" is the stage position.
_COUNTED = {
    **dict.fromkeys(["t", "time", "frame"], "t"),
    **dict.fromkeys(["c", "ch", "channel", "w"], "c"),
    **dict.fromkeys(["p", "pos", "position", "s", "xy", "tile", "site"], "p"),
}


def series_in(folder: Path) -> dict[tuple[str, ...], dict[Path, tuple[int, ...]]]:
    """By the text round the numbers in their names, the files with their numbers."""
    found: dict[tuple[str, ...], dict[Path, tuple[int, ...]]] = {}
    for path in sorted(folder.glob("[!.]*")):
        if formats.READ.get(formats.suffix(path)) in ("tiff", "picture"):
            parts = re.split(r"(\d+)", path.name.lower())
            found.setdefault(tuple(parts[::2]), {})[path] = tuple(map(int, parts[1::2]))
    return {texts: files for texts, files in found.items() if len(files) > 1}


def read(path: Path, request: Request) -> Image:
    choices = [choice for it in series_in(path).items() for choice in _by_position(*it)]
    if not choices:
        raise InputError("the folder holds no DICOM series, Zarr image or numbered slices")
    letters, grid = choices[request.pick([f"{it.flat[0].name} and on" for _, it in choices])]
    single = Request(as_labels=request.as_labels)
    first = formats.read(grid.flat[0], single)
    if set(grid.flat[1:]) <= set(formats.companions(grid.flat[0])):
        return formats.read(grid.flat[0], request._replace(number=None))
    # A blank colour picture is read as grey, and stacks often begin with one.
    if not first.channels and (middle := formats.read(grid.flat[grid.size // 2], single)).rgb:
        first = middle
    own = first.geometry
    inner = "t" * bool(own.frames) + "zyx"[-own.ndim :] + "c" * bool(first.channels)
    if "?" in letters:
        letters = letters.replace("?", "t" if "z" in inner + letters else "z", 1)

    def plane(*index: int) -> np.ndarray:
        image = formats.read(grid[index], single)
        values = np.dstack([image.data] * 3) if first.rgb and image.data.ndim == 2 else image.data
        same = (values.shape, values.dtype) == (first.data.shape, first.data.dtype)
        if not (same and np.allclose(image.spacing, own.spacing, rtol=1e-3, atol=0)):
            raise InputError(
                f"{grid[index].name} differs from the others in size or type, "
                "so they are no slices of one image"
            )
        return values

    data = Planes((*grid.shape, *first.data.shape), first.data.dtype, grid.ndim, plane)
    return arranged(
        [data[...] if data.size * data.dtype.itemsize <= EAGER_BYTES else data],
        letters + inner,
        request.axes,
        own.affine,
        names=first.channels,
        rgb=first.rgb,
        step_known=own.ndim == 3 and not own.plane_unit,
        unit=own.unit or own.plane_unit,
        located=False,
    )


def _by_position(
    texts: tuple[str, ...], numbered: dict[Path, tuple[int, ...]]
) -> list[tuple[str, np.ndarray]]:
    """For each stage position, the letters of the numbers that vary, and the files along them."""
    files = {key: path for path, key in numbered.items()}
    for path, key in numbered.items():
        if files[key] != path:
            raise InputError(f"{path.name} and {files[key].name} have the same number")
    numbers = np.array(list(files), object)
    varying = [n for n, column in enumerate(numbers.T) if len(set(column)) > 1]
    words = [re.search(r"([a-z]*)[-_ .]*$", texts[n])[1] for n in varying]  # type: ignore[index]
    letters = [_COUNTED.get(word, "z" if word in ("z", "slice") else "?") for word in words]
    if letters == ["p"] and words == ["s"]:  # for "slice"
        letters = ["z"]
    values = [sorted(set(numbers[:, n])) for n in varying]
    even = (
        len(set(np.diff(it))) == 1 for at, it in zip(letters, values, strict=True) if at in "zt?"
    )
    if not all(even) or math.prod(map(len, values)) != len(files):
        name = next(iter(files.values())).name
        raise InputError(f"the numbers of the files like {name} have gaps: is one missing?")
    grid = np.array([files[key] for key in sorted(files)], object).reshape([*map(len, values)])
    apart = [axis for axis, letter in enumerate(letters) if letter == "p"]
    grid = np.moveaxis(grid, apart, range(len(apart)))
    kept = "".join(letters).replace("p", "")
    return [(kept, grid[(*at, ...)]) for at in np.ndindex(grid.shape[: len(apart)])]
