"""The objects that a user may ask for. Each painter returns the labels that stand out enough."""

import numpy as np

from napari_shapefit.core import boxes

from . import interiors, shapes
from .canvas import Canvas, Shape

MAIN, WALL = 1, 2  # labels; all other objects have higher ones


def single(c: Canvas) -> list[int]:
    """An organ, a chamber or a lesion, with what lies next to it."""
    chamber = c.ndim == 2 and not c.plain and c.chance(0.35)
    shape, kind = shapes.random_shape(c, shapes.oval if chamber else None)
    box, radius, oval = shape.box, c.radius, kind is shapes.oval
    walled = c.chance((0.7 if c.ndim == 2 else 0.4) if oval else 0.1)
    width = max(radius * c.scale(0.14, 0.95), 1.2) if walled else 0.0
    targets = [MAIN, *[WALL] * walled, *_neighbours(c, shape.grown(width))]
    organ = kind in (shapes.bean, shapes.wedge)
    if organ and not c.plain and c.chance(0.6):
        _vessels(c, shape)
    wall = c.value(c.between(-0.3, 0.3))
    if walled:
        uneven = c.between(0.05, 0.25 if oval else 0.4) * c.noise(box, radius * c.scale(0.4, 1))
        if c.chance(0.35):
            wall = c.value(c.between(0.25, 0.65) if c.chance(0.85) else c.between(1.5, 2.5))
        c.paint(shape.grown(width * (1 + uneven).clip(0.3)), c.textured(box, wall, 0.12), WALL)
    elif c.chance(0.3):  # a halo, like oedema round a tumour
        spread = radius * c.scale(0.1, 0.6) * (1 + 0.8 * c.noise(box, radius * c.scale(0.2, 0.7)))
        halo = c.textured(box, c.value(c.between(-0.3, 0.5)), 0.15)
        c.paint(shape.grown(spread), halo, None, c.scale(0.1, 0.3 * radius))
    if c.chance(0.1 if walled else 0.3):  # a thin line of fat, or a membrane
        line = c.between(0.5, 1.5) + 0.05 * radius
        gaps = np.minimum(c.noise(box, 0.5 * radius) + c.between(0, 2), 1) if c.chance(0.7) else 1
        value = c.between(-0.5, 0.5) if c.chance(0.7) else c.between(1.5, 2.5)
        c.paint(shape.grown(line * gaps), c.value(value), None)

    if not c.plain and c.chance((0.8 if walled else 0.2) if oval else 0.06):
        habits = interiors.random_habits(c, 0.3)._replace(core=0)
        looks = interiors.frayed(
            c, shape, interiors.interior(c, shape, c.one, radius, habits), wall
        )
    else:
        habits = interiors.random_habits(c)
        if organ and c.chance(0.75):  # a sound one
            core = float(kind is shapes.bean and c.chance(0.3))
            habits = habits._replace(core=core, parts=0, patchy=habits.patchy / 2)
        looks = interiors.interior(c, shape, c.one, radius, habits)
    # A soft edge inside a wall would look like one object that dims towards its edge.
    softest = 0.2 if walled else 1.2 if c.plain else 0.35
    c.paint(shape, looks, MAIN, radius * c.scale(0.02, softest) * c.chance(0.45))
    return targets


