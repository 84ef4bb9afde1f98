"""Templates: what users load, learn and save."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..core import archive, boxes
from ..core.errors import InputError
from ..core.field import floats
from ..core.interpolation import sample
from ..core.poses import pose_through
from ..core.segments import Segment
from ..core.volume import checked_spacing
from ..evidence.profile import Profile
from . import builtin, storage
from .appearance import Appearance
from .deformation.shape import TemplateShape
from .examples import Example
from .regions import regions_of, with_labels


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """One or several labelled structures, perhaps with modes of variation and an appearance.

    Attributes
    ----------
    labels : tuple of int
        The label of each structure.
    variance_explained : (modes,) array
        For each mode, its share of the examples' variance.
    sized : bool
        Whether the template's physical size is that of the objects; built-in shapes have none.
    segments : mapping of int to Segment
        The names and colours of those labels that have any.
    examples : tuple
        What it was learnt from, so that more can join: each mask, and the image round it.
    """

    SUFFIX: ClassVar[str] = ".shapefit"
    BUILT_IN: ClassVar[dict[str, Callable[[int], Template]]]

    shape: TemplateShape
    labels: tuple[int, ...]
    variance_explained: np.ndarray
    sized: bool = True
    appearance: Appearance | None = None
    profile: Profile | None = None
    examples: tuple[Example, ...] = ()
    segments: Mapping[int, Segment] = field(default_factory=dict)

    @classmethod
    def from_labels(
        cls,
        mask: ArrayLike,
        spacing: Sequence[float] | None = None,
        *,
        segments: Mapping[int, Segment] | None = None,
    ) -> Template:
        """Make a template of the structures in one mask, with the topology that they have there.

        Parameters
        ----------
        mask : array
            A 2D or 3D label image of one object; 0 is background.
        spacing : sequence of float, optional
            The physical size of a voxel along each axis.
        segments : mapping of int to Segment, optional
            What the labels stand for.

        Returns
        -------
        Template
            With the mask's size, and without modes or appearance.
        """
        regions, labels, _ = regions_of(np.asarray(mask), "the template's mask")
        shape = TemplateShape.of(regions, checked_spacing(spacing, regions.ndim))
        return cls(shape, labels, np.zeros(0), segments=segments_of(labels, segments))

    @staticmethod
    def ball(ndim: int = 3) -> Template:
        """A solid ball or disc.

        Parameters
        ----------
        ndim : {2, 3}, optional
            The number of spatial axes.

        Returns
        -------
        Template
            Of no fixed size.
        """
        return _built_in(builtin.ball, ndim)

    @staticmethod
    def shell(ndim: int = 2) -> Template:
        """A ring in 2D, and a hollow ball in 3D.

        Parameters
        ----------
        ndim : {2, 3}, optional
            The number of spatial axes.

        Returns
        -------
        Template
            Of no fixed size.
        """
        return _built_in(builtin.shell, ndim)

    @staticmethod
    def heart(ndim: int = 2) -> Template:
        """The band of muscle round both ventricles in a short-axis slice.

        Parameters
        ----------
        ndim : {2}, optional
            The number of spatial axes; there is no 3D form.

        Returns
        -------
        Template
            Of no fixed size.
        """
        return _built_in(builtin.heart, ndim)

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return self.shape.ndim

    @property
    def spacing(self) -> tuple[float, ...]:
        """The size of a voxel of `shape_at`."""
        return tuple(self.shape.spacing.tolist())

    @property
    def has_appearance(self) -> bool:
        """Whether it was learnt with images, and so can find its object without a seed."""
        return self.appearance is not None

    def __repr__(self) -> str:
        learnt = f"{len(self.shape.modes)} modes{', appearance' * self.has_appearance}"
        return f"<Template {self.ndim}D, labels {self.labels}, {learnt}>"

    def shape_at(self, weights: Sequence[float] = ()) -> np.ndarray:
        """Draw the shape at a place along its modes of variation.

        Parameters
        ----------
        weights : sequence of float, optional
            Standard deviations along the first modes. By default the mean shape.

        Returns
        -------
        array
            Labels, on one grid for all `weights`, whose voxels measure `spacing`.
        """
        shape = self.shape
        if len(weights) > len(shape.modes) or not np.isfinite(weights).all():
            raise InputError(f"weights must be at most {len(shape.modes)} numbers, one per mode")
        nodes = shape.nodes + np.tensordot(floats(weights), shape.modes[: len(weights)], 1)
        box = boxes.whole(shape.distances.shape[1:])
        return with_labels(shape.drawn(nodes * shape.pitch, box, shape.spacing), self.labels)

    def pose_at(
        self, centre: ArrayLike, spacing: Sequence[float] | None = None, radius: float | None = None
    ) -> np.ndarray:
        """Make a `pose` for `deform` that puts the template upright on a voxel.

        Parameters
        ----------
        centre : (ndim,) array
            Voxel coordinates in the image.
        spacing : sequence of float, optional
            The physical size of the image's voxels.
        radius : float, optional
            The physical radius to give the template. By default it keeps its own size.

        Returns
        -------
        (ndim + 1, ndim + 1) array
            A homogeneous matrix from the voxels of `shape_at()` to those of the image.
        """
        shape = self.shape
        scale = 1 if radius is None else radius / (shape.radius * shape.pitch)
        linear = np.diag(scale * shape.spacing / checked_spacing(spacing, self.ndim))
        return pose_through(linear, shape.centre / shape.field.step, np.asarray(centre, float))

    def mirrored(self) -> Template:
        """Make the template for the other side of the body.

        Returns
        -------
        Template
            With its shape, modes and appearance flipped along the last axis.
        """
        shape = self.shape
        width = float((shape.distances.shape[-1] - 1) * shape.field.step[-1])
        opposite, modes = shape.nodes.copy(), shape.modes.copy()
        opposite[-1] = width - opposite[-1]
        for mode in modes:
            mode[...] = sample(mode, opposite)
            mode[-1] *= -1
        flip = np.diag([1.0] * (self.ndim - 1) + [-1])
        turns = None if shape.turns is None else flip @ shape.turns @ flip
        distances = floats(shape.distances[..., ::-1])
        return replace(
            self,
            shape=replace(shape, distances=distances, modes=modes, turns=turns),
            appearance=self.appearance and self.appearance.mirrored(width),
            examples=tuple(example.mirrored() for example in self.examples),
        )

    def without_examples(self) -> Template:
        """Drop the masks and the parts of images that it was learnt from, to share it.

        Returns
        -------
        Template
            It fits as before, but no example can join it.
        """
        return replace(self, examples=())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the template to a file, replacing `path` only once it is complete.

        Parameters
        ----------
        path : path
            By convention it ends in ".shapefit".
        """
        archive.save(path, "template", storage.VERSION, self.to_arrays())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Template:
        """Read a template from a file.

        Parameters
        ----------
        path : path
            A file that `save` wrote.

        Returns
        -------
        Template
            As it was saved.

        Raises
        ------
        InputError
            If the file is missing, damaged or from a later release.
        """
        return archive.load(path, "template", storage.VERSION, cls.from_arrays)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Give the template as plain arrays, to store inside another file.

        Returns
        -------
        dict of str to array
            The arrays of a template file.
        """
        arrays = {
            "labels": np.array(self.labels, np.int64),
            "sized": np.array(self.sized),
            "variance_explained": self.variance_explained,
        }
        arrays |= storage.of_shape(self.shape) | storage.of_examples(self.examples)
        arrays |= storage.of_segments(self.segments) | storage.of_profile(self.profile)
        return arrays | (storage.of_appearance(self.appearance) if self.appearance else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Template:
        """Make a template from plain arrays.

        Parameters
        ----------
        arrays : mapping of str to array
            As `to_arrays` gives them.

        Returns
        -------
        Template
            The same as gave the arrays.

        Raises
        ------
        ValueError, KeyError
            If the arrays do not fit together, or one is missing.
        """
        labels = tuple(int(label) for label in storage.read(arrays, "labels", None, least=0))
        shape = storage.shape_in(arrays, len(labels))
        return cls(
            shape,
            labels,
            storage.read(arrays, "variance_explained", len(shape.modes)),
            bool(storage.read(arrays, "sized")),
            storage.appearance_in(arrays, len(labels), shape.ndim),
            storage.profile_in(arrays),
            storage.examples_in(arrays, labels, shape.ndim),
            storage.segments_in(arrays),
        )


Template.BUILT_IN = {"ball": Template.ball, "shell": Template.shell, "heart": Template.heart}


@cache
def _built_in(mask: Callable[[int], np.ndarray], ndim: int) -> Template:
    return replace(Template.from_labels(mask(ndim)), sized=False)


def segments_of(labels: Sequence[int], known: Mapping[int, Segment] | None) -> dict[int, Segment]:
    return {label: known[label] for label in labels if known and label in known}
