"""One case from its files to its mask and its record, safe to interrupt and to repeat."""

import hashlib
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .. import __version__, io
from ..core.atomic import atomic, drafts_named
from ..core.errors import InputError
from ..core.fit import Fit
from ..io.formats import companions, file_of, mask_suffix, numbered, stem, suffix
from ..io.image import EAGER_BYTES
from ..io.records import Record
from ..workflows import pipeline
from . import layout, release
from .cases import Case
from .overlays import load_overlay, save_overlay

# Records hold a digest of these settings, in this order.
_DIGESTED = ("stiffness", "mirror", "each", "propagate", "axes", "spacing")


@dataclass(frozen=True)
class Settings:
    """What is done to every case; the fields are the options of `shapefit batch`.

    Attributes
    ----------
    template : path, optional
        A template file, a mask file or the name of a built-in shape. Without one, cases are grown.
    stiffness : float
        Raising it keeps each result closer to the template.
    mirror : bool
        Use the template's mirror image.
    each : bool
        Make every seed an object of its own.
    propagate : bool
        Carry the objects through the frames that have no seeds.
    axes : str, optional
        The images' axes if their files have them wrong, such as "tyx".
    spacing : str, optional
        Voxel sizes in place of the files', such as "2,0.8,0.8mm".
    mask_format : str, optional
        The masks' suffix. By default it suits each image.
    resample : bool
        Interpolate channels that lie on other grids onto the first image's.
    examples : path, optional
        A template file. All objects like its own are found, and seeds are not used.
    threshold : float, optional
        The least score of such an object.
    """

    template: Path | None = None
    stiffness: float = 1.0
    mirror: bool = False
    each: bool = False
    propagate: bool = False
    axes: str | None = None
    spacing: str | None = None
    mask_format: str | None = None
    resample: bool = False
    examples: Path | None = None
    threshold: float | None = None


class Outcome(NamedTuple):
    """What became of one case.

    Attributes
    ----------
    name : str
        The case's name.
    status : {"done", "kept", "outdated", "corrected", "failed"}
        The middle three were fitted by an earlier run: "outdated" with another release or other
        weights, and "corrected" has been edited by hand since.
    error : str
        Why it failed, or empty.
    """

    name: str
    status: str
    error: str = ""


def run_case(
    case: Case, output: Path, settings: Settings, overwrite: bool, redo_outdated: bool
) -> Outcome:
    try:
        with drafts_named(layout.DRAFTS):
            return Outcome(case.name, _run(case, output, settings, overwrite, redo_outdated))
    except Exception as error:
        return failure(case.name, error)


def failure(name: str, error: BaseException) -> Outcome:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return Outcome(name, "failed", kind + " ".join(str(error).split()))


def _run(case: Case, output: Path, settings: Settings, overwrite: bool, redo_outdated: bool) -> str:
    old = _earlier_record(Record.path(output, case.name), overwrite)
    case = case._replace(seeds=None) if settings.examples else case
    sources = map(_digest, [*case.images, case.seeds, settings.template])
    finding = [_digest(settings.examples), settings.threshold] if settings.examples else []
    inputs = _digest_of([*sources, *(getattr(settings, it) for it in _DIGESTED), *finding])
    others = [
        part for it in (*case.images, settings.template) if it for part in sorted(companions(it))
    ]
    parts = _digest_of([_digest(part) if part.exists() else None for part in others])
    if old and not overwrite and (mask := output / old.mask).exists():
        if old.inputs not in (inputs, "") or old.parts not in (parts, None):
            raise InputError(
                f"its image, seeds or settings have changed: move {mask} away to redo this case, "
                "or give --overwrite to redo all"
            )
        old = refreshed(old, case, output, settings, parts)
        if old.corrected:
            return "corrected"
        if release.is_current(old):
            return "kept"
        if not redo_outdated:
            return "outdated"

    if not (case.seeds or settings.template or settings.examples):
        raise InputError("it has no seeds file, and no template was given")
    image = pipeline.load(case.images, settings.axes, settings.spacing, settings.resample)
    ending = settings.mask_format or mask_suffix(case.images[0], image.geometry)
    mask = output / layout.MASKS / (case.name + ending)
    if mask.exists() and not overwrite and not (old and mask == output / old.mask):
        raise InputError(f"{mask} exists and is not this batch's: give --overwrite to replace it")
    io.masks.writer(mask, image.geometry)
    fits = _fits(case, image, settings)
    segments = pipeline.segments_of(settings.template, image.geometry.ndim)

    # Nothing old goes before all three new files are complete. They appear from the innermost
    # out, so a case with a mask always has the record that describes it.
    with (
        atomic(mask) as mask_draft,
        atomic(layout.overlay_path(output, case.name)) as overlay_draft,
        atomic(Record.path(output, case.name)) as record_draft,
    ):
        io.write_labels(mask_draft, fits, image.geometry, segments)
        record = Record(
            *_paths(case),
            axes=settings.axes,
            spacing=settings.spacing,
            mask=mask.relative_to(output).as_posix(),
            inputs=inputs,
            digest=_digest(mask_draft),
            release=__version__,
            weights=release.weights_digest(),
            template=str(template)
            if (template := settings.template or settings.examples)
            else None,
            parts=parts,
        )
        save_overlay(overlay_draft, fits, image)
        rows = pipeline.table(fits, image, segments)
        for row in rows:
            if notes := fits[row.get("frame", 0)].notes:
                row["note"] = " ".join(notes)
        _measured(record, fits, image, rows).save(record_draft)
        earlier = output / old.mask if old else mask
        if mask != earlier:
            set_aside(mask, output / layout.REPLACED)
        if old and not old.corrected and _digest(earlier) == old.digest:
            earlier.rename(mask_draft.with_name("old"))  # it goes with the draft's folder
        else:
            set_aside(earlier, output / layout.REPLACED)
    return "done"


