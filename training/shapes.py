"""The shapes of generated objects."""

from collections.abc import Callable

import numpy as np

from napari_shapefit.core.boxes import Box

from .canvas import Canvas, Shape


def oval(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like a nucleus, a cyst or a chamber."""
    return c.blob(centre, radius, c.between(0, 0.06), c.between(0, 0.3), box).depth


def bean(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like an organ, which is dented by its neighbours."""
    depth = c.blob(centre, 1.2 * radius, c.between(0.02, 0.15), 0.33, box).depth
    for _ in range(c.rng.integers(2 * c.ndim - 1)):
        size = radius * c.scale(0.45, 3)
        place = centre + c.direction() * (size + radius * c.between(0, 0.75))
        depth = _dented(depth, c.blob(place, size, 0.07, 0.2, box), radius * c.between(0.05, 0.4))
    return depth


def wedge(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like an organ that wraps round others, and tapers."""
    depth, side = c.blob(centre, 1.65 * radius, c.between(0.02, 0.1), 0.2, box).depth, c.direction()
    for _ in range(c.rng.integers(1, 2 * c.ndim - 1)):
        size, way = radius * c.scale(0.7, 2.5), side + 0.7 * c.direction()
        place = centre + way / np.linalg.norm(way) * (size - radius * c.between(-0.2, 0.7))
        depth = _dented(depth, c.blob(place, size, 0.08, 0.15, box), radius * c.between(0.05, 0.3))
    return depth


def _dented(depth: np.ndarray, dent: Shape, width: float) -> np.ndarray:
    """With the corners rounded over `width`."""
    rounding = np.maximum(width - abs(depth + dent.depth), 0) ** 2 / (4 * width)
    return np.minimum(depth, -dent.depth) - rounding


def lump(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like a lesion, with lobes and fingers."""
    depth = c.blob(centre, 0.9 * radius, c.between(0.05, 0.2), 0.25, box).depth
    for _ in range(c.rng.integers(3)):
        place = centre + c.direction() * radius * c.between(0.5, 1)
        lobe = c.blob(place, radius * c.between(0.35, 0.7), 0.12, 0.3, box)
        depth = np.maximum(depth, lobe.depth)
    return depth + radius * c.between(0, 0.05 * c.ndim - 0.03) * c.noise(
        box, radius * c.scale(0.12, 0.3)
    )


def polytope(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like a crystal or a packed cell, perhaps with a corner cut out."""
    frame = c.frame()
    sides = [radius * c.between(0.5, 1.2) - abs(c.along(box, centre, a)) for a in frame]
    for _ in range(c.rng.integers(6) * c.chance(0.5)):
        sides.append(radius * c.between(0.5, 1) - c.along(box, centre, c.direction()))
    if c.chance(0.3):
        first, second = (c.along(box, centre, axis) for axis in frame[:2])
        sides.append(np.maximum(first, second) + radius * c.between(-0.2, 0.2))
    return np.minimum.reduce(sides)


def star(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """With a few broad lobes."""
    x, y, *z = (c.along(box, centre, axis) for axis in c.frame())
    away = np.sqrt(x**2 + y**2 + sum(h**2 for h in z))
    lobes = np.cos(int(c.rng.integers(2, 8)) * np.arctan2(y, x)) * np.hypot(x, y) / (away + 1)
    return 0.7 * (radius * (1 + c.between(0.15, 0.5) * lobes) - away)


def ring(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Closed, or open like a C."""
    x, y, *z = (c.along(box, centre, axis) for axis in c.frame())
    width = max(radius * c.between(0.15, 0.38), 1.3)
    depth = width - np.sqrt(
        (np.hypot(x, y) - radius) ** 2 + sum(h**2 for h in z) * c.between(0.1, 1)
    )
    if c.chance(0.6):
        depth = np.minimum(depth, (abs(np.arctan2(y, x)) - c.between(0.3, 1.8)) * radius)
    return depth


def limbs(c: Canvas, box: Box, centre: np.ndarray, radius: float) -> np.ndarray:
    """Like a vessel, a worm or a branched cell."""
    width = max(radius * c.between(0.12, 0.45), 1.3)
    depth = c.blob(centre, max(width, radius * c.between(-0.8, 0.8)), 0, 0, box).depth
    for _ in range(c.rng.integers(2, 6) if c.chance(0.5) else 2):
        x, y, *z = (c.along(box, centre, axis) for axis in c.frame())
        x = x * float(c.rng.choice([-1, 1]))
        y = y + radius * c.between(0, 0.3) * np.sin(x * (c.between(1, 3) / radius))
        along = x.clip(0, radius * c.between(0.8, 1.6))
        away = np.sqrt((x - along) ** 2 + y**2 + sum(h**2 for h in z))
        depth = np.maximum(depth, width - away - along * (width / radius * c.between(0, 0.3)))
    return depth


KINDS = (oval, bean, wedge, lump, polytope, star, ring, limbs)
SHARES = {
    2: (0.46, 0.15, 0.08, 0.13, 0.05, 0.03, 0.04, 0.06),
    3: (0.15, 0.3, 0.3, 0.11, 0.03, 0.02, 0.04, 0.05),
}


def random_shape(
    c: Canvas, kind: Callable[..., np.ndarray] | None = None
) -> tuple[Shape, Callable[..., np.ndarray]]:
    """Of the main object, with its kind."""
    kind = (
        kind
        or KINDS[c.rng.choice(len(KINDS), p=None if c.plain and c.chance(0.5) else SHARES[c.ndim])]
    )
    box = c.around(c.centre, 2.4 * c.radius + 3)
    shape = Shape(box, kind(c, box, c.centre, c.radius))
    if kind in (bean, wedge, lump) and c.chance(0.5):
        shape = c.bent(shape, c.between(0.05, 0.3))
    return c.exact(shape), kind
