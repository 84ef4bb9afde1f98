"""An image as read from a file: voxels in one order of axes, with their geometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from .geometry import Geometry, regridded
from .views import view

AXES = "tzyxc"
# Files up to this many bytes are read whole; larger ones as needed, if their format allows.
EAGER_BYTES = 2**29


class Segment(NamedTuple):
    """What a label is called, and its red, green and blue from 0 to 1."""

    name: str
    colour: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """An image or a mask.

    Attributes
    ----------
    data
        Axes ([t,] [z,] y, x [, channel]). A numpy array or, for a large file, a lazy one.
    channels
        Their names; empty if there is no channel axis.
    rgb
        Whether the channels are a colour picture's.
    coarser
        The lower resolutions of a multiscale image.
    segments
        Names and colours by label, if the file says that it is a mask; otherwise None.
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

    def on(self, geometry: Geometry, name: object) -> "Image":
        """The same image on a grid that is its own but for flips, transposes and empty margins."""
        data = regridded(self.data, self.geometry, geometry, name)
        return replace(self, data=data, geometry=geometry, coarser=())

    def frame(self, index: int) -> Any:
        """The voxels of one time point, still lazy if the image is. A still image is frame 0."""
        if self.geometry.frames is None:
            return self.data
        return view(self.data, range(1, len(self.data.shape)), {0: index})

    def channels_first(self, index: int = 0) -> Any:
        """That frame as (channels, *shape), with a first axis even if there is one channel."""
        ndim = self.geometry.ndim
        return view(self.frame(index), [ndim if self.channels else None, *range(ndim)])


def arranged(
    levels: Sequence[Any],
    found: str,
    asked: str | None,
    affine: np.ndarray,
    *,
    names: Sequence[str] = (),
    rgb: bool = False,
    **geometry: Any,
) -> Image:
    """An `Image` of arrays, finest first, whose axes the file calls `found` and the user `asked`.

    Axes of length 1 other than y and x are dropped, and `asked` names only the rest.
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
        moved = [a != b for a, b in zip(own, axes, strict=True) if {a, b} & set("zyx")]
        if geometry.get("patient") and any(moved):
            raise InputError(f"its header fixes the spatial axes: they are as in {own!r}")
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
    return Image(levels[0], grid, tuple(names), rgb and count in (3, 4), tuple(levels[1:]))
