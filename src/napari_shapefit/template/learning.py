"""Learning a template from examples (equations 4 and 5 of the paper)."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ..core import boxes
from ..core.errors import InputError
from ..core.field import floats, transformed
from ..core.fit import last
from ..core.interpolation import sample
from ..core.kernel import cores, thread_map
from ..core.poses import scales, turns_of
from ..core.segments import Segment
from ..core.window import Window
from ..evidence.profile import Profile
from . import consensus
from .appearance import prior_of
from .deformation.descent import LABEL_TOLERANCE, descend, pose_of
from .deformation.shape import TemplateShape, even_indices
from .examples import Example, Source, sources_of
from .fields import scores_of
from .pairing import check_pairs
from .placement.search import nodes_on_object
from .template import Template, segments_of
from .training import MOST_EXAMPLES, PosedExample, training

MAX_MODES = 16
STIFFNESS = 0.5
# Scans share an orientation, and a roundish shape fits any turn about as well as the right one.
TURN_COST = 0.15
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
    start: Template | None = None,
    names: Sequence[str] | None = None,
    segments: Mapping[int, Segment] | None = None,
    modes: int | None = None,
    effort: float = 1.0,
) -> Template:
    """Learn a mean shape, its modes of variation and, given images, its appearance [1]_.

    Parameters
    ----------
    masks : sequence of array
        One or more 2D or 3D label images, each of one object. They need not be aligned.
    images : sequence of array, optional
        The image of each mask, to learn the appearance from.
    spacings : sequence, optional
        The physical size of a voxel along each axis: one for each mask, or one for all.
    channel_axis : int, optional
        The images' axis of colours or modalities.
    template : Template, optional
        The shape to start from, which fixes the topology. By default a typical example.
    start : Template, optional
        A learnt template, whose examples these join. That is quicker than learning from them all.
    names : sequence of str, optional
        What messages call each example.
    segments : mapping of int to Segment, optional
        What the labels stand for. The template keeps their names and colours.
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
        If the input cannot be used, or a mask plainly is not its image's. The message names the
        cause.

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
    start: Template | None = None,
    names: Sequence[str] | None = None,
    segments: Mapping[int, Segment] | None = None,
    modes: int | None = None,
    effort: float = 1.0,
) -> Iterator[Learning]:
    """Learn a template as `learn` does, and yield the progress.

    Parameters
    ----------
    masks, images, spacings, channel_axis, names, segments
        The examples, as for `learn`.
    template, start, modes, effort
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
    if template and start:
        raise InputError("give either template or start, not both")
    sources = sources_of(masks, images, spacings, channel_axis, names)
    if (given := template or start) and given.ndim != sources[0].example.regions.ndim:
        raise InputError(f"the template is {given.ndim}D, unlike the examples")
    segments = {**(given.segments if given else {}), **(segments or {})}
    steps, pools = _steps(sources, template, start, segments, modes, effort), ThreadpoolController()
    while True:
        # BLAS rounds by how it splits a sum among threads, and its idle ones spin on our cores.
        with pools.limit(limits=1, user_api="blas"):
            step = next(steps, None)
        if step is None:
            return
        yield step


def _steps(
    sources: list[Source],
    template: Template | None,
    start: Template | None,
    segments: Mapping[int, Segment],
    modes: int | None,
    effort: float,
) -> Iterator[Learning]:
    known = _examples_of(start, sources) if start else ()
    given = [source.example for source in sources]
    labels = start.labels if start else consensus.usual_labels(given)
    if template and len(template.labels) != len(labels):
        labels = template.labels
    new, remarks = consensus.with_structures(given, labels)
    if not new:
        raise InputError(f"no example has the template's labels: {'; '.join(remarks)}")
    shape, resumed = _starting_shape([*known, *new], template, start)
    notes = (*remarks, *consensus.topology_notes(new if resumed else [*known, *new], shape))
    result = Template(shape, labels, np.zeros(0), segments=segments_of(labels, segments))
    yield Learning(result, "Reading the examples", 0, notes)
    if sources[0].volume:
        given, profiles = [], [start.profile] if start and start.profile else []
        for source in sources:
            assert source.volume
            given.append(source.read(source.volume))
            profiles.append(source.profile(source.volume))
            yield Learning(result, "Reading the examples", 0, notes)
        new = consensus.with_structures(given, labels)[0]
    examples = [*known, *new]
    pictured = [row for row, example in enumerate(examples) if example.image]
    _check_channels([examples[row] for row in pictured])
    if pictured:
        notes += tuple(check_pairs(sources, given))
        result = replace(result, profile=reduce(Profile.joined, profiles))

    counts = (*(() if resumed else EARLY_ROUNDS), len(examples))
    rounds = [[examples[i] for i in even_indices(len(examples), n)] for n in counts]
    done, total = 0, sum(map(len, rounds)) * (10 if pictured else 1)
    for chosen in rounds:
        maps = []
        for first in range(0, len(chosen), cores()):
            batch = chosen[first : first + cores()]
            maps += thread_map(partial(_registered, shape), batch)
            done += len(batch)
            yield Learning(result, "Learning the shape", done / total, notes)
        voxel = float(np.median([example.spacing.min() for example in chosen]))
        shape, maps = _recentred(shape, maps, voxel)
        result = replace(result, shape=shape)
    poses = [pose_of(shape, nodes) for nodes in maps]
    shape = replace(shape, turns=turns_of(np.array(poses)))
    result = _with_modes(replace(result, shape=shape), maps, poses, modes)

    if pictured:
        prior = prior_of(shape.field, shape.radius, voxel / shape.pitch)
        pairs = ((examples[row], poses[row]) for row in pictured)
        posed = [PosedExample(e.image, e.truth(), pose) for e, pose in pairs if e.image]
        earlier = start.appearance if start and resumed else None
        seen = len(posed) - len(new) if earlier else 0
        for share, appearance in training(prior, shape.radius, posed, effort, earlier, seen):
            fraction = (done + share * (total - done)) / total
            result = replace(result, appearance=appearance)
            yield Learning(result, "Learning the appearance", fraction, notes)
    for row in pictured[:-MOST_EXAMPLES]:  # so that the template's size has a bound
        examples[row] = examples[row]._replace(image=None)
    yield Learning(replace(result, examples=tuple(examples)), "Done", 1, notes)


def _examples_of(start: Template, sources: list[Source]) -> tuple[Example, ...]:
    """Those that the new ones are to join."""
    if not start.examples:
        raise InputError("the template holds no examples to join: learn it again from all of them")
    if start.has_appearance and not sources[0].volume:
        raise InputError("the template has learnt appearance, so a new example needs its image")
    return start.examples


def _starting_shape(
    examples: list[Example], template: Template | None, start: Template | None
) -> tuple[TemplateShape, bool]:
    """The shape to start from, and whether it is that of `start`."""
    given = template or start
    if not given:
        return consensus.typical_shape(examples), False
    # New examples may outvote the topology, unless a starting template had fixed it.
    if start and consensus.typical_shape(start.examples).topologies == start.shape.topologies:
        typical = consensus.typical_shape(examples)
        if typical.topologies != start.shape.topologies:
            return typical, False
    return replace(given.shape, modes=given.shape.modes[:0], turns=None), bool(start)


def _check_channels(examples: list[Example]) -> None:
    counts = [len(example.image.values) for example in examples if example.image]
    for example, count in zip(examples, counts, strict=True):
        if count != counts[0]:
            raise InputError(f"{example.name} has other channels than {examples[0].name}")


def _registered(shape: TemplateShape, example: Example) -> np.ndarray:
    """The nodes that take the shape to the example: its pose and its residual deformation."""
    window = Window.over(example.around(0.1), example.spacing, GRID_POINTS[shape.ndim])
    scores = scores_of(example.on(window.box), len(shape.distances), window)
    nodes = nodes_on_object(shape, scores, reflect=True, turn_cost=TURN_COST)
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
    if not real.any():
        return template
    shares = sizes[real] ** 2 / np.sum(sizes**2)
    if count is None:
        count = min(int(np.searchsorted(shares.cumsum(), 0.95)) + 1, MAX_MODES)
    modes = np.tensordot(floats(mixes.T[real][:count]), residuals, 1) / np.sqrt(len(maps) - 1)
    return replace(
        template, shape=replace(shape, modes=floats(modes)), variance_explained=shares[:count]
    )
