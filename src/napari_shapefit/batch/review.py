"""A study as a person goes through it: which cases to look at first, and which are checked."""

import glob
import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from ..core.errors import InputError
from ..io.formats import file_of
from ..io.kinds import named_as_mask
from ..io.records import Record
from ..io.tables import read_table
from ..template.template import Template
from . import layout, release, report
from .cases import Case, NoCases, check_names, find_cases
from .plausibility import doubts
from .running import run_batch
from .worker import Outcome, Settings, refreshed, set_aside

RESULTS = "results"  # the folder, among a study's images, for its results
_ORDER = "failed", "done", "to do", "corrected"


class Standing(NamedTuple):
    """`status` is "failed", "done", "to do" or "corrected"; `note` gives any reason for doubt."""

    case: Case
    status: str
    note: str = ""
    doubt: float = 0.0


class SeveralKinds(InputError):
    """Each case's folder holds several images. `patterns` has one for each, the commonest first."""

    def __init__(self, patterns: list[str]) -> None:
        self.patterns = patterns
        super().__init__(f"each case has several images: choose among {', '.join(patterns)}")


@dataclass(frozen=True)
class Study:
    cases: list[Case]
    output: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str], pattern: str | None = None) -> Study:
        """Of a folder of images, a folder with a folder per case, a table, or a batch's results.

        Seeds lie beside the images, or in a folder `seeds` beside theirs. If the cases' folders
        hold several images, `pattern` is one of those that `SeveralKinds` offers.
        """
        path = Path(path).absolute()
        if path.name == layout.CASES and layout.holds_batch(path.parent):
            path = path.parent
        if path.is_file():
            cases, output = find_cases(path), path.with_name(f"{path.stem}-{RESULTS}")
        elif not layout.holds_batch(path):
            cases, output = _in_folder(path, pattern), path / RESULTS
        else:
            return cls._of_results(path)
        check_names(cases)
        return cls(cases, output)

    @classmethod
    def _of_results(cls, path: Path) -> Study:
        known = {name: Case(name, ()) for name in _failures(path)}
        for name in layout.recorded(path):
            record = Record.load(Record.path(path, name))
            points = Path(record.seeds) if record.seeds else None
            known[name] = Case(name, tuple(map(Path, record.images)), points)
        return cls(list(known.values()), path)

    def record(self, case: Case) -> Record | None:
        path = Record.path(self.output, case.name)
        record = Record.load(path) if path.exists() else None
        return record if record and (self.output / record.mask).exists() else None

    def standings(self) -> list[Standing]:
        """Failures first, then the most doubtful, and last what a person has checked."""
        records = {it: record for it in self.cases if (record := self.record(it))}
        failures, traits = _failures(self.output), [it.traits for it in records.values()]
        found = [
            Standing(it, "failed", failures[it.name], math.inf)
            if it.name in failures
            else Standing(it, "to do")
            for it in self.cases
            if it not in records
        ]
        ranks = doubts(traits, by_label=any(it.template for it in records.values()))
        for (case, record), (doubt, note) in zip(records.items(), ranks, strict=True):
            for row in (it for it in record.rows if it.get("name")):
                note = note.replace(f"label {row['label']}:", f"{row['name']}:")
            note = re.sub(r"\blabel (?=\d+:)", "Object ", note)
            found.append(
                Standing(case, "corrected")
                if record.corrected
                else Standing(case, "done", note, doubt)
            )
        return sorted(found, key=lambda it: (_ORDER.index(it.status), -it.doubt, it.case.name))

    def keep(self, template: Template) -> Path:
        """Save a template for a run: under a new name, since earlier cases refer to theirs."""
        self.output.mkdir(parents=True, exist_ok=True)
        path = self.output / f"template-{datetime.now():%Y%m%d-%H%M%S}{Template.SUFFIX}"
        template.save(path)
        return path

    def run(self, settings: Settings) -> Iterator[tuple[list[Outcome], int]]:
        """Fit the cases that have no result. Yield the outcomes so far, and the total."""
        if not (waiting := [it for it in self.cases if it.images and not self.record(it)]):
            raise InputError("every case has a result already")
        outcomes: list[Outcome] = []
        yield outcomes, len(waiting)
        for outcome in run_batch(waiting, self.output, settings, workers=0):
            outcomes = [*outcomes, outcome]
            yield outcomes, len(waiting)
        self.summarise()

    def accept(self, case: Case, mask: Path) -> None:
        """Record that a person has made or checked a case's mask, which lies in the results.

        A case that no batch has fitted gets a record without `inputs`, which any run keeps. An
        earlier mask in another format is set aside.
        """
        images, name = [str(it) for it in case.images], mask.relative_to(self.output).as_posix()
        made = Record(images, None, None, None, name, "", "", __version__, release.weights_digest())
        earlier = self.record(case) or made
        record = replace(earlier, mask=name, digest="")
        Record.path(self.output, case.name).parent.mkdir(exist_ok=True)
        refreshed(record, case, self.output, Settings(), record.parts)
        if earlier.mask != name:
            set_aside(self.output / earlier.mask, self.output / layout.REPLACED)
        self.summarise()

    def summarise(self) -> None:
        """Write the tables and the contact sheet anew."""
        outcomes = [
            Outcome(it.case.name, it.status, it.note * (it.status == "failed"))
            for it in self.standings()
            if it.status != "to do"
        ]
        by_label = any(record.template for record in map(self.record, self.cases) if record)
        report.write(self.output, sorted(outcomes), by_label)


def _in_folder(folder: Path, pattern: str | None) -> list[Case]:
    seeds = folder.with_name("seeds")

    def matching(pattern: str) -> list[Case]:
        with suppress(NoCases):
            return find_cases(folder, pattern, seeds if seeds.is_dir() else None, folder / RESULTS)
        return []

    if cases := matching(pattern or "*"):
        return cases
    cases = [it for it in matching("*/*") if not named_as_mask(it.images[0])]
    if not cases:
        raise InputError(f"neither {folder} nor the folders in it hold an image")
    images = [it.images[0] for it in cases]
    patterns = [pattern for pattern, _ in Counter(map(_pattern_of, images)).most_common()]
    if len(patterns) == 1:
        return matching(patterns[0])
    if len({it.parent for it in images}) == len(images):
        return cases
    raise SeveralKinds(patterns)


def _pattern_of(image: Path) -> str:
    """A kind of image has one name in all cases, but for the name of the case's folder in it."""
    own = rf"(?<![^\W_]){re.escape(image.parent.name)}(?![^\W_])"
    return "*/" + "*".join(map(glob.escape, re.split(own, file_of(image).name)))


def _failures(output: Path) -> dict[str, str]:
    """Why each case failed, as the last run has noted it."""
    with suppress(InputError, OSError):
        table = read_table(output / layout.CASES, lambda names: "status" in names, "a status")
        rows = (dict(zip(table.columns, row, strict=False)) for row in table.rows.values())
        return {row["case"]: row["note"] for row in rows if row["status"] == "failed"}
    return {}
