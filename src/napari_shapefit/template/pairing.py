"""Whether each mask belongs to its image."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from ..core.errors import InputError
from ..core.field import blurred, floats
from ..core.interpolation import sample
from ..core.volume import Volume
from .appearance import ranks
from .deformation.shape import even_indices
from .examples import Example, Source

# Of `alignment`: real outlines mostly exceed the second, and misplaced ones seldom reach it.
CHANCE, LIKELY, PLAIN = 1.0, 3.0, 4.0
MOST_RIVALS = 20  # other images that a suspect mask is tried on


def check_pairs(sources: Sequence[Source], examples: Sequence[Example]) -> list[str]:
    """Refuse a mask that plainly is not its image's, and return notes on those in doubt.

    Some objects have no visible edge. So a mask that follows none is refused only if it does follow
    another of the images, or if its own shows nothing at all there.
    """
    scores, notes = [alignment(example) for example in examples], []
    for source, example, score in zip(sources, examples, scores, strict=True):
        if score > LIKELY:
            continue
        problem = f"the mask of {example.name} follows no edge in its image"
        for name, volume in islice(_rivals(source, sources), MOST_RIVALS):
            if alignment(source.read(volume)) > max(PLAIN, score + LIKELY):
                raise InputError(
                    f"{problem}, but fits that of {name}: give masks and images in the same order"
                )
        if _blank(example):
            raise InputError(f"{problem}, which is blank there: the two do not belong together")
        if score < CHANCE and np.median(scores) > LIKELY:
            notes.append(f"{problem}, unlike the others: check that the two belong together")
    return notes


def _rivals(source: Source, sources: Sequence[Source]) -> Iterator[tuple[str, Volume]]:
    """The other images that the mask could lie on."""
    for other in sources:
        if (
            other is not source
            and other.volume
            and source.volume
            and other.volume.shape == source.volume.shape
        ):
            yield other.example.name, other.volume


def _blank(example: Example) -> bool:
    """Whether the image is constant or even noise: smoothing leaves little of it or its grain."""
    assert example.image
    values = example.image.values
    axes, kept_of_noise = tuple(range(1, values.ndim)), (4 * np.sqrt(np.pi)) ** (1 - values.ndim)
    both = np.concatenate([values, abs(values - blurred(values, 1))])
    return bool((blurred(both, 2).var(axes) <= 2 * kept_of_noise * both.var(axes)).all())


def alignment(example: Example) -> float:
    """How much better the mask's surface follows the image's edges than it does when shifted.

    It is in standard deviations of the shifted copies.
    """
    assert example.image
    truth, rng = example.truth().values, np.random.default_rng(0)
    image = blurred(ranks(example.image.values, np.ones(truth.shape[1:], bool)), 0.7)
    inner, outer = [], []
    regions = truth.argmax(0)
    for step in np.eye(regions.ndim, dtype=int)[:, :, None]:
        first = np.array(np.nonzero(np.diff(regions, axis=step.argmax())))
        rising = regions[*first] < regions[*first + step]
        inner.append(first + step * np.where(rising, 1.25, -0.25))
        outer.append(first + step * np.where(rising, -0.25, 1.25))
    sides = np.stack([np.hstack(inner), np.hstack(outer)], 1)
    if not sides.size:
        return np.inf  # the mask fills its image
    sides = sides[..., even_indices(sides.shape[-1], 1500)]
    pairs = np.unique(regions[*np.rint(sides).astype(int)], axis=1, return_inverse=True)[1].ravel()
    members = floats(pairs[:, None] == np.unique(pairs))
    shifts = rng.uniform(-1, 1, (regions.ndim, 64)) * (2 + sides.std((1, 2)))[:, None]
    shifts[:, 0] = 0
    values = sample(image, sides[:, None] + shifts[..., None, None])
    steps = values[:, :, 0] - values[:, :, 1]  # (channels, shifts, facets)
    strengths = np.concatenate([abs(steps).sum(-1), abs(steps @ members).sum(-1)])
    shifted = strengths[:, 1:]
    return float(np.max((strengths[:, 0] - shifted.mean(1)) / (shifted.std(1) + 1e-9)))
