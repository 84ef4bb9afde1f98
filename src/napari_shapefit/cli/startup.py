"""Keeping libraries from loading what no command uses, which takes far longer than a small fit.

This changes those libraries for the whole process, so only the `shapefit` command does it.
"""

import os
import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace

import lazy_loader

_FITTING = ("grow", "deform", "find")


def trim_imports(arguments: list[str]) -> None:
    if len(arguments) < 3 or arguments[0] not in (*_FITTING, "measure", "mesh", "evaluate"):
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as they start
    numpy = import_module("numpy")
    for name in ("f2py", "testing"):  # scipy copies all of numpy's names
        if f"numpy.{name}" not in sys.modules:
            setattr(numpy, name, lazy_loader.load(f"numpy.{name}", suppress_warning=True))

    if any(".nii" in it.lower() for it in arguments) and "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")  # which wants pydicom only for DICOM inside NIfTI's header
        finally:
            del sys.modules["pydicom"]

    if arguments[0] in _FITTING and import_module("..core.kernel", __package__).CHECKED_NUMBA:
        # For each cached function, numba imports its module, whose globals no kernel reads.
        from numba.core import environment

        environment.importlib = SimpleNamespace(  # type: ignore[assignment]
            import_module=lambda name: sys.modules.get(name) or ModuleType(name)
        )
