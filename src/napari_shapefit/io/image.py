"""An image as read from a file: voxels in one order of axes, with their geometry."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.segments import Segment
from .alignment import regridded
from .geometry import Geometry
from .views import view

AXES = "tzyxc"
# Files up to this many bytes are read whole; larger ones as needed, if their format allows.
EAGER_BYTES = 2**29


class Request(NamedTuple):
    """What a reader is asked for: the user's `axes`, and the `number` of one image, from 1.

    The number 0 asks only for their names. `on` is a mask's grid, which contours need.
    """

    axes: str | None = None
    number: int | None = None
    as_labels: bool = False
    on: Geometry | None = None

    def pick(self, names: Sequence[str]) -> int:
        """The index of the image that is meant, among those that a file holds."""
        if not names:
            raise InputError("it holds no image")
        if self.number == 0 or (self.number is None and len(names) > 1):
            raise SeveralImages(names)
        if self.number is not None and not 1 <= self.number <= len(names):
            raise InputError(f"it holds {len(names)} image(s), so there is no #{self.number}")
        return (self.number or 1) - 1


class SeveralImages(InputError):
    """The file or folder holds separate images with these `names`, and none was picked."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        listed = "; ".join(f"#{n} {name}" for n, name in enumerate(names[:30], 1))
        more = "; ..." * (len(names) > 30)
        super().__init__(
            f"it holds {len(names)} images, so add the number of one to its name: {listed}{more}"
        )


@dataclass(frozen=True, eq=False)
class Image:
    """An image or a mask.

    Attributes
    ----------
    data
        Axes ([t,] [z,] y, x [, channel]). A numpy array or, for a large file, a lazy one.
    channels
        Their names; empty if there is no channel axis. In a mask they are overlapping layers.
    rgb
        Whether the channels are a colour picture's.
    coarser
        The lower resolutions of a multiscale image.
    segments
        What each label stands for, if the file says that it is a mask; otherwise None.
    """

    data: Any = field(repr=False)
    geometry: Geometry
    channels: tuple[str, ...] = ()
    rgb: bool = False
    coarser: tuple[Any, ...] = field(default=(), repr=False)
    segments: Mapping[int, Segment] | None = None

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.geometry.spacing

    @property
    def channel_axis(self) -> int | None:
        return -1 if self.channels else None

    def on(self, geometry: Geometry, name: object) -> Image:
        """The same image on a grid that is its own but for flips, transposes and empty margins."""
        data = regridded(self.data, self.geometry, geometry, name)
        return replace(self, data=data, geometry=geometry, coarser=())

    def with_note(self, note: str | None, *, placed: bool = False) -> Image:
        """The mask that a file with this `note_of` holds. `placed` is as for its geometry."""
        if not note:
            return self
        listed = json.loads(note).get("segments", {})
        segments = {
            int(label): Segment(**it | {"colour": tuple(it.get("colour", ())) or None})
            for label, it in listed.items()
        }
        geometry = self.geometry.with_note(note, placed=placed)
        return replace(self, geometry=geometry, segments={**(self.segments or {}), **segments})

    def frame(self, index: int) -> Any:
        """The voxels of one time point, still lazy if the image is. A still image is frame 0."""
        if self.geometry.frames is None:
            return self.data
        return view(self.data, range(1, len(self.data.shape)), {0: index})

    def channels_first(self, index: int = 0) -> Any:
        """That frame as (channels, *shape), with a first axis even if there is one channel."""
        ndim = self.geometry.ndim
        return view(self.frame(index), [ndim if self.channels else None, *range(ndim)])


def note_of(geometry: Geometry, segments: Mapping[int, Segment]) -> str:
    """The grid's note with the segments, for a format that has no fields for them."""
    listed = {
        int(label): {key: value for key, value in it._asdict().items() if value or key == "name"}
        for label, it in segments.items()
    }
    extra = {"segments": listed} if listed else {}
    return json.dumps(json.loads(geometry.note()) | extra, default=lambda number: number.item())


