"""The commands that take masks: measure, mesh and evaluate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from click import argument, command, option

from ..core.errors import InputError
from . import options as opt


@command()
@argument("labels", type=opt.PATH)
@option("--image", type=opt.PATH, help="Adds each channel's intensities.")
@opt.channel
@opt.resample
@opt.axes
@opt.spacing
@opt.csv
@opt.overwrite
def measure(
    labels: Path,
    image: Path | None,
    channel: tuple[Path, ...],
    resample: bool,
    axes: str | None,
    spacing: str | None,
    output: Path | None,
    overwrite: bool,
) -> None:
    """Measure the objects in a mask, in physical units.

    LABELS: A mask file.
    """
    paths = [path for path in [image, *channel] if path]
    from .. import io
    from ..workflows import measuring, pipeline
    from ..workflows.outputs import check_outputs

    check_outputs([output], [labels, *paths], overwrite)
    layers, loaded = measuring.load(labels, paths, axes, spacing, resample)
    rows = pipeline.mask_table(layers, loaded)
    opt.warn_of_unknown_step(loaded.geometry)
    if not rows:
        raise InputError(f"{labels} holds no object")
    if output:
        io.write_table(output, rows)
    shown = ["frame", "label", "unit", "area", "perimeter", "volume", "surface"]
    shown += ["max_diameter", "intensity_mean", "intensity_skipped", "parent"]
    shown += ["name"] * any(row["name"] for row in rows)
    _print(rows, [name for name in _columns(rows) if name.startswith(tuple(shown))])
    count = layers[0].geometry.frames or 1
    if empty := sorted(set(range(count)) - {row.get("frame", 0) for row in rows}):
        opt.warn(f"{len(empty)} of {count} frames hold no object: {opt.listed(empty)}")


@command()
@argument("labels", type=opt.PATH)
@opt.output
@option("--label", type=int, help="Only this object.")
@option("--frame", type=int, help="Which frame of a time series, from 0.")
@opt.overwrite
def mesh(labels: Path, output: Path, label: int | None, frame: int | None, overwrite: bool) -> None:
    """Write a 3D mask's smooth surfaces as STL or PLY.

    LABELS: A mask file.
    """
    from .. import io
    from ..analysis.meshing import objects_in
    from ..workflows import pipeline
    from ..workflows.outputs import check_outputs

    check_outputs([output], [labels], overwrite)
    io.meshes.check_name(output)
    mask, *others = io.read_layers(labels)
    count = mask.geometry.frames or 1
    if mask.geometry.ndim != 3:
        raise InputError(f"{labels} is 2D, and a mesh needs a 3D mask")
    if (frame is None and count > 1) or not 0 <= (frame or 0) < count:
        raise InputError(f"{labels} has frames 0 to {count - 1}: pick one with --frame")
    found = (obj for it in (mask, *others) for obj in objects_in(pipeline.fit_of(it, frame or 0)))
    meshes = {obj.label: obj.mesh() for obj in found if label in (None, obj.label)}
    io.write_mesh(output, meshes, mask.geometry)
    print(f"{output}: {sum(len(faces) for _, faces in meshes.values())} triangles")


@command()
@argument("labels", type=opt.PATH)
@argument("reference", type=opt.PATH)
@option("--merge", is_flag=True, help="Treat all labels as one object.")
@opt.csv
@opt.overwrite
def evaluate(
    labels: Path, reference: Path, merge: bool, output: Path | None, overwrite: bool
) -> None:
    """Score masks against references: Dice, distances, topology.

    LABELS: A mask, or a folder of them.
    REFERENCE: The true mask, or a folder with the same names.
    """
    from .. import io
    from ..workflows import scoring
    from ..workflows.outputs import check_outputs

    pairs = scoring.pairs_in(labels, reference)
    check_outputs([output], [path for _, *paths in pairs for path in paths], overwrite)
    rows = [row for pair in pairs for row in scoring.scores(pair, merge)]
    scored = [row for row in rows if "dice" in row]
    if not scored:
        raise InputError("neither mask holds an object")
    columns = sorted(_columns([*scored, *rows]), key=lambda name: name == "note")
    if output:
        io.write_table(output, rows, columns)
    _print(rows, [c for c in columns if not c.endswith(("pieces", "holes", "tunnels"))])

    for note, effect in (
        (scoring.NO_RESULT, "scored as empty"),
        (scoring.NO_REFERENCE, "left out of the mean"),
        (scoring.BOTH_EMPTY, "left out of the mean"),
    ):
        if names := list(dict.fromkeys(row["case"] for row in rows if row.get("note") == note)):
            opt.warn(f"{len(names)} of {len(pairs)} cases {effect} ({note}): {opt.listed(names)}")
    if not merge and not any(row["pieces"] and row["reference_pieces"] for row in scored):
        opt.warn("the masks share no label; --merge compares them anyway")
    if len(rows) > 1:
        print("mean Dice", _mean_dice(scored))
    if 0 < len(present := [row for row in scored if "note" not in row]) < len(scored):
        print("without the missing results", _mean_dice(present))


def _mean_dice(rows: Sequence[dict[str, Any]]) -> str:
    cases, mean = len({row["case"] for row in rows}), sum(row["dice"] for row in rows) / len(rows)
    return f"{mean:.4f} over {len(rows)} row(s) of {cases} case(s)"


def _columns(rows: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _print(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> None:
    values = [[row.get(name, "") for name in columns] for row in rows]
    lines = [
        columns,
        *([f"{v:.6g}" if isinstance(v, float) else str(v) for v in r] for r in values),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.rjust, line, widths, strict=True)))
