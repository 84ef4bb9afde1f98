"""A study's two tables and its contact sheet, gathered from the records one at a time."""

import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from ..io import write_table
from ..io.picture import write_picture
from ..io.records import Record
from . import layout, release
from .overlays import SIDE, load_overlay
from .worker import Outcome

_ACROSS, _PER_PAGE, _CAPTION, _GAP = 6, 60, 36, 6
_BACKGROUND = "#262930"


def write(output: Path, outcomes: Sequence[Outcome], by_label: bool) -> None:
    """Every case appears in all three, with or without a result."""
    from .plausibility import doubts

    rows = {name: _case_row(name, status, error) for name, status, error in outcomes}
    columns, traits = {"case": None}, {}
    for name in (outcome.name for outcome in outcomes if not outcome.error):
        record = Record.load(Record.path(output, name))
        columns |= dict.fromkeys(column for row in record.rows for column in row)
        traits[name] = record.traits
        rows[name] |= {"mask": record.mask, "fitted_by": release.origin(record)}
    for name, (doubt, reason) in zip(traits, doubts([*traits.values()], by_label), strict=True):
        corrected = rows[name]["status"] == "corrected"
        rows[name] |= {"doubt": doubt, "note": "" if corrected else reason}

    # Failures come first, and what a person has corrected comes last.
    ranked = sorted(rows.values(), key=lambda row: (row["status"] == "corrected", -row["doubt"]))
    for row in ranked:
        row["doubt"] = round(row["doubt"], 1) if row["case"] in traits else ""
    note = "an earlier run fitted it, but it is not among this run's cases"
    others = [_case_row(name, "left out", note) | {"doubt": ""} for name in left_out(output, rows)]
    write_table(output / layout.CASES, ranked + others)
    ordered = [*(name for name in columns if name != "note"), "note"]
    write_table(output / layout.MEASUREMENTS, _measurements(output, outcomes), ordered)

    pages = {
        layout.sheet_path(output, page): ranked[start : start + _PER_PAGE]
        for page, start in enumerate(range(0, len(ranked), _PER_PAGE), 1)
    }
    for path, shown in pages.items():
        write_picture(path, _sheet(output, shown))
    for stale in set(layout.sheets(output)) - set(pages):
        stale.unlink()


def left_out(output: Path, names: Collection[str]) -> list[str]:
    """The cases that have results in `output`, but are not among `names`."""
    return sorted(set(layout.recorded(output)) - set(names))


def _case_row(name: str, status: str, note: str) -> dict[str, Any]:
    status = "done" if status == "kept" else status  # a resumed batch gives the same tables
    return {"case": name, "status": status, "doubt": math.inf, "note": note, "mask": ""}


def _measurements(output: Path, outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    for name, status, error in outcomes:
        if error:
            yield {"case": name, "note": f"failed: {error}"}
            continue
        record = Record.load(Record.path(output, name))
        note = f"fitted by {release.origin(record)}" if status == "outdated" else ""
        for row in record.rows or [{"note": "nothing found"}]:
            yield {"case": name} | row | {"note": "; ".join(filter(None, [note, row.get("note")]))}


def _sheet(output: Path, rows: Sequence[dict[str, Any]]) -> Image.Image:
    overlays = [
        load_overlay(layout.overlay_path(output, row["case"])) if row["mask"] else None
        for row in rows
    ]
    width = max((overlay.width for overlay in overlays if overlay), default=SIDE)
    step = width + _GAP, SIDE + _CAPTION + _GAP
    size = step[0] * min(len(rows), _ACROSS), step[1] * math.ceil(len(rows) / _ACROSS)
    sheet = Image.new("RGB", size, _BACKGROUND)
    for n, (overlay, row) in enumerate(zip(overlays, rows, strict=True)):
        tile = Image.new("RGB", (width, SIDE + _CAPTION), _BACKGROUND)
        if overlay:
            tile.paste(overlay)
        remarks = filter(None, [row["status"].removeprefix("done"), row["note"]])
        caption = f"{row['case']}\n{': '.join(remarks)}"
        ImageDraw.Draw(tile).text((3, SIDE + 2), caption, "white", font_size=13)
        sheet.paste(tile, (n % _ACROSS * step[0] + _GAP // 2, n // _ACROSS * step[1] + _GAP // 2))
    return sheet
