"""Options and messages that several commands share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Image = Annotated[Path, Argument(metavar="IMAGE", help="An image file, or a DICOM or Zarr folder.")]
Mask = Annotated[Path, Argument(metavar="LABELS", help="A mask file.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write; the suffix is the format.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Channels = Annotated[
    list[Path] | None,
    Option("--channel", metavar="IMAGE", help="Another image on the same grid; may be repeated."),
]
Resample = Annotated[
    bool,
    Option("--resample", help="Interpolate channels that lie on other grids onto the image's."),
]
Axes = Annotated[
    str | None, Option(help="The image's axes if its file has them wrong, such as tyx or czyx.")
]
Spacing = Annotated[
    str | None,
    Option(help="Voxel sizes in place of the file's: 0.5um, or z,y,x as in 2,0.8,0.8mm."),
]
Table = Annotated[Path | None, Option(help="Also write the measurements to this CSV file.")]
Each = Annotated[bool, Option("--each", help="Make every seed an object of its own.")]
Propagate = Annotated[
    bool, Option("--propagate", help="Carry the objects through the frames that have no seeds.")
]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, help="The least score of a found object; higher finds fewer."),
]
Stiffness = Annotated[float, Option(help="Higher keeps closer to the template's shape.")]
Mirror = Annotated[bool, Option("--mirror", help="Use the template's mirror image.")]
SEEDS = "Points from napari (CSV), Fiji (CSV) or 3D Slicer (.fcsv, .mrk.json)."
TEMPLATE = "A template file, a mask file, or one of: ball, shell, heart."


def warn(message: str) -> None:
    print("shapefit:", message, file=sys.stderr)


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
