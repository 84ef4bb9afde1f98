"""Outline cells, tumours and organs in 2D and 3D from a few seeds or a template."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .dnsm.fitting import grow as grow
    from .dnsm.fitting import grow_steps as grow_steps
    from .errors import InputError as InputError
    from .fit import Fit as Fit

# Names load on first use, so that a command pays only for the method it runs.
_HOMES = {
    "Fit": "fit",
    "InputError": "errors",
    "grow": "dnsm.fitting",
    "grow_steps": "dnsm.fitting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
