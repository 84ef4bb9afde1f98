"""Where an image's voxels lie in the world."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.volume import checked_spacing
from .units import parsed_spacing


@dataclass(frozen=True, eq=False)
class Geometry:
    """The grid of an image, which a mask of it shares.

    Attributes
    ----------
    shape : tuple of int
        Voxels along ([z,] y, x), in the order in which the file stores them.
    affine : (4, 4) array
        From a voxel's (column, row, slice) to world (x, y, z).
    unit : str or None
        Of the world's lengths; None if the image is not calibrated.
    patient : bool
        Whether the world is a scanner's: x to the patient's left, y back, z up (LPS).
    frames : int or None
        The number of time points; None without a time axis.
    interval : float or None
        The seconds between them.
    sliced : bool
        Whether the file stores this 2D image as a volume of one slice.
    header : object or None
        A NIfTI source's header, whose two transforms a NIfTI mask repeats bit for bit.
    """

    shape: tuple[int, ...]
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    unit: str | None = None
    patient: bool = False
    frames: int | None = None
    interval: float | None = None
    sliced: bool = False
    header: Any = field(default=None, repr=False)

    @classmethod
    def regular(
        cls,
        shape: Sequence[int],
        spacing: Sequence[float] | float | None = None,
        origin: ArrayLike = 0,
        *,
        unit: str | None = None,
        patient: bool = False,
        frames: int | None = None,
        interval: float | None = None,
        sliced: bool = False,
    ) -> "Geometry":
        """Make a grid whose axes are those of the world.

        Parameters
        ----------
        shape : sequence of int
            Voxels along ([z,] y, x).
        spacing : float or sequence of float, optional
            The physical size of a voxel, in array order. By default 1.
        origin : float or sequence of float, optional
            Where the first voxel lies, in array order.
        unit, patient, frames, interval, sliced
            The attributes of the same names.

        Returns
        -------
        Geometry
            The grid.
        """
        ndim = len(shape)
        affine = np.eye(4)
        affine[:ndim, :ndim] = np.diag(checked_spacing(spacing, ndim)[::-1])
        affine[:ndim, 3] = np.broadcast_to(origin, ndim)[::-1]
        return cls(tuple(shape), affine, unit, patient, frames, interval, sliced)

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.shape)

    @property
    def full_shape(self) -> tuple[int, ...]:
        """The shape of a mask: the frames, if any, then space."""
        return self.shape if self.frames is None else (self.frames, *self.shape)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape of a mask in a medical format, where time can only be the fourth axis."""
        volume = (1, *self.shape)[-3:]
        if self.frames is not None:
            return (self.frames, *volume)
        return volume if self.sliced else self.shape

    @property
    def sizes(self) -> np.ndarray:
        """The size of a voxel along its column, row and slice."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The size of a voxel in array order."""
        return tuple(self.sizes[: self.ndim][::-1].tolist())

    @property
    def unit_name(self) -> str:
        """The unit for a table: "pixel" without a voxel size, "unit" for one without a unit."""
        return self.unit or ("pixel" if set(self.spacing) == {1} else "unit")

    def with_spacing(self, text: str) -> "Geometry":
        """Give the grid other voxel sizes.

        Parameters
        ----------
        text : str
            One size or one per axis, with an optional unit, such as "2,0.5,0.5um".

        Returns
        -------
        Geometry
            With the same shape, origin and directions.
        """
        spacing, unit = parsed_spacing(text)
        affine = self.affine.copy()
        affine[:, : self.ndim] *= (checked_spacing(spacing, self.ndim) / self.spacing)[::-1]
        return replace(self, affine=affine, unit=unit or self.unit, header=None)

    def cut(self, axis: int, index: int) -> "Geometry":
        """Take one slice of a 3D grid.

        Parameters
        ----------
        axis : int
            The array axis to cut across.
        index : int
            Which slice along it.

        Returns
        -------
        Geometry
            A 2D grid that lies where the slice does.
        """
        columns = [column for column in range(3) if column != 2 - axis]
        affine = self.affine[:, [*columns, 2 - axis, 3]]
        affine[:, 3] += index * affine[:, 2]
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return replace(self, shape=shape, affine=affine, sliced=True, header=None)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """Convert voxel coordinates to positions in the world.

        Parameters
        ----------
        points : (n, ndim) array
            In array order.

        Returns
        -------
        (n, 3) array
            World (x, y, z).
        """
        return points[:, ::-1] @ self.affine[:3, : self.ndim].T + self.affine[:3, 3]

    def to_voxels(self, world: np.ndarray) -> np.ndarray:
        """Convert positions in the world to voxel coordinates.

        Parameters
        ----------
        world : (n, 3) array
            World (x, y, z).

        Returns
        -------
        (n, 3) array
            (slice, row, column), not rounded. A 2D image is slice 0.
        """
        return np.linalg.solve(self.affine[:3, :3], (world - self.affine[:3, 3]).T).T[:, ::-1]

    def view(self) -> tuple[np.ndarray, np.ndarray]:
        """Work out how the grid lies on a screen.

        The screen's axes are (towards the viewer, down, right). Slices are shown as they were
        acquired and as radiologists read them: from the feet, from the front or from the left.

        Returns
        -------
        signs : (ndim,) array
            Which way, +1 or -1, each array axis runs.
        origin : (ndim,) array
            Where voxel 0 lies.
        """
        directions = (self.affine[:3, :3] / self.sizes).T[::-1]
        signs = np.ones(3)
        if self.patient:
            nearest = max(permutations(range(3)), key=lambda p: abs(directions[range(3), p]).sum())
            along = np.sign(directions[range(3), nearest])
            signs[0] = along[0] * (1, -1, -1)[nearest[0]]  # left, front or feet face the viewer
            signs[1] = along[1] * (1, 1, -1)[nearest[1]]  # left, back or feet point down
            signs[2] = np.sign(np.linalg.det(directions * signs[:, None]))  # never a mirror image
        origin = signs * np.linalg.solve(directions.T, self.affine[:3, 3])
        return signs[-self.ndim :], origin[-self.ndim :]

    def note(self) -> str:
        """Describe the grid for a mask whose format has no field for some of it.

        Returns
        -------
        str
            JSON, which `with_note` reads.
        """
        fields = {"unit": self.unit, "patient": self.patient, "interval": self.interval}
        grid = {"shape": self.shape, "affine": self.affine.tolist(), "sliced": self.sliced}
        return json.dumps({"version": 1, **grid, **fields})

    def with_note(self, note: str | None, *, placed: bool = False) -> "Geometry":
        """Complete a grid that was read from a file by the note stored there.

        Parameters
        ----------
        note : str or None
            As `note` gave it.
        placed : bool, optional
            Whether the format has its own position and direction, which then count.

        Returns
        -------
        Geometry
            Unchanged without a note, or if another program has changed the grid since.
        """
        if not note:
            return self
        fields = json.loads(note)
        affine = np.array(fields["affine"])
        noted = replace(self, **{key: fields[key] for key in ("unit", "patient", "interval")})
        if placed:
            return noted
        noted = replace(noted, affine=affine, sliced=fields["sliced"])
        same = tuple(fields["shape"]) == self.shape and np.allclose(noted.spacing, self.spacing)
        return noted if same else self


