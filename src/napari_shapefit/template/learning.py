"""Learning a template from examples (equations 4 and 5 of the paper)."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import floats, transformed
from ..core.fit import last
from ..core.interpolation import sample
from ..core.kernel import cores, thread_map
from ..core.poses import scales
from ..core.window import Window
from .appearance import PosedExample, prior_of, training
from .deformation.descent import LABEL_TOLERANCE, descend, pose_of
from .deformation.shape import TemplateShape, even_indices
from .examples import Example, example_fields, read_examples, starting_template
from .fields import scores_of
from .placement.search import nodes_on_object
from .template import Template

MAX_MODES = 16
STIFFNESS = 0.5
EARLY_ROUNDS = (12, 24)  # examples in the rounds before the last, which has all
GRID_POINTS = {2: 40_000, 3: 150_000}  # at most, in the mean's grid and in each example's


class Learning(NamedTuple):
    """A step of `learn_steps`."""

    template: Template  # so far; the last is the result
    stage: str
    fraction: float  # of all the work
    notes: tuple[str, ...]  # on examples that differ from the rest


def learn(
    masks: Sequence[Any],
    images: Sequence[Any] | None = None,
    *,
    spacings: Sequence[Any] | None = None,
    channel_axis: int | None = None,
    template: Template | None = None,
    names: Sequence[str] | None = None,
    modes: int | None = None,
    effort: float = 1.0,
) -> Template:
    """Learn a mean shape, its modes of variation and, given images, its appearance [1]_.

    Parameters
    ----------
    masks : sequence of array
        Three or more 2D or 3D label images, each of one object. They need not be aligned.
    images : sequence of array, optional
        The image of each mask, to learn the appearance from.
    spacings : sequence, optional
        The physical size of a voxel along each axis: one for each mask, or one for all.
    channel_axis : int, optional
        The images' axis of colours or modalities.
    template : Template, optional
        The shape to start from, which fixes the topology. By default a typical example.
    names : sequence of str, optional
        What messages call each example.
    modes : int, optional
        How many modes to keep. By default those that explain 95% of the variance, up to 16.
    effort : float, optional
        Raising it trains the appearance for longer.

    Returns
    -------
    Template
        For `deform`, or to `save`.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Warns
    -----
    UserWarning
        For each example whose labels or topology differ from the rest.

    References
    ----------
    .. [1] R. Prevost et al., "Incorporating shape variability in image segmentation via implicit
           template deformation", MICCAI 2013.
    """
    result = last(learn_steps(**locals()))
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.template


def learn_steps(
    masks: Sequence[Any],
    images: Sequence[Any] | None = None,
    *,
    spacings: Sequence[Any] | None = None,
    channel_axis: int | None = None,
    template: Template | None = None,
    names: Sequence[str] | None = None,
    modes: int | None = None,
    effort: float = 1.0,
) -> Iterator[Learning]:
    """Learn a template as `learn` does, and yield the progress.

    Parameters
    ----------
    masks, images, spacings, channel_axis, names
        The examples, as for `learn`.
    template, modes, effort
        What to start from and how much to learn, as for `learn`.

    Yields
    ------
    Learning
        The `template` so far, the `stage` in words, the `fraction` of the work that is done, and
        `notes` on the examples that differ from the rest. The last holds the result.
    """
    if modes is not None and modes < 0:
        raise InputError(f"modes must not be negative; got {modes}")
    if not 0 < effort < np.inf:
        raise InputError(f"effort must be positive; got {effort}")
    examples = read_examples(masks, images, spacings, names)
    template, examples, notes = starting_template(examples, template)
    count, labels = len(template.labels) + 1, template.labels
    yield Learning(template, "Reading the examples", 0, notes)
    fields = []
    if images is not None:
        for example in examples:
            fields.append(example_fields(example, images[example.row], channel_axis, count))
            if len(fields[-1][0].values) != len(fields[0][0].values):
                raise InputError(f"{example.name} has other channels than {examples[0].name}")
            yield Learning(template, "Reading the examples", 0, notes)

    rounds = [
        [examples[i] for i in even_indices(len(examples), n)]
        for n in (*EARLY_ROUNDS, len(examples))
    ]
    done, total = 0, sum(map(len, rounds)) * (5 if fields else 1)
    for chosen in rounds:
        shape, maps = template.shape, []
        for first in range(0, len(chosen), cores()):
            batch = chosen[first : first + cores()]
            maps += thread_map(partial(_registered, shape), batch)
            done += len(batch)
            yield Learning(template, "Learning the shape", done / total, notes)
        voxel = float(np.median([example.spacing.min() for example in chosen]))
        mean, maps = _recentred(shape, maps, voxel)
        template = Template(mean, labels, np.zeros(0))
    poses = [pose_of(mean, nodes) for nodes in maps]
    template = _with_modes(template, maps, poses, modes)

    if fields:
        prior = prior_of(mean.field, mean.radius, voxel / mean.pitch)
        posed = [PosedExample(*pair, pose) for pair, pose in zip(fields, poses, strict=True)]
        for share, appearance in training(prior, mean.radius, posed, effort):
            fraction = (done + share * (total - done)) / total
            template = replace(template, appearance=appearance)
            yield Learning(template, "Learning the appearance", fraction, notes)
    yield Learning(template, "Done", 1, notes)


def _registered(shape: TemplateShape, example: Example) -> np.ndarray:
    """The nodes that take the shape to the example: its pose and its residual deformation."""
    box, regions = example.around(0.1)
    window = Window.over(box, example.spacing, GRID_POINTS[shape.ndim])
    scores = scores_of(regions, len(shape.distances), window)
    nodes = nodes_on_object(shape, scores, reflect=True)
    if nodes is None:
        raise InputError(f"the structures of {example.name} are too thin for their extent")
    return last(descend(shape, nodes, scores, STIFFNESS, tolerance=LABEL_TOLERANCE)).nodes


def _recentred(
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


def _with_modes(
    template: Template, maps: list[np.ndarray], poses: list[np.ndarray], count: int | None
) -> Template:
    """Principal components of the residual deformations, as they move the surface."""
    shape = template.shape
    residuals = floats([transformed(np.linalg.inv(p), m) for p, m in zip(poses, maps, strict=True)])
    residuals -= residuals.mean(0)
    shifts = np.array([sample(r, shape.surface.points).ravel() for r in residuals], float)
    mixes, sizes, _ = np.linalg.svd(shifts, full_matrices=False)
    real = sizes > 1e-3 * np.sqrt(shifts.size)  # more than rounding errors
    shares = sizes[real] ** 2 / np.sum(sizes**2)
    if count is None:
        count = min(int(np.searchsorted(shares.cumsum(), 0.95)) + 1, MAX_MODES)
    modes = np.tensordot(floats(mixes.T[real][:count]), residuals, 1) / np.sqrt(len(maps) - 1)
    return Template(replace(shape, modes=floats(modes)), template.labels, shares[:count])
