"""Versioned files of plain arrays: the container of templates and of saved work."""

import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from .atomic import atomic
from .errors import InputError


def save(
    path: str | os.PathLike[str], kind: str, version: int, arrays: Mapping[str, np.ndarray]
) -> None:
    """Write `arrays` atomically as a compressed npz file that names its kind and version."""
    header = {"format": np.array(f"shapefit {kind}"), "version": np.array(version)}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **{**header, **arrays})


def load[T](
    path: str | os.PathLike[str],
    kind: str,
    newest: int,
    build: Callable[[dict[str, np.ndarray]], T],
) -> T:
    """What `build` makes of the arrays in a file that `save` wrote."""
    try:
        with Path(path).open("rb") as stream, NpzFile(stream, allow_pickle=False) as file:
            if str(file["format"]) != f"shapefit {kind}":
                raise KeyError("format")
            version = int(file["version"])
            arrays = {name: file[name] for name in file if name not in ("format", "version")}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a shapefit {kind} file, or it is damaged") from error
    if version > newest:
        raise InputError(
            f"{path} is a {kind} file of version {version}, and this release reads up to version "
            f"{newest}: update napari-shapefit"
        )
    try:
        return build(arrays)
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} is a damaged {kind} file: {error}") from error
