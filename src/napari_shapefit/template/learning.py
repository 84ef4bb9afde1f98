"""Learning a template from examples."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ..core.errors import InputError
from ..core.fit import last
from ..core.kernel import cores, thread_map
from ..core.poses import turns_of
from ..core.segments import Segment
from ..evidence.profile import Profile
from . import consensus
from .appearance import prior_of
from .deformation.descent import pose_of
from .deformation.shape import TemplateShape, even_indices
from .examples import Example, Source, sources_of
from .mean_shape import recentred, registered, with_modes
from .pairing import check_pairs
from .template import Template, segments_of
from .training import MOST_EXAMPLES, PosedExample, training

EARLY_ROUNDS = (12, 24)  # examples in the rounds before the last, which has all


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
            profiles.append(source.profile(source.volume, calibrate=not profiles))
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
            maps += thread_map(partial(registered, shape), batch)
            done += len(batch)
            yield Learning(result, "Learning the shape", done / total, notes)
        voxel = float(np.median([example.spacing.min() for example in chosen]))
        shape, maps = recentred(shape, maps, voxel)
        result = replace(result, shape=shape)
    poses = [pose_of(shape, nodes) for nodes in maps]
    shape = replace(shape, turns=turns_of(np.array(poses)))
    result = with_modes(replace(result, shape=shape), maps, poses, modes)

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
