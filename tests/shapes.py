"""Generated masks and images for tests."""

import numpy as np


def ball(shape, centre, radius, spacing=1):
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing
    return np.linalg.norm(offsets, axis=-1) < radius


def noisy(values, sigma=0.1, seed=0):
    return (values + np.random.default_rng(seed).normal(0, sigma, values.shape)).astype(np.float32)


def dice(first, second):
    first, second = np.asarray(first) > 0, np.asarray(second) > 0
    return 2 * (first & second).sum() / (first.sum() + second.sum())
