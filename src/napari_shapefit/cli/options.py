"""Options and messages that several commands share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import FloatRange, option

if TYPE_CHECKING:
    from ..io import Geometry

PATH = click.Path(path_type=Path, readable=False)
output = option(
    "--output", "-o", type=PATH, required=True, help="Where to write; the suffix is the format."
)
table = option("--table", type=PATH, help="Also write the measurements to this CSV file.")
threshold = option(
    "--threshold",
    type=FloatRange(0, 1),
    help="The least score of a found object; higher finds fewer.",
)
channel = option(
    "--channel",
    type=PATH,
    multiple=True,
    metavar="IMAGE",
    help="Another image on the same grid; may be repeated.",
)
resample = option(
    "--resample",
    is_flag=True,
    help="Interpolate channels that lie on other grids onto the image's.",
)
axes = option("--axes", help="The image's axes if its file has them wrong, such as tyx or czyx.")
spacing = option(
    "--spacing", help="Voxel sizes in place of the file's: 0.5um, or z,y,x as in 2,0.8,0.8mm."
)
overwrite = option("--overwrite", is_flag=True, help="Replace files that exist.")
stiffness = option("--stiffness", default=1.0, help="Higher keeps closer to the template's shape.")
mirror = option("--mirror", is_flag=True, help="Use the template's mirror image.")
propagate = option(
    "--propagate", is_flag=True, help="Carry the objects through the frames that have no seeds."
)
each = option("--each", is_flag=True, help="Make every seed an object of its own.")
csv = option("--output", "-o", type=PATH, help="A CSV file for every column.")
SEEDS = "Points from napari (CSV), Fiji (CSV) or 3D Slicer (.fcsv, .mrk.json)."
TEMPLATE = "A template file, a mask file, or one of: ball, shell, heart."


def warn(message: str) -> None:
    print("shapefit:", message, file=sys.stderr)


def warn_of_unknown_step(geometry: Geometry) -> None:
    if unit := geometry.plane_unit:
        _, y, x = geometry.spacing
        advice = f"--spacing STEP,{y:g},{x:g}{unit}"
        warn(f"the slice step is unknown, so sizes are in voxels: give {advice}")


def listed(names: Sequence[object]) -> str:
    """The first few of `names`, and how many more there are."""
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(map(str, names[:10])) + more


@contextmanager
def progress(total: float) -> Iterator[Callable[[float, str], None]]:
    """Yield `show(done, text)`, which draws a bar on a terminal and prints lines anywhere else."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = BarColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=total)

        def show(done: float, text: str) -> None:
            if not console.is_terminal and text != bar.tasks[0].description:
                console.out(text, highlight=False)
            bar.update(task, completed=done, description=text)

        yield show
