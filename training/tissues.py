"""Objects that do not simply stand out by their value. Each painter returns their labels."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage as ndi

from . import interiors, objects, shapes
from .canvas import Canvas, Shape
from .objects import MAIN, WALL


def membranes(c: Canvas) -> list[int]:
    """Cells that fill the image and look alike, parted only by thin walls with gaps."""
    best, second = np.full((2, *c.labels.shape), -1e3, np.float32)
    rough, stretch, spread = c.scale(0.02, 0.3), c.between(0.05, 0.55), c.between(0, 0.5)
    levels, variety = np.zeros(256, np.float32), c.scale(0.01, 0.2)
    packed = objects.packed_balls(c, True)
    labels = list(range(WALL + 1, WALL + 1 + len(packed)))
    for label, (place, radius) in zip(labels, packed, strict=True):
        size = radius * float(np.exp(spread * c.rng.normal()).clip(0.4, 1.8))
        box, depth = c.blob(place, size, rough, stretch, c.around(place, 2.2 * size + c.radius))
        second[box] = np.maximum(second[box], np.minimum(best[box], depth))
        c.labels[box][depth > best[box]] = label
        best[box] = np.maximum(best[box], depth)
        levels[label] = variety * c.rng.normal()
    away = np.minimum((best - second) / 2, best + 0.6 * c.radius)
    width = max(c.radius * c.scale(0.02, 0.13), 0.6)
    width = width * np.exp(c.between(0, 0.45) * c.noise(c.box, 0.5 * c.radius))
    strength = np.clip(1 + c.between(0, 0.55) * c.noise(c.box, c.radius * c.scale(0.2, 1)), 0.1, 2)
    wall = strength / (1 + (away / width) ** 2) ** 2
    c.image += c.column(c.one) * levels[c.labels]
    if c.chance(0.6):  # vesicles and organelles, which belong to their cell
        for scale in (max(c.radius * c.scale(0.03, 0.1), 0.7), c.radius * c.scale(0.15, 0.4)):
            spots = np.clip(3 * (c.noise(c.box, scale) - c.between(0.7, 2)), 0, 1)
            wall = np.maximum(wall, c.between(0.15, 0.9) * spots)
    c.image += c.column(c.value(1)) * wall
    c.labels[away < width * c.chance(0.6) * c.between(0.3, 0.9)] = 0
    return labels


def nucleated(c: Canvas) -> list[int]:
    """A pale cell with a strong nucleus among others. The object is the cell, or its nucleus."""
    other, pale = c.value(c.between(0.15, 0.6)), c.value(c.between(0.15, 0.7))
    for place, radius in objects.packed_balls(c, c.chance(0.5))[1:]:
        blob = c.blob(place, radius * c.between(0.5, 0.9), 0.04, 0.1)
        if blob.depth.size and c.chance(0.7):
            c.paint(blob, c.column(other) * (1 - c.between(0, 0.6) * blob.inward))
    cell = c.blob(c.centre, c.radius, c.between(0.01, 0.1), 0.15)
    whole, dark = c.chance(0.75), c.value(1)
    c.paint(
        cell, c.textured(cell.box, pale, 0.15), MAIN * whole, c.scale(0.1, 0.08 * c.radius + 0.2)
    )
    size = c.radius * c.between(0.4, 0.8)
    place = c.centre + c.direction() * (c.radius - size) * c.rng.random()
    kind = [shapes.oval, shapes.bean, shapes.lump][c.rng.integers(3)]
    depth = np.minimum(kind(c, cell.box, place, size), cell.depth - 0.04 * c.radius)
    c.paint(Shape(cell.box, depth), c.textured(cell.box, dark, 0.2), MAIN, c.scale(0.1, 1.5))
    return [MAIN]


def faint(c: Canvas) -> list[int]:
    """A compact organ whose edge shows only here and there."""
    box = c.around(c.centre, 2.4 * c.radius + 3)
    kind = [shapes.oval, shapes.oval, shapes.bean][c.rng.integers(3)]
    shape = c.exact(Shape(box, kind(c, box, c.centre, c.radius)))
    value = c.value(c.between(0.1, 0.7))
    shown = np.clip(c.between(0, 1) + 0.7 * c.noise(box, c.radius * c.scale(0.4, 1)), 0, 1)
    halo = shape.grown(c.radius * c.between(0.2, 0.8) * (1 - shown) - 1)
    c.paint(halo, c.textured(box, value * c.between(0.7, 1.1), 0.15), None, 0.3 * c.radius)
    if c.chance(0.6):  # a capsule
        line = shown / (1 + (shape.depth / (0.7 + 0.06 * c.radius)) ** 2) ** 2
    else:
        line = np.zeros_like(shown)
    looks = interiors.interior(c, shape, value, c.radius, interiors.random_habits(c, 0.6))
    c.paint(shape, looks, MAIN, c.radius * c.scale(0.02, 0.25))
    c.image[:, *box] += c.column(c.value(c.between(-0.6, 0.5))) * line
    return [MAIN]


def speckled(c: Canvas) -> list[int]:
    """As in ultrasound: layers, a mass with a shadow or a bright tail, and speckle over all."""
    box = c.around(c.centre, 2.4 * c.radius + 3)
    kind = [shapes.oval, shapes.lump][c.rng.integers(2)]
    shape, beam = Shape(box, kind(c, box, c.centre, c.radius)), int(c.rng.integers(c.ndim))
    smear = [1 if axis == beam else int(c.radius * c.between(0.5, 2)) + 1 for axis in range(c.ndim)]
    layers = ndi.uniform_filter(c.noise(c.box, max(c.radius * c.scale(0.05, 0.25), 0.7)), smear)
    c.image *= c.between(0.1, 0.5)
    c.image -= c.between(0.1, 0.4) * layers / (layers.std() + 1e-6)
    looks = c.textured(box, c.one * c.between(0.6, 1.2), 0.25)
    c.paint(shape, looks, MAIN, c.radius * c.scale(0.03, 0.35))
    behind = np.cumsum(c.labels == MAIN, beam, np.float32) * (c.labels != MAIN) / (2 * c.radius)
    c.image += c.between(-0.5, 0.7) * ndi.uniform_filter(behind, int(0.3 * c.radius) + 1)
    grain = [1 if axis == beam else int(c.rng.integers(1, 5)) for axis in range(c.ndim)]
    scale = c.scale(0.5, 1.3)
    echo = np.hypot(*(ndi.uniform_filter(c.noise(c.box, scale), grain) for _ in range(2)))
    speckle = 1 + c.between(0.15, 0.7) * (echo / echo.mean() - 1)
    c.image[...] = 1.4 - (1.4 - c.image).clip(0.05) * speckle
    return [MAIN]


def pasted(c: Canvas, texture: Callable[[tuple[int, ...]], np.ndarray]) -> list[int]:
    """A generated shape with the grain of one real image, on a piece of another."""
    c.image += c.column(c.value(c.scale(0.15, 0.7))) * texture(c.labels.shape).clip(-3, 3)
    shape = shapes.random_shape(c)[0]
    inside = shape.depth > 0
    if not inside.any():
        return []
    ground = c.image[:, *shape.box][:, inside].mean(1)
    looks = c.column(ground + c.value(c.between(0.3, 1.2)))
    looks = looks + c.column(c.value(c.scale(0.05, 0.4))) * texture(shape.depth.shape).clip(-3, 3)
    if c.chance(0.3):  # a membrane or a line of fat
        c.paint(shape.grown(c.between(0.5, 1.5) + 0.04 * c.radius), ground + c.any_value(), None)
    c.paint(shape, looks, MAIN, c.radius * c.scale(0.01, 0.2))
    return [MAIN]


def stained(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Two channels as the amounts of two dyes, seen in three colours by transmitted light."""
    amounts = (image - image.min()) / max(np.ptp(image), 1e-6)
    absorption = rng.uniform(0.1, 1.5, (3, 2)).astype(np.float32)
    colours = np.exp(-np.einsum("ab,b...->a...", absorption, amounts))
    return colours + 10 ** rng.uniform(-3, -2) * rng.standard_normal(colours.shape, np.float32)
