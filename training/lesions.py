"""Lesions: a mass, which may be dead inside a live rim, in a swelling that creeps through tissue.

One kind of channel shows fluid, and so the swelling. The other shows a dye, and so the live rim.
"""

import numpy as np
from scipy import ndimage as ndi

from . import interiors, shapes
from .canvas import Canvas, Shape
from .objects import MAIN


def lesion(c: Canvas) -> list[int]:
    """The object is the mass alone, or the mass with its swelling."""
    dyed = np.array([c.chance(0.35)] if len(c.image) == 1 else [c.chance(0.85), False])
    whole = c.chance(0.05 if dyed.all() else 0.25 if dyed.any() else 0.85)

    def value(fluid: tuple[float, float], dye: tuple[float, float]) -> np.ndarray:
        return c.column(np.array([c.between(*(dye if d else fluid)) for d in dyed]))

    def mottle(most: float, low: float, high: float) -> np.ndarray:
        return c.between(0, most) * c.noise(box, radius * c.scale(low, high)).clip(-2, 2)

    radius = max(c.radius * (c.between(0.4, 0.95) if whole else c.between(0.6, 1)), 3)
    box = c.around(c.centre, 2.5 * c.radius + 3)
    mass = c.exact(Shape(box, shapes.lump(c, box, c.centre, radius)))
    folds = _folds(c, value((-0.25, 0.6), (-0.5, 0.15)), value((-1, 1.2), (-0.9, -0.1)))
    reach = max(c.radius - radius, 0) + c.radius * c.scale(0.08, 0.3 if whole else 0.8)
    side = c.along(box, c.centre, c.direction() / c.radius).clip(-1, 1) * c.between(0, 0.9)
    spread = reach * np.exp(side + mottle(0.8, 0.2, 0.6) + mottle(0.3, 0.08, 0.2)).clip(0, 3.5)
    spread -= (reach * c.between(0.3, 2.5)) * folds[box]
    spread = ndi.uniform_filter(
        spread, 1 + 2 * (c.radius * c.between(0, 0.2) / c.spacing).astype(int)
    )
    swelling = c.exact(mass.grown(spread.clip(0, 1.3 * c.radius)))

    fading = np.exp(mass.depth.clip(None, 0) * c.between(0, 0.9) / reach * c.chance(0.5))
    looks = value((0.8, 1.2), (-0.5, 0.05)) * np.exp(mottle(0.2, 0.15, 0.8)) * fading
    if not whole:
        looks *= c.between(0.3, 1)
    soft = c.radius * c.scale(0.02, 0.3)
    c.paint(swelling.grown(-c.between(0, 0.3) * soft), looks, None, soft)

    live = c.chance(0.75)  # whether the mass takes up the dye
    looks = value((0.15, 1.4), (0.5, 2) if live else (-1, -0.3))
    looks = looks * np.exp(mottle(0.35, 0.2, 0.7) + mottle(0.25, 0.05, 0.15))
    if c.chance(0.85 if live else 0.4):
        dead = value((-0.3, 2), (-1.3, 0.1) if live else (-1.5, -0.7)) + mottle(0.2, 0.1, 0.5)
        share = _dead(c, mass, radius, 0.45 if live else 0.7)
        looks += share * (dead - looks)
        c.core[box] |= (share > 0.5) & (live and dyed.any())
    if c.chance(0.4):  # a cyst or a bleed
        place = c.centre + c.direction() * radius * c.between(0, 0.6)
        cyst = c.blob(place, radius * c.between(0.3, 0.8), c.between(0.05, 0.2), 0.35, box).depth
        cover = np.minimum(cyst + 0.5, mass.depth - 0.08 * radius).clip(0, 1)
        looks += cover * (value((1.2, 3) if c.chance(0.75) else (-1, 0), (-1.5, 0)) - looks)
    soft = radius * c.scale(0.02, 0.15 if live and dyed.any() else 0.6)
    c.paint(mass.grown(-c.between(0, 0.6)), looks, None, soft)
    c.labels[box][(swelling if whole else mass).depth > 0] = MAIN
    return [MAIN]


def _dead(c: Canvas, mass: Shape, radius: float, thickest: float) -> np.ndarray:
    """From 0 in the rim and in the live strands that cross the mass, to 1."""
    dead = interiors.core(c, mass, radius, thickest)
    if c.chance(0.6):
        strands = abs(c.noise(mass.box, radius * c.scale(0.15, 0.45))) / c.between(0.1, 0.7)
        dead *= np.clip(strands + c.noise(mass.box, 0.5 * radius).clip(0), 0, 1)
    return dead


def _folds(c: Canvas, sheet: np.ndarray, cleft: np.ndarray) -> np.ndarray:
    """Paint a folded sheet with a cleft in its middle, like a cortex. Return where it lies."""
    scale = max(c.radius * c.scale(0.12, 0.35), 1)
    away = abs(c.noise(c.box, scale)) + c.between(0, 0.5) * c.noise(c.box, c.radius).clip(0)
    width = c.between(0.25, 0.7)
    share = np.clip((width - away) * scale + 0.5, 0, 1)
    c.image += sheet * share + cleft * np.clip(
        (c.between(-0.2, 0.4) * width - away) * scale + 0.3, 0, 1
    )
    return share
