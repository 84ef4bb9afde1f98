"""The commands for one image: view, grow, deform and find."""

import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, command, option

from ..core.errors import InputError
from . import options as opt

if TYPE_CHECKING:
    from ..core.fit import Fit
    from ..io import Image, Segment


@command()
@argument("images", type=opt.PATH, nargs=-1)
@option("--labels", type=opt.PATH, help="A mask to correct.")
@option("--seeds", type=opt.PATH, help=opt.SEEDS)
def view(images: tuple[Path, ...], labels: Path | None, seeds: Path | None) -> None:
    """Open napari with the Segment widget.

    IMAGES: Images, or a batch's case; a sample if none is given.
    """
    from ..io.formats import file_of

    for path in filter(None, [*images, labels, seeds]):
        if not file_of(path).exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise InputError("there is no display to open napari on: DISPLAY is not set")
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise InputError("napari needs Qt: pip install 'napari[pyqt6]'")
    from ..viewer import launch

    launch.view(*images, labels=labels, seeds=seeds)


@command()
@argument("image", type=opt.PATH)
@option("--seeds", type=opt.PATH, required=True, help=opt.SEEDS)
@opt.output
@opt.table
@opt.each
@opt.propagate
@opt.channel
@opt.resample
@opt.axes
@opt.spacing
@option("--energy", default="edges", help="edges, or the paper's chan-vese.")
@option("--polytopes", type=int, help="A fixed number of them per object.")
@opt.overwrite
def grow(
    image: Path,
    seeds: Path,
    output: Path,
    table: Path | None,
    each: bool,
    propagate: bool,
    channel: tuple[Path, ...],
    resample: bool,
    axes: str | None,
    spacing: str | None,
    energy: str,
    polytopes: int | None,
    overwrite: bool,
) -> None:
    """Grow objects from seeds.

    IMAGE: An image file, or a DICOM or Zarr folder.
    """
    paths = [image, *channel]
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


@command()
@argument("image", type=opt.PATH)
@option("--template", type=opt.PATH, required=True, help=opt.TEMPLATE)
@opt.output
@option("--seeds", type=opt.PATH, help=opt.SEEDS)
@opt.table
@opt.stiffness
@opt.mirror
@option("--probability", type=opt.PATH, help="A classifier's output, from 0 to 1, to fit to.")
@opt.propagate
@opt.channel
@opt.resample
@opt.axes
@opt.spacing
@opt.overwrite
def deform(
    image: Path,
    template: Path,
    output: Path,
    seeds: Path | None,
    table: Path | None,
    stiffness: float,
    mirror: bool,
    probability: Path | None,
    propagate: bool,
    channel: tuple[Path, ...],
    resample: bool,
    axes: str | None,
    spacing: str | None,
    overwrite: bool,
) -> None:
    """Deform a template onto an image.

    IMAGE: An image file, or a DICOM or Zarr folder.
    """
    paths = [image, *channel]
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


@command()
@argument("image", type=opt.PATH)
@option(
    "--examples",
    type=opt.PATH,
    required=True,
    help="A mask with a few objects of this image, or a template file.",
)
@opt.output
@opt.table
@option(
    "--save-template",
    type=opt.PATH,
    help="Also write what was learnt, for other images and for batch.",
)
@opt.threshold
@opt.channel
@opt.resample
@opt.axes
@opt.spacing
@opt.overwrite
def find(
    image: Path,
    examples: Path,
    output: Path,
    table: Path | None,
    save_template: Path | None,
    threshold: float | None,
    channel: tuple[Path, ...],
    resample: bool,
    axes: str | None,
    spacing: str | None,
    overwrite: bool,
) -> None:
    """Find every object that is like a few examples.

    IMAGE: An image file, or a DICOM or Zarr folder.
    """
    paths = [image, *channel]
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
    fits: dict[int, Fit],
    image: Image,
    output: Path,
    table: Path | None,
    segments: Mapping[int, Segment] | None = None,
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
    for note in dict.fromkeys(note for fit in fits.values() for note in fit.notes):
        opt.warn(note)
    opt.warn_of_unknown_step(image.geometry)
    if unmet := sum(len(fit.unmet) for fit in fits.values()):
        opt.warn(f"{unmet} of the seeds could not be honoured")
