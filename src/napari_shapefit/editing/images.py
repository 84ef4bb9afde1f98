"""An image that work is done on: its voxels, and how to find it again."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.boxes import Box
from .arrays.frames import Channels, Frame, FrameView
from .arrays.tiles import TiledArray
from .grid import Grid

_CHECKED_TILES = 8  # of the labels, under which an image is recognised


@dataclass(frozen=True, eq=False)
class SourceImage:
    """`data` is at full resolution and may be lazy. It is None while the image is missing.

    `origin` is plain JSON: the image's `name`, and its `path` and `reader` or its `sample`.
    `number` tells it from the other images of its document, whatever it is renamed to.
    """

    origin: dict[str, Any]
    shape: tuple[int, ...]  # without an axis of colours
    data: Any = field(default=None, repr=False)
    number: int = 0
    _digests: dict[Any, str] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.origin["name"]

    def views(self, grid: Grid, frame: Frame) -> dict[str, FrameView]:
        """Each channel in a frame of the labels, by name."""
        axis = grid.channel_axis
        frames = {self.name: Frame((0, *frame)) if axis == 0 else frame}
        if axis is not None:
            frames = {
                f"{name} {index}": at.moved(axis, index)
                for name, at in frames.items()
                for index in range(self.shape[axis])
            }
        if len(self.data.shape) > len(self.shape):
            frames = {
                f"{name} {colour}": Frame((*at, index))
                for name, at in frames.items()
                for index, colour in enumerate(("red", "green", "blue"))
            }
        return {name: FrameView(self.data, at) for name, at in frames.items()}

    def fingerprint(self) -> str:
        """A digest of the shape, and of three squares along the diagonal."""
        squares = []
        for quarter in (1, 2, 3):
            *plane, y, x = (size * quarter // 4 for size in self.shape)
            sides = [(max(at - 64, 0), at + 64) for at in (y, x)]
            squares.append((*((at, at + 1) for at in plane), *sides))
        return self._digest(*squares)

    def reference(self, labels: Sequence[TiledArray]) -> dict[str, Any]:
        """Plain JSON by which to find this image, and to tell it from one that looks similar.

        Images can agree in all but a small part, so those under the `labels` are checked too.
        """
        if self.data is None:
            return self.origin
        marked = [patch for array in labels for patch in array.patches()]
        reference: dict[str, Any] = self.origin | {"fingerprint": None, "checks": []}
        with suppress(Exception):  # an image that cannot be read must not keep work from its file
            reference["fingerprint"] = self.fingerprint()
            for patch in marked[:: len(marked) // _CHECKED_TILES + 1]:
                sides = self._plane_under(patch.box, patch.labels)
                reference["checks"].append({"box": sides, "digest": self._digest(sides)})
        return reference

    def matches(self, reference: dict[str, Any]) -> bool:
        return reference["fingerprint"] in (None, self.fingerprint()) and all(
            self._digest(tuple(map(tuple, check["box"]))) == check["digest"]
            for check in reference["checks"]
        )

    def _plane_under(self, box: Box, labels: np.ndarray) -> tuple[tuple[int, int], ...]:
        """The sides of a tile's first labelled plane, in the image's first channel."""
        first = np.unravel_index(np.argmax(labels != 0), labels.shape)
        plane = [side.start + int(at) for side, at in zip(box[:-2], first, strict=False)]
        plane = [0] * (len(self.shape) - len(box)) + plane
        return (*((at, at + 1) for at in plane), *((side.start, side.stop) for side in box[-2:]))

    def _digest(self, *parts: tuple[tuple[int, int], ...]) -> str:
        if parts not in self._digests:  # a lazy image cannot be read once Python is exiting
            digest = hashlib.sha256(repr(self.shape).encode())
            for sides in parts:
                key = (*(low for low, _ in sides[:-2]), *(slice(*side) for side in sides[-2:]))
                digest.update(np.asarray(self.data[key], "<f4").tobytes())
            self._digests[parts] = digest.hexdigest()
        return self._digests[parts]


def channels_of(images: Sequence[SourceImage], grid: Grid, frame: Frame) -> Channels:
    """Every channel of several images on one grid, in a frame of the labels."""
    views = {name: view for image in images for name, view in image.views(grid, frame).items()}
    return Channels(list(views.values()), list(views))
