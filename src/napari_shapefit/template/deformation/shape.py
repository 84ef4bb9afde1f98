"""A template's geometry, in the form that fitting needs.

Coordinates here count lattice nodes. Region 0 is the background, and region i the i-th structure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...core import boxes
from ...core.boxes import Box
from ...core.errors import InputError
from ...core.field import Field, affine, blurred, floats, indices, transformed
from ...core.interpolation import sample
from ...core.topology import (
    SOLID,
    Topology,
    clipped,
    labelled,
    piece_and_hole_sizes,
    topology,
    winners,
)
from ...core.window import Window
from ...evidence.filters import signed_distances
from . import lattice

NODES = {2: 2500, 3: 9000}  # in the lattice, which is up to twice as fine for thin walls
DISTANCE_POINTS = {2: 250_000, 3: 500_000}  # at most, in a grid of distances
SAMPLES_PER_NODE = {2: 2.0, 3: 1.5}  # samples of the surface from one node to the next


class Surface(NamedTuple):
    """Small facets between regions."""

    points: np.ndarray  # (ndim, n)
    normals: np.ndarray  # (ndim, n) from `behind` to `ahead`
    behind: np.ndarray  # (n,) regions
    ahead: np.ndarray
    area: float  # of each


class RegionPoints(NamedTuple):
    points: np.ndarray  # (ndim, n)
    regions: np.ndarray  # (n,)


@dataclass(frozen=True, eq=False)
class TemplateShape:
    distances: np.ndarray  # (regions, *grid) signed and physical, positive inside
    spacing: np.ndarray  # of that grid
    topologies: tuple[Topology, ...]  # of each structure
    pitch: float  # the physical distance between nodes; the first lies on the first voxel
    modes: np.ndarray  # (count, ndim, *lattice) displacements of one standard deviation
    turns: np.ndarray | None = None  # (n, ndim, ndim) how the examples lie in their images

    @classmethod
    def of(cls, regions: np.ndarray, spacing: np.ndarray) -> TemplateShape:
        """The shape of an array that holds each of the regions 1, 2, ..."""
        ndim, count = regions.ndim, int(regions.max()) + 1
        regions = regions[boxes.bounds(regions)]
        topologies = tuple(topology(regions == index) for index in range(1, count))
        stride = Window.over(boxes.whole(regions.shape), spacing, DISTANCE_POINTS[ndim] / 2).step
        regions, spacing = regions[tuple(slice(s // 2, None, s) for s in stride)], spacing * stride
        extent = regions.shape * spacing
        pitch = 0.0
        for _ in range(8):  # the margin of two nodes counts towards the lattice's size
            pitch = float(np.prod(extent + 4 * pitch) / NODES[ndim]) ** (1 / ndim)
        thinnest = min(_thickness(regions == index, spacing) for index in range(1, count))
        pitch = float(np.clip(thinnest, pitch / 2, pitch))
        regions = np.pad(regions, np.ceil(2 * pitch / spacing).astype(int)[:, None])
        exact = signed_distances(regions, count, spacing)
        smooth = blurred(exact, 0.8)  # rounds the voxels' steps off, but moves no voxel
        least = np.float32(0.05 * spacing.min())
        distances = np.where(exact > 0, np.maximum(smooth, least), np.minimum(smooth, -least))
        nodes = np.ceil((np.array(regions.shape) - 1) * spacing / pitch).astype(int) + 1
        shape = cls(distances, spacing, topologies, pitch, np.zeros((0, ndim, *nodes), np.float32))
        shape.check()
        return shape

    def check(self) -> None:
        if len(np.unique(self._inside.regions)) < len(self.topologies):
            raise InputError("a structure is too small or thin beside the template's whole extent")

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    @property
    def solid(self) -> bool:
        """Whether this is one structure in one piece, without holes or tunnels."""
        return self.topologies == (SOLID,)

    @property
    def usual_turns(self) -> np.ndarray:
        """Those of the examples, or else none but the shape's own."""
        return np.eye(self.ndim)[None] if self.turns is None else self.turns

    @cached_property
    def nodes(self) -> np.ndarray:
        """The lattice at rest."""
        return indices(self.modes.shape[2:])

    @cached_property
    def field(self) -> Field:
        """The signed distances, in the lattice's units."""
        values = floats(self.distances / self.pitch)
        return Field(values, np.zeros(self.ndim), self.spacing / self.pitch)

    @cached_property
    def _fine(self) -> Field:
        step = np.full(self.ndim, 1 / SAMPLES_PER_NODE[self.ndim])
        shape = ((np.array(self.nodes.shape[1:]) - 1) / step).astype(int) + 1
        return self.field.on(np.zeros(self.ndim), step, shape.tolist())

    @cached_property
    def surface(self) -> Surface:
        values, regions = self._fine.values, winners(self._fine.values)
        facets = []
        for normal in np.eye(self.ndim, dtype=int):
            first = np.array(np.nonzero(np.diff(regions, axis=normal.argmax())))
            second = first + normal[:, None]
            behind, ahead = regions[*first], regions[*second]
            lead, lag = (values[behind, *at] - values[ahead, *at] for at in (first, second))
            normals = np.broadcast_to(normal[:, None], first.shape)
            points = first + normals * lead / np.maximum(lead - lag, 1e-9)
            facets.append(
                (floats(points / SAMPLES_PER_NODE[self.ndim]), floats(normals), behind, ahead)
            )
        points, normals, behind, ahead = (np.concatenate(f, -1) for f in zip(*facets, strict=True))
        return Surface(
            points, normals, behind, ahead, SAMPLES_PER_NODE[self.ndim] ** (1 - self.ndim)
        )

    @cached_property
    def _inside(self) -> RegionPoints:
        regions = winners(self._fine.values)
        return RegionPoints(self._fine.points()[:, regions > 0], regions[regions > 0])

    def inside(self, count: int) -> RegionPoints:
        """At most `count` points spread evenly through the structures."""
        chosen = even_indices(len(self._inside.regions), count)
        return RegionPoints(self._inside.points[:, chosen], self._inside.regions[chosen])

    @cached_property
    def volume(self) -> float:
        return len(self._inside.regions) / SAMPLES_PER_NODE[self.ndim] ** self.ndim

    @cached_property
    def centre(self) -> np.ndarray:
        return self._inside.points.mean(1, dtype=float)

    @cached_property
    def radius(self) -> float:
        """The radius of the ball whose points lie as far from their centre."""
        variance = self._inside.points.var(1, dtype=float).sum()
        return float(np.sqrt(variance * (self.ndim + 2) / self.ndim))

    @cached_property
    def round(self) -> bool:
        """Whether this is a ball, which no turn changes."""
        radii = np.linalg.norm(self.surface.points.T - self.centre, axis=1)
        return bool(np.ptp(radii) < 0.05 * self.radius)

    @cached_property
    def moments(self) -> np.ndarray:
        """The covariance of the points inside."""
        return np.cov(self._inside.points, bias=True) + np.eye(self.ndim) / 48

    @cached_property
    def parts(self) -> Field:
        """0 outside, and a number for each structure and each hole."""
        regions = winners(self._fine.values)
        holes = ndi.label(regions == 0)[0] - 1  # the outside comes first
        return self._fine.with_values([np.where(holes > 0, holes + len(self.topologies), regions)])

    @cached_property
    def smallest_parts(self) -> np.ndarray:
        """The volume of each structure's smallest piece and smallest hole, or 0, as (n, 2)."""
        regions = winners(self.distances)
        found = (piece_and_hole_sizes(regions == i) for i in range(1, len(self.distances)))
        sizes = [[min(each, default=0) for each in pair] for pair in found]
        return np.array(sizes) * self.field.step.prod()

    @cached_property
    def pivots(self) -> np.ndarray:
        """The centres of the largest parts, as (n, ndim)."""
        parts, points = self.parts.values[0].astype(int), self.parts.points()
        largest = np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:4] + 1
        return np.array([points[:, parts == part].mean(1) for part in largest if part in parts])

    @cached_property
    def mode_projection(self) -> np.ndarray:
        """Rows that give the modes' weights from displacements of the surface."""
        return floats(np.linalg.pinv(self.surface_modes.astype(float)).T)

    @cached_property
    def surface_modes(self) -> np.ndarray:
        points = self.surface.points
        return floats([sample(mode, points) for mode in self.modes]).reshape(-1, points.size)

    @cached_property
    def _drawn_elements(self) -> np.ndarray:
        """The lattice's elements in and near the structures."""
        outside = self.field.on(np.full(self.ndim, 0.5), np.ones(self.ndim), self.nodes.shape[1:])
        return ndi.binary_dilation(outside.values[0] < 1.5)

    def bounds(self, nodes: np.ndarray, spacing: np.ndarray, limits: Box, room: float = 0) -> Box:
        """The box of voxels round the deformed shape, with `room` radii to spare on each side."""
        points = sample(nodes, self.surface.points)
        low, high = points.min(1), points.max(1)
        spare = 3 + room * np.linalg.norm(high - low) / np.sqrt(4 * self.ndim) / spacing
        return boxes.padded(boxes.between(low / spacing, high / spacing + 1), spare, limits)

    def warped(
        self, nodes: np.ndarray, origin: np.ndarray, step: np.ndarray, shape: Sequence[int]
    ) -> np.ndarray:
        """The signed distances carried onto a grid, in the lattice's units."""
        stride = Window.over(boxes.whole(shape), step, DISTANCE_POINTS[self.ndim]).step
        coarse = (np.ceil((np.array(shape) - 1) / stride).astype(int) + 1).tolist()
        to_grid = np.linalg.inv(affine(np.diag(step * stride), origin))
        sources = lattice.inverse(transformed(to_grid, nodes), coarse, self._drawn_elements)
        reached = sources[0] > -1
        values = np.full((len(self.distances), *coarse), -4, np.float32)
        values[0] = 4
        for region, found in zip(values, self.field.at(sources[:, reached]), strict=True):
            region[reached] = found
        if (stride == 1).all():
            return values
        return Field(values, origin, step * stride).on(origin, step, shape).values

    def drawn(
        self, nodes: np.ndarray, box: Box, spacing: np.ndarray, free: np.ndarray | None = None
    ) -> np.ndarray:
        """The region of each voxel in `box` that is `free`.

        The shape is drawn whole, with its topology, and then cut. So nothing is made up in place of
        what lies beyond the box or on other voxels.
        """
        far = boxes.between(
            boxes.low(box) - max(boxes.shape(box)), boxes.high(box) + max(boxes.shape(box))
        )
        whole = boxes.union([box, self.bounds(nodes, spacing, far)])
        values = self.warped(nodes, boxes.low(whole) * spacing, spacing, boxes.shape(whole))
        values *= np.float32(pitch_of(nodes) / spacing.mean())

        def crossed(region: int) -> np.ndarray:
            own = (self.surface.behind == region) | (self.surface.ahead == region)
            voxels = np.rint(sample(nodes, self.surface.points[:, own]).T / spacing).astype(int)
            mask = np.zeros(boxes.shape(whole), bool)
            mask[*(voxels[boxes.contains(whole, voxels)] - boxes.low(whole)).T] = True
            return mask

        regions = labelled(values, self.topologies, crossed)
        shown = regions[boxes.within(box, whole)]
        free = np.ones(shown.shape, bool) if free is None else free
        if np.count_nonzero(shown * free) == np.count_nonzero(regions):
            return shown
        return clipped(shown, free, self.topologies)


def _thickness(mask: np.ndarray, spacing: np.ndarray) -> float:
    """That of a wall with the mask's volume and surface."""
    mask = np.pad(mask, 1)
    faces = [np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(mask.ndim)]
    return float(2 * np.count_nonzero(mask) / (np.linalg.norm(faces / spacing) + 1e-30))


def pitch_of(nodes: np.ndarray) -> float:
    """The typical distance between deformed nodes."""
    edges = [np.diff(nodes, axis=a).reshape(len(nodes), -1).mean(1) for a in range(1, nodes.ndim)]
    return float(abs(np.linalg.det(edges)) ** (1 / len(nodes)))


def even_indices(total: int, count: int) -> np.ndarray:
    """At most `count` of `total` indices, evenly spread. The jitter avoids aliasing with a grid."""
    if total <= count:
        return np.arange(total)
    jitter = np.arange(count) * 0.6180339887 % 1
    return ((np.arange(count) + jitter) * total / count).astype(int)
