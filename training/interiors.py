"""How generated objects look inside."""

from typing import NamedTuple

import numpy as np

from napari_shapefit.core import boxes

from .canvas import Canvas, Shape


class Habits(NamedTuple):
    """How strongly, from 0 to 1, the objects of one kind show each trait."""

    dome: float  # the middle stands out most
    patchy: float
    cortex: float  # an outer layer of another value
    core: float
    parts: float  # large regions of another value
    spots: float  # or vessels
    grain: float


_SHARES = Habits(dome=0.35, patchy=0.5, cortex=0.25, core=0.18, parts=0.18, spots=0.5, grain=0.8)


def random_habits(c: Canvas, strength: float = 1.0) -> Habits:
    return Habits(*(strength * c.rng.random() * (not c.plain and c.chance(s)) for s in _SHARES))


def interior(
    c: Canvas, shape: Shape, value: np.ndarray, radius: float, habits: Habits
) -> np.ndarray:
    def noise(low: float, high: float) -> np.ndarray:
        return c.noise(shape.box, radius * c.scale(low, high))

    inward = shape.inward
    gain = np.exp(0.45 * habits.patchy**1.5 * noise(0.13, 1).clip(-2, 2))
    looks = c.column(value) * (gain + habits.dome * (1.2 * inward**0.7 - 0.45))
    if habits.cortex:
        layer = np.clip(1.5 - inward / c.between(0.12, 0.45) + 0.3 * noise(0.15, 0.15), 0, 1)
        looks += c.column(c.value(2.2 * habits.cortex**1.5 - 0.4)) * layer
    if habits.core:
        change, middle = c.value(c.between(-1.3, 0.5)), core(c, shape, radius, 0.7)
        looks += c.column(change) * middle
        c.core[shape.box] |= (middle > 0.5) & (abs(change[0]) > 0.35)
    if habits.parts:
        part = np.clip((noise(0.3, 0.8) - 0.3) * c.scale(1, 6), 0, 1)
        looks += c.column(c.value(c.between(-0.55, 1.3))) * part
    if habits.spots:
        scale = max(radius * c.scale(0.04, 0.2), 0.6)
        field = c.noise(shape.box, scale)
        if c.chance(0.3):
            field = 2.5 - 3 * np.hypot(c.noise(shape.box, 2 * scale), c.noise(shape.box, 2 * scale))
        spots = np.clip(3 * (field - 2.3 + 1.3 * habits.spots), 0, 1)
        looks += c.column(c.value(c.between(-1, 2.3))) * spots
    grain = c.noise(shape.box, c.scale(0.5, 0.12 * radius + 0.6))
    return looks + c.column(c.value(0.25) * habits.grain**2) * grain


def core(c: Canvas, shape: Shape, radius: float, deepest: float) -> np.ndarray:
    """From 0 to 1 in a ragged middle, which starts at up to `deepest` of the shape's depth."""
    inward = shape.inward
    level = inward + c.between(0.05, 0.25) * c.noise(shape.box, radius * c.scale(0.1, 0.5))
    return np.clip((level - c.between(0.12, deepest)) * c.scale(3, 15), 0, 1) * (inward > 0.08)


def frayed(c: Canvas, shape: Shape, looks: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """With ridges and knobs of the value `wall` that reach inside, and count as the object."""
    box, inward, radius = shape.box, shape.inward, c.radius
    side = (1 + 0.55 * c.noise(box, radius * c.scale(0.3, 0.8))).clip(0.05)
    outer = 1 - inward / (c.between(0.04, 0.36) * side)
    ridges = c.noise(box, max(radius * c.scale(0.035, 0.11), 0.6)) * c.between(0.15, 0.5)
    cover = np.clip((outer + ridges) * c.scale(1, 4), 0, 1)
    cover *= np.clip(c.between(0.6, 1) + 0.4 * ridges, 0, 1)
    places = np.argwhere((inward > 0.08) & (inward < 0.5)) + boxes.low(box)
    for _ in range(c.rng.integers(5) * bool(len(places))):
        size = radius * c.scale(0.09, 0.33)
        knob = c.blob(c.rng.choice(places) * c.spacing, size, 0.2, 0.35, box).depth
        cover = np.maximum(cover, np.clip(knob * c.between(0.3, 1) + 0.5, 0, 1) * c.between(0.7, 1))
    return looks + cover * (c.column(wall) - looks)
