"""What a template is fitted to: a scene, read round the deformed shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.field import Field, floats, signed_distances
from ..core.topology import winners
from ..core.volume import Volume
from ..core.window import Window
from ..evidence import reading
from ..evidence.scene import Scene, check_size
from .shape import Samples, Shape

MAX_VOXELS = 2**27  # in a box that is read or drawn at once
TOO_WIDE = "the image is too large to search whole: give a click or a box"
SURVEY = {2: 1024, 3: 224}  # voxels a side round the clicks, when the object's size is unknown
CELLS = {2: 60_000, 3: 200_000}  # at most, in a grid of scores


def on_window(cells: np.ndarray, window: Window) -> Field:
    return Field(floats(cells), window.origin * window.voxel, window.spacing)


def averaged(values: np.ndarray, window: Window) -> Field:
    """Values (channels, ...) on the voxels of the window's box, as the mean in each cell."""
    return on_window(window.mean(values), window)


def read(volume: Volume, window: Window) -> Field:
    """The image in a window, with each channel at mean 0 and variance 1."""
    image = reading.read(volume, window)[0]
    for channel in image:
        channel -= channel.mean()
        channel /= channel.std() or 1
    return on_window(image, window)


def one_hot(regions: np.ndarray, count: int) -> np.ndarray:
    return np.array([regions == index for index in range(count)])


def scores_of(regions: np.ndarray, count: int, window: Window) -> Field:
    """Scores that lead to given regions from afar: their signed distances, levelling off."""
    shares = averaged(one_hot(regions, count), window)
    distances = signed_distances(winners(shares.values), count, window.spacing)
    distances /= np.float32(window.spacing.min())
    return shares.holding(0.7 * distances / (abs(distances) + 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Site(Scene):
    """Its seeds have regions in place of labels."""

    shape: Shape
    certain: bool  # whether the user has said that there is an object

    @cached_property
    def clicks(self) -> Samples:
        return Samples(floats((self.seeds.points * self.volume.spacing).T), self.seeds.labels)

    def around(self, nodes: np.ndarray, room: float = 0) -> Box:
        """The voxels round the deformed shape, with `room` radii to spare."""
        box = self.shape.bounds(nodes, self.volume.spacing, self.box, room)
        if not all(boxes.shape(box)):
            raise InputError("the template lies wholly outside the image or the box")
        return checked_size(box)

    def survey(self, reach: float | None = None) -> Box:
        """Where to look: within `reach` of the clicks, or without any, everywhere."""
        points, spacing = self.seeds.points[self.seeds.labels > 0], self.volume.spacing
        if not len(points):
            if np.prod(boxes.shape(self.box), dtype=float) > MAX_VOXELS:
                raise InputError(TOO_WIDE)
            return self.box
        reach = reach or SURVEY[len(spacing)] / 2 * spacing.min()
        return checked_size(boxes.padded(boxes.around(points), reach / spacing, self.box))

    def window(self, box: Box) -> Window:
        return Window.over(box, self.volume.spacing, CELLS[self.volume.ndim])

    def free(self, box: Box) -> np.ndarray:
        """The voxels that no other object holds."""
        if self.barrier is None:
            return np.ones(boxes.shape(box), bool)
        return np.asarray(self.barrier[box]) == 0

    def confined(self, scores: Field, window: Window) -> Field:
        """The scores on a window, with the barrier as certain background."""
        if self.barrier is None:
            return scores
        free = window.mean(self.free(window.box))
        lead = scores.values - scores.values[0]
        lead[1:] = free * lead[1:] - 2 * (1 - free)
        return scores.holding(lead)


def checked_size(box: Box) -> Box:
    check_size(box, MAX_VOXELS)
    return box
