"""An image with its spacing and channels, read a box at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import boxes
from .boxes import Box
from .errors import InputError

_MIN_SIDE = {2: 256, 3: 56}  # of a box that is read from a lazy image


def checked_spacing(spacing: Sequence[float] | float | None, ndim: int) -> np.ndarray:
    """The size of a voxel along each axis; 1 if not given."""
    try:
        sizes = np.broadcast_to(np.asarray(1 if spacing is None else spacing, float), (ndim,))
    except TypeError, ValueError:
        raise InputError(f"spacing must be {ndim} numbers, one per axis; got {spacing!r}") from None
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"spacing must be positive and finite; got {spacing!r}")
    return sizes.copy()


class Volume:
    """A 2D or 3D image. `image` may be lazy: it needs only `shape`, `dtype` and slicing."""

    def __init__(
        self,
        image: Any,
        spacing: Sequence[float] | float | None = None,
        channel_axis: int | None = None,
    ) -> None:
        self._image = image if hasattr(image, "shape") else np.asarray(image)
        shape = [int(n) for n in self._image.shape]
        if np.dtype(self._image.dtype).kind not in "biuf":
            raise InputError(f"the image must hold real numbers, not {self._image.dtype}")
        if 0 in shape:
            raise InputError(f"the image is empty: its shape is {tuple(shape)}")
        if channel_axis is not None and not -len(shape) <= channel_axis < len(shape):
            raise InputError(f"channel_axis {channel_axis} is no axis of shape {tuple(shape)}")
        self._channel_axis = None if channel_axis is None else channel_axis % len(shape)
        self.channels = 1 if self._channel_axis is None else shape.pop(self._channel_axis)
        if len(shape) not in (2, 3):
            raise InputError(
                f"the image must have 2 or 3 spatial axes, but has shape {tuple(shape)}; "
                "pick one frame, or name the axis of channels with channel_axis"
            )
        self.shape = tuple(shape)
        self.ndim = len(shape)
        self.spacing = checked_spacing(spacing, self.ndim)
        self._last = boxes.whole([0] * self.ndim), np.empty(0)

    def read(self, box: Box) -> np.ndarray:
        """The voxels in `box` as (channels, *box's shape), in the image's own dtype.

        The result may be a view of the image and may hold NaNs.
        """
        if isinstance(self._image, np.ndarray):
            return self._sliced(box)
        # Each read of a lazy array has a fixed cost, and a fit reads many nested boxes.
        held, voxels = self._last
        if boxes.intersection(box, held) != box:
            spare = np.maximum(_MIN_SIDE[self.ndim] - np.array(boxes.shape(box)), 0) / 2
            held = boxes.padded(box, spare, boxes.whole(self.shape))
            voxels = self._sliced(held)
            self._last = held, voxels
        return voxels[:, *boxes.within(box, held)]

    def _sliced(self, box: Box) -> np.ndarray:
        if self._channel_axis is None:
            return np.asarray(self._image[box])[None]
        index = (*box[: self._channel_axis], slice(None), *box[self._channel_axis :])
        return np.moveaxis(np.asarray(self._image[index]), self._channel_axis, 0)
