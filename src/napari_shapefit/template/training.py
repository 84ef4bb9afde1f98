"""Learning an appearance: the network that serves clicks is tuned to the examples."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ..core.field import Field, blurred, floats, transformed
from ..core.interpolation import sample
from ..core.kernel import thread_map
from ..core.poses import jitters, pose_through, scales
from ..nn import unet
from ..nn.optimiser import Optimiser
from ..nn.weights import trained
from .appearance import (
    WINDOW_POINTS,
    Appearance,
    channel_weights,
    near_structures,
    network_input,
    quantiles,
    remapped,
    standardised,
)

# Steps of training for so many examples. A small window gets up to half as many again.
MOST_EXAMPLES = 30
EXAMPLES, STEPS = (1, 3, 5, MOST_EXAMPLES), {2: (160, 300, 380, 1100), 3: (120, 220, 220, 700)}
JOINING_STEPS = 0.3  # their share, when new examples join those that a network has learnt
BATCH = 2
RATE = 0.015
JITTER = {2: 0.12, 3: 0.09}  # how far training misplaces an example, in radii
WARP = {2: 0.09, 3: 0.1}  # how far it bends one
# How much it scales one, and as much again along any direction: as the examples' sizes differ,
# within these limits. With a single example it takes their middle.
STRETCH = 0.02, 0.1
UNPLACED = 0.25  # the share of samples without the prior, which are misplaced twice as far
# The cues of the click network that come closest to each kind of input, and their weights.
_VALUE_CUES, _RANK_CUES, _PRIOR_CUES, _ODDS_CUES = (
    {0: 0.7, 2: 0.4},
    {10: 1},
    {8: 1},
    {12: 1, 3: 0.5},
)


class PosedExample(NamedTuple):
    """An example, and where the template lies in it."""

    image: Field
    truth: Field  # each region's share of each grid point
    pose: np.ndarray  # from the template to the image


def training(
    prior: Field,
    radius: float,
    examples: Sequence[PosedExample],
    effort: float,
    earlier: Appearance | None = None,
    known: int = 0,
) -> Iterator[tuple[float, Appearance]]:
    """Learn the appearance, and yield it as it improves, with the share of the work done.

    Training goes on from an `earlier` appearance, which has seen the first `known` examples.
    """
    ndim, points, count = len(prior.shape), prior.points(), len(examples)
    inputs = (standardised(e.image.at(transformed(e.pose, points)), prior) for e in examples)
    mean = floats(sum(inputs) / count)
    weights = list(earlier.weights) if earlier else _from_click_network(mean, prior)
    share = max(JOINING_STEPS, 1 - known / count) if earlier else 1
    share *= min(WINDOW_POINTS[ndim] / points[0].size, 1.5)
    steps = max(int(effort * share * np.interp(count, EXAMPLES, STEPS[ndim])), 1)
    # New examples get at least a quarter of the samples.
    rows = [*range(known), *list(range(known, count)) * max(known // (3 * (count - known)), 1)]

    sizes = np.log([scales(example.pose) for example in examples])
    stretch = float(np.clip(sizes.std(ddof=1), *STRETCH) if count > 1 else np.mean(STRETCH))

    def sample_for(number: int) -> tuple[np.ndarray, np.ndarray]:
        example = examples[rows[-1 - number % len(rows)]]
        return _augmented(np.random.default_rng(number), example, prior, points, radius, stretch)

    def batch_for(step: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [sample_for(number) for number in order[step * BATCH :][:BATCH]]

    unet.keep_memory()
    optimiser, order = Optimiser(ndim), np.random.default_rng(0).permutation(steps * BATCH).tolist()
    batch = batch_for(0)
    for step in range(steps):
        each = thread_map(call, [partial(unet.gradients, weights, *pair) for pair in batch])
        gradients = [np.sum(layer, 0) for layer in zip(*each, strict=True)]
        rate = RATE * min((step + 1) / min(20, steps / 4), 1 - step / steps)
        jobs: list[Callable[[], Any]] = [
            partial(optimiser.step, weights, gradients, rate),
            partial(batch_for, step + 1),
        ]
        weights, batch = thread_map(call, jobs)
        if (steps - step) % 5 == 1:
            yield step / steps, Appearance(prior, mean, tuple(weights))


def _from_click_network(mean: np.ndarray, prior: Field) -> list[np.ndarray]:
    """Its weights, with a first layer for our inputs and a last one for our regions."""
    ndim, count = len(prior.shape), len(prior.values)
    first, *middle, last = trained(ndim, False)
    cues = first[:, :-1].reshape(len(first), -1, 3**ndim).swapaxes(0, 1)
    values, ranked, places, odds = (
        sum(weight * cues[cue] for cue, weight in kind.items())
        for kind in (_VALUE_CUES, _RANK_CUES, _PRIOR_CUES, _ODDS_CUES)
    )
    # The click network is shown every object as a bright one.
    bright = np.einsum("cn,kn->c", mean.reshape(len(mean), -1), prior.values.reshape(count, -1)) > 0
    shares = np.where(bright, 1, -1) * channel_weights(mean, prior)
    columns = [
        *(share * values for share in shares),
        *(share * ranked for share in shares),
        *[places * min(3 / count, 1)] * count,
        *[odds / count] * count,
        first[:, -1:],
    ]
    return [floats(np.hstack(columns)), *middle, floats([0 * last[0], *[last[0] / 2] * count])]


def _augmented(
    rng: np.random.Generator,
    example: PosedExample,
    prior: Field,
    points: np.ndarray,
    radius: float,
    stretch: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and truth of an example as another patient, scanner or first guess might give it."""
    ndim, extent = len(points), prior.step * prior.shape
    noise = rng.normal(size=(ndim + 1, *(5,) * ndim))
    smooth = Field(noise, prior.origin, extent / 4).on(prior.origin, prior.step, prior.shape).values
    placed = rng.random() > UNPLACED
    amount = JITTER[ndim] * rng.uniform(0.3, 1.5) * (1 if placed else 2)
    centre, strain = prior.origin + extent / 2, rng.normal(0, stretch / 8**0.5, (ndim, ndim))
    linear = np.eye(ndim) * rng.normal(1, stretch) + strain + strain.T
    pose = example.pose @ jitters(rng, 1, centre, radius, amount)[0]
    bent = points + np.float32(WARP[ndim] * radius) * smooth[1:]
    where = transformed(pose @ pose_through(linear, centre, centre), bent)
    coordinates = example.image.grid_coordinates(where)
    truth = sample(example.truth.values, coordinates)
    truth *= np.square(truth)  # undoes some of the interpolation's blur
    truth /= truth.sum(0)
    values = sample(example.image.values, coordinates)
    if rng.random() < 0.25:
        values = blurred(values, rng.uniform(0.4, 1, ndim))
    near = near_structures(prior)
    values = floats([_rescanned(rng, channel, near, truth, smooth[0]) for channel in values])
    return network_input(values, prior, placed), truth


def _rescanned(
    rng: np.random.Generator,
    channel: np.ndarray,
    near: np.ndarray,
    truth: np.ndarray,
    shading: np.ndarray,
) -> np.ndarray:
    """With another response curve, shading, contrast between the regions, and noise."""
    knots = quantiles(channel[near], 21)
    knots[[0, -1]] = channel.min(), channel.max()
    slopes = np.exp(rng.normal(0, 0.5, 7)).repeat([1, 3, 4, 4, 4, 3, 1])
    levels = np.append(0, np.cumsum(np.diff(knots) * slopes))
    deviation = max((levels[15] - levels[5]) / 1.35, (levels[-2] - levels[1]) / 60)
    shade, noise, *offsets = floats(deviation * rng.normal(0, [0.3, 0.15, *[0.2] * len(truth)]))
    changes = shade * shading + np.einsum("r,r...->...", offsets, truth)
    changes += noise * rng.standard_normal(channel.shape, np.float32)
    return remapped(channel, knots, levels) + changes
