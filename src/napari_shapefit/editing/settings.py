"""What the user has chosen. The viewer's forms are made from this model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from ..core.errors import InputError
from ..core.fit import Fit, Model
from ..dnsm import fitting as growing
from ..template import fitting as deforming
from ..template.template import Template

FREE = "free"


def _choices(values: dict[str, str]) -> dict[str, Any]:
    return {"choices": list(values.items())}


class SegmentSettings(BaseModel):
    """A field's `title` is its label and its `description` its tooltip."""

    model_config = ConfigDict(frozen=True)

    shape: str = FREE  # or the name of a built-in template, or a name for `template`
    template: InstanceOf[Template] | None = Field(default=None, exclude=True)
    pace: float = Field(default=0.4, ge=0)  # the least number of seconds that a fit takes to watch
    stiffness: float = Field(
        default=1.0,
        ge=0.01,
        le=100,
        title="Stiffness",
        description="Higher keeps closer to the template; lower follows the image more.",
    )
    mirror: bool = Field(
        default=False,
        title="Mirror",
        description="Flip the template for the other side of the body.",
    )
    energy: Literal["edges", "chan-vese"] = Field(
        default="edges",
        title="Follow",
        description="What 'Any shape' follows.",
        json_schema_extra=_choices(
            {"Edges and regions": "edges", "Mean brightness (Chan-Vese)": "chan-vese"}
        ),
    )
    polytopes: int = Field(
        default=0,
        ge=0,
        le=200,
        title="Polytopes (0: auto)",
        description="The number of convex pieces. 0 adds them while they improve the fit.",
    )
    faces: int = Field(
        default=32,
        ge=6,
        le=128,
        title="Faces",
        description="The flat sides of each convex piece. More make it rounder.",
    )
    slice_only: bool = Field(
        default=False,
        title="This slice only",
        description="Outline in the slice on show, and not through the volume.",
    )
    refit_strokes: bool = Field(
        default=False,
        title="Fit after each stroke",
        description="Let the shape follow each stroke of the brush at once, without pressing Fit.",
    )
    one_each: bool = Field(
        default=False,
        title="Each click is new",
        description="Each click begins another object. 'Not this' corrects the last.",
    )
    find_new: bool = Field(
        default=False,
        title="Find new",
        description="While propagating, also take in the like objects that appear or divide.",
    )
    guided: bool = Field(
        default=True,
        title="Expect objects like the last ones",
        description="A first click prefers the size and looks of the latest unnamed objects.",
    )
    show_polytopes: bool = Field(
        default=False, title="Show polytopes", description="Draw the convex pieces of the shape."
    )
    show_pins: bool = Field(
        default=False,
        title="Show pins",
        description="Show the voxels that you set by hand. Fits keep them.",
    )

    def changed(self, **values: Any) -> SegmentSettings:
        if "shape" in values:
            values.setdefault("template", None)
        return SegmentSettings(**{**dict(self), **values})

    def going_on_with(self, model: Model, name: str = "fitted") -> SegmentSettings:
        """With the shape that `model` was fitted from, and which a template calls `name`."""
        template = getattr(model, "template", None)
        return self.changed(shape=name if template else FREE, template=template, mirror=False)

    def template_labels(self, ndim: int) -> tuple[int, ...]:
        """The template's own labels; none if there is no template for `ndim` axes."""
        try:
            template = self._template(ndim)
        except InputError:
            return ()
        return template.labels if template else ()

    def made(self, model: Model, ndim: int) -> bool:
        """Whether `model` is of the chosen method."""
        try:
            return self.method(ndim).made(model)
        except InputError:
            return False

    def method(self, ndim: int) -> Method:
        """The chosen method, for frames with `ndim` axes."""
        if template := self._template(ndim):
            mirrored = template.mirrored() if self.mirror else template
            return Method(mirrored, {"stiffness": self.stiffness})
        options = {"energy": self.energy, "polytopes": self.polytopes or None, "faces": self.faces}
        return Method(None, options)

    def _template(self, ndim: int) -> Template | None:
        if self.shape == FREE:
            return None
        template = self.template or Template.BUILT_IN[self.shape](ndim)
        if template.ndim != ndim:
            advice = "tick" if template.ndim == 2 else "untick"
            raise InputError(
                f"the template is {template.ndim}D, but the fit is {ndim}D: "
                f"choose another, or {advice} 'This slice only'"
            )
        return template


class LearnSettings(BaseModel):
    """Of the Learn shape widget. Unlike `SegmentSettings`, they are no part of saved work."""

    appearance: bool = Field(
        default=True,
        title="Learn appearance too",
        description="Use the images, to outline better and find the object unaided.",
    )
    example: Literal["", "object", "frame"] = Field(
        default="",
        title="An example is",
        description="Whether a layer's labels are many examples or parts of one.",
        json_schema_extra=_choices(
            {"Decide for me": "", "Each object": "object", "Each layer or frame": "frame"}
        ),
    )
    start: str = Field(
        default="",
        title="Start from",
        description="The shape that is deformed onto every example.",
        json_schema_extra=_choices(
            {"One of the examples": "", "Ball": "ball", "Shell": "shell", "Heart (2D)": "heart"}
        ),
    )


@dataclass(frozen=True)
class Method:
    """A template to deform or, without one, a DNSM to grow."""

    template: Template | None
    options: dict[str, Any]

    def steps(self, image: Any, seeds: Any, labels: Any, **more: Any) -> Iterator[Fit]:
        if self.template is None:
            return growing.grow_steps(image, seeds, labels, **self.options, **more)
        return deforming.deform_steps(image, self.template, seeds, labels, **self.options, **more)

    def offset(self, number: int) -> int:
        """What to add to the method's labels for those of object `number`."""
        return number - (1 if self.template is None else self.template.labels[0])

    def made(self, model: Model | None) -> bool:
        """Whether `model` is of this method, so that a fit can go on from it."""
        other = getattr(model, "template", None)
        if self.template is None or other is None:
            return model is not None and self.template is other
        return self.template.labels == other.labels and np.array_equal(
            self.template.shape.distances, other.shape.distances
        )
