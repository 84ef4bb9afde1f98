"""Which axes of an image are space, and how its voxels and channels reach a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image

from ..core.errors import InputError
from ..editing.frames import Frame, View
from . import geometry

_NAMES = {"c": "C", "ch": "C", "channel": "C", "channels": "C", "t": "T", "time": "T", "z": "Z"}


def guess_letters(image: Image) -> str:
    """A letter per axis: as the layer names it, else the last three are space."""
    shape = geometry.shape_of(image)
    letters = list(("T" * image.ndim + "ZYX")[-image.ndim :])
    if image.ndim > 2 and shape[-3] <= 3 and not image.rgb and image.scale[-3] == 1:
        letters[-3] = "C" if shape[-3] > 1 else "T"  # too thin to be a volume
    for axis, name in enumerate(image.axis_labels[:-2]):
        letters[axis] = _NAMES.get(name.lower(), letters[axis])
    if image.ndim > 3 and "Z" not in letters and shape[-3] <= 3 < shape[-4]:
        letters[-4] = _NAMES.get(image.axis_labels[-4].lower(), "Z")  # ImageJ's order, ZCYX
    try:
        return Axes(image, "".join(letters)).letters
    except InputError:
        return ("T" * image.ndim + "ZYX")[-image.ndim :]


class Channels:
    """Frames of one shape as a lazy array with a first axis of channels."""

    def __init__(self, views: Sequence[View], names: Sequence[str]) -> None:
        self.views, self.names = views, names
        self.shape = (len(views), *views[0].shape)
        self.dtype = np.result_type(*(view.dtype for view in views))

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        parts = [view[key[1:]] for view in self.views[key[0]]]
        return parts[0][None] if len(parts) == 1 else np.stack(parts)


@dataclass(frozen=True)
class Axes:
    """An image with a letter per axis: Z, Y and X for space, C for channels, T for any other.

    Its labels have the same axes but for that of the channels. A first one is dropped. Any other
    becomes one voxel that spans all channels, because napari aligns layers on their last axes.
    """

    image: Image
    letters: str

    def __post_init__(self) -> None:
        letters = self.letters
        if (
            len(letters) != self.image.ndim
            or set(letters) - set("TCZYX")
            or letters.count("C") > 1
            or sum(letter in "ZYX" for letter in letters) not in (2, 3)
        ):
            raise InputError(
                f"the axes need one letter for each of {geometry.shape_of(self.image)}: two or "
                f"three of Z, Y and X, at most one C for channels, and T for the rest; "
                f"got {letters!r}"
            )

    @property
    def channel(self) -> int | None:
        return self.letters.index("C") if "C" in self.letters else None

    @property
    def of_labels(self) -> str:
        return self.letters.removeprefix("C")

    @property
    def spatial(self) -> tuple[int, ...]:
        """The labels' axes that are space."""
        return tuple(axis for axis, letter in enumerate(self.of_labels) if letter in "ZYX")

    @property
    def shape(self) -> tuple[int, ...]:
        """The labels' shape."""
        sizes = geometry.shape_of(self.image)[-len(self.of_labels) :]
        return tuple(1 if x == "C" else n for x, n in zip(self.of_labels, sizes, strict=True))

    def placement(self) -> dict[str, Any]:
        """Keywords that put the labels on the image."""
        if self.channel is None:
            return geometry.placement(self.image)
        to_image = np.eye(len(self.of_labels) + 1)
        if self.channel:
            count = geometry.shape_of(self.image)[self.channel]
            to_image[self.channel, [self.channel, -1]] = count, (count - 1) / 2
        return geometry.placement(self.image, to_image)

    def views(self, layer: Image, frame: Frame, data: Any = None) -> dict[str, View]:
        """Each channel of `layer` in a frame of the labels, by name."""
        if not geometry.same_grid(layer, self.image):
            raise InputError(f"'{layer.name}' is not on the same grid as '{self.image.name}'")
        data = geometry.data_of(layer) if data is None else data
        frames = {layer.name: Frame((0, *frame)) if self.channel == 0 else frame}
        if self.channel is not None:
            frames = {
                f"{name} {index}": at.moved(self.channel, index)
                for name, at in frames.items()
                for index in range(data.shape[self.channel])
            }
        if layer.rgb:
            frames = {
                f"{name} {colour}": Frame((*at, index))
                for name, at in frames.items()
                for index, colour in enumerate(("red", "green", "blue"))
            }
        return {name: View(data, at) for name, at in frames.items()}

    def channels(self, frame: Frame, more: Sequence[Image] = ()) -> Channels:
        """The image and any `more` layers in one frame."""
        views = self.views(self.image, frame)
        for layer in more:
            views |= self.views(layer, frame)
        return Channels(list(views.values()), list(views))
