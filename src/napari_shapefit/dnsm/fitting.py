"""Growing a disjunctive normal shape model from seeds."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, label_dtype, last, patch_of
from ..core.seeds import Seeds, spread_out
from ..core.volume import Volume
from ..core.window import Window
from ..evidence.gathering import Evidence, batches, competing
from ..evidence.reading import read
from ..evidence.scene import Scene, check_size
from .chan_vese import chan_vese
from .descent import MAX_POLYTOPES, Descent, balls
from .polytopes import Part, Polytopes

Energy = Literal["edges", "chan-vese"]
_MAX_FACES = 256
_BALLS = 8  # per object at the start, however many seeds it has


def grow(
    image: Any,
    seeds: ArrayLike | None,
    labels: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    box: Sequence[slice] | None = None,
    start: Fit | None = None,
    guess: Fit | None = None,
    barrier: Any = None,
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
    seeds : (n, ndim) array
        Voxel coordinates in array order: a few clicks, or every voxel of some strokes.
    labels : (n,) array, optional
        The label that each seed gets. 0 is background; the default is 1.
    spacing : sequence of float, optional
        The physical size of a voxel along each spatial axis.
    channel_axis : int, optional
        The axis of `image` that holds colours or modalities.
    box : tuple of slices, optional
        The result stays inside it.
    start : Fit, optional
        A result on this image to correct. It changes only round the seeds that it goes against.
    guess : Fit, optional
        A result on the neighbouring frame or slice. Its objects are found anew in this image.
    barrier : array, optional
        Non-zero where other objects are. The result does not enter there, even for a seed: such
        a seed is listed in `fit.unmet`.
    energy : {"edges", "chan-vese"}
        The default follows the evidence of the package's network. "chan-vese" is the
        paper's energy of two means, which suits only an even object on an even background.
    polytopes : int, optional
        A fixed number per object. By default they are added until the energy stops falling.
    faces : int
        Half-spaces per polytope. More give rounder polytopes and take longer.

    Returns
    -------
    Fit
        `fit.labels` holds the objects, `fit.polytopes` the model, `fit.energy` its history.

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
    seeds: ArrayLike | None,
    labels: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    box: Sequence[slice] | None = None,
    start: Fit | None = None,
    guess: Fit | None = None,
    barrier: Any = None,
    energy: Energy = "edges",
    polytopes: int | None = None,
    faces: int = 32,
) -> Iterator[Fit]:
    """Outline objects as `grow` does, and yield each step.

    Parameters
    ----------
    image, seeds, labels, spacing, channel_axis, box, start, guess, barrier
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
    scene = Scene(
        volume,
        Seeds.checked(seeds, labels, volume.shape, limits),
        limits,
        barrier,
        patch_of(start, "start", volume.shape),
        patch_of(guess, "guess", volume.shape),
    )
    _check_options(energy, polytopes, faces, volume.ndim)
    if scene.seeds.objects:
        check_size(boxes.around(scene.seeds.points[scene.seeds.labels > 0]))
    elif not (start or guess):
        cause = "all seeds are background" if len(scene.seeds) else "there are no seeds"
        raise InputError(f"{cause}: put at least one inside the object")
    history: list[float] = []

    def step(parts: Sequence[Part], found: Sequence[Evidence] = (), converged: bool = False) -> Fit:
        model, sizes = Polytopes(tuple(parts)), tuple(volume.spacing.tolist())
        draw = partial(_draw, scene, model, found)
        unmet = _seeds_on_barrier(scene) if converged else ()
        return Fit(volume.shape, sizes, draw, model, tuple(history), unmet, converged)

    old = start.polytopes.parts if start and start.polytopes else ()
    old = tuple(part for part in old if part.weights.shape[1] == faces)
    yield (first := step(old if start else _balls_at_seeds(scene, faces)))
    settled = {part.label for part in old} - scene.corrected
    found: list[Evidence] = []
    for batch in batches(scene, [label for label in scene.labels if label not in settled]):
        found += batch
        yield first
    found = competing(found)

    kept = [part for part in old if part.label in settled]
    descents = [_descent(scene, piece, old, energy, polytopes, faces) for piece in found]
    parts = [Part(e.label, e.window.box, d.weights) for e, d in zip(found, descents, strict=True)]
    energies = [descent.energy for descent in descents]
    running = {index: descent.steps() for index, descent in enumerate(descents)}
    stride = 1 + len(descents) // 16  # a crowd takes several steps between two frames
    history.append(sum(energies))
    while running:
        for index in list(running):
            descent = descents[index]
            if len(list(islice(running[index], stride))) < stride:
                del running[index]
            bounds = descent.window.box if index in running else descent.bounds
            parts[index] = Part(found[index].label, bounds, descent.weights)
            energies[index] = descent.energy
        history.append(sum(energies))
        if running:
            yield step(kept + parts, found)
    yield step(kept + parts, found, converged=True)


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, by running a tiny fit."""
    image = np.pad(np.ones((8, 8), np.float32), 8)
    grow(image, [[12, 12], [9, 9]], [1, 0]).draw()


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
        weights = _in_blocks(np.concatenate(known)[:count], window)
    else:
        centres = spread_out(evidence.centres, window.spacing, count or _BALLS)
        weights = balls(centres, window.spacing, faces)
    revise = None
    if energy == "chan-vese" and evidence.free is None:
        revise = partial(chan_vese, read(scene.volume, window)[0])
    return Descent(window, evidence.values, weights, count, revise)


def _in_blocks(weights: np.ndarray, window: Window) -> np.ndarray:
    offsets = weights[..., -1] + weights[..., :-1] @ window.origin
    return np.dstack([weights[..., :-1] * window.step, offsets])


def _draw(scene: Scene, model: Polytopes, found: Sequence[Evidence]) -> Patch:
    """The model's level set. Seeds, barriers and the parts of `start` that were right prevail."""
    start, marked = scene.start, scene.seeds[scene.seeds.labels > 0]
    changed = {e.label: e.free for e in found if e.free and e.free.labels.any()}
    covered = [zone.box for zone in (changed.values() if start else model.parts)]
    covered += [start.box] if start else []
    covered += [boxes.around(marked.points)] if len(marked) else []
    box = boxes.intersection(boxes.union(covered or [(slice(0, 0),) * len(scene.box)]), scene.box)
    labels = (start.on(box) if start else model.draw(box).labels).astype(
        label_dtype(max(scene.labels, default=0)), copy=False
    )
    for label, free in changed.items():
        zone = boxes.intersection(free.box, box)
        drawn, view = model.implicit(label, zone) > 0, labels[boxes.within(zone, box)]
        # Another object yields only if it holds a seed that is not its own.
        yields = np.isin(view, [0, *scene.losing])
        view[free.on(zone) & drawn & yields] = label
        view[free.on(zone) & ~drawn & (view == label)] = 0
    seeds = scene.seeds.inside(box)
    labels[tuple((seeds.points - boxes.low(box)).T)] = seeds.labels
    if scene.barrier is not None and labels.size:
        labels[np.asarray(scene.barrier[box]) != 0] = 0
    return Patch(box, labels)


def _seeds_on_barrier(scene: Scene) -> tuple[int, ...]:
    """The rows of the seeds that the barrier keeps from their label."""
    seeds = scene.seeds[scene.seeds.labels > 0]
    if scene.barrier is None or not len(seeds):
        return ()
    box = boxes.around(seeds.points)
    blocked = Patch(box, np.asarray(scene.barrier[box])).at(seeds.points) != 0
    return tuple(seeds.rows[blocked].tolist())
