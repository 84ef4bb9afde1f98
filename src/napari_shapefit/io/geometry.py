"""Where an image's voxels lie in the world."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.volume import checked_spacing
from .units import parsed_spacing, ratio

# The `header` of an image whose origin is a stage position, which Fiji's coordinates leave out.
STAGE = "stage"
# The `header` of NRRD and MetaImage, whose lengths ITK and Slicer take for mm whatever their unit.
# A mask in those formats keeps the unit, so that it lies on its image there too.
ITK = "ITK"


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
        What a mask in the source's own format repeats or refers to, such as a NIfTI header.
    plane_unit : str or None
        The unit of y and x in a volume whose slice step is unknown. `unit` is then None.
    located : bool
        Whether the file says where the image lies.
    times : tuple of float
        Each frame's seconds since the first, if they are unevenly apart.
    uncorrected : Geometry or None
        The file's own grid, if the user has given other voxel sizes.
    """

    shape: tuple[int, ...]
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    unit: str | None = None
    patient: bool = False
    frames: int | None = None
    interval: float | None = None
    sliced: bool = False
    header: Any = field(default=None, repr=False)
    plane_unit: str | None = None
    located: bool = True
    times: tuple[float, ...] = field(default=(), repr=False)
    uncorrected: Geometry | None = field(default=None, repr=False)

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
    ) -> Geometry:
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
        return self.unit or ("pixel" if set(self.known.spacing) == {1} else "unit")

    @property
    def known(self) -> Geometry:
        """The grid on which to measure: in voxels, if the slice step is unknown."""
        return replace(self, affine=np.eye(4), plane_unit=None) if self.plane_unit else self

    @property
    def sheared(self) -> bool:
        """Whether the axes are not at right angles, as with a tilted gantry."""
        directions = self.affine[:3, :3] / self.sizes
        return not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)

    @property
    def unsheared(self) -> Geometry:
        """The grid as ITK reads such a series: each slice lies straight above the first."""
        affine = self.affine.copy()
        normal = np.cross(*affine[:3, :2].T)
        affine[:3, 2] = normal * np.sign(normal @ affine[:3, 2]) / np.linalg.norm(normal)
        affine[:3, 2] *= self.sizes[2]
        return replace(self, affine=affine)

    def in_unit(self, unit: str | None) -> Geometry:
        """Express the same grid in another unit.

        Parameters
        ----------
        unit : str or None
            Such as "mm".

        Returns
        -------
        Geometry
            Unchanged if either unit is unknown.
        """
        if not (unit and self.unit) or unit == self.unit:
            return self
        scale = np.array([[ratio(self.unit, unit)]] * 3 + [[1]])
        return replace(self, affine=self.affine * scale, unit=unit)

    def with_spacing(self, text: str) -> Geometry:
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
        return self.with_sizes(*parsed_spacing(text))

    def with_sizes(self, spacing: Sequence[float], unit: str | None = None) -> Geometry:
        """Give the grid other voxel sizes, as numbers.

        Parameters
        ----------
        spacing : sequence of float
            One size, or one per axis in array order.
        unit : str, optional
            Their unit; by default the grid's.

        Returns
        -------
        Geometry
            With the same shape, origin and directions.
        """
        unit = unit or self.unit or self.plane_unit
        affine = self.in_unit(unit).affine.copy()
        affine[:, : self.ndim] = (self.affine / [*self.sizes, 1])[:, : self.ndim]
        affine[:, : self.ndim] *= checked_spacing(spacing, self.ndim)[::-1]
        was = self.uncorrected or self
        return replace(
            self, affine=affine, unit=unit, header=None, plane_unit=None, uncorrected=was
        )

    def cut(self, axis: int, index: int) -> Geometry:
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
        cut = replace(self, shape=shape, affine=affine, sliced=True, header=None, uncorrected=None)
        if self.plane_unit and axis == 0:
            return replace(cut, unit=self.plane_unit, plane_unit=None, sliced=False)
        return cut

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
        fields: dict[str, Any]
        fields = {"unit": self.unit, "patient": self.patient, "interval": self.interval}
        if self.plane_unit:
            fields["plane_unit"] = self.plane_unit
        if self.times:
            fields["times"] = self.times
        if was := self.uncorrected:
            fields["uncorrected"] = {"affine": was.affine.tolist(), "unit": was.unit}
        grid = {"shape": self.shape, "affine": self.affine.tolist(), "sliced": self.sliced}
        return json.dumps({"version": 1, **grid, **fields})

    def with_note(self, note: str | None, *, placed: bool = False) -> Geometry:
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
        noted = replace(
            self,
            affine=np.array(fields["affine"]),
            plane_unit=fields.get("plane_unit"),
            located=True,
            times=tuple(fields.get("times", ())),
            **{key: fields[key] for key in ("unit", "patient", "interval")},
        )
        if was := fields.get("uncorrected"):
            original = replace(noted, affine=np.array(was["affine"]), unit=was["unit"])
            noted = replace(noted, uncorrected=original)
        for own in (self.in_unit(noted.unit), self):
            known = slice(bool(noted.plane_unit), None)
            if np.allclose(noted.spacing[known], own.spacing[known], rtol=1e-4, atol=0):
                if placed:
                    return replace(noted, affine=own.affine)
                if tuple(fields["shape"]) == self.shape:
                    return replace(noted, sliced=fields["sliced"])
        return self
