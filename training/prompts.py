"""What a user might click or draw on a generated scene."""

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import skeletonize

from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch, merged
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.volume import Volume
from napari_shapefit.evidence.scene import Scene
from napari_shapefit.evidence.window_data import Target

from .canvas import distance
from .objects import MAIN, WALL
from .scenes import Generated


def _depth(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return distance(~np.pad(mask, 1), spacing)[*[slice(1, -1)] * mask.ndim]


def clicks(rng: np.random.Generator, mask: Patch, spacing: np.ndarray, count: int) -> np.ndarray:
    """One in each of `count` parts of the mask, mostly deep inside."""
    points = np.argwhere(mask.labels)
    points = points[rng.integers(len(points), size=60 * count)]
    depths, places = _depth(mask.labels, spacing)[*points.T], points * spacing
    centres = places[:count].copy()
    for _ in range(3):
        parts = np.square(places[:, None] - centres).sum(-1).argmin(1)
        for part in np.unique(parts):
            centres[part] = places[parts == part].mean(0)
    least, picked = rng.choice([0.7, 0.4, 0.1], p=[0.65, 0.25, 0.1]), []
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        rows = rows[np.argsort(depths[rows])]
        picked.append(points[rng.choice(rows[int(least * len(rows)) :])])
    if count > 2 and rng.random() < 0.15:  # the user overlooked a part
        picked = picked[: max(count // 2, 2)]
    return np.array(picked) + boxes.low(mask.box)


def strokes(rng: np.random.Generator, mask: Patch, spacing: np.ndarray) -> np.ndarray:
    """Along the middle of the mask or inside its outline; in 3D, in a few slices."""
    if mask.labels.ndim == 3:
        sizes, found = mask.labels.sum((1, 2)) ** 2.0, []
        for z in rng.choice(len(sizes), rng.integers(1, 4), p=sizes / sizes.sum()):
            drawn = strokes(rng, Patch(mask.box[1:], mask.labels[z]), spacing[1:])
            found.append(np.insert(drawn, 0, z + mask.box[0].start, axis=1))
        return np.concatenate(found)
    depth = _depth(mask.labels, spacing)
    shaky = ndi.gaussian_filter(rng.normal(size=depth.shape), 3) * 10
    core = depth > np.maximum(depth.max() * (rng.uniform(0.05, 0.5) + 0.15 * shaky), 0.5)
    thick = depth.max() > 0.2 * min(depth.shape)
    drawn = core & ~ndi.binary_erosion(core) if thick and rng.random() < 0.5 else skeletonize(core)
    points = _part(rng, np.argwhere(drawn | (depth == depth.max()) & ~drawn.any()), 0.4)
    if rng.random() < 0.3:  # a mere dab
        away = np.linalg.norm(points - rng.choice(points), axis=1)
        points = points[away <= depth.max() * rng.uniform(0.1, 0.7)]
    if rng.random() < 0.45:  # with a wide brush
        marks = np.zeros(depth.shape, bool)
        marks[*points.T] = True
        width = max(depth.max() * rng.uniform(0, 0.4), 1)
        points = np.argwhere((distance(marks, spacing) <= width) & mask.labels)
    return points + boxes.low(mask.box)


def _part(rng: np.random.Generator, points: np.ndarray, chance: float) -> np.ndarray:
    """Sometimes only those on one side of a random plane."""
    if len(points) < 2 or rng.random() > chance:
        return points
    order = np.argsort(points @ rng.normal(size=points.shape[1]))
    return points[order[: int(len(points) * rng.uniform(0.4, 1)) + 1]]


def _ground(
    rng: np.random.Generator, scene: Generated, labels: list[int], drawn: bool
) -> np.ndarray:
    """Strokes or clicks round the objects of `labels`."""
    whole = boxes.whole(scene.image.shape[1:])
    bounds = boxes.union(scene.masks[label].box for label in labels)
    gap = 2 + np.min(boxes.shape(bounds) * scene.spacing) * rng.uniform(0.03, 0.45)
    box = boxes.padded(bounds, 1.5 * gap / scene.spacing + 1, whole)
    taken = np.logical_or.reduce([scene.masks[label].on(box) for label in labels])
    away = distance(taken, scene.spacing)
    tilt = sum(
        x * rng.normal(0, 0.5) for x in np.ix_(*(np.linspace(-1, 1, n) for n in taken.shape))
    )
    points = np.argwhere(abs(away - np.maximum(gap * (1 + 0.5 * tilt), 2)) < 0.6)
    if len(points) and not drawn:
        points = points[rng.integers(len(points), size=rng.integers(1, 5))]
    elif len(points) and len(box) == 3:
        points = points[np.isin(points[:, 0], rng.choice(points[:, 0], 2))]
    return _part(rng, points, 0.4 * drawn) + boxes.low(box)


def prompted(rng: np.random.Generator, scene: Generated) -> tuple[Target, Patch]:
    """A target and its true mask. There may be other objects' seeds, a box or a barrier."""
    shape, spacing, masks = scene.image.shape[1:], scene.spacing, scene.masks
    whole, flat = boxes.whole(shape), len(shape) == 2
    label = int(rng.choice(scene.targets))
    if MAIN in scene.targets and rng.random() < 0.55:
        label = MAIN
    drawn = rng.random() < (0.75 if label == WALL else 0.25 if flat else 0.12)
    together = rng.random() < (0.8 if scene.crowd or label == WALL else 0.5 if drawn else 0.1)
    own = masks[label]
    near = boxes.padded(own.box, np.multiply(boxes.shape(own.box), 2), whole)
    others = [k for k in masks if k != label and boxes.overlap(masks[k].box, near)]
    if not scene.crowd:
        others = [k for k in others if k in scene.targets or rng.random() < 0.3]
    marked = [label, *(k for k in others if together and rng.random() < 0.93)]
    single = label != WALL and rng.random() < (0.9 if scene.crowd else 0.6 if flat else 0.25)
    groups = {}
    for k in marked:
        count = (
            1 if single and k != WALL else int(rng.integers(2, 5 if flat else 10)) + 2 * (k == WALL)
        )
        groups[k] = (
            strokes(rng, masks[k], spacing) if drawn else clicks(rng, masks[k], spacing, count)
        )
    if not drawn and rng.random() < 0.08:  # clicks that were added to put an outline right
        points = np.argwhere(own.labels) + boxes.low(own.box)
        groups[label] = np.r_[groups[label], rng.choice(points, rng.integers(1, 5))]
    if scene.crowd and rng.random() < 0.12:  # several objects share the label
        for k in marked[1 : rng.integers(2, 12)]:
            groups[label], own = np.r_[groups[label], groups.pop(k)], merged([own, masks[k]])
    if rng.random() < (0.5 if drawn else 0.08):
        groups[0] = _ground(rng, scene, marked, drawn)
    barrier, box = None, whole
    if others and not together and rng.random() < 0.25:
        barrier = np.logical_or.reduce([masks[k].on(whole) for k in others])
    if not together and rng.random() < 0.33:
        low, high = [(0.08, 0.32), (-0.02, 0.12), (0.1, 1.2)][rng.choice(3, p=[0.55, 0.2, 0.25])]
        margins = np.round(rng.uniform(low, high, (2, len(shape))) * boxes.shape(own.box))
        box = boxes.between(boxes.low(own.box) - margins[0], boxes.high(own.box) + margins[1])
        box = boxes.intersection(boxes.union([box, boxes.around(groups[label])]), whole)
    labels = np.concatenate([np.full(len(points), k) for k, points in groups.items()])
    seeds = Seeds(np.concatenate(list(groups.values())), labels, np.arange(len(labels)))
    return Target(
        Scene(Volume(scene.image, spacing, 0), seeds, box, barrier), label, groups[label]
    ), own
