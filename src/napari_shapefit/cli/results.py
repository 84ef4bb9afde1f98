"""The commands that take masks: measure, mesh and evaluate."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import InputError
from . import options as opt

Csv = Annotated[Path | None, Option("--output", "-o", help="A CSV file for every column.")]


def measure(
    labels: opt.Mask,
    image: Annotated[Path | None, Option(help="Adds each channel's intensities.")] = None,
    channel: opt.Channels = None,
    output: Csv = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Measure the objects in a mask, in physical units."""
    paths = [path for path in [image, *(channel or [])] if path]
    opt.check_outputs([output], [labels, *paths], overwrite)
    from .. import io
    from ..workflows import pipeline

    loaded = pipeline.load(paths) if paths else None
    mask = io.read_labels(labels, on=loaded.geometry if loaded else None)
    rows = pipeline.table(pipeline.fits_of(mask), loaded or io.Image(None, mask.geometry))
    if not rows:
        raise InputError(f"{labels} holds no object")
    if output:
        io.write_table(output, rows)
    shown = ["frame", "label", "unit", "area", "perimeter", "volume", "surface", "intensity_mean"]
    _print(rows, [name for name in rows[0] if name.startswith(tuple(shown))])


def mesh(
    labels: opt.Mask,
    output: opt.Output,
    label: Annotated[int | None, Option(help="Only this object.")] = None,
    frame: Annotated[int | None, Option(help="Which frame of a time series, from 0.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a 3D mask's smooth surfaces as STL or PLY."""
    opt.check_outputs([output], [labels], overwrite)
    from .. import io
    from ..analysis.meshing import objects_in
    from ..workflows import pipeline

    io.meshes.check_name(output)
    mask = io.read_labels(labels)
    count = mask.geometry.frames or 1
    if mask.geometry.ndim != 3:
        raise InputError(f"{labels} is 2D, and a mesh needs a 3D mask")
    if (frame is None and count > 1) or not 0 <= (frame or 0) < count:
        raise InputError(f"{labels} has frames 0 to {count - 1}: pick one with --frame")
    found = objects_in(pipeline.fit_of(mask, frame or 0))
    meshes = {obj.label: obj.mesh() for obj in found if label in (None, obj.label)}
    io.write_mesh(output, meshes, mask.geometry)
    print(f"{output}: {sum(len(faces) for _, faces in meshes.values())} triangles")


def evaluate(
    labels: Annotated[Path, Argument(metavar="LABELS", help="A mask, or a folder of them.")],
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="The true mask, or a folder with the same names.")
    ],
    merge: Annotated[bool, Option("--merge", help="Treat all labels as one object.")] = False,
    output: Csv = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Score masks against references: Dice, distances, topology."""
    opt.check_outputs([output], [labels, reference], overwrite)
    import numpy as np

    from .. import io
    from ..analysis import evaluation
    from ..analysis.measurements import when
    from ..workflows import pipeline

    rows = []
    for name, (found, true) in _pairs(labels, reference).items():
        masks = [io.read_labels(found)]
        geometry = masks[0].geometry
        masks.append(io.read_labels(true, on=geometry))
        for frame in range(geometry.frames or 1):
            fit, truth = (pipeline.fit_of(mask, frame, merge=merge) for mask in masks)
            case = {"case": name, **when(frame, geometry), "unit": geometry.unit_name}
            rows += [case | row for row in evaluation.evaluate(fit, truth)]
    if not rows:
        raise InputError("neither mask holds an object")
    if output:
        io.write_table(output, rows)
    _print(rows, list(rows[0])[: list(rows[0]).index("same_topology") + 1])
    if not merge and not any(row["pieces"] and row["reference_pieces"] for row in rows):
        print("shapefit: the masks share no label; --merge compares them anyway", file=sys.stderr)
    if len(rows) > 1:
        print(f"mean Dice {np.mean([row['dice'] for row in rows]):.4f}")


def _pairs(labels: Path, reference: Path) -> dict[str, tuple[Path, Path]]:
    """Each result with its reference, by the name that they share."""
    from ..io.formats import is_zarr, stem, suffix

    folders = [path.is_dir() and not is_zarr(path) for path in (labels, reference)]
    if not any(folders):
        return {stem(labels): (labels, reference)}
    if not all(folders):
        raise InputError(f"{labels} and {reference} must both be masks or both be folders")
    references = [path for path in reference.iterdir() if suffix(path)]
    pairs = {}
    for path in sorted(path for path in labels.iterdir() if suffix(path)):
        matches = [other for other in references if stem(other) == stem(path)]
        if len(matches) != 1:
            raise InputError(f"{reference} has {len(matches)} masks named {stem(path)}, not one")
        pairs[stem(path)] = path, matches[0]
    if not pairs:
        raise InputError(f"{labels} holds no masks")
    return pairs


def _print(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> None:
    values = [[row.get(name, "") for name in columns] for row in rows]
    lines = [
        columns,
        *([f"{v:.6g}" if isinstance(v, float) else str(v) for v in r] for r in values),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.rjust, line, widths)))
