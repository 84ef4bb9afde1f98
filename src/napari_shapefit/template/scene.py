"""What a template is fitted to: a scene, read round the deformed shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.field import Field, floats
from ..core.topology import SOLID
from ..core.window import Window
from ..evidence.gathering import gather
from ..evidence.scene import Scene, check_size
from .deformation.shape import RegionPoints, TemplateShape
from .fields import on_window

MAX_VOXELS = 2**27  # in a box that is read or drawn at once
TOO_LARGE_TO_SEARCH = "the image is too large to search whole: give a click or a box"
SEARCH_WIDTH = {2: 1024, 3: 224}  # voxels a side round the seeds, when the object's size is unknown
SCORE_BLOCKS = {2: 60_000, 3: 200_000}  # at most, in a grid of scores


@dataclass(frozen=True, eq=False, kw_only=True)
class TemplateScene(Scene):
    """A scene with the shape to fit. Its seeds have regions in place of labels."""

    shape: TemplateShape
    has_object: bool  # whether the user has said that there is an object
    # Whether the shape goes on unseen beyond the box and under the barrier, or must keep out.
    open_ended: bool = False
    free_form: bool = False

    @cached_property
    def seed_points(self) -> RegionPoints:
        """The seeds in physical space."""
        return RegionPoints(floats((self.seeds.points * self.volume.spacing).T), self.seeds.labels)

    @property
    def seen(self) -> np.ndarray | None:
        """The physical corners of the box, if the shape may go on beyond it."""
        corners = np.array([boxes.low(self.box), boxes.high(self.box) - 1]) * self.volume.spacing
        return corners if self.open_ended else None

    @cached_property
    def clicked_solids(self) -> list[int]:
        """The regions that hold seeds and are in one piece, without holes or tunnels."""
        return [
            region for region in self.seeds.objects if self.shape.topologies[region - 1] == SOLID
        ]

    @cached_property
    def outlines(self) -> dict[int, Field]:
        """The chances of each of those, as `grow` finds them without the template."""
        if not self.clicked_solids:
            return {}
        found = gather(self.volume, self.seeds, self.box, barrier=self.barrier)
        return {
            region: on_window((it.values[None].clip(-1, 1) + 1) / 2, it.window).bordered(0)
            for region, it in found.items()
            if region in self.clicked_solids
        }

    def around(self, nodes: np.ndarray, room: float = 0) -> Box:
        """The voxels round the deformed shape, with `room` radii to spare."""
        box = self.shape.bounds(nodes, self.volume.spacing, self.box, room)
        if not all(boxes.shape(box)):
            raise InputError("the template lies wholly outside the image or the box")
        return checked_size(box)

    def search_box(self, reach: float | None = None) -> Box:
        """Where to look: within `reach` of the seeds, or without any, everywhere."""
        points, spacing = self.seeds.points[self.seeds.labels > 0], self.volume.spacing
        if not len(points):
            if np.prod(boxes.shape(self.box), dtype=float) > MAX_VOXELS:
                raise InputError(TOO_LARGE_TO_SEARCH)
            return self.box
        reach = reach or SEARCH_WIDTH[len(spacing)] / 2 * spacing.min()
        return checked_size(boxes.padded(boxes.around(points), reach / spacing, self.box))

    def window(self, box: Box) -> Window:
        return Window.over(box, self.volume.spacing, SCORE_BLOCKS[self.volume.ndim])

    def free(self, box: Box) -> np.ndarray:
        """The voxels that no other object holds."""
        if self.barrier is None:
            return np.ones(boxes.shape(box), bool)
        return np.asarray(self.barrier[box]) == 0

    def with_barrier(self, scores: Field, window: Window) -> Field:
        """The scores on a window, where the barrier is background or at least no gain."""
        if self.barrier is None:
            return scores
        free = window.mean(self.free(window.box))
        lead = scores.values - scores.values[0]
        barred = np.minimum(lead[1:], 0) if self.open_ended else -2
        lead[1:] = free * lead[1:] + (1 - free) * barred
        return scores.with_values(lead)


def checked_size(box: Box) -> Box:
    check_size(box, MAX_VOXELS)
    return box