def _neighbours(c: Canvas, shape: Shape) -> list[int]:
    """Objects that press against `shape`. Those with a wall of their own may look just like it."""
    surface, targets = shape.surface, []
    count = c.rng.integers(2 * c.ndim) * (len(surface) > 0 and c.chance(0.35 if c.plain else 1))
    for label in range(WALL + 1, WALL + 1 + count):
        point, outwards = _place(c, shape, surface, c.rng.choice([1, 1, 12]))
        size = c.radius * c.scale(0.3, 1.5)
        blob = c.blob(point + outwards * size * c.between(0, 0.9), size, c.between(0, 0.12), 0.3)
        walled = c.chance(0.5)
        value = c.value(c.between(0.7, 1.3)) if walled and c.chance(0.7) else c.any_value()
        if not (blob.depth.size and (walled or np.linalg.norm(value - c.one) > 0.2)):
            continue
        looks = c.textured(blob.box, value, 0.2)
        if c.ndim == 3 and not (walled or c.plain) and c.chance(0.4):
            looks += loops(c, blob)
        if walled:
            gap = c.between(0.3, 1.2) + c.radius * c.between(0, 0.1)
            c.paint(blob.grown(gap), c.value(c.between(-0.3, 0.4)))
            common = boxes.intersection(blob.box, shape.box)
            own, other = (s.depth[boxes.within(common, s.box)] for s in (blob, shape))
            np.minimum(own, -gap * c.chance(0.8) - other, out=own)
            if not c.plain and c.chance(0.3):
                looks = interiors.frayed(c, blob, looks, 0.3 * c.one)
            if abs(value[0]) > 0.6:
                targets.append(label)
        c.paint(blob, looks, label)
    return targets


def loops(c: Canvas, shape: Shape) -> np.ndarray:
    """A strong mottle, like that of the bowel."""
    field = c.noise(shape.box, c.radius * c.scale(0.06, 0.22))
    return c.column(c.value(c.between(0.3, 1.2))) * np.maximum(field, -c.between(0.5, 1.5))


def _vessels(c: Canvas, shape: Shape) -> None:
    """A few tubes that leave an organ at a hollow, and are no part of it."""
    surface = shape.surface
    if not len(surface):
        return
    point, outwards = _place(c, shape, surface, 30)
    for _ in range(c.rng.integers(1, 5)):
        start, way = point + 0.2 * c.radius * c.direction(), outwards + 0.6 * c.direction()
        box, way = c.around(start, 1.5 * c.radius), way / np.linalg.norm(way)
        along = c.along(box, start, way).clip(-0.2 * c.radius)
        axes = zip(np.eye(c.ndim), way, strict=True)
        away = np.sqrt(sum((c.along(box, start, axis) - along * float(w)) ** 2 for axis, w in axes))
        depth = c.radius * c.scale(0.08, 0.35) * (1 + 0.25 * c.noise(box, 0.4 * c.radius)) - away
        c.paint(Shape(box, depth), c.textured(box, c.value(c.between(0.3, 1.6)), 0.3))


def _place(
    c: Canvas, shape: Shape, surface: np.ndarray, tries: int
) -> tuple[np.ndarray, np.ndarray]:
    """A point of the surface, and its normal. With more tries it tends to lie in a hollow."""
    some = c.rng.choice(surface, tries)
    voxel = some[np.linalg.norm((some - surface.mean(0)) * c.spacing, axis=1).argmin()]
    steps, last = np.eye(c.ndim, dtype=int), np.array(shape.depth.shape) - 1
    behind, ahead = (shape.depth[*(voxel + sign * steps).clip(0, last).T] for sign in (-1, 1))
    normal = (behind - ahead) / c.spacing
    return (voxel + boxes.low(shape.box)) * c.spacing, normal / (np.linalg.norm(normal) + 1e-6)


def lone(c: Canvas) -> list[int]:
    """One object on an empty ground, which may be brightest in its middle or full of texture."""
    box = c.around(c.centre, 2.4 * c.radius + 3)
    if c.chance(0.7):
        shape = c.exact(c.blob(c.centre, c.radius, c.scale(0.003, 0.08), c.scale(0.02, 0.3), box))
    else:
        shape = shapes.random_shape(c)[0]
    habits = interiors.random_habits(c, 1 if c.chance(0.35) else 0)
    looks = interiors.interior(c, shape, c.one, c.radius, habits)
    if c.chance(0.8):
        looks *= 1 - c.between(0.2, 0.7) * (1 - shape.inward) ** c.between(1, 3)
        looks += c.scale(0.005, 0.12) * c.noise(box, c.scale(0.5, 0.15 * c.radius + 0.5))
    else:
        period = max(c.radius * c.scale(0.12, 0.4), 3)
        stripes = 1.4 * np.sin(c.along(box, c.centre, c.direction()) * (2 * np.pi / period))
        texture = stripes if c.chance(0.4) else c.noise(box, period / 5)
        looks = looks * c.between(0, 1) + c.between(0.6, 1.2) * texture
    c.paint(shape, looks, MAIN, c.radius * c.scale(0.005, 0.2))
    return [MAIN]


