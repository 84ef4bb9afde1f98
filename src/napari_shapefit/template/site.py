"""What a template is fitted to: the image, the seeds, and where the result may lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import boxes
from ..appearance.evidence import gather
from ..appearance.window import Window
from ..boxes import Box
from ..errors import InputError
from ..field import Field, floats, signed_distances
from ..fit import Patch
from ..seeds import Seeds
from ..topology import winners
from ..volume import Volume
from .shape import Samples, Shape

MAX_VOXELS = 2**27  # in a box that is read or drawn at once
SURVEY = {2: 1024, 3: 224}  # voxels a side round the clicks, when the object's size is unknown
CELLS = {2: 60_000, 3: 200_000}  # at most, in a grid of scores


def on_window(cells: np.ndarray, window: Window) -> Field:
    return Field(floats(cells), window.origin * window.voxel, window.spacing)


def averaged(values: np.ndarray, window: Window) -> Field:
    """Values (channels, ...) on the voxels of the window's box, as the mean in each cell."""
    return on_window(window.mean(values), window)


def read(volume: Volume, window: Window) -> Field:
    """The image in a window, with each channel scaled to variance 1 and NaNs at the mean."""
    with np.errstate(invalid="ignore", over="ignore"):
        image = window.mean(volume.read(window.box))
    for channel in image:
        known = np.isfinite(channel)
        values = channel[known] if known.any() else np.zeros(1)
        channel[~known] = mean = values.mean(dtype=float)
        channel -= mean
        channel /= values.std(dtype=float) or 1
    return on_window(image, window)


def one_hot(regions: np.ndarray, count: int) -> np.ndarray:
    return np.array([regions == index for index in range(count)])


def scores_of(regions: np.ndarray, count: int, window: Window) -> Field:
    """Scores that lead to given regions from afar: their signed distances, levelling off."""
    shares = averaged(one_hot(regions, count), window)
    distances = signed_distances(winners(shares.values), count, window.spacing)
    distances /= np.float32(window.spacing.min())
    return shares.holding(0.7 * distances / (abs(distances) + 1))


@dataclass(frozen=True, eq=False)
class Site:
    shape: Shape
    volume: Volume
    seeds: Seeds  # with regions in place of labels
    limits: Box
    barrier: Any
    certain: bool  # whether the user has said that there is an object

    @cached_property
    def clicks(self) -> Samples:
        return Samples(floats((self.seeds.points * self.volume.spacing).T), self.seeds.labels)

    def around(self, nodes: np.ndarray, room: float = 0) -> Box:
        """The voxels round the deformed shape, with `room` radii to spare."""
        box = self.shape.bounds(nodes, self.volume.spacing, self.limits, room)
        if not all(boxes.shape(box)):
            raise InputError("the template lies wholly outside the image or the box")
        return checked_size(box)

    def survey(self, reach: float | None = None) -> Box:
        """Where to look: within `reach` of the clicks, or without any, everywhere."""
        points, spacing = self.seeds.points[self.seeds.labels > 0], self.volume.spacing
        if not len(points):
            return checked_size(self.limits, "the part to search, for want of a click or a box,")
        reach = reach or SURVEY[len(spacing)] / 2 * spacing.min()
        return checked_size(boxes.padded(boxes.around(points), reach / spacing, self.limits))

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

    def evidence(self, start: Patch | None = None, guess: Patch | None = None) -> Field | None:
        """For a solid shape, what `grow` would fit: positive inside, with -1 all round."""
        found = gather(
            self.volume, self.seeds, self.limits, barrier=self.barrier, start=start, guess=guess
        )
        return on_window(found[1].values[None], found[1].window).bordered([-1]) if found else None


def checked_size(box: Box, what: str = "the box round the object") -> Box:
    if np.prod(boxes.shape(box), dtype=float) > MAX_VOXELS:
        raise InputError(
            f"{what} has shape {boxes.shape(box)}, and a template handles at most "
            f"{MAX_VOXELS:,} voxels at once"
        )
    return box
