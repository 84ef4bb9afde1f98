"""The model that `deform` fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.field import floats
from ..core.interpolation import sample
from ..core.topology import margin
from .deformation import lattice
from .deformation.descent import decompose
from .deformation.shape import pitch_of
from .template import Template


@dataclass(frozen=True, eq=False)
class Deformed:
    """A template, and the physical position in the image of each node of its lattice."""

    kind: ClassVar[str] = "template"

    template: Template
    nodes: np.ndarray
    spacing: np.ndarray  # of the image

    @property
    def mode_weights(self) -> np.ndarray:
        """How far the shape lies along each mode, in standard deviations."""
        shape = self.template.shape
        return decompose(shape, sample(self.nodes, shape.surface.points)).weights.astype(float)

    @property
    def least_jacobian(self) -> float:
        """The least Jacobian determinant of the deformation, without the pose. It is positive."""
        shape = self.template.shape
        inverse_pose = decompose(shape, sample(self.nodes, shape.surface.points)).inverse_pose
        return float(lattice.jacobians(self.nodes, np.linalg.det(inverse_pose)).min())

    def implicit(self, label: int, box: Box) -> np.ndarray:
        """Near the surface of `label`, roughly the physical distance to it; positive inside."""
        origin = boxes.low(box) * self.spacing
        distances = self.template.shape.warped(self.nodes, origin, self.spacing, boxes.shape(box))
        return margin(distances, self.template.labels.index(label) + 1) * pitch_of(self.nodes)

    def to_arrays(self) -> dict[str, np.ndarray]:
        template = replace(self.template, appearance=None, profile=None, examples=()).to_arrays()
        return template | {"nodes": self.nodes, "image_spacing": self.spacing}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Deformed:
        template = Template.from_arrays(arrays)
        nodes = floats(arrays["nodes"]).reshape(template.shape.nodes.shape)
        return cls(template, nodes, np.asarray(arrays["image_spacing"], float))
