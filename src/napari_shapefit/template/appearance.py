"""What a template's structures look like, learnt from examples in the template's own frame.

A mean image finds the object, and a small network then tells its regions apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ..core.field import Field, blurred, floats, transformed
from ..core.interpolation import sample
from ..core.kernel import thread_map
from ..core.poses import jitters
from ..nn import unet

WINDOW_POINTS = {2: 7000, 3: 55_000}  # at most, in the network's window
WIDTHS = {2: (16, 32, 48, 48), 3: (8, 16, 32)}  # channels from level to level
STEPS = {2: 2000, 3: 3200}  # of training, at most
BATCH = 2
RATE = 0.03
MARGIN = {2: 0.4, 3: 0.3}  # of the window round the structures, in radii
JITTER = {2: 0.12, 3: 0.08}  # how far training misplaces an example, in radii
WARP = {2: 0.09, 3: 0.06}  # how far it bends one


class PosedExample(NamedTuple):
    """An example, and where the template lies in it."""

    image: Field
    truth: Field  # each region's share of each grid point
    pose: np.ndarray  # from the template to the image


@dataclass(frozen=True, eq=False)
class Appearance:
    prior: Field  # each structure's blurred mask, on the network's window
    mean: np.ndarray  # (channels, *window) the examples' standardised image
    weights: tuple[np.ndarray, ...]

    def probabilities(self, image: Field, pose: np.ndarray) -> Field:
        """Each region's probability on the window, with the template at `pose` in `image`."""
        inputs = _standardised(image.at(transformed(pose, self.prior.points())), self.prior)
        return self.prior.with_values(unet.probabilities(self.weights, inputs))

    def mirrored(self, width: float) -> "Appearance":
        """For the template whose last coordinate x has become `width` - x."""
        origin, step = self.prior.origin.copy(), self.prior.step.copy()
        origin[-1], step[-1] = width - origin[-1], -step[-1]
        return replace(self, prior=Field(self.prior.values, origin, step))


def near_structures(prior: Field) -> np.ndarray:
    """The window's grid points in and near the structures."""
    return prior.values.max(0) >= 0.02 * prior.values.max()


def _standardised(values: np.ndarray, prior: Field) -> np.ndarray:
    """Intensities relative to those in and near the structures, whatever the scanner's scale."""
    close = values[:, near_structures(prior)]
    column = (-1,) + (1,) * len(prior.shape)
    mean, deviation = close.mean(1).reshape(column), close.std(1).reshape(column)
    return np.clip((values - mean) / np.maximum(deviation, np.float32(1e-30)), -4, 4)


def prior_of(distances: Field, radius: float, voxel: float) -> Field:
    """The prior, on a grid no finer than a `voxel`, from the regions' signed `distances`."""
    ndim = len(distances.shape)
    points = distances.points()[:, distances.values[0] < 0]
    low, high = points.min(1), points.max(1)
    extent = high - low + 2 * MARGIN[ndim] * radius
    step = max(voxel, (np.prod(extent) / WINDOW_POINTS[ndim]) ** (1 / ndim))
    block = 2 ** (len(WIDTHS[ndim]) - 1)
    shape = np.maximum(np.round(extent / step / block), 2).astype(int) * block
    origin = (low + high - (shape - 1) * step) / 2
    grid = distances.on(origin, np.full(ndim, step), shape.tolist())
    return grid.with_values(grid.values[1:] > 0).blurred(0.12 * radius)


def training(
    prior: Field, radius: float, examples: Sequence[PosedExample], effort: float
) -> Iterator[tuple[float, Appearance]]:
    """Learn the appearance, and yield it as it improves, with the share of the work done."""
    ndim, points = len(prior.shape), prior.points()
    inputs = (_standardised(e.image.at(transformed(e.pose, points)), prior) for e in examples)
    mean = floats(sum(inputs) / len(examples))
    count = len(prior.values)
    rng = np.random.default_rng(0)
    weights = unet.initial(rng, len(mean), count + 1, WIDTHS[ndim], ndim)
    momenta = [np.zeros_like(weight) for weight in weights]
    steps = max(int(effort * STEPS[ndim] * min(len(examples) / 30, 1) ** 0.5), 1)

    def gradients(weights: unet.Weights, number: int) -> list[np.ndarray]:
        rng = np.random.default_rng(number)
        example = examples[number % len(examples)]
        return unet.gradients(weights, *_augmented(rng, example, prior, points, radius))

    unet.keep_memory()
    pools = ThreadpoolController()
    for step, numbers in enumerate(rng.permutation(steps * BATCH).reshape(steps, BATCH).tolist()):
        with pools.limit(limits=1, user_api="blas"):  # its idle threads would spin on our cores
            batch = zip(*thread_map(partial(gradients, weights), numbers), strict=True)
            momenta = [0.9 * old + sum(new) for old, new in zip(momenta, batch, strict=True)]
            rate = RATE * min((step + 1) / 20, 1 - step / steps)
            weights = list(unet.optimiser_step(weights, momenta, rate))
        if (steps - step) % 10 == 1:
            yield step / steps, Appearance(prior, mean, tuple(weights))


def _augmented(
    rng: np.random.Generator, example: PosedExample, prior: Field, points: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and truth of an example as another patient, scanner or first guess might give it."""
    ndim = len(points)
    extent = prior.step * prior.shape
    noise = rng.normal(size=(ndim + 1, *(5,) * ndim))
    smooth = Field(noise, prior.origin, extent / 4).on(prior.origin, prior.step, prior.shape).values
    jitter = jitters(
        rng, 1, prior.origin + extent / 2, radius, JITTER[ndim] * rng.uniform(0.3, 1.5)
    )
    where = transformed(
        example.pose @ jitter[0], points + np.float32(WARP[ndim] * radius) * smooth[1:]
    )
    coordinates = example.image.grid_coordinates(where)
    inputs = _standardised(sample(example.image.values, coordinates), prior)
    if rng.random() < 0.25:
        inputs = blurred(inputs, rng.uniform(0.4, 1, ndim))
    gamma, bias, noise_level = floats(rng.normal(0, (0.25, 0.2, 0.1)))
    inputs = np.expm1(gamma * inputs) / gamma  # another response curve
    inputs = _standardised((inputs + 3) * np.exp(bias * smooth[0]), prior)
    inputs += noise_level * rng.standard_normal(inputs.shape, np.float32)
    truth = sample(example.truth.values, coordinates)
    truth *= np.square(truth)  # undoes some of the interpolation's blur
    return inputs, truth / truth.sum(0)
