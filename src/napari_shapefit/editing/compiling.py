"""Getting the kernels ready in the background, before the first click."""

import atexit
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from threading import Event, Thread

_PACKAGE = __name__.partition(".")[0]
_compiling = Event()


@cache
def start() -> dict[str, Event]:
    """Begin, once per process. Each method's event is set when it is ready."""
    ready = {"dnsm": Event(), "template": Event()}
    Thread(target=_prepare, args=(ready,), name="shapefit warm-up", daemon=True).start()
    return ready


def message() -> str:
    """What to tell the user until a method is ready."""
    if _compiling.is_set():
        return "Compiling for this computer, only this once. You can click already."
    return "Getting ready. You can click already."


def _prepare(ready: dict[str, Event]) -> None:
    from ..core.kernel import cached

    for method, event in ready.items():
        with suppress(Exception):  # the first fit will meet the same fault, and report it
            fitting = import_module(f"{_PACKAGE}.{method}.fitting")
            if not cached(f"{_PACKAGE}.{method}"):
                _compile_apart(fitting.__name__)
            fitting.warm_up()
        event.set()


def _compile_apart(module: str) -> None:
    """Fill numba's cache from another process: compiling holds the GIL, and the window stutters."""
    _compiling.set()
    command = [sys.executable, "-c", f"import {module} as it; it.warm_up()"]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    atexit.register(process.kill)
    process.wait()
