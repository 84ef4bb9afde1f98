"""The check that a command's outputs can destroy none of its inputs."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ..core.errors import InputError
from ..io.formats import companions, file_of


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    paths = [path for path in outputs if path]
    protect_inputs(paths, inputs)
    places = [Path(os.path.realpath(path)) for path in paths]
    for path, place in zip(paths, places, strict=True):
        if sum(place.is_relative_to(other) for other in places) > 1:
            raise InputError(f"{path} is named as two outputs, or lies in another output")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists: give --overwrite to replace it")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input or part of one, holds one, or lies inside one.

    An input that is a folder is one image, such as a Zarr store or a DICOM series. Files are
    compared by identity and not by name, which sees through links and letter case.
    """
    identity = cache(_identity)
    outputs = list(outputs)
    replacing = any(map(identity, outputs))  # finding an input's parts takes time
    parts: dict[object, Path] = {}
    holders: dict[object, Path] = {}
    for path in dict.fromkeys(map(file_of, filter(None, inputs))):
        for part in [path, *_parts(path)] if replacing else [path]:
            parts.setdefault(identity(part), path)
            for folder in _folders_above(part):
                holders.setdefault(identity(folder), path)
    parts.pop(None, None)
    holders.pop(None, None)

    for output in outputs:
        if source := parts.get(identity(output)):
            clash = "is, or is part of,"
        elif source := holders.get(identity(output)):
            clash = "holds"
        else:
            around = map(identity, _folders_above(output))
            source, clash = next((parts[at] for at in around if at in parts), None), "lies inside"
        if source:
            raise InputError(
                f"{output} {clash} the input {source}, and an input is never changed: "
                "name another output"
            )


def _identity(path: Path) -> object:
    """What all names of one file share; None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _parts(path: Path) -> list[Path]:
    """What an input reads from elsewhere: the files that it names, or that its folder links to."""
    if not path.is_dir():
        return companions(path)
    with os.scandir(path) as entries:
        return [Path(entry) for entry in entries if entry.is_symlink()]


def _folders_above(path: Path) -> list[Path]:
    """Those on the way to `path` as it is written, and to where its links lead."""
    forms = os.path.normpath(path.absolute()), os.path.realpath(path)
    return [folder for form in forms for folder in Path(form).parents]
