"""Learning a template from examples (equations 4 and 5 of the paper)."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import boxes
from ..appearance import learnt
from ..appearance.window import Window
from ..errors import InputError
from ..field import Field, floats, moved, sample
from ..fit import last
from ..kernel import cores, thread_map
from ..poses import scales
from ..topology import topology
from ..volume import Volume, checked_spacing
from .descent import descend, pose_of
from .placing import onto
from .shape import Shape, regions_of, regions_with, spread
from .site import averaged, one_hot, read, scores_of
from .template import Template

FEWEST = 3
MOST_MODES = 16
STIFFNESS = 0.5
ROUGH = (12, 24)  # examples in the rounds before the last, which has all
CELLS = {2: 40_000, 3: 150_000}  # at most, in the mean's grid and in each example's


class Learning(NamedTuple):
    """A step of `learn_steps`."""

    template: Template  # so far; the last is the result
    stage: str
    fraction: float  # of all the work
    notes: tuple[str, ...]  # on examples that differ from the rest


class _Example(NamedTuple):
    row: int
    name: str
    regions: np.ndarray  # in `box` only
    labels: tuple[int, ...]
    box: boxes.Box
    image_shape: tuple[int, ...]
    spacing: np.ndarray

    def around(self, room: float) -> tuple[boxes.Box, np.ndarray]:
        """A box with `room` times the object's width to spare, and the regions there."""
        spare = np.ceil(2 + room * max(self.regions.shape * self.spacing) / self.spacing).astype(
            int
        )
        box = boxes.between(boxes.low(self.box) - spare, boxes.high(self.box) + spare)
        return box, np.pad(self.regions, spare[:, None])


def learn(masks: Sequence[Any], images: Sequence[Any] | None = None, **options: Any) -> Template:
    """Learn a mean shape, its modes of variation and, given images, its appearance.

    See `learn_steps` for the parameters. Each example that differs from the rest gets a warning.
    """
    result = last(learn_steps(masks, images, **options))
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
    """Learn a template, and yield the progress.

    Parameters
    ----------
    masks
        Three or more 2D or 3D label images, each of one object. They need not be aligned.
    images
        The image of each mask, to learn the appearance from.
    spacings
        The size of the voxels: one for each mask, or one for all.
    channel_axis
        The images' axis of channels, if they have one.
    template
        The shape to start from, which fixes the topology. By default a typical example.
    names
        What messages call each example.
    modes
        How many modes to keep. By default those that explain 95% of the variance, up to 16.
    effort
        Raising it trains the appearance for longer.

    References
    ----------
    Prevost et al., Incorporating shape variability in image segmentation via implicit template
    deformation, MICCAI 2013.
    """
    if modes is not None and modes < 0:
        raise InputError(f"modes must not be negative; got {modes}")
    if not 0 < effort < np.inf:
        raise InputError(f"effort must be positive; got {effort}")
    examples = _examples(masks, images, spacings, names)
    template, examples, notes = _agreed(examples, template)
    count, labels = len(template.labels) + 1, template.labels
    yield Learning(template, "Reading the examples", 0, notes)
    pictures = []
    for example in examples if images is not None else ():
        pictures.append(_picture(example, images[example.row], channel_axis, count))  # type: ignore[index]
        if len(pictures[-1][0].values) != len(pictures[0][0].values):
            raise InputError(f"{example.name} has other channels than {examples[0].name}")
        yield Learning(template, "Reading the examples", 0, notes)

    rounds = [[examples[i] for i in spread(len(examples), n)] for n in (*ROUGH, len(examples))]
    done, total = 0, sum(map(len, rounds)) * (5 if pictures else 1)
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

    if pictures:
        prior = learnt.window(mean.field, mean.radius, voxel / mean.pitch)
        posed = [learnt.Example(*pair, pose) for pair, pose in zip(pictures, poses, strict=True)]
        for share, appearance in learnt.training(prior, mean.radius, posed, effort):
            fraction = (done + share * (total - done)) / total
            template = replace(template, appearance=appearance)
            yield Learning(template, "Learning the appearance", fraction, notes)
    yield Learning(template, "Done", 1, notes)


def _examples(
    masks: Sequence[Any],
    images: Sequence[Any] | None,
    spacings: Any,
    names: Sequence[str] | None,
) -> list[_Example]:
    count = len(masks)
    if count < FEWEST:
        raise InputError(f"learning needs at least {FEWEST} examples; got {count}")
    if not np.iterable(spacings) or all(np.isscalar(size) for size in spacings):
        spacings = [spacings] * count
    for what, given in (("images", images), ("spacings", spacings), ("names", names)):
        if given is not None and len(given) != count:
            raise InputError(f"there are {count} masks, but {len(given)} {what}")
    examples: list[_Example] = []
    for row in range(count):
        name, mask = names[row] if names else f"example {row + 1}", np.asarray(masks[row])
        regions, labels, box = regions_of(mask, name)
        if examples and mask.ndim != examples[0].regions.ndim:
            raise InputError(f"{name} is {mask.ndim}D, unlike {examples[0].name}")
        spacing = checked_spacing(spacings[row], mask.ndim)
        examples.append(_Example(row, name, regions, labels, box, mask.shape, spacing))
    return examples


