"""A study's two tables and its contact sheet, gathered from the records one at a time."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..core.atomic import atomic
from ..io import write_table
from ..io.records import Record
from .worker import Outcome

CASES, MEASUREMENTS, SHEET = "cases.csv", "measurements.csv", "contact-sheet.png"
_ACROSS, _PER_PAGE, _CAPTION, _GAP = 6, 60, 36, 6


def write(output: Path, outcomes: Sequence[Outcome], by_label: bool) -> None:
    from .plausibility import doubts

    paths = {o.name: Record.path(output, o.name) for o in outcomes if not o.error}
    columns, traits, masks = {"case": None}, [], {}
    for name, path in paths.items():
        record = Record.load(path)
        columns |= dict.fromkeys(column for row in record.rows for column in row)
        traits.append(record.traits)
        masks[name] = record.mask
    rows = ({"case": name} | row for name, path in paths.items() for row in Record.load(path).rows)
    write_table(output / MEASUREMENTS, rows, list(columns))

    judged = dict(zip(paths, doubts(traits, by_label), strict=True))
    # Failures come first, and what a person has corrected comes last.
    ranked = sorted(
        outcomes, key=lambda o: (o.status == "corrected", -judged.get(o.name, (math.inf,))[0])
    )
    summary = [
        {
            "case": name,
            "status": "done" if status == "kept" else status,
            "doubt": round(judged[name][0], 1) if name in judged else "",
            "note": error or ("" if status == "corrected" else judged[name][1]),
            "mask": masks.get(name, ""),
        }
        for name, status, error in ranked
    ]
    write_table(output / CASES, summary)

    tiles = [
        (paths[o.name].with_suffix(".png"), f"{o.name}\n{row['note'] or row['status']}")
        for o, row in zip(ranked, summary, strict=True)
        if not o.error
    ]
    for stale in output.glob("contact-sheet*.png"):
        if stale.stem.removeprefix("contact-sheet").lstrip("-").isdigit() or stale.name == SHEET:
            stale.unlink()
    for page, start in enumerate(range(0, len(tiles), _PER_PAGE), 1):
        name = SHEET if page == 1 else f"contact-sheet-{page}.png"
        _write_sheet(output / name, tiles[start : start + _PER_PAGE])


def _write_sheet(path: Path, tiles: Sequence[tuple[Path, str]]) -> None:
    from PIL import Image, ImageDraw

    pictures = [Image.open(file).convert("RGB") for file, _ in tiles]
    width, height = max(picture.size for picture in pictures)
    step = width + _GAP, height + _CAPTION + _GAP
    size = step[0] * min(len(tiles), _ACROSS), step[1] * math.ceil(len(tiles) / _ACROSS)
    sheet = Image.new("RGB", size, "#262930")
    for n, (picture, (_, caption)) in enumerate(zip(pictures, tiles, strict=True)):
        cell = Image.new("RGB", (width, height + _CAPTION), "#262930")
        cell.paste(picture)
        text = caption.removesuffix("\ndone")
        ImageDraw.Draw(cell).text((3, height + 2), text, "white", font_size=13)
        sheet.paste(cell, (n % _ACROSS * step[0] + _GAP // 2, n // _ACROSS * step[1] + _GAP // 2))
    with atomic(path) as draft:
        sheet.save(draft, compress_level=1)