def guessed_axes(shape: Sequence[int]) -> str:
    """For an array whose file names no axes: two or three planes, first or last, are channels."""
    letters = ["?"] * len(shape)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long) < 2:
        long = [len(shape) - 2, len(shape) - 1]
    if len(long) > 2 and shape[long[-1]] <= 4 < shape[long[-3]]:
        letters[long.pop()] = "c"
    elif len(long) > 2 and shape[long[-3]] <= 3:
        letters[long.pop(-3)] = "c"
    for axis, letter in zip(long[::-1], "xyzt", strict=False):
        letters[axis] = letter
    return "".join(letters)


def timing(times: Sequence[float]) -> dict[str, Any]:
    """A geometry's `interval` and `times`, from the seconds at which its frames were taken."""
    steps = np.diff(times)
    if not (len(steps) and (steps > 0).all()):
        return {}
    spread = abs(steps / steps.mean() - 1).max()
    return {
        "interval": round(float(steps.mean()), 9) if spread < 0.1 else None,
        "times": tuple(np.subtract(times, times[0]).round(6).tolist()) if spread > 1e-3 else (),
    }


def scan_unit(named: str | None, affine: np.ndarray) -> str | None:
    """A scanner's world is in mm, unless the grid is the one that programs write by default."""
    return named or (None if np.array_equal(abs(affine), np.eye(4)) else "mm")


def arranged(
    levels: Sequence[Any],
    found: str,
    asked: str | None,
    affine: np.ndarray,
    *,
    names: Sequence[str] = (),
    rgb: bool = False,
    step_known: bool = True,
    **geometry: Any,
) -> Image:
    """An `Image` of arrays, finest first, whose axes the file calls `found` and the user `asked`.

    Axes of length 1 other than y and x are dropped, and `asked` names only the rest. Unless
    `step_known`, the affine's slice step is a placeholder.
    """
    shape = levels[0].shape
    if 0 in shape:
        raise InputError("it holds no voxels")
    if not (np.isfinite(affine).all() and np.linalg.det(affine)):
        raise InputError("its header gives a voxel no size or no direction")
    kept = [i for i, axis in enumerate(found) if shape[i] > 1 or axis in "yx"]
    axes = own = "".join(found[i] for i in kept)
    if asked is not None:
        axes = asked.lower()
        if len(axes) != len(own):
            raise InputError(f"its axes are {own!r}, so axes {asked!r} needs {len(own)} letters")
        renamed = {b: a for a, b in zip(own, axes, strict=True) if {a, b} & set("zyx") and a != b}
        if geometry.get("patient") and renamed:
            if not set(renamed) == set(renamed.values()) <= set("zyx"):
                raise InputError(f"its header fixes the spatial axes: they are as in {own!r}")
            # In another order, each voxel keeps its place in the patient.
            affine = affine[:, [*("xyz".index(renamed.get(axis, axis)) for axis in "xyz"), 3]]
            geometry["header"] = None
    if len(set(axes)) < len(axes) or not set("yx") <= set(axes) <= set(AXES):
        raise InputError(
            f"cannot use {axes!r} as the axes of shape {tuple(shape[i] for i in kept)}: "
            f"name them with y, x and any of t, z, c, each once (--axes)"
        )
    levels = [view(level, [kept[axes.index(a)] for a in AXES if a in axes]) for level in levels]
    size = {axis: int(shape[i]) for axis, i in zip(axes, kept, strict=True)}
    space = tuple(size[axis] for axis in "zyx" if axis in size)
    count = size.get("c", 0)
    if len(names) != count or not all(names):
        names = [f"channel {n + 1}" for n in range(count)]
    grid = Geometry(space, affine, frames=size.get("t"), **geometry)
    grid = replace(grid, sliced="z" in found and "z" not in own)
    if grid.ndim == 3 and not (step_known and "z" in own):
        affine = affine.copy()
        affine[:3, 2] *= grid.sizes[0] / grid.sizes[2]
        grid = replace(grid, affine=affine, unit=None, plane_unit=grid.unit)
    if "t" not in own or "t" not in axes:
        grid = replace(grid, interval=None, times=())
    return Image(levels[0], grid, tuple(names), rgb and count in (3, 4), tuple(levels[1:]))