def crowd(c: Canvas) -> list[int]:
    """Many objects of one kind, which may touch, like nuclei."""
    stretch, rough = c.between(0.05, 0.4), c.scale(0.02, 0.14)
    dense = c.chance(0.45)
    swell = c.between(1, 1.7) if dense and c.chance(0.45) else 1  # into a sheet, like an epithelium
    if c.chance(0.2):
        blobs, radii = _rods(c)
    else:
        packed = [(place, swell * radius) for place, radius in packed_balls(c, dense)]
        blobs = [c.blob(p, r, rough, stretch, c.around(p, 2.4 * r + 2)) for p, r in packed]
        radii = [radius for _, radius in packed]
    best, second = np.full((2, *c.labels.shape), -1e3, np.float32)
    for box, depth in blobs:
        second[box] = np.maximum(second[box], np.minimum(best[box], depth))
        best[box] = np.maximum(best[box], depth)

    glow, mottle = c.between(0, 0.4) * c.chance(0.4), 1 + 0.5 * c.noise(c.box, 0.5 * c.radius)
    away = best.clip(None, 0) / (c.radius * c.between(0.2, 1))
    c.image += c.column(c.value(glow)) * mottle / (1 + away**2)
    habits = interiors.random_habits(c, c.between(0.3, 1.2))
    dimming = c.between(0, 0.45) * c.chance(0.65)
    seam, soft = c.between(0, 0.8) * c.chance(0.55), c.radius * c.scale(0.02, 0.4)
    seam = c.between(0.3, 1.2) if swell > 1.2 else seam
    labels = list(range(WALL + 1, WALL + 1 + len(blobs)))
    for label, (box, depth), radius in zip(labels, blobs, radii, strict=True):
        lead = (depth - np.where(depth < best[box], best[box], second[box])) / 2
        own = Shape(box, np.minimum(depth, lead + 0.5 * (lead > 0)))
        faint = c.scale(0.08, 0.5) if dimming and c.chance(0.12) else 1
        value = c.value(1) * np.exp(dimming * c.rng.normal()) + glow * c.one
        looks = interiors.interior(c, own, value, radius, habits)
        looks *= 1 - seam / (1 + (lead / (0.5 + 0.06 * radius)) ** 2)
        looks += (1 - faint) * (c.image[:, *box] - looks)
        c.paint(Shape(box, np.minimum(depth, (lead + 0.5) * (1 + soft))), looks, None, soft)
        c.labels[box][(depth > 0) & (lead >= 0)] = label
    return labels


