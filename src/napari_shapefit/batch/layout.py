"""Where a batch keeps its files, and which files in its folder are its own."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.atomic import DRAFT_PREFIX
from ..io.formats import WRITTEN, stem
from ..io.records import Record

CASES, MEASUREMENTS, SHEET = "cases.csv", "measurements.csv", "contact-sheet.png"
MASKS, RECORDS, REPLACED = "masks", "cases", "replaced"
DRAFTS = f"{DRAFT_PREFIX}batch-"  # how the names of its half-written files start
MASK_FORMATS = (*WRITTEN, ".dcm")
_SHEET_NAME = re.compile(r"contact-sheet(-\d+)?\.png")


def overlay_path(output: Path, name: str) -> Path:
    return Record.path(output, name).with_suffix(".png")


def sheet_path(output: Path, page: int) -> Path:
    return output / (SHEET if page == 1 else f"contact-sheet-{page}.png")


def sheets(output: Path) -> list[Path]:
    """The pages of the contact sheet that exist."""
    return [path for path in output.glob("contact-*") if _SHEET_NAME.fullmatch(path.name)]


def summaries(output: Path) -> list[Path]:
    """The tables and pages that each run replaces."""
    return [output / CASES, output / MEASUREMENTS, output / SHEET, *sheets(output)]


def case_files(output: Path, names: Iterable[str]) -> Iterator[Path]:
    """All that a run may write for these cases. A mask's format may depend on the image."""
    for name in names:
        yield from (Record.path(output, name), overlay_path(output, name))
        yield from (output / MASKS / (name + ending) for ending in MASK_FORMATS)


def recorded(output: Path) -> list[str]:
    """The names of the cases that have a record."""
    return sorted(path.stem for path in (output / RECORDS).glob(f"*{Record.SUFFIX}"))


def holds_batch(output: Path) -> bool:
    """Whether a batch has run into this folder. One whose cases all failed left only its tables."""
    table = output / CASES
    return bool(recorded(output)) or (
        table.is_file() and b"case,status," in table.read_bytes()[:20]
    )


def is_result(path: Path, output: Path) -> bool:
    """Whether an image is one that a batch wrote to `output`, or lies in such a one."""
    if not path.resolve().is_relative_to(output.resolve()):
        return False
    match path.resolve().relative_to(output.resolve()).parts:
        case [name]:
            own = name in (MASKS, RECORDS, REPLACED) and holds_batch(output)
            return own or _SHEET_NAME.fullmatch(name) is not None
        case [folder, name, *_] if folder == MASKS or (folder == RECORDS and name.endswith(".png")):
            return Record.path(output, stem(name)).exists()
        case [folder, *_]:
            return folder == REPLACED and holds_batch(output)
    return False