def regridded(data: np.ndarray, source: Geometry, target: Geometry, name: object) -> np.ndarray:
    """A mask or a channel on the grid `target`, which may be flipped, transposed or cropped."""
    if not (source.patient and target.patient) or np.array_equal(abs(source.affine), np.eye(4)):
        mapping = np.eye(4)  # one of the two does not say where it lies
        fits = source.shape == target.shape
    else:
        exact = np.linalg.solve(source.affine, target.affine)
        mapping = np.rint(exact)
        drift = abs(exact - mapping)[:3] @ (*(0, *target.shape)[:-4:-1], 1)
        fits = drift.max() < 0.25 and abs(mapping[:3, :3]).sum() == 3
    if not fits or (source.ndim, source.frames) != (target.ndim, target.frames):
        what = (
            "another position, direction or spacing"
            if source.full_shape == target.full_shape
            else f"shape {source.full_shape}, not {target.full_shape}"
        )
        raise InputError(f"{name} is on another grid: it has {what}")
    if source.shape == target.shape and np.array_equal(mapping, np.eye(4)):
        return data

    from scipy import ndimage as ndi

    # The same matrix in array order, with any time axis before and channels after left alone.
    space = np.arange(source.ndim)[::-1] + (source.frames is not None)
    kept = [*range(source.ndim), 3]
    matrix = np.eye(data.ndim + 1)
    matrix[np.ix_([*space, -1], [*space, -1])] = mapping[np.ix_(kept, kept)]
    shape = target.full_shape + data.shape[len(target.full_shape) :]
    result = ndi.affine_transform(np.asarray(data), matrix, output_shape=shape, order=0)
    if np.count_nonzero(result) != np.count_nonzero(data) or (source.ndim == 2 and mapping[2, 3]):
        raise InputError(f"{name} is on another grid: part of it lies outside the image")
    return result
