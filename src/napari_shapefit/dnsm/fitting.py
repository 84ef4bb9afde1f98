"""Growing a disjunctive normal shape model from seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, last, objects_of, patch_of
from ..core.seeds import Seeds, spread_out
from ..core.volume import Volume
from ..evidence.alternatives import alternatives
from ..evidence.gathering import Evidence, batches, competing, first_target, of_corrected
from ..evidence.reading import read
from ..evidence.scene import Scene, check_size
from ..nn.weights import network
from .chan_vese import chan_vese, two_mean_batches
from .descent import MAX_POLYTOPES, Descent, balls
from .drawing import draw
from .polytopes import Part, Polytopes, in_blocks

Energy = Literal["edges", "chan-vese"]
_MAX_FACES = 256
_BALLS = 8  # per object at the start, however many seeds it has


def grow(
    image: Any,
    seeds: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    box: Sequence[slice] | None = None,
    start: Fit | None = None,
    guess: Fit | None = None,
    barrier: Any = None,
    examples: ArrayLike | Fit | None = None,
    energy: Energy = "edges",
    polytopes: int | None = None,
    faces: int = 32,
) -> Fit:
    """Outline objects from seeds with a disjunctive normal shape model [1]_.

    Parameters
    ----------
    image : array
        2D or 3D, with an optional axis of channels, of any real dtype. A lazy array is read
        only round the objects.
    seeds : (n, ndim) array, optional
        Voxel coordinates in array order: a few clicks, or every voxel of some strokes. One
        painted slice of a volume gives the whole object.
    labels : (n,) array, optional
        The label that each seed gets. 0 is background; the default is 1.
    spacing : sequence of float, optional
        The physical size of a voxel along each spatial axis.
    channel_axis : int, optional
        The axis of `image` that holds colours or modalities.
    box : tuple of slices, optional
        The result stays inside it. With no seed of an object, it is a prompt by itself, and the
        object that fills it gets the label 1.
    start : Fit, optional
        A result on this image to correct. It changes only round the seeds that it goes against.
    guess : Fit, optional
        A result on the neighbouring frame or slice. Its objects are found anew in this image.
    barrier : array, optional
        Non-zero where other objects are. The result does not enter there, even for a seed: such
        a seed is listed in `fit.unmet`.
    examples : array or Fit, optional
        Labels of finished objects of this image. A single click gives an object of about their
        size, shape and looks if there is one, and else what it gives without them. They are no
        part of the result.
    energy : {"edges", "chan-vese"}
        The default follows the evidence of the package's network. "chan-vese" is the
        paper's energy of two means, which suits only an even object on an even background.
        Without `start` or `guess`, it does not use the network at all.
    polytopes : int, optional
        A fixed number per object. By default they are added until the energy stops falling.
    faces : int
        Half-spaces per polytope. More give rounder polytopes and take longer.

    Returns
    -------
    Fit
        `fit.labels` holds the objects, `fit.polytopes` the model, `fit.energy` its history.
        `fit.confidence` estimates the Dice, and `fit.alternatives` has readings of other sizes.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    References
    ----------
    .. [1] N. Ramesh, F. Mesadi, M. Cetin and T. Tasdizen, "Disjunctive normal shape models",
           IEEE International Symposium on Biomedical Imaging, 2015.

    Examples
    --------
    >>> image = np.zeros((40, 40))
    >>> image[10:30, 15:25] = 1
    >>> grow(image, [[20, 20]]).labels[20, 12:18]
    array([0, 0, 0, 1, 1, 1], dtype=uint8)
    """
    return last(grow_steps(**locals()))


def grow_steps(
    image: Any,
    seeds: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    box: Sequence[slice] | None = None,
    start: Fit | None = None,
    guess: Fit | None = None,
    barrier: Any = None,
    examples: ArrayLike | Fit | None = None,
    energy: Energy = "edges",
    polytopes: int | None = None,
    faces: int = 32,
) -> Iterator[Fit]:
    """Outline objects as `grow` does, and yield each step.

    Parameters
    ----------
    image, seeds, labels, spacing, channel_axis, box, start, guess, barrier, examples
        The image and the prompts, as for `grow`.
    energy, polytopes, faces
        The model's options, as for `grow`.

    Yields
    ------
    Fit
        The starting shape at once, and then the shape after each step. The last is `converged`.
    """
    volume = Volume(image, spacing, channel_axis)
    limits = boxes.checked(box, volume.shape)
    finished = objects_of(examples, "examples", volume.shape)
    scene = Scene(
        volume,
        Seeds.checked(seeds, labels, volume.shape, limits),
        limits,
        barrier,
        patch_of(start, "start", volume.shape),
        patch_of(guess, "guess", volume.shape),
        examples=finished if finished.labels.any() else None,
    )
    _check_options(energy, polytopes, faces, volume.ndim)
    if scene.seeds.objects:
        check_size(boxes.around(scene.seeds.points[scene.seeds.labels > 0]))
    elif box is not None and scene.box_alone:
        check_size(limits)
    elif scene.box_alone:
        cause = "all seeds are background" if len(scene.seeds) else "there are no seeds"
        raise InputError(f"{cause}: put at least one inside the object, or give a box round it")
    shape = _ShapeOptions(energy, polytopes, faces)
    old = start.polytopes.parts if start and start.polytopes else ()
    old = tuple(part for part in old if part.weights.shape[1] == faces)
    yield (first := _fit(scene, old if start else _balls_at_seeds(scene, faces)))
    settled = {part.label for part in old} - scene.corrected
    wanted = [label for label in scene.labels if label not in settled]
    two_means = energy == "chan-vese" and not (start or guess)
    found: list[Evidence] = []
    for batch in (two_mean_batches if two_means else batches)(scene, wanted):
        found += batch
        yield first
    found = found if two_means else competing(found)
    for fit in _steps(scene, found, old, settled, shape):
        if fit.converged and not two_means:
            confidence = start.confidence if start and not scene.corrected else fit.confidence
            others = partial(_alternatives, scene, found, old, settled, shape)
            fit = replace(fit, confidence=confidence, find_alternatives=others)
        yield fit


class _ShapeOptions(NamedTuple):
    energy: Energy
    polytopes: int | None
    faces: int


def _fit(
    scene: Scene,
    parts: Sequence[Part],
    found: Sequence[Evidence] = (),
    history: Sequence[float] = (),
    shape_only: bool = True,
) -> Fit:
    model, spacing = Polytopes(tuple(parts)), tuple(scene.volume.spacing.tolist())
    drawing = partial(draw, scene, model, found, shape_only)
    return Fit(scene.volume.shape, spacing, drawing, model, tuple(history), converged=False)


def _steps(
    scene: Scene,
    found: Sequence[Evidence],
    old: Sequence[Part],
    settled: set[int],
    shape: _ShapeOptions,
) -> Iterator[Fit]:
    """Fit polytopes to the evidence. The `old` parts of the `settled` labels stay as they are."""
    kept = [part for part in old if part.label in settled]
    descents = [_descent(scene, piece, old, *shape) for piece in found]
    parts = [Part(e.label, e.window.box, d.weights) for e, d in zip(found, descents, strict=True)]
    energies = [descent.energy for descent in descents]
    running = {index: descent.steps() for index, descent in enumerate(descents)}
    stride = 1 + len(descents) // 16  # a crowd takes several steps between two frames
    history = [sum(energies)]
    while running:
        for index in list(running):
            descent = descents[index]
            if len(list(islice(running[index], stride))) < stride:
                del running[index]
            # Finding the bounds at each step pays only if the window has many voxels to draw.
            small = index in running and descent.window.step.max() == 1
            bounds = descent.window.box if small else descent.bounds
            parts[index] = Part(found[index].label, bounds, descent.weights)
            energies[index] = descent.energy
        history.append(sum(energies))
        if running:
            yield _fit(scene, kept + parts, found, history)
    # Whoever asks for the paper's energy or for so many polytopes wants the model's own outline.
    shape_only = shape.energy == "chan-vese" or shape.polytopes is not None
    estimates = [piece.confidence for piece in found if piece.confidence is not None]
    yield replace(
        _fit(scene, kept + parts, found, history, shape_only),
        unmet=_seeds_on_barrier(scene),
        converged=True,
        confidence=float(np.mean(estimates)) if estimates else None,
    )


def _alternatives(
    scene: Scene,
    found: Sequence[Evidence],
    old: Sequence[Part],
    settled: set[int],
    shape: _ShapeOptions,
) -> tuple[Fit, ...]:
    """The fits of the other readings, if the prompts found one new object."""
    new = [piece for piece in found if piece.label not in scene.earlier]
    if len(new) != 1:
        return ()
    label, rest = new[0].label, [piece for piece in found if piece is not new[0]]
    size = np.count_nonzero(new[0].values > 0) * new[0].window.step.prod()
    return tuple(
        last(_steps(scene, rest + of_corrected(scene, label, [other]), old, settled, shape))
        for other in alternatives(first_target(scene, label), size)
    )


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, by running a tiny fit. Load the networks."""
    image = np.pad(np.ones((8, 8), np.float32), 8)
    grow(image, [[12, 12], [9, 9]], [1, 0]).draw()
    for ndim, correcting in product((2, 3), (False, True)):
        network(ndim, correcting)


