"""The `shapefit` command. Each command imports what it needs only when it runs, to start fast."""

import gc
import logging
import sys

import click

from ..core.errors import InputError
from . import fitting, results, startup, studies

app = click.Group(
    help="Outline cells, tumours and organs in 2D and 3D from a few seeds or a template.",
    commands=[
        *(fitting.view, fitting.grow, fitting.deform, fitting.find, studies.learn, studies.batch),
        *(results.measure, results.mesh, results.evaluate, studies.sample),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)


def main() -> None:
    """The process's entry point."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what matters becomes an error
    # Searching the imported libraries for garbage, as they load and again at exit, would take a
    # fifth of a small fit's time.
    gc.set_threshold(500_000)
    startup.trim_imports(sys.argv[1:])
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command. Bad input ends in one line on standard error, and status 1 or 2."""
    try:
        status = app(
            _with_options_repeated(arguments) or ["--help"], "shapefit", standalone_mode=False
        )
    except (InputError, OSError, click.ClickException) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        print("shapefit:", " ".join(message.split()), file=sys.stderr)
        status = getattr(error, "exit_code", 1)
    except click.Abort:  # Ctrl+C
        status = 130
    return status or 0


def _with_options_repeated(arguments: list[str]) -> list[str]:
    """Let `--masks A B`, as a shell expands it, mean `--masks A --masks B`."""
    result: list[str] = []
    option = ""
    for argument in arguments:
        if argument.startswith("-"):
            option = argument.partition("=")[0]
        elif option in ("--masks", "--images") and result[-1] != option:
            result.append(option)
        result.append(argument)
    return result
