"""Balls: their radius, and evenly spread directions from their centre."""

from functools import cache

import numpy as np


@cache
def directions(count: int, ndim: int) -> np.ndarray:
    """`count` unit vectors, (count, ndim): round the circle, or on a Fibonacci spiral."""
    index = np.arange(count)
    if ndim == 2:
        angle = 2 * np.pi * index / count
        return np.stack([np.sin(angle), np.cos(angle)], 1)
    height = 1 - (2 * index + 1) / count
    angle, radius = np.pi * (3 - np.sqrt(5)) * index, np.sqrt(1 - height**2)
    return np.stack([height, radius * np.sin(angle), radius * np.cos(angle)], 1)


def ball_radius(size: float, ndim: int) -> float:
    """The radius of the disc or ball of area or volume `size`."""
    return float((size / (np.pi if ndim == 2 else 4 * np.pi / 3)) ** (1 / ndim))
