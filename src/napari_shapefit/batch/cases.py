"""Which cases a folder or a table holds."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..io import formats
from ..io import seeds as seed_files
from ..io.formats import stem, suffix
from ..io.tables import read_table
from .layout import is_result


class Case(NamedTuple):
    """The files of one case of a study.

    Attributes
    ----------
    name : str
        Becomes the name of the case's result files.
    images : tuple of Path
        The case's channels, all on one grid.
    seeds : Path or None
        Its seeds file.
    table : Path or None
        The table that lists the case, which the batch must not replace.
    """

    name: str
    images: tuple[Path, ...]
    seeds: Path | None = None
    table: Path | None = None


class NoCases(InputError):
    """A folder or a table holds none."""


def find_cases(
    source: str | os.PathLike[str],
    pattern: str = "*",
    seeds: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
) -> list[Case]:
    """List the cases of a study.

    Parameters
    ----------
    source : path
        A folder of images, or a CSV table with a column `image`.
    pattern : str, optional
        Which files and folders below `source` are images, as a glob pattern.
    seeds : path, optional
        A folder with a seeds file of each case's name. By default the file lies beside the image.
    output : path, optional
        The batch's folder. The masks and pictures that a batch wrote there are not cases.

    Returns
    -------
    list of Case
        In the order of the table, or of their paths.
    """
    source = Path(source).absolute()
    seeds, output = (None if path is None else Path(path) for path in (seeds, output))
    if seeds is not None and not seeds.is_dir():
        raise InputError(f"{seeds} is no folder of seed files")
    if suffix(source):
        raise InputError(f"{source} is one image: name a folder of images or a CSV table")
    cases = _in_folder(source, pattern, output) if source.is_dir() else _in_table(source)
    if not cases:
        raise NoCases(f"{source} holds no cases; for images in subfolders, give --pattern")
    return [case._replace(seeds=case.seeds or _seeds_of(case, seeds)) for case in cases]


def check_names(cases: list[Case]) -> None:
    for case in cases:
        if case.name != _safe(case.name) or not case.name:
            raise InputError(f"{case.name!r} cannot name a case's files")
    # Windows and macOS take names that differ in case for the same file.
    for name, count in Counter(case.name.lower() for case in cases).items():
        if count > 1:
            raise InputError(f"{count} cases are named {name!r}: each needs a name of its own")


def _in_folder(folder: Path, pattern: str, output: Path | None) -> list[Case]:
    if not pattern or Path(pattern).is_absolute():
        raise InputError(f"the pattern must be relative to {folder}; got {pattern!r}")
    paths, taken = [], set()
    for path in sorted(folder.glob(pattern)):
        hidden = path.name.startswith(".") or (output is not None and is_result(path, output))
        if hidden or path in taken or not _is_image(path, named=pattern.endswith("/")):
            continue
        taken.update(formats.companions(path))  # an image of many files is one case
        count = len(formats.images_in(path))
        paths += [path.with_name(f"{path.name}#{n + 1}") for n in range(count)] or [path]
    return [Case(name, (path,)) for name, path in zip(_names(paths, folder), paths, strict=True)]


def _is_image(path: Path, named: bool) -> bool:
    """A folder of numbered pictures may be anything, so it needs seeds or the pattern '*/'."""
    kind = formats.format_of(path)
    if kind == "slices":
        meant = named or _seeds_of(Case("", (path,)), None)
        return bool(meant and formats.module(kind).series_in(path))
    if kind == "dicom" and not path.is_dir():
        return path.is_file() and formats.is_dicom(path) and formats.module(kind).is_image(path)
    return True


def _names(paths: list[Path], root: Path) -> list[str]:
    """Names from the paths below `root`, without a file name that all of them share."""
    names = [[*Path(os.path.relpath(path.parent, root)).parts, stem(path)] for path in paths]
    if len({parts[-1] for parts in names}) == 1 and all(len(parts) > 1 for parts in names):
        names = [parts[:-1] for parts in names]
    return [_safe("_".join(part for part in parts if part != "..")) for parts in names]


def _safe(name: str) -> str:
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name).strip(" .")


def _in_table(path: Path) -> list[Case]:
    table = read_table(path, lambda columns: "image" in columns, "a column 'image'")

    def column(*names: str) -> list[str]:
        known = [name for name in names if name in table.columns]
        return list(table.texts(known[0]).values()) if known else [""] * len(table.rows)

    def resolved(text: str) -> Path:
        return path.parent / Path(text.replace("\\", "/")).expanduser()

    more = [name for name in table.columns if re.fullmatch(r"(channel|image)\d+", name)]
    files = list(zip(*map(column, ["image", *more]), strict=True))
    for line, row in zip(table.rows, files, strict=True):
        if not row[0]:
            raise InputError(f"{path}, line {line}: the column 'image' is empty")
    images = [tuple(resolved(text) for text in row if text) for row in files]
    names = [stem(row[0]) for row in images]
    if len(set(names)) < len(names):
        names = _names([row[0] for row in images], Path(os.path.commonpath(r[0] for r in images)))
    return [
        Case(_safe(given or name), row, resolved(seeds) if seeds else None, path)
        for given, name, row, seeds in zip(
            column("name", "case"), names, images, column("seeds", "seed"), strict=True
        )
    ]


def _seeds_of(case: Case, folder: Path | None) -> Path | None:
    image = case.images[0]
    bases = [folder / case.name] if folder else [image.with_name(stem(image))]
    if not folder and case.name == image.parent.name:  # the case has a folder to itself
        bases.append(image.with_name("seeds"))
    # A bare .json beside a scan is its description, and a .txt could be anything.
    ends = [end for end in seed_files.SUFFIXES if folder or end not in (".json", ".txt")]
    paths = (Path(f"{base}{e}") for base in bases for end in ends for e in (end, end.upper()))
    return next((path.absolute() for path in paths if path.is_file()), None)
