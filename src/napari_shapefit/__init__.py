"""Outline cells, tumours and organs in 2D and 3D from a few seeds or a template."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analysis.evaluation import evaluate as evaluate
    from .analysis.measurements import measure as measure
    from .analysis.meshing import outlines as outlines
    from .analysis.meshing import surfaces as surfaces
    from .analysis.propagation import propagate as propagate
    from .analysis.sensitivity import uncertainty as uncertainty
    from .core.errors import InputError as InputError
    from .core.fit import Fit as Fit
    from .dnsm.fitting import grow as grow
    from .dnsm.fitting import grow_steps as grow_steps
    from .io import Geometry as Geometry
    from .io import read_image as read_image
    from .io import read_labels as read_labels
    from .io import read_seeds as read_seeds
    from .io import write_labels as write_labels
    from .io import write_mesh as write_mesh
    from .io import write_table as write_table
    from .template.fitting import deform as deform
    from .template.fitting import deform_steps as deform_steps
    from .template.learning import learn as learn
    from .template.learning import learn_steps as learn_steps
    from .template.template import Template as Template

# Names load on first use, so that a command pays only for the method it runs.
_HOMES = {
    "Fit": "core.fit",
    "InputError": "core.errors",
    "Template": "template.template",
    "deform": "template.fitting",
    "deform_steps": "template.fitting",
    "grow": "dnsm.fitting",
    "grow_steps": "dnsm.fitting",
    "evaluate": "analysis.evaluation",
    "Geometry": "io",
    "read_image": "io",
    "read_labels": "io",
    "read_seeds": "io",
    "write_labels": "io",
    "write_mesh": "io",
    "write_table": "io",
    "measure": "analysis.measurements",
    "outlines": "analysis.meshing",
    "surfaces": "analysis.meshing",
    "propagate": "analysis.propagation",
    "uncertainty": "analysis.sensitivity",
    "learn": "template.learning",
    "learn_steps": "template.learning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