def _fits(case: Case, image: io.Image, settings: Settings) -> dict[int, Fit]:
    if settings.examples:
        from ..workflows.finding import find_all

        return find_all(image, settings.examples, settings.threshold).fits
    options = {"stiffness": settings.stiffness, "mirror": settings.mirror}
    steps = pipeline.method(
        settings.template, image.geometry.ndim, **(options if settings.template else {})
    )
    return pipeline.segment(
        image, case.seeds, steps, each=settings.each, propagate=settings.propagate
    )


def _earlier_record(path: Path, overwrite: bool) -> Record | None:
    try:
        return Record.load(path) if path.exists() else None
    except InputError:
        if overwrite:
            return None
        raise


def _paths(case: Case) -> tuple[list[str], str | None]:
    """A record's `images` and `seeds`."""
    seeds = str(case.seeds.absolute()) if case.seeds else None
    return [str(image.absolute()) for image in case.images], seeds


def refreshed(
    old: Record, case: Case, output: Path, settings: Settings, parts: str | None
) -> Record:
    """Bring a finished case's record and overlay up to date with its files, without fitting."""
    mask, overlay = output / old.mask, layout.overlay_path(output, case.name)
    images, seeds = _paths(case)
    record = replace(old, images=images, seeds=seeds, digest=_digest(mask), parts=parts)
    edited, spread = record.digest != old.digest, parts != _digest_of([])
    if edited or load_overlay(overlay) is None:
        image = pipeline.load(case.images, old.axes, old.spacing, resample=True)
        layers = io.read_layers(mask, on=image.geometry)
        fits = pipeline.fits_of(pipeline.overlaid(layers))
        save_overlay(overlay, fits, image)
        if edited:
            usual = pipeline.segments_of(settings.template, image.geometry.ndim)
            rows = pipeline.mask_table(layers, image, usual)
            record = replace(_measured(record, fits, image, rows), corrected=True)
    if edited or (images, seeds) != (old.images, old.seeds) or (old.parts is None and spread):
        record.save(Record.path(output, case.name))
    return record


def _measured(record: Record, fits: dict[int, Fit], image: io.Image, rows: list[dict]) -> Record:
    from .plausibility import traits

    return replace(record, rows=rows, traits=traits(fits, image, rows))


def set_aside(mask: Path, folder: Path) -> None:
    """Move a mask that may hold a person's work into `folder`, under a name that is free."""
    if mask.exists():
        folder.mkdir(exist_ok=True)
        names = (f"{stem(mask)}-{number}{suffix(mask) or mask.suffix}" for number in count(1))
        mask.rename(next(folder / name for name in names if not (folder / name).exists()))


def _digest_of(values: list) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _digest(path: Path | None) -> str:
    """Of the contents of a file or folder; of sizes and times only, if it is very large."""
    if path is not None and (number := numbered(path)[1]):
        return f"{_digest(file_of(path))}#{number}"
    if path is None or not path.exists():
        return str(path)
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    states = [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]
    if sum(size for size, _ in states) > EAGER_BYTES:
        return _digest_of(states)
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
