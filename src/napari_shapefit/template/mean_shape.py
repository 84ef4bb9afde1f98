"""The examples' mean shape and its modes of variation (equations 4 and 5 of the paper)."""

from dataclasses import replace

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import floats, transformed
from ..core.fit import last
from ..core.interpolation import sample
from ..core.poses import scales
from ..core.window import Window
from . import consensus
from .deformation.descent import LABEL_TOLERANCE, descend, pose_of
from .deformation.shape import TemplateShape
from .examples import Example
from .fields import scores_of
from .placement.search import nodes_on_object
from .template import Template

MAX_MODES = 16
STIFFNESS = 0.5
# Scans share an orientation, and a roundish shape fits any turn about as well as the right one.
TURN_COST = 0.15
GRID_POINTS = {2: 40_000, 3: 150_000}  # at most, in the mean's grid and in each example's


def registered(shape: TemplateShape, example: Example) -> np.ndarray:
    """The nodes that take the shape to the example: its pose and its residual deformation."""
    window = Window.over(example.around(0.1), example.spacing, GRID_POINTS[shape.ndim])
    scores = scores_of(example.on(window.box), len(shape.distances), window)
    nodes = nodes_on_object(shape, scores, reflect=True, turn_cost=TURN_COST)
    if nodes is None:
        raise InputError(f"the structures of {example.name} are too thin for their extent")
    return last(descend(shape, nodes, scores, STIFFNESS, tolerance=LABEL_TOLERANCE)).nodes


def recentred(
    shape: TemplateShape, maps: list[np.ndarray], voxel: float
) -> tuple[TemplateShape, list[np.ndarray]]:
    """Move what the residual deformations share into the shape, and restate the maps from there.

    Residuals hold no pose, so the mean cannot drift; it gets the examples' typical size.
    """
    poses = np.array([pose_of(shape, nodes) for nodes in maps])
    residuals = [
        transformed(np.linalg.inv(p), m) - shape.nodes for p, m in zip(poses, maps, strict=True)
    ]
    common, scale = floats(np.mean(residuals, 0)), float(np.exp(np.log(scales(poses)).mean()))
    extent = np.array(shape.nodes.shape[1:]) * scale
    step = max(voxel / 2, (extent.prod() / GRID_POINTS[shape.ndim]) ** (1 / shape.ndim))
    spacing, nodes = np.full(shape.ndim, step), (shape.nodes + common) * np.float32(scale)
    box = shape.bounds(nodes, spacing, (slice(-(2**20), 2**20),) * shape.ndim)
    regions = shape.drawn(nodes, box, spacing)
    if consensus.topologies_of(regions, len(shape.topologies)) != shape.topologies:
        return shape, maps  # the mean's walls are too thin to draw
    mean = TemplateShape.of(regions, spacing)

    # Where each new node lies on the old lattice: undo the crop, the scale and `common`.
    old_corner = boxes.low(box) + boxes.low(boxes.bounds(regions))
    offset = (old_corner - boxes.low(boxes.bounds(mean.distances[0] < 0))) * spacing
    targets = sources = floats((mean.nodes.T * mean.pitch + offset).T / scale)
    for _ in range(4):
        sources = targets - sample(common, sources)
    pairs = zip(poses, residuals, strict=True)
    return mean, [
        transformed(pose, sources + sample(residual, sources)) for pose, residual in pairs
    ]


def with_modes(
    template: Template, maps: list[np.ndarray], poses: list[np.ndarray], count: int | None
) -> Template:
    """Principal components of the residual deformations, as they move the surface."""
    shape = template.shape
    residuals = floats([transformed(np.linalg.inv(p), m) for p, m in zip(poses, maps, strict=True)])
    residuals -= residuals.mean(0)
    shifts = np.array([sample(r, shape.surface.points).ravel() for r in residuals], float)
    mixes, sizes, _ = np.linalg.svd(shifts, full_matrices=False)
    real = sizes > 1e-3 * np.sqrt(shifts.size)  # more than rounding errors
    if not real.any():
        return template
    shares = sizes[real] ** 2 / np.sum(sizes**2)
    if count is None:
        count = min(int(np.searchsorted(shares.cumsum(), 0.95)) + 1, MAX_MODES)
    modes = np.tensordot(floats(mixes.T[real][:count]), residuals, 1) / np.sqrt(len(maps) - 1)
    return replace(
        template, shape=replace(shape, modes=floats(modes)), variance_explained=shares[:count]
    )
