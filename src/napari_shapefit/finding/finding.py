"""Finding the rest of an image's objects from a few examples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ..core.errors import InputError
from ..core.fit import Fit, Patch, last, objects_of
from ..core.volume import Volume
from ..evidence.descriptors import Looks
from ..evidence.guidance import calibrated, log_odds
from ..evidence.profile import MOST, Profile, objects_in
from ..evidence.scene import check_barrier
from ..template.template import Template
from .candidates import candidates_in
from .centres import tiles
from .detections import Detections, Occupied, Outline, apart, check_threshold

THRESHOLD = 0.5
_LEAST_SCORE = 0.02  # of an outline that is kept for lower thresholds


def find(
    image: Any,
    examples: ArrayLike | Fit | Template,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    threshold: float = THRESHOLD,
    rejected: ArrayLike | Fit | None = None,
    barrier: Any = None,
    template: Template | None = None,
) -> Detections:
    """Outline every object that is like a few examples, and keep touching ones apart.

    Parameters
    ----------
    image : array
        2D or 3D, with an optional axis of channels, of any real dtype. A lazy array is read
        tile by tile.
    examples : array, Fit or Template
        Labels of a few objects of this image, which the result keeps as they are; three are
        usually enough. Or a template from another image: an earlier result's `template`, or one
        that was learnt with images.
    spacing : sequence of float, optional
        The physical size of a voxel along each spatial axis.
    channel_axis : int, optional
        The axis of `image` that holds colours or modalities.
    threshold : float
        The least score of a new object, from 0 to 1. Raising it gives fewer false objects and
        misses more.
    rejected : array or Fit, optional
        Labels of things in this image that are not wanted. They are left out, and so is what
        looks more like them than like the examples.
    barrier : array, optional
        Non-zero where other objects are. No new object enters there.
    template : Template, optional
        What was learnt in other images, if `examples` are labels that should add to it.

    Returns
    -------
    Detections
        A `Fit`, whose `labels` hold the examples and the new objects. It also has their `scores`,
        `with_threshold`, and the `template` that was learnt.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> y, x = np.mgrid[:60, :90]
    >>> discs = np.hypot(y % 30 - 15, x % 30 - 15) < 8
    >>> find(discs, discs & (y < 30) & (x < 30)).labels[15::30, 15::30] > 0
    array([[ True,  True,  True],
           [ True,  True,  True]])
    """
    return last(find_steps(**locals()))


def find_steps(
    image: Any,
    examples: ArrayLike | Fit | Template,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    threshold: float = THRESHOLD,
    rejected: ArrayLike | Fit | None = None,
    barrier: Any = None,
    template: Template | None = None,
) -> Iterator[Detections]:
    """Find objects as `find` does, and yield each step.

    Parameters
    ----------
    image, examples, spacing, channel_axis, threshold, rejected, barrier, template
        As for `find`.

    Yields
    ------
    Detections
        The objects so far, with `progress`. Each is a usable result, but a later one may give an
        object another label. The last is `converged`.
    """
    volume = Volume(image, spacing, channel_axis)
    check_threshold(threshold)
    check_barrier(barrier, volume.shape)
    if isinstance(examples, Template):
        if template:
            raise InputError("give a template as examples or as template, not as both")
        template, given = examples, Patch.empty(volume.ndim)
    else:
        given = objects_of(examples, "examples", volume.shape)
    good = list(given.masks().values())
    bad = list(objects_of(rejected, "rejected", volume.shape).masks().values())
    if not (good or template):
        raise InputError("examples holds no object: outline at least one, and better three")
    looks = Looks.of(volume)
    profile = _profile(looks, template, good, bad)
    side = np.ceil(3 * profile.typical.reach / volume.spacing).astype(int)

    def occupied() -> Occupied:
        known = Occupied(side, [] if barrier is None else [barrier])
        for mask in good + bad:
            known.add(mask)
        return known

    def settled(count: int) -> list[Outline]:
        return apart(list(islice(outlines, count)), occupied())

    outlines: list[Outline] = []
    step = Detections(
        shape=volume.shape,
        spacing=tuple(volume.spacing.tolist()),
        converged=False,
        threshold=threshold,
        progress=0.0,
        examples=given,
        first_label=int(given.labels.max(initial=0)) + 1,
        outlines=list,
        learnt=cache(partial(_template, template, good, profile, volume.spacing)),
    )
    yield step
    parts, known = tiles(looks, profile), occupied()
    for done, tile in enumerate(parts):
        for found, share in candidates_in(looks, profile, tile, known.at):
            if found:
                scores = expit(log_odds(profile, found)).tolist()
                pairs = map(Outline, (candidate.mask for candidate in found), scores, strict=True)
                outlines += [outline for outline in pairs if outline.score >= _LEAST_SCORE]
                step = replace(step, outlines=cache(partial(settled, len(outlines))))
            yield replace(step, progress=(done + share) / len(parts))
        yield replace(step, progress=(done + 1) / len(parts))
    yield replace(step, progress=1.0, converged=True)


def _profile(
    looks: Looks, template: Template | None, good: Sequence[Patch], bad: Sequence[Patch]
) -> Profile:
    if not template:
        return calibrated(looks, Profile.of(looks, good, bad), objects_in(good[-MOST:]))
    if not template.profile:
        raise InputError(
            "the template does not know how its objects look: learn it with images, or save the "
            "one that finding from examples gives"
        )
    template.profile.check(looks.volume)
    return (
        template.profile.joined(Profile.of(looks, good, bad)) if good or bad else template.profile
    )


def _template(
    template: Template | None, good: Sequence[Patch], profile: Profile, spacing: np.ndarray
) -> Template:
    """A new one has the shape of the example of middling size."""
    if not template:
        masks = sorted(objects_in(good), key=lambda mask: np.count_nonzero(mask.labels))
        template = Template.from_labels(np.pad(masks[len(masks) // 2].labels, 1), spacing.tolist())
    return replace(template, profile=profile)
