"""Finding all the objects of an image's file, from a few in a mask's file or from a template."""

from pathlib import Path
from typing import Any, NamedTuple

from .. import io
from ..core.errors import InputError
from ..core.fit import Fit
from ..finding.finding import find
from ..io.formats import file_of, format_of, is_dicom
from ..template.template import Template
from . import pipeline


class Findings(NamedTuple):
    """The objects of each frame, the examples' names, and what was learnt."""

    fits: dict[int, Fit]
    segments: dict[int, io.Segment]
    template: Template


def find_all(image: io.Image, examples: Path, threshold: float | None = None) -> Findings:
    """Frames without examples of their own go by all that the others have shown."""
    given: dict[int, Fit] = {}
    segments, template = {}, None
    if _is_mask(examples):
        mask = io.read_labels(examples, on=image.geometry)
        given = {frame: it for frame, it in pipeline.fits_of(mask).items() if it.patch.labels.size}
        segments = dict(mask.segments or {})
        if not given:
            raise InputError(f"{examples} holds no object: outline at least one, and better three")
    else:
        template = Template.load(examples)

    options: dict[str, Any] = {"spacing": image.spacing, "channel_axis": image.channel_axis}
    options |= {} if threshold is None else {"threshold": threshold}
    fits: dict[int, Fit] = {}
    for frame, own in given.items():
        fits[frame] = found = find(image.frame(frame), own, template=template, **options)
        template = found.template
    assert template is not None
    for frame in set(range(image.geometry.frames or 1)) - set(given):
        fits[frame] = find(image.frame(frame), template, **options)
    kept = {label for fit in given.values() for label in fit.patch.extents()}
    segments = {label: it for label, it in segments.items() if label in kept}
    return Findings(dict(sorted(fits.items())), segments, template)


def _is_mask(path: Path) -> bool:
    file = file_of(path)
    return format_of(file) != "dicom" or file.is_dir() or (file.is_file() and is_dicom(file))