def two_kinds(c: Canvas) -> list[int]:
    """Separate objects among others that clearly differ in size, in shape or in value."""
    way, length, value = c.rng.integers(3 * len(c.image)), c.scale(1, 1.4), c.value(1)
    kinds = [(1.0, length, value), (1.0, length, value)]
    if way == 0:
        kinds[1] = (1 / c.between(2.4, 3.5), length, value)
    elif way == 1:
        kinds[1] = (1.0, length * c.between(2.6, 4), value)
    elif way == 2:
        kinds[1] = (1.0, length, c.value(c.between(-1, 0.3)))
    else:  # in the second channel
        tint = (1 - c.one) * c.rng.choice([-1, 1]) * c.between(0.6, 1.5)
        kinds[1] = (1.0, length, value * c.between(0.4, 1.1) + tint)
    labels, first, rough = [], int(c.rng.integers(2)), c.scale(0.01, 0.08)
    for index in range(200):
        size, length, value = kinds[(first + index) % 2]
        radii = np.full(c.ndim, max(0.65 * c.radius, 4) * size * c.scale(0.85, 1.15))
        radii *= length ** (np.eye(c.ndim)[0] - 1 / c.ndim)
        place = c.size * c.rng.random(c.ndim)
        box = c.around(place, 1.3 * radii.max() + 2)
        axes = zip(c.frame(), radii, strict=True)
        away = np.sqrt(sum(c.along(box, place, axis / r) ** 2 for axis, r in axes))
        shape = Shape(box, (1 - away - rough * c.noise(box, radii.min())) * float(radii.min()))
        if not c.labels[box][shape.depth > -1.5].any():
            c.paint(shape, c.textured(box, value * c.scale(0.85, 1.15), 0.1), WALL + 1 + index)
            labels += [WALL + 1 + index] * (index % 2 == 0)
    return labels


def _rods(c: Canvas) -> tuple[list[Shape], list[float]]:
    """Capsules that lie side by side, like bacteria in a colony, and their half-widths."""
    width, ratio = max(0.55 * c.radius, 2), c.scale(1.8, 5)
    frame, disorder = c.frame(), c.scale(0.03, 0.5)
    pitch = 2 * width * np.array([ratio, 1, 1][: c.ndim]) * c.between(0.95, 1.2)
    cells = np.argwhere(np.ones((7,) * c.ndim)) - 3.0
    rows = (cells[:, 1:] @ [1, 7][: c.ndim - 1]).astype(int)
    cells[:, 0] += c.rng.uniform(-0.5, 0.5, 49)[rows] * (rows != 0)
    offsets, rods = (cells * pitch) @ frame, []
    for offset in offsets[np.argsort(np.linalg.norm(offsets, axis=1))][: c.rng.integers(2, 40)]:
        place, way = c.centre + offset, frame[0] + disorder * c.direction()
        half = width * (ratio - 1) * c.between(0.55, 1.1)
        box, way = c.around(place, half + 2 * width + 2), way / np.linalg.norm(way)
        if all(boxes.shape(box)):
            along = c.along(box, place, way).clip(-half, half)
            axes = zip(np.eye(c.ndim), way, strict=True)
            away = np.sqrt(sum((c.along(box, place, a) - along * float(w)) ** 2 for a, w in axes))
            rods.append(Shape(box, (width * c.between(0.9, 1.1) - away).astype(np.float32)))
    return rods, [width] * len(rods)


def packed_balls(c: Canvas, dense: bool) -> list[tuple[np.ndarray, float]]:
    """The centres and radii of balls that overlap little."""
    room = c.size.prod() / (2 * c.radius) ** c.ndim
    count = int(min(room * (1.5 if dense else c.scale(0.15, 1.3)), 40)) + 2
    spread, apart = c.between(0.05, 0.3), c.between(0.65, 1.05)
    places, radii = [c.centre], [c.radius]
    for _ in range(count * (12 if dense else 4)):
        radius, other = c.radius * np.exp(spread * c.rng.normal()), c.rng.integers(len(places))
        radius = max(radius * (0.4 if c.chance(0.1) else 1), 1.8)
        place = c.size * c.rng.random(c.ndim)
        if dense or c.chance(0.4):
            step = (radius + radii[other]) * (apart + c.between(0, 0.05 if dense else 0.2))
            place = places[other] + step * c.direction()
        free = np.linalg.norm(places - place, axis=1) >= apart * (radius + np.array(radii))
        if free.all() and len(places) < count and ((place > 0) & (place < c.size - 1)).all():
            places.append(place)
            radii.append(float(radius))
    return list(zip(places, radii, strict=True))
