"""Tables as people save them, and as spreadsheets can safely open them."""

import csv
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.atomic import atomic
from ..core.errors import InputError


def read_text(path: Path, newline: str | None = None) -> str:
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None


@dataclass(frozen=True)
class TextTable:
    """Rows of text by their line's number. Column names are in lower case, without punctuation."""

    path: Path
    delimiter: str
    columns: list[str]
    rows: dict[int, list[str]]

    def texts(self, column: str) -> dict[int, str]:
        if self.columns.count(column) > 1:
            raise InputError(f"{self.path} has more than one column {column!r}")
        at = self.columns.index(column)
        return {line: row[at] if at < len(row) else "" for line, row in self.rows.items()}

    def numbers(self, column: str) -> list[float]:
        texts = self.texts(column)
        # Where every use of a mark is like 1,250, it may be a decimal mark or group thousands.
        mark = "." if self.delimiter == ";" else ","
        marked = [text for text in texts.values() if mark in text]
        unclear = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text) for text in marked) and (
            self.delimiter == "," or len(marked) < len(texts)
        )
        values = []
        for line, text in texts.items():
            values.append(math.nan if unclear and mark in text else _number(text))
            if not math.isfinite(values[-1]):
                raise InputError(
                    f"{self.path}, line {line}: {column} is {text!r}, but must be a plain number "
                    "such as 1250 or 12.5"
                )
        return values


def read_table(
    path: Path, is_header: Callable[[Collection[str]], bool], wanted: str, text: str | None = None
) -> TextTable:
    """The rows below the first line that `is_header` accepts; `wanted` describes such a line."""
    lines = (read_text(path) if text is None else text).split("\n")
    try:
        for start, line in enumerate(lines[:100]):
            for delimiter in ",;\t ":
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                columns = [_name(text) for text in names]
                if is_header(columns):
                    rows = {
                        start + 1 + number: row
                        for number, row in _split_lines(lines[start + 1 :], delimiter)
                        if any(row) and not _is_comment(row, delimiter)
                    }
                    if delimiter != " " or not rows or len(next(iter(rows.values()))) > 1:
                        return _checked(TextTable(path, delimiter, columns, rows))
    except csv.Error as error:
        raise InputError(f"{path} is no table: {error}") from None
    raise InputError(f"{path} has no header with {wanted}")


def write_table(
    path: str | os.PathLike[str],
    rows: Iterable[Mapping[str, object]],
    columns: Sequence[str] | None = None,
) -> None:
    """Write rows as CSV, replacing `path` only once it is complete.

    Parameters
    ----------
    path : path
        The file.
    rows : iterable of mapping
        Values by column, as `measure` gives them. Missing values and NaN are left blank.
    columns : sequence of str, optional
        Those to write, in which case the rows are not held in memory. By default all.

    Raises
    ------
    InputError
        If the file cannot be written whole, as on a full disk. An old file then stays.
    """
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(name for row in rows for name in row))
    # The byte-order mark makes Excel read µm as it is.
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_formatted, columns))
        writer.writerows([_formatted(row.get(name, "")) for name in columns] for row in rows)


def _split_lines(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    # A quote that is never closed would take in all later rows, and with them this last one.
    ended = [*(f"{line}\n" for line in lines), "end"]
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [text.strip() for text in row]) for row in reader]
    if rows.pop()[1] != ["end"]:
        raise csv.Error("a quotation mark is never closed")
    return rows


def _is_comment(row: list[str], delimiter: str) -> bool:
    """A line that begins with '# '. One that fills a later column is a row."""
    return row[0][:2].strip() == "#" and (delimiter == " " or not any(row[1:]))


def _number(text: str) -> float:
    """With a point or a comma for decimals."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _name(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _checked(table: TextTable) -> TextTable:
    for line, row in table.rows.items():
        if any(row[len(table.columns) :]):
            raise InputError(
                f"{table.path}, line {line}: {len(row)} values, but the header has "
                f"{len(table.columns)} columns"
            )
    return table


def _formatted(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return value
