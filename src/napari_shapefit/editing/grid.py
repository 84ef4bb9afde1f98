"""Which axes of an image are space, and how large its voxels are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.errors import InputError
from ..io import Geometry, read_seeds
from ..io.units import length_unit, ratio
from .arrays.frames import Frame

_NAMES = {"c": "C", "ch": "C", "channel": "C", "channels": "C", "t": "T", "time": "T", "z": "Z"}


def plain_letters(ndim: int) -> str:
    """The last three axes are space."""
    return ("T" * ndim + "ZYX")[-ndim:]


def guess_letters(shape: Sequence[int], names: Sequence[str], thin_is_channels: bool) -> str:
    """A letter per axis: as `names` has it, else the last three are space."""
    letters = list(plain_letters(len(shape)))
    if len(shape) > 2 and shape[-3] <= 3 and thin_is_channels:
        letters[-3] = "C" if shape[-3] > 1 else "T"
    for axis, name in enumerate(names[:-2]):
        letters[axis] = _NAMES.get(name.lower(), letters[axis])
    if len(shape) > 3 and "Z" not in letters and shape[-3] <= 3 < shape[-4]:
        letters[-4] = _NAMES.get(names[-4].lower(), "Z")  # ImageJ's order, ZCYX
    return "".join(letters) if _usable("".join(letters)) else plain_letters(len(shape))


def _usable(letters: str) -> bool:
    space = sum(letter in "ZYX" for letter in letters)
    return set(letters) <= set("TCZYX") and letters.count("C") < 2 and space in (2, 3)


@dataclass(frozen=True, eq=False)
class Grid:
    """The one place from which fits, tables, masks, meshes and saved work take axes and sizes.

    The labels have the image's axes but for that of the channels. A first one is dropped. Any
    other becomes one voxel that spans all channels, because napari aligns layers on their last
    axes.

    Attributes
    ----------
    letters
        One per axis of the image: Z, Y and X for space, C for channels, T for any other.
    image_shape
        Without an axis of colours.
    matrix, units
        From the image's voxels to the viewer's world, and the unit of each of the world's axes.
    of_file
        The geometry that the image's file gives, if it has one.
    """

    letters: str
    image_shape: tuple[int, ...]
    matrix: np.ndarray
    units: tuple[str, ...]
    of_file: Geometry | None = None

    def __post_init__(self) -> None:
        if len(self.letters) != len(self.image_shape) or not _usable(self.letters):
            raise InputError(
                f"the axes need one letter for each of {self.image_shape}: two or three of Z, Y "
                f"and X, at most one C for channels, and T for the rest; got {self.letters!r}"
            )

    @property
    def channel_axis(self) -> int | None:
        return self.letters.index("C") if "C" in self.letters else None

    @property
    def label_letters(self) -> str:
        return self.letters.removeprefix("C")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of the labels."""
        pairs = zip(self.label_letters, self.image_shape[-len(self.label_letters) :], strict=True)
        return tuple(1 if letter == "C" else size for letter, size in pairs)

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        """The labels' axes that are space."""
        return tuple(axis for axis, letter in enumerate(self.label_letters) if letter in "ZYX")

    def across(self, spatial: Sequence[int]) -> list[int]:
        """The labels' axes along which there are several frames with the axes `spatial`."""
        return [axis for axis, size in enumerate(self.shape) if size > 1 and axis not in spatial]

    @cached_property
    def geometry(self) -> Geometry:
        """As files have it: the file's own, with any axes and sizes that the user has set."""
        own, filed = self._from_matrix(), self.of_file
        if filed is None:
            return own
        calibrated = own.unit is not None or set(own.spacing) != {1}
        if filed.shape != own.shape:  # the user reads the axes otherwise
            if calibrated or filed.shape[-2:] != own.shape[-2:]:
                return own
            sizes = (1, *filed.spacing)[-own.ndim :]
            return Geometry.regular(own.shape, sizes, unit=filed.unit, frames=own.frames)
        if own.frames != filed.frames:
            filed = replace(filed, frames=own.frames, interval=None, header=None)
        if not calibrated or (own.unit == filed.unit and _same_sizes(own, filed)):
            return filed
        return filed.with_sizes(own.spacing, own.unit)

    def geometry_of(self, frame: Frame) -> Geometry:
        """`geometry`, or the slice of it that `frame` is."""
        for n, axis in enumerate(self.spatial):
            if (index := frame[axis]) is not None:
                return self.geometry.cut(n, index)
        return self.geometry

    def read_seeds(self, path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
        """A file's seeds in the labels' coordinates, and their labels."""
        # They were placed on the image's file as it is, whatever size its voxels have got since.
        filed = self.of_file and self.of_file.full_shape == self.geometry.full_shape
        found, labels = read_seeds(path, self.of_file if filed else self.geometry)
        points = np.zeros((len(found), len(self.shape)))
        points[:, [*self.across(self.spatial)[:1], *self.spatial]] = found
        return points, labels

    def _from_matrix(self) -> Geometry:
        dropped = len(self.letters) - len(self.shape)
        axes = [axis + dropped for axis in self.spatial[::-1]]
        units = [length_unit(self.units[axis]) for axis in axes]
        kept, affine = [*range(len(axes)), 3], np.eye(4)
        affine[np.ix_(kept, kept)] = self.matrix[np.ix_([*axes, -1], [*axes, -1])]
        affine[: len(axes)] *= np.array([[ratio(unit, units[0])] for unit in units])
        frames = next((self.shape[axis] for axis in self.across(self.spatial)), None)
        shape = tuple(self.shape[axis] for axis in self.spatial)
        return Geometry(shape, affine, units[0], frames=frames)


def _same_sizes(first: Geometry, second: Geometry) -> bool:
    return np.allclose(first.spacing, second.spacing, atol=0)
