"""The examples that a template is learnt from. It keeps them, so that more can join later."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field, floats
from ..core.fit import Patch
from ..core.topology import topology
from ..core.volume import Volume, checked_spacing
from ..core.window import Window
from ..evidence.descriptors import Looks
from ..evidence.guidance import calibrated
from ..evidence.profile import Profile, objects_in
from .appearance import WINDOW_POINTS
from .fields import one_hot, read_standardised
from .regions import regions_of


class Example(NamedTuple):
    """One object. Physical coordinates start on the first voxel of `regions`."""

    name: str
    regions: np.ndarray  # in the box round the object
    labels: tuple[int, ...]
    spacing: np.ndarray
    image: Field | None = None  # standardised, on blocks of voxels round the object

    def around(self, room: float) -> boxes.Box:
        """A box with `room` times the object's width to spare."""
        spare = np.ceil(2 + room * max(self.regions.shape * self.spacing) / self.spacing)
        return boxes.between(-spare.astype(int), self.regions.shape + spare.astype(int))

    def on(self, box: boxes.Box) -> np.ndarray:
        return Patch(boxes.whole(self.regions.shape), self.regions).on(box)

    def truth(self) -> Field:
        """Each region's share of the image's blocks."""
        assert self.image
        step = np.rint(self.image.step / self.spacing).astype(int)
        low = np.rint(self.image.origin / self.spacing - (step - 1) / 2).astype(int)
        window = Window(boxes.between(low, low + step * self.image.shape), step, self.spacing)
        shares = window.pooled(one_hot(window.samples(self.on(window.box)), len(self.labels) + 1))
        return self.image.with_values(shares)

    def mirrored(self) -> Example:
        """Flipped along the last axis."""
        image = self.image
        if image:
            origin, end = image.origin.copy(), (self.regions.shape[-1] - 1) * self.spacing[-1]
            origin[-1] = end - origin[-1] - (image.shape[-1] - 1) * image.step[-1]
            image = Field(floats(image.values[..., ::-1]), origin, image.step)
        return self._replace(regions=self.regions[..., ::-1], image=image)


class Source(NamedTuple):
    """An example as the user gave it."""

    example: Example
    corner: np.ndarray  # of its box in the image
    volume: Volume | None

    def read(self, volume: Volume) -> Example:
        """The example with the part of an image that lies round it."""
        box = boxes.moved(self.example.around(0.5), self.corner)
        box = boxes.intersection(box, boxes.whole(volume.shape))
        window = Window.over(box, self.example.spacing, 6 * WINDOW_POINTS[volume.ndim])
        image = read_standardised(volume, window)
        values = floats(image.values.astype(np.float16))  # as a file holds them
        origin = image.origin - self.corner * self.example.spacing
        return self.example._replace(image=Field(values, origin, image.step))

    def profile(self, volume: Volume, calibrate: bool) -> Profile:
        """For finding such objects. Structures that all hang together are one object."""
        regions = self.example.regions
        patch = Patch(boxes.moved(boxes.whole(regions.shape), self.corner), regions)
        if topology(regions).pieces == 1:
            patch = patch._replace(labels=np.minimum(regions, 1))
        looks, masks = Looks.of(volume), list(patch.masks().values())
        profile = Profile.of(looks, masks)
        return calibrated(looks, profile, objects_in(masks)) if calibrate else profile


def sources_of(
    masks: Sequence[Any],
    images: Sequence[Any] | None,
    spacings: Any,
    channel_axis: int | None,
    names: Sequence[str] | None,
) -> list[Source]:
    """The user's examples, checked. Their images are not read yet."""
    count = len(masks)
    if not count:
        raise InputError("learning needs at least one example")
    if not np.iterable(spacings) or all(np.isscalar(size) for size in spacings):
        spacings = [spacings] * count
    for what, given in (("images", images), ("spacings", spacings), ("names", names)):
        if given is not None and len(given) != count:
            raise InputError(f"there are {count} masks, but {len(given)} {what}")
    sources: list[Source] = []
    for row in range(count):
        name, mask = names[row] if names else f"example {row + 1}", np.asarray(masks[row])
        regions, labels, box = regions_of(mask, name)
        example = Example(name, regions, labels, checked_spacing(spacings[row], mask.ndim))
        first = sources[0].example if sources else example
        if mask.ndim != first.regions.ndim:
            raise InputError(f"{name} is {mask.ndim}D, unlike {first.name}")
        volume = None if images is None else _volume(images[row], example, mask.shape, channel_axis)
        sources.append(Source(example, boxes.low(box), volume))
    return sources


def _volume(
    image: Any, example: Example, shape: tuple[int, ...], channel_axis: int | None
) -> Volume:
    try:
        volume = Volume(image, example.spacing.tolist(), channel_axis)
    except InputError as error:
        raise InputError(f"{example.name}: {error}") from error
    if volume.shape != shape:
        raise InputError(
            f"the image of {example.name} has shape {volume.shape}, but its mask has shape {shape}"
        )
    return volume
