"""The commands for one image: view, grow, deform and find."""

import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import InputError
from . import options as opt

if TYPE_CHECKING:
    from ..core.fit import Fit
    from ..io import Image, Segment


def view(
    images: Annotated[
        list[Path] | None, Argument(help="Images, or a batch's case; a sample if none is given.")
    ] = None,
    labels: Annotated[Path | None, Option(help="A mask to correct.")] = None,
    seeds: Annotated[Path | None, Option(help=opt.SEEDS)] = None,
) -> None:
    """Open napari with the Segment widget."""
    from ..io.formats import file_of

    for path in filter(None, [*(images or []), labels, seeds]):
        if not file_of(path).exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise InputError("there is no display to open napari on: DISPLAY is not set")
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise InputError("napari needs Qt: pip install 'napari[pyqt6]'")
    from ..viewer import launch

    launch.view(*(images or []), labels=labels, seeds=seeds)


def grow(
    image: opt.Image,
    seeds: Annotated[Path, Option(help=opt.SEEDS)],
    output: opt.Output,
    table: opt.Table = None,
    each: opt.Each = False,
    propagate: opt.Propagate = False,
    channel: opt.Channels = None,
    resample: opt.Resample = False,
    axes: opt.Axes = None,
    spacing: opt.Spacing = None,
    energy: Annotated[str, Option(help="edges, or the paper's chan-vese.")] = "edges",
    polytopes: Annotated[int | None, Option(help="A fixed number of them per object.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Grow objects from seeds."""
    paths = [image, *(channel or [])]
    from .. import io
    from ..workflows import pipeline
    from ..workflows.outputs import check_outputs

    check_outputs([output, table], [*paths, seeds], overwrite)
    loaded = pipeline.load(paths, axes, spacing, resample)
    io.masks.writer(output, loaded.geometry)
    steps = pipeline.method(None, loaded.geometry.ndim, energy=energy, polytopes=polytopes)
    _save(
        pipeline.segment(loaded, seeds, steps, each=each, propagate=propagate),
        loaded,
        output,
        table,
    )


def deform(
    image: opt.Image,
    template: Annotated[Path, Option(help=opt.TEMPLATE)],
    output: opt.Output,
    seeds: Annotated[Path | None, Option(help=opt.SEEDS)] = None,
    table: opt.Table = None,
    stiffness: opt.Stiffness = 1.0,
    mirror: opt.Mirror = False,
    probability: Annotated[
        Path | None, Option(help="A classifier's output, from 0 to 1, to fit to.")
    ] = None,
    propagate: opt.Propagate = False,
    channel: opt.Channels = None,
    resample: opt.Resample = False,
    axes: opt.Axes = None,
    spacing: opt.Spacing = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Deform a template onto an image."""
    paths = [image, *(channel or [])]
    from .. import io
    from ..workflows import pipeline
    from ..workflows.outputs import check_outputs

    check_outputs([output, table], [*paths, seeds, template, probability], overwrite)
    loaded = pipeline.load(paths, axes, spacing, resample)
    io.masks.writer(output, loaded.geometry)
    steps = pipeline.method(
        template,
        loaded.geometry.ndim,
        stiffness=stiffness,
        mirror=mirror,
        probability=probability and pipeline.load_probability(probability, loaded.geometry),
    )
    fits = pipeline.segment(loaded, seeds, steps, propagate=propagate)
    _save(fits, loaded, output, table, pipeline.segments_of(template, loaded.geometry.ndim))


def find(
    image: opt.Image,
    examples: Annotated[
        Path, Option(help="A mask with a few objects of this image, or a template file.")
    ],
    output: opt.Output,
    table: opt.Table = None,
    save_template: Annotated[
        Path | None, Option(help="Also write what was learnt, for other images and for batch.")
    ] = None,
    threshold: opt.Threshold = None,
    channel: opt.Channels = None,
    resample: opt.Resample = False,
    axes: opt.Axes = None,
    spacing: opt.Spacing = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Find every object that is like a few examples."""
    paths = [image, *(channel or [])]
    from .. import io
    from ..workflows import finding, pipeline
    from ..workflows.outputs import check_outputs

    check_outputs([output, table, save_template], [*paths, examples], overwrite)
    if save_template and io.formats.suffix(save_template):
        raise InputError(f"{save_template} would pass for an image: end its name in .shapefit")
    loaded = pipeline.load(paths, axes, spacing, resample)
    io.masks.writer(output, loaded.geometry)
    found = finding.find_all(loaded, examples, threshold)
    _save(found.fits, loaded, output, table, found.segments)
    if save_template:
        found.template.save(save_template)


def _save(
    fits: dict[int, "Fit"],
    image: "Image",
    output: Path,
    table: Path | None,
    segments: "Mapping[int, Segment] | None" = None,
) -> None:
    import numpy as np

    from .. import io
    from ..workflows import pipeline

    io.write_labels(output, fits, image.geometry, segments)
    if table:
        io.write_table(table, pipeline.table(fits, image, segments))
    labels = {label for fit in fits.values() for label in np.unique(fit.patch.labels)} - {0}
    filled = sum(bool(fit.patch.labels.any()) for fit in fits.values())
    frames = f" in {filled} of {image.geometry.frames} frames" if image.geometry.frames else ""
    print(f"{output}: {len(labels)} object{'s' * (len(labels) != 1)}{frames}")
    if unmet := sum(len(fit.unmet) for fit in fits.values()):
        opt.warn(f"{unmet} of the seeds could not be honoured")