def _check_options(energy: str, polytopes: int | None, faces: int, ndim: int) -> None:
    if energy not in ("edges", "chan-vese"):
        raise InputError(f'energy must be "edges" or "chan-vese"; got {energy!r}')
    for name, value, least, most in (
        ("polytopes", 1 if polytopes is None else polytopes, 1, MAX_POLYTOPES),
        ("faces", faces, 2 * ndim, _MAX_FACES),
    ):
        if not (isinstance(value, Integral) and least <= value <= most):
            raise InputError(f"{name} must be a whole number from {least} to {most}; got {value!r}")


def _balls_at_seeds(scene: Scene, faces: int) -> list[Part]:
    spacing, seeds, parts = scene.volume.spacing, scene.seeds, []
    if scene.box_alone:
        middle = (boxes.low(scene.box) + boxes.high(scene.box))[None] // 2
        seeds = Seeds(middle, np.ones(1, int), np.zeros(1, int))
    for label in seeds.objects:
        centres = spread_out(seeds.points[seeds.labels == label], spacing, _BALLS)
        box = boxes.padded(boxes.around(centres), 3, scene.box)
        parts.append(Part(label, box, balls(centres, spacing, faces)))
    return parts


def _descent(
    scene: Scene,
    evidence: Evidence,
    old: Sequence[Part],
    energy: Energy,
    count: int | None,
    faces: int,
) -> Descent:
    """Start from the object's old polytopes, or else from balls."""
    window = evidence.window
    known = [
        part.weights
        for part in old
        if part.label == evidence.label and boxes.overlap(part.box, window.box)
    ]
    if known:
        weights = in_blocks(np.concatenate(known)[:count], window)
    else:
        centres = spread_out(evidence.centres, window.spacing, count or _BALLS)
        weights = balls(centres, window.spacing, faces)
    revise = None
    if energy == "chan-vese" and evidence.free is None:
        revise = partial(chan_vese, read(scene.volume, window)[0])
    return Descent(window, evidence.values, weights, count, revise)


def _seeds_on_barrier(scene: Scene) -> tuple[int, ...]:
    """The rows of the seeds that the barrier keeps from their label."""
    seeds = scene.seeds[scene.seeds.labels > 0]
    if scene.barrier is None or not len(seeds):
        return ()
    box = boxes.around(seeds.points)
    blocked = Patch(box, np.asarray(scene.barrier[box])).at(seeds.points) != 0
    return tuple(seeds.rows[blocked].tolist())
