"""What the user has chosen, and the method that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image

import napari_shapefit as sf

from ..core.errors import InputError
from ..core.fit import Fit, Model
from ..template.template import Template
from . import compiling

FREE = "free"
PACES = (0.0, 0.2, 0.4, 1.0, 2.0, 4.0, 8.0)  # the seconds that a fit takes to watch, at least


@dataclass(frozen=True)
class Settings:
    """`shape` is FREE, the name of a built-in template, or a name for `template`."""

    shape: str = FREE
    template: Template | None = None
    stiffness: float = 1.0
    mirror: bool = False
    probability: Image | None = None
    energy: str = "edges"
    polytopes: int = 0
    faces: int = 32
    channels: tuple[Image, ...] = ()
    slice_only: bool = False
    refit_strokes: bool = False
    one_each: bool = False
    pace: float = 0.4
    show_polytopes: bool = False
    show_pins: bool = False

    def method(self, ndim: int) -> "Method":
        """The chosen method, for frames with `ndim` axes."""
        if self.shape == FREE:
            return self.method_with(None)
        template = self.template or Template.BUILT_IN[self.shape](ndim)
        if template.ndim != ndim:
            advice = "tick" if template.ndim == 2 else "untick"
            raise InputError(
                f"the template is {template.ndim}D, but the fit is {ndim}D: "
                f"choose another, or {advice} 'This slice only'"
            )
        return self.method_with(template.mirrored() if self.mirror else template)

    def method_with(self, template: Template | None) -> "Method":
        if template is not None:
            return Method(template, {"stiffness": self.stiffness})
        options = {"energy": self.energy, "polytopes": self.polytopes or None, "faces": self.faces}
        return Method(None, options)


@dataclass(frozen=True)
class Method:
    """A template to deform or, without one, a DNSM to grow."""

    template: Template | None
    options: dict[str, Any] = field(default_factory=dict)

    def steps(self, image: Any, seeds: Any, labels: Any, **more: Any) -> Iterator[Fit]:
        compiling.wait_for("dnsm" if self.template is None else "template")
        if self.template is None:
            return sf.grow_steps(image, seeds, labels, **self.options, **more)
        return sf.deform_steps(image, self.template, seeds, labels, **self.options, **more)

    def offset(self, number: int) -> int:
        """What to add to the method's labels for those of object `number`."""
        return 0 if self.template is None else number - self.template.labels[0]

    def made(self, model: Model | None) -> bool:
        """Whether `model` is of this method, so that a fit can go on from it."""
        other = template_of(model)
        if self.template is None or other is None:
            return model is not None and self.template is other
        return self.template.labels == other.labels and np.array_equal(
            self.template.shape.distances, other.shape.distances
        )


def template_of(model: Model | None) -> Template | None:
    return getattr(model, "template", None)