def _agreed(
    examples: list[_Example], template: Template | None
) -> tuple[Template, list[_Example], tuple[str, ...]]:
    """The starting template, the examples that have its structures, and notes on the odd ones."""
    if template and template.ndim != examples[0].regions.ndim:
        raise InputError(f"the template is {template.ndim}D, unlike the examples")
    labels = Counter(example.labels for example in examples).most_common(1)[0][0]
    if template and len(template.labels) != len(labels):
        labels = template.labels
    notes, kept = [], []
    for example in examples:
        differs = f"{example.name} has labels {list(example.labels)} instead of {list(labels)}"
        if len(example.labels) == len(labels) == 1 or example.labels == labels:
            kept.append(example)  # one structure is the same whatever its number
        elif set(labels) < set(example.labels):
            notes.append(f"{differs}; the others count as background")
            wanted = [example.labels.index(label) + 1 for label in labels]
            kept.append(example._replace(regions=regions_with(example.regions, wanted)))
        else:
            notes.append(f"{differs}, and is left out")
    if len(kept) < FEWEST:
        raise InputError(f"fewer than {FEWEST} examples have the same labels: {'; '.join(notes)}")

    found = [tuple(topology(e.regions == i + 1) for i in range(len(labels))) for e in kept]
    if template is None:
        usual = Counter(found).most_common(1)[0][0]
        if len(set(found)) == len(found):
            usual = min(found, key=np.sum)
        alike = [example for example, own in zip(kept, found, strict=True) if own == usual]
        alike.sort(key=lambda e: np.count_nonzero(e.regions) * e.spacing.prod())
        shape = Shape.of(alike[len(alike) // 2].regions, alike[len(alike) // 2].spacing)
    else:
        shape = replace(template.shape, modes=template.shape.modes[:0])
    for example, own in zip(kept, found, strict=True):
        notes += [
            f"label {label} of {example.name} has {has}, but the template's has {wanted}"
            for label, has, wanted in zip(labels, own, shape.topologies, strict=True)
            if has != wanted
        ]
    return Template(shape, labels, np.zeros(0)), kept, tuple(notes)


def _picture(
    example: _Example, image: Any, channel_axis: int | None, count: int
) -> tuple[Field, Field]:
    """The image round an example, and each region's share of its cells."""
    try:
        volume = Volume(image, example.spacing.tolist(), channel_axis)
    except InputError as error:
        raise InputError(f"{example.name}: {error}") from error
    if volume.shape != example.image_shape:
        raise InputError(
            f"the image of {example.name} has shape {volume.shape}, but its mask has "
            f"shape {example.image_shape}"
        )
    wide, regions = example.around(0.5)
    box = boxes.intersection(wide, boxes.whole(volume.shape))
    shares = one_hot(regions[boxes.within(box, wide)], count)
    window = Window.over(box, volume.spacing, 6 * learnt.CELLS[volume.ndim])
    return read(volume, window), averaged(shares, window)


def _registered(shape: Shape, example: _Example) -> np.ndarray:
    """The nodes that take the shape to the example: its pose and its residual deformation."""
    box, regions = example.around(0.1)
    scores = scores_of(
        regions, len(shape.distances), Window.over(box, example.spacing, CELLS[shape.ndim])
    )
    nodes = onto(shape, scores, reflect=True)
    if nodes is None:
        raise InputError(f"the structures of {example.name} are too thin for their extent")
    return last(descend(shape, nodes, scores, STIFFNESS)).nodes


def _recentred(
    shape: Shape, maps: list[np.ndarray], voxel: float
) -> tuple[Shape, list[np.ndarray]]:
    """Move what the residual deformations share into the shape, and restate the maps from there.

    Residuals hold no pose, so the mean cannot drift; it gets the examples' typical size.
    """
    poses = np.array([pose_of(shape, nodes) for nodes in maps])
    residuals = [moved(np.linalg.inv(p), m) - shape.nodes for p, m in zip(poses, maps, strict=True)]
    common, scale = floats(np.mean(residuals, 0)), float(np.exp(np.log(scales(poses)).mean()))
    extent = np.array(shape.nodes.shape[1:]) * scale
    cell = max(voxel / 2, (extent.prod() / CELLS[shape.ndim]) ** (1 / shape.ndim))
    spacing, nodes = np.full(shape.ndim, cell), (shape.nodes + common) * np.float32(scale)
    box = shape.bounds(nodes, spacing, (slice(-(2**20), 2**20),) * shape.ndim)
    regions = shape.drawn(nodes, box, spacing)
    mean = Shape.of(regions, spacing)

    # Where each new node lies on the old lattice: undo the crop, the scale and `common`.
    old_corner = boxes.low(box) + boxes.low(boxes.bounds(regions))
    offset = (old_corner - boxes.low(boxes.bounds(mean.distances[0] < 0))) * spacing
    targets = sources = floats((mean.nodes.T * mean.pitch + offset).T / scale)
    for _ in range(4):
        sources = targets - sample(common, sources)
    return mean, [
        moved(p, sources + sample(r, sources)) for p, r in zip(poses, residuals, strict=True)
    ]


def _with_modes(
    template: Template, maps: list[np.ndarray], poses: list[np.ndarray], count: int | None
) -> Template:
    """Principal components of the residual deformations, as they move the surface."""
    shape = template.shape
    residuals = floats([moved(np.linalg.inv(p), m) for p, m in zip(poses, maps, strict=True)])
    residuals -= residuals.mean(0)
    shifts = np.array([sample(r, shape.surface.points).ravel() for r in residuals], float)
    mixes, sizes, _ = np.linalg.svd(shifts, full_matrices=False)
    real = sizes > 1e-3 * np.sqrt(shifts.size)  # more than rounding errors
    shares = sizes[real] ** 2 / np.sum(sizes**2)
    if count is None:
        count = min(int(np.searchsorted(shares.cumsum(), 0.95)) + 1, MOST_MODES)
    modes = np.tensordot(floats(mixes.T[real][:count]), residuals, 1) / np.sqrt(len(maps) - 1)
    return Template(replace(shape, modes=floats(modes)), template.labels, shares[:count])
