"""Fitting a template to an image."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import boxes
from ..core.errors import InputError
from ..core.field import affine, transformed
from ..core.fit import Fit, Patch, last, patch_of
from ..core.seeds import Seeds
from ..core.topology import morph
from ..core.volume import Volume
from . import image_terms
from .deformation.descent import pose_of
from .deformation.shape import pitch_of
from .deformed import Deformed
from .fitter import TemplateFitter
from .learning import learn
from .placement.matching import MIN_CORRELATION
from .regions import regions_with
from .scene import TemplateScene
from .template import Template

PLACING_SEEDS = 3  # with more, the user is refining the outline and has accepted its place
MISPLACED = 0.5  # radii between such a seed and its structure that call for a new place
UNLIKE = "the image here does not look like the template's examples"


def deform(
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
) -> Fit:
    """Outline an object by deforming a template onto it [1]_.

    Each label has the pieces, holes and tunnels that it has in the template. Seeds that cannot be
    met within that, or that lie on the barrier, are listed in `fit.unmet`. Where the image, the box
    or the barrier cannot hold the shape, the result is the part that is there, and `fit.cut_off`
    lists its label.

    Parameters
    ----------
    image : array
        2D or 3D, with an optional axis of channels. A lazy array is read only round the object.
    template : Template
        The shape to fit.
    seeds : (n, ndim) array, optional
        Voxel coordinates in array order. They may be left out if the template has learnt
        appearance, or with a `pose`, `probability`, `start` or `guess`.
    labels : (n,) array, optional
        The label that each seed must get; 0 is background, and the default is 1. A template of
        one structure takes the seeds' label, whatever its own.
    spacing : sequence of float, optional
        The physical size of a voxel along each spatial axis, in the template's unit.
    channel_axis : int, optional
        The axis of `image` that holds colours or modalities.
    box : tuple of slices, optional
        The result stays inside it.
    start : Fit, optional
        A result on this image, which changes only round the seeds that it misses.
    guess : Fit, optional
        A result on the neighbouring frame or slice, from which to find the object anew. If the
        object has vanished, the result is empty.
    barrier : array, optional
        Non-zero where other objects are. The result does not enter there.
    stiffness : float, optional
        Raising it keeps the result closer to the template and its modes.
    probability : array, optional
        Used in place of the image: 0 to 1 in the image's spatial shape, for all structures
        together or, along a first axis, for each.
    pose : (ndim + 1, ndim + 1) array, optional
        Where the template starts: a homogeneous matrix from the voxels of `template.shape_at()`
        to those of the image.
    mirror : bool, optional
        Fit `template.mirrored()`.

    Returns
    -------
    Fit
        `fit.labels` holds the structures, and `fit.model` the deformed template.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Warns
    -----
    UserWarning
        For each of `fit.notes`: a label is cut off, or the image does not look like the examples.

    References
    ----------
    .. [1] R. Prevost et al., "Incorporating shape variability in image segmentation via implicit
           template deformation", MICCAI 2013.

    Examples
    --------
    >>> image = 1.0 * (np.hypot(*np.indices((40, 40)) - 20) < 10)
    >>> int(deform(image, Template.ball(2), [[20, 20]]).labels[20, 27])
    1
    """
    fit = last(deform_steps(**locals()))
    for note in fit.notes:
        warnings.warn(note, stacklevel=2)
    return fit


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
    """Deform a template as `deform` does, and yield each step.

    Parameters
    ----------
    image, seeds, labels, spacing, channel_axis, box, start, guess, barrier
        The image and the prompts, as for `deform`.
    template, stiffness, probability, pose, mirror
        The template and how it is fitted, as for `deform`.

    Yields
    ------
    Fit
        The starting shape at once, and then the shape after each step. The last is `converged`,
        and has the `unmet` seeds, the labels that are `cut_off`, and the `notes`.
    """
    volume = Volume(image, spacing, channel_axis)
    if not isinstance(template, Template):
        raise InputError(f"template must be a Template, not {type(template).__name__}")
    if template.ndim != volume.ndim:
        raise InputError(f"the template is {template.ndim}D, but the image is {volume.ndim}D")
    if not 0 <= stiffness < np.inf:
        raise InputError(f"stiffness must be finite and not negative; got {stiffness}")
    patch_of(start, "start", volume.shape)
    patch_of(guess, "guess", volume.shape)
    if start and guess:
        raise InputError("give either start or guess, not both")
    limits = boxes.checked(box, volume.shape)
    checked = Seeds.checked(seeds, labels, volume.shape, limits)
    earlier = start or guess
    template = _labelled(template.mirrored() if mirror else template, checked, earlier)
    region_seeds = replace(
        checked, labels=regions_with(checked.labels, template.labels).astype(int)
    )
    has_object = bool(checked.objects) or (pose is not None and not guess)
    scene = TemplateScene(
        volume,
        region_seeds,
        limits,
        barrier,
        shape=template.shape,
        has_object=has_object,
        open_ended=template.has_appearance or not template.shape.solid,
    )
    fitter = TemplateFitter(scene, template, stiffness)
    regions = fitter.regions_in(earlier) if earlier else None
    nodes = None if pose is None else _posed(template, pose, volume.spacing)

    if start and regions and not _misplaced(scene, template, start, regions):
        yield from fitter.resumed(start, regions)
        return
    if guess and regions:
        nodes = fitter.nodes_of(guess, regions, carried=True)
    elif guess and not has_object:
        yield fitter.empty()
        return
    elif not (has_object or template.appearance or probability is not None):
        raise InputError(
            "this template has no learnt appearance, so it needs a seed inside the object or a pose"
        )
    if nodes is None:
        _check_placeable(scene, template, by_size=probability is None)
    yield fitter.step(fitter.initial_nodes() if nodes is None else nodes)
    term = _image_term(scene, template, probability, nodes)
    if isinstance(term, image_terms.AppearanceTerm) and not guess:
        match = term.match if nodes is None else term.matcher.match(pose_of(scene.shape, nodes))
        if match.doubtful and nodes is None and scene.shape.solid and checked.objects:
            fitter = TemplateFitter(replace(scene, open_ended=False), template, stiffness)
            term = image_terms.EvidenceTerm(fitter.scene, None, sized=False)
            fitter.notes.append(f"{UNLIKE}, so the outline follows the clicks alone")
        elif match.doubtful or match.correlation < MIN_CORRELATION:
            fitter.notes.append(f"{UNLIKE}: check the outline")
    yield from fitter.fitted(
        term, term.placed() if nodes is None else nodes, may_vanish=bool(guess)
    )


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
    return transformed(affine(np.diag(spacing), 0) @ matrix @ to_voxels, template.shape.nodes)


def _check_placeable(scene: TemplateScene, template: Template, by_size: bool) -> None:
    points = scene.seeds.points[scene.seeds.labels > 0][:, None]
    if len(points) and not any(scene.free(boxes.around(point)).any() for point in points):
        raise InputError("every seed of the object lies in another object")
    if by_size and template.sized and (template.appearance or not template.shape.solid):
        width, spacing = 2 * template.shape.radius * template.shape.pitch, scene.volume.spacing
        extent = max(scene.volume.shape * spacing)
        if not 2 * spacing.min() < width < 3 * extent:
            raise InputError(
                f"the template is {width:.3g} wide, but the image is {extent:.3g} wide with voxels "
                f"of {spacing.min():.3g}: give both their spacing in the same unit"
            )


def _image_term(
    scene: TemplateScene, template: Template, probability: Any, nodes: np.ndarray | None
) -> image_terms.ImageTerm:
    if probability is not None:
        shape = scene.volume.shape
        each, given = (len(template.labels), *shape), np.shape(probability)
        if given not in (shape, each):
            raise InputError(f"probability must have shape {shape} or {each}, not {given}")
        return image_terms.ProbabilityTerm(
            scene, Volume(probability, None, 0 if given == each else None)
        )
    if template.appearance:
        return image_terms.AppearanceTerm(scene, template.appearance)
    if template.shape.solid:
        return image_terms.EvidenceTerm(scene, nodes, template.sized)
    return image_terms.HistogramTerm(scene, template.sized)


def _misplaced(scene: TemplateScene, template: Template, start: Fit, regions: Patch) -> bool:
    """Whether one of the first few seeds lies so far off that the template's place was wrong."""
    if len(scene.seeds) > PLACING_SEEDS or not isinstance(start.model, Deformed):
        return False
    if template.shape.solid and not template.appearance:
        return False  # it was placed on the evidence at the seeds, and not by a search
    reach = MISPLACED * template.shape.radius * pitch_of(start.model.nodes)
    seeds = scene.seeds[scene.seeds.labels > 0]
    for point, region in zip(seeds.points, seeds.labels, strict=True):
        offsets = np.argwhere(regions.labels == region) + boxes.low(regions.box) - point
        if np.linalg.norm(offsets * scene.volume.spacing, axis=1).min(initial=np.inf) > reach:
            return True
    return False


def warm_up() -> None:
    """Compile or load every kernel."""
    ring = Template.shell(2).shape_at()[::2, ::2]
    template = learn([ring], [ring], effort=1e-9)
    for each in (template, Template.shell(2), Template.ball(2)):
        deform(ring, each, [np.argwhere(ring)[0] + 1])
    morph(ring, ring)
