"""Fitting a template to an image."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .. import boxes
from ..boxes import Box
from ..errors import InputError
from ..field import Field, affine, moved
from ..fit import Fit, Patch, last
from ..poses import taking
from ..seeds import Seeds
from ..topology import SOLID, morph, winners
from ..volume import Volume
from . import terms
from .corrections import corrected, honoured
from .deformed import Deformed
from .descent import FINE, MEDIUM, descend
from .placing import onto
from .scene import Scene, checked_size, scores_of
from .shape import pitch_of, regions_with
from .template import Template, with_labels

Steps = Generator[Fit, None, None]

CORRECTIONS = 3  # rounds, each of which pulls harder at the seeds that are still missed
FARTHEST = 3  # radii from the shape, beyond which a seed is out of reach
LOOSE = 0.05  # the stiffness while the template follows given labels


def deform(
    image: Any,
    template: Template,
    seeds: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    **options: Any,
) -> Fit:
    """Outline an object by deforming a template. See `deform_steps` for the parameters."""
    return last(deform_steps(image, template, seeds, labels, **options))


def deform_steps(
    image: Any,
    template: Template,
    seeds: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    box: Sequence[slice] | None = None,
    start: Fit | None = None,
    guess: Fit | None = None,
    barrier: Any = None,
    stiffness: float = 1.0,
    probability: Any = None,
    pose: ArrayLike | None = None,
    mirror: bool = False,
) -> Iterator[Fit]:
    """Deform a template onto an object, and yield each step.

    In every step, each label has the pieces, holes and tunnels that it has in the template.
    Seeds that cannot be met within that are listed in the last step's `unmet`.

    Parameters
    ----------
    image
        2D or 3D, perhaps with channels. It may be lazy, and is read only round the object.
    template
        The shape to fit.
    seeds
        Shape (n, ndim), in voxels. They may be left out if the template has learnt appearance,
        or with a `pose`, `probability`, `start` or `guess`.
    labels
        The label that each seed must get; 0 is background, and the default is 1. A template of
        one structure takes the seeds' label, whatever its own.
    spacing, channel_axis
        The size of a voxel along each spatial axis, and the axis of channels.
    box
        Slices that the result stays inside.
    start
        A fit of this image, which changes only round the seeds that it misses.
    guess
        A fit of the neighbouring frame or slice, from which to find the object anew. If the
        object has vanished, the result is empty.
    barrier
        Non-zero where other objects are, which the result never enters.
    stiffness
        Raising it keeps the result closer to the template and its modes.
    probability
        Used in place of the image: 0 to 1 in the image's spatial shape, for all structures
        together or, along a first axis, for each.
    pose
        Where the template starts: a homogeneous matrix from the voxels of `template.shape_at()`
        to those of the image.
    mirror
        Fit `template.mirrored()`.

    References
    ----------
    Prevost et al., Incorporating shape variability in image segmentation via implicit template
    deformation, MICCAI 2013.
    """
    volume = Volume(image, spacing, channel_axis)
    if not isinstance(template, Template):
        raise InputError(f"template must be a Template, not {type(template).__name__}")
    if template.ndim != volume.ndim:
        raise InputError(f"the template is {template.ndim}D, but the image is {volume.ndim}D")
    if not 0 <= stiffness < np.inf:
        raise InputError(f"stiffness must be finite and not negative; got {stiffness}")
    for name, given in (("start", start), ("guess", guess), ("barrier", barrier)):
        if given is not None and tuple(given.shape) != volume.shape:
            raise InputError(f"{name} has shape {given.shape}, but the image {volume.shape}")
    limits = boxes.checked(box, volume.shape)
    checked = Seeds.checked(seeds, labels, volume.shape, limits)
    earlier = start or guess
    template = _labelled(template.mirrored() if mirror else template, checked, earlier)
    regions = replace(checked, labels=regions_with(checked.labels, template.labels).astype(int))
    scene = Scene(
        template.shape, volume, regions, limits, None if barrier is None else Volume(barrier)
    )
    run = _Run(scene, template, stiffness)
    known = run.regions_in(earlier.patch) if earlier else None
    nodes = None if pose is None else _posed(template, pose, volume.spacing)

    if start and known and not run.misplaced(start, known):
        yield from run.resumed(start, known)
        return
    if guess and known:
        nodes = run.nodes_of(guess, known)
    elif guess and not regions.objects:
        yield run.empty()
        return
    if nodes is None and not (regions.objects or template.appearance or probability is not None):
        raise InputError(
            "this template has no learnt appearance, so it needs a seed inside the object or a pose"
        )
    yield run.step(run.first() if nodes is None else nodes)

    term: terms.Term
    if probability is not None:
        term = terms.Probability(scene, _checked_probability(probability, template, volume))
    elif template.appearance:
        term = terms.Learnt(scene, template.appearance)
    elif template.shape.topologies == (SOLID,):
        posed = (
            None
            if nodes is None
            else Patch(scene.around(nodes), scene.drawn(nodes, scene.around(nodes)))
        )
        term = terms.Clicked(scene, barrier, known if guess else posed)
    else:
        term = terms.Histograms(scene, template.sized)
    yield from run.fitted(term, term.placed() if nodes is None else nodes, may_vanish=bool(guess))


def _labelled(template: Template, seeds: Seeds, earlier: Fit | None) -> Template:
    """The template with the labels that the result is to have."""
    asked = seeds.objects
    if len(template.labels) > 1:
        for label in set(asked) - set(template.labels):
            raise InputError(
                f"a seed has label {label}, but the template's labels are {list(template.labels)}"
            )
        return template
    if earlier and not asked:
        asked = np.setdiff1d(earlier.patch.labels, 0).tolist()
    if len(asked) > 1:
        raise InputError(
            f"the template has one structure, but labels {asked[:5]} are asked for: "
            "fit each object in a call of its own"
        )
    return replace(template, labels=tuple(asked)) if asked else template


def _posed(template: Template, pose: ArrayLike, spacing: np.ndarray) -> np.ndarray:
    size, matrix = template.ndim + 1, np.asarray(pose, float)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(f"pose must be a finite {size}x{size} matrix; got shape {matrix.shape}")
    if np.linalg.matrix_rank(matrix[:-1, :-1]) < template.ndim:
        raise InputError("pose must be invertible, but flattens the template")
    to_voxels = affine(np.diag(1 / template.shape.field.step), 0)
    return moved(affine(np.diag(spacing), 0) @ matrix @ to_voxels, template.shape.nodes)


def _checked_probability(probability: Any, template: Template, volume: Volume) -> Volume:
    each = (len(template.labels), *volume.shape)
    if np.shape(probability) not in (volume.shape, each):
        raise InputError(
            f"probability must have shape {volume.shape} or {each}, not {np.shape(probability)}"
        )
    return Volume(probability, channel_axis=0 if np.shape(probability) == each else None)


class _Run:
    """One fit under way. Its patches hold regions until they leave in a `Fit`."""

    def __init__(self, scene: Scene, template: Template, stiffness: float) -> None:
        self.scene, self.shape, self.template = scene, scene.shape, template
        self.stiffness = stiffness
        self.energies: list[float] = []
        self.kept: Patch | None = None  # regions to hold on to; 255 where the fit may decide

    def regions_in(self, patch: Patch) -> Patch | None:
        regions = regions_with(patch.labels, self.template.labels)
        box = boxes.moved(boxes.bounds(regions), boxes.low(patch.box))
        box = boxes.intersection(box, self.scene.limits)
        regions = Patch(patch.box, regions).on(checked_size(box, "the box round the object"))
        return Patch(box, regions) if regions.any() else None

    def first(self) -> np.ndarray:
        """Nodes to show while the template's place is sought."""
        scene, shape, spacing = self.scene, self.shape, self.scene.volume.spacing
        points = scene.seeds.points[scene.seeds.labels > 0]
        middle = (boxes.low(scene.limits) + boxes.high(scene.limits) - 1) / 2
        centre = points.mean(0) if len(points) else middle
        scale = shape.pitch if self.template.appearance else 8 * spacing.min() / shape.radius
        return moved(
            taking(np.eye(shape.ndim) * scale, shape.centre, centre * spacing), shape.nodes
        )

    def nodes_of(self, fit: Fit, known: Patch) -> np.ndarray:
        """The fit's own nodes if it deformed this template, or else nodes fitted to its labels."""
        model = fit.model
        if isinstance(model, Deformed) and np.array_equal(
            model.template.shape.distances, self.shape.distances
        ):
            return moved(affine(np.diag(self.scene.volume.spacing / model.spacing), 0), model.nodes)
        window = self.scene.window(boxes.padded(known.box, 3, self.scene.limits))
        scores = scores_of(known.on(window.box), len(self.shape.distances), window)
        nodes = onto(self.shape, scores, reflect=self.template.has_appearance)
        if nodes is None:
            raise InputError("the given labels are too thin for their extent to fit a template")
        return last(descend(self.shape, nodes, scores, LOOSE)).nodes

    def misplaced(self, start: Fit, known: Patch) -> bool:
        """Whether a click in a second structure shows that one click misplaced the template."""
        seeds = self.scene.seeds
        return (
            isinstance(start.model, Deformed)
            and len(seeds) == len(seeds.objects) == 2
            and (known.at(seeds.points) != seeds.labels).any()
        )

    def fitted(self, term: terms.Term, nodes: np.ndarray, may_vanish: bool) -> Steps:
        stiffness = self.stiffness * term.stiffness
        for count, widths in enumerate(term.rounds, 1):
            scores = term.scores(nodes, final=count == len(term.rounds))
            if scores is None and may_vanish:
                yield self.empty()
                return
            if scores is None:
                raise InputError("nothing like the template was found: click inside the object")
            nodes = yield from self.descent(nodes, scores, stiffness, widths)
        assert scores is not None
        yield from self.constrained(nodes, self.drawn(nodes), scores, stiffness)

    def resumed(self, start: Fit, known: Patch) -> Steps:
        nodes, self.kept = self.nodes_of(start, known), known
        yield self.step(nodes)
        yield from self.constrained(nodes, self.drawn(nodes), None, self.stiffness * LOOSE)

    def constrained(
        self, nodes: np.ndarray, drawn: Patch, scores: Field | None, stiffness: float
    ) -> Steps:
        """Meet the seeds by raising the scores round those that are missed, and finish."""
        scene, count = self.scene, len(self.shape.distances)
        for pull in 2.0 ** np.arange(CORRECTIONS):
            seeds = scene.seeds.inside(
                self.shape.bounds(nodes, scene.volume.spacing, scene.limits, FARTHEST)
            )
            missed = seeds.points[drawn.at(seeds.points) != seeds.labels]
            if not len(missed):
                break
            radius = self.shape.radius * pitch_of(nodes)
            box = boxes.union([drawn.box, boxes.around(missed)])
            box = boxes.padded(box, 0.3 * radius / scene.volume.spacing, scene.limits)
            window = scene.window(checked_size(box, "the box round the object and its seeds"))
            held = scores_of(drawn.on(box), count, window)
            before = winners(held.values)
            after = corrected(before, seeds.inside(box), window, radius)
            zone = ndi.maximum_filter(after != before, 3)
            values = (
                held.values
                if scores is None
                else scores.on(held.origin, held.step, held.shape).values
            )
            wanted = after == np.arange(count).reshape(-1, *(1,) * after.ndim)
            scores = scene.confined(held.holding(np.where(zone, pull * wanted, values)), window)
            if self.kept:
                released = held.holding(zone[None]).on(
                    boxes.low(box) * window.voxel, window.voxel, boxes.shape(box)
                )
                self.kept = Patch(
                    box, np.where(released.values[0] > 0.4, 255, self.kept.on(box)).astype(np.uint8)
                )
            nodes = yield from self.descent(nodes, scores, stiffness, (MEDIUM, FINE))
            drawn = self.drawn(nodes, scene.seeds)
        missed = drawn.at(scene.seeds.points) != scene.seeds.labels
        unmet = tuple(scene.seeds.rows[missed].tolist())
        patch = self.labelled(drawn)
        yield replace(self.step(nodes), draw=lambda: patch, unmet=unmet, converged=True)

    def descent(
        self, nodes: np.ndarray, scores: Field, stiffness: float, widths: Sequence[float]
    ) -> Generator[Fit, None, np.ndarray]:
        for state in descend(self.shape, nodes, scores, stiffness, widths):
            self.energies.append(state.energy)
            yield self.step(state.nodes)
        return state.nodes

    def drawn(self, nodes: np.ndarray, seeds: Seeds | None = None) -> Patch:
        return _drawn(self.scene, nodes, self.kept, seeds)

    def labelled(self, drawn: Patch) -> Patch:
        return Patch(drawn.box, with_labels(drawn.labels, self.template.labels))

    def step(self, nodes: np.ndarray) -> Fit:
        volume, draw = self.scene.volume, partial(_drawn, self.scene, nodes, self.kept)
        return Fit(
            volume.shape,
            tuple(volume.spacing.tolist()),
            lambda: self.labelled(draw()),
            Deformed(self.template, nodes, volume.spacing),
            tuple(self.energies),
            converged=False,
        )

    def empty(self) -> Fit:
        volume = self.scene.volume
        nothing = (0,) * volume.ndim
        patch = Patch(boxes.whole(nothing), np.zeros(nothing, np.uint8))
        return Fit(volume.shape, tuple(volume.spacing.tolist()), lambda: patch)


def _drawn(
    scene: Scene, nodes: np.ndarray, kept: Patch | None, seeds: Seeds | None = None
) -> Patch:
    box: Box = boxes.union([scene.around(nodes), *([kept.box] if kept else [])])
    regions, free = scene.drawn(nodes, box), scene.free(box)
    if kept:
        held = kept.on(box)
        regions = morph(regions, np.where(held == 255, regions, held * free))
    return Patch(box, regions if seeds is None else honoured(regions, box, seeds, free))


def warm_up() -> None:
    """Compile or load every kernel."""
    from .learning import learn

    ring = Template.shell(2).shape_at()
    template = learn([ring] * 3, [ring] * 3, effort=1e-9)
    deform(ring, template, [(0, 0), np.argwhere(ring)[0] + (2, 0)], [0, 0], pose=np.eye(3))
    morph(ring, ring)
    deform(ring, Template.ball(2), [np.array(ring.shape) // 2])
