"""One case from its files to its mask and its record, safe to interrupt and to repeat."""

import hashlib
import shutil
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from .. import io
from ..core.errors import InputError
from ..core.fit import Fit
from ..io.formats import mask_suffix
from ..io.image import EAGER_BYTES
from ..io.records import Record
from ..workflows import pipeline
from .cases import Case


@dataclass(frozen=True)
class Settings:
    """What is done to every case; the fields are the options of `shapefit batch`."""

    template: Path | None = None
    stiffness: float = 1.0
    mirror: bool = False
    each: bool = False
    propagate: bool = False
    axes: str | None = None
    spacing: str | None = None
    mask_format: str | None = None


class Outcome(NamedTuple):
    """`status` is 'done', 'kept' (from an earlier run), 'corrected' (by hand since) or 'failed'."""

    name: str
    status: str
    error: str = ""


def run_case(case: Case, output: Path, settings: Settings, overwrite: bool) -> Outcome:
    try:
        return Outcome(case.name, _run(case, output, settings, overwrite))
    except Exception as error:
        return failure(case.name, error)


def failure(name: str, error: BaseException) -> Outcome:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return Outcome(name, "failed", kind + " ".join(str(error).split()))


def _run(case: Case, output: Path, settings: Settings, overwrite: bool) -> str:
    path = Record.path(output, case.name)
    sources = map(_digest, [*case.images, case.seeds, settings.template])
    inputs = hashlib.sha256(repr([*sources, *astuple(settings)[1:-1]]).encode()).hexdigest()
    old = Record.load(path) if path.exists() and not overwrite else None
    if old and (mask := output / old.mask).exists():
        if old.inputs != inputs:
            raise InputError(
                f"its image, seeds or settings have changed: delete {mask} to redo this case, "
                "or give --overwrite to redo all"
            )
        if old.digest != _digest(mask):
            image = pipeline.load(case.images, settings.axes, settings.spacing)
            fits = pipeline.fits_of(io.read_labels(mask, on=image.geometry))
            old = replace(old, digest=_digest(mask), corrected=True)
            _describe(old, fits, image, path)
        return "corrected" if old.corrected else "kept"

    if case.seeds is None and settings.template is None:
        raise InputError("it has no seeds file, and no template was given")
    image = pipeline.load(case.images, settings.axes, settings.spacing)
    ending = settings.mask_format or mask_suffix(case.images[0], image.geometry)
    mask = output / "masks" / (case.name + ending)
    if mask.exists() and not overwrite:
        raise InputError(f"{mask} exists and is not this batch's: give --overwrite to replace it")
    options = {"stiffness": settings.stiffness, "mirror": settings.mirror}
    steps = pipeline.method(
        settings.template, image.geometry.ndim, **(options if settings.template else {})
    )
    fits = pipeline.segment(
        image, case.seeds, steps, each=settings.each, propagate=settings.propagate
    )

    # The mask appears last, so a case with a mask always has the record that describes it.
    with TemporaryDirectory(prefix=".shapefit-", dir=path.parent) as folder:
        draft = Path(folder, mask.name)
        io.write_labels(draft, fits, image.geometry)
        if mask.exists():
            shutil.move(mask, Path(folder, "old"))
        record = Record(
            images=[str(image) for image in case.images],
            seeds=str(case.seeds) if case.seeds else None,
            axes=settings.axes,
            spacing=settings.spacing,
            mask=mask.relative_to(output).as_posix(),
            inputs=inputs,
            digest=_digest(draft),
        )
        _describe(record, fits, image, path)
        draft.rename(mask)
    return "done"


def _describe(record: Record, fits: dict[int, Fit], image: io.Image, path: Path) -> None:
    from .overlays import save_overlay
    from .plausibility import traits

    rows = pipeline.table(fits, image)
    save_overlay(path.with_suffix(".png"), fits, image)
    replace(record, rows=rows, traits=traits(fits, image, rows)).save(path)


def _digest(path: Path | None) -> str:
    """Of the contents of a file or folder; of sizes and times only, if it is very large."""
    if path is None or not path.exists():
        return str(path)
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    states = [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]
    if sum(size for size, _ in states) > EAGER_BYTES:
        return hashlib.sha256(repr(states).encode()).hexdigest()
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
