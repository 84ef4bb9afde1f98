"""What a user might click or draw on a labelled image."""

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import skeletonize

from napari_shapefit.core import boxes
from napari_shapefit.core.boxes import Box
from napari_shapefit.core.field import dilated
from napari_shapefit.core.fit import Patch, merged
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.core.volume import Volume
from napari_shapefit.core.window import Window
from napari_shapefit.evidence.scene import Scene
from napari_shapefit.evidence.window_data import Target

from .canvas import distance
from .objects import MAIN, WALL
from .scenes import Labelled

SHARES = {  # of the first prompt; a box may come with clicks and strokes too
    2: {"clicks": 0.69, "strokes": 0.22, "box": 0.06, "lasso": 0.03},
    3: {"clicks": 0.62, "strokes": 0.18, "box": 0.05, "lasso": 0.01, "slices": 0.14},
}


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
        for z in rng.choice(len(sizes), rng.choice([1, 1, 2, 3]), p=sizes / sizes.sum()):
            drawn = strokes(rng, Patch(mask.box[1:], mask.labels[z]), spacing[1:])
            found.append(np.insert(drawn, 0, z + mask.box[0].start, axis=1))
        return np.concatenate(found)
    depth = _depth(mask.labels, spacing)
    shaky = ndi.gaussian_filter(rng.normal(size=depth.shape), 3) * 10
    core = depth > np.maximum(depth.max() * (rng.uniform(0.05, 0.5) + 0.15 * shaky), 0.5)
    thick = depth.max() > 0.2 * min(depth.shape)
    drawn = core & ~ndi.binary_erosion(core) if thick and rng.random() < 0.5 else skeletonize(core)
    points = _part(rng, np.argwhere(drawn | (depth == depth.max()) & ~drawn.any()), 0.4)
    if rng.random() < 0.45:  # a mere dab
        away = np.linalg.norm(points - rng.choice(points), axis=1)
        points = points[away <= depth.max() * rng.uniform(0.1, 0.7)]
    if rng.random() < 0.6:  # with a wide brush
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
    rng: np.random.Generator, scene: Labelled, labels: list[int], drawn: bool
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


def _others(rng: np.random.Generator, scene: Labelled, label: int) -> list[int]:
    """The labels of some objects near `label`."""
    masks, own = scene.masks, scene.masks[label]
    near = boxes.padded(own.box, boxes.shape(own.box), boxes.whole(scene.image.shape[1:]))
    others = [k for k in masks if k != label and boxes.overlap(masks[k].box, near)]
    return [k for k in others if scene.crowd or k in scene.targets or rng.random() < 0.3]


def _box(rng: np.random.Generator, own: Patch, whole: Box, tight: bool) -> Box:
    ranges = [(-0.01, 0.11), (0.08, 0.32), (0.1, 1.2)]
    low, high = ranges[rng.choice(3, p=[0.7, 0.3, 0] if tight else [0.5, 0.33, 0.17])]
    margins = np.round(rng.uniform(low, high, (2, len(whole))) * boxes.shape(own.box))
    box = boxes.between(boxes.low(own.box) - margins[0], boxes.high(own.box) + margins[1])
    return boxes.intersection(box, whole)


def painted(
    rng: np.random.Generator, own: Patch, whole: Box, axis: int, index: int
) -> tuple[np.ndarray, np.ndarray]:
    """The object's voxels in one slice, and perhaps the background's round them."""
    around = list(boxes.padded(own.box, rng.integers(2, 7), whole))
    around[axis] = slice(index, index + 1)
    inside, low = own.on(tuple(around)), boxes.low(tuple(around))
    style = rng.random()
    outside = ~inside if style < 0.5 else dilated(inside, 5) & ~inside & (style < 0.7)
    return np.argwhere(inside) + low, np.argwhere(outside) + low


def _slices(rng: np.random.Generator, own: Patch, whole: Box) -> tuple[np.ndarray, np.ndarray]:
    """One painted slice of a volume, or a few."""
    axis = 0 if rng.random() < 0.85 else int(rng.integers(3))
    sizes = own.labels.sum(tuple({0, 1, 2} - {axis})).astype(float)
    count = 1 if rng.random() < 0.7 else rng.integers(2, 5)
    sizes = sizes ** (2 if count == 1 else 0.7)
    chosen = np.unique(rng.choice(len(sizes), count, p=sizes / sizes.sum())) + own.box[axis].start
    inside, outside = zip(*(painted(rng, own, whole, axis, int(i)) for i in chosen), strict=True)
    return np.concatenate(inside), np.concatenate(outside)


def _lasso(rng: np.random.Generator, own: Patch, whole: Box, spacing: np.ndarray) -> Patch:
    """What a loose line round the object encloses."""
    gap = 1 + np.min(boxes.shape(own.box) * spacing) * rng.uniform(0.02, 0.25)
    box = boxes.padded(own.box, 2 * gap / spacing + 3, whole)
    tilt = sum(
        x * rng.normal(0, 0.3) for x in np.ix_(*(np.linspace(-1, 1, n) for n in boxes.shape(box)))
    )
    return Patch(box, distance(own.on(box), spacing) <= np.maximum(gap * (1 + tilt), 1))


def prompted(rng: np.random.Generator, scene: Labelled) -> tuple[Target, Patch]:
    """A target and its true mask. There may be other objects' seeds, a box or a barrier."""
    shape, spacing, masks = scene.image.shape[1:], scene.spacing, scene.masks
    whole, flat = boxes.whole(shape), len(shape) == 2
    label = int(rng.choice(scene.targets))
    if MAIN in scene.targets and rng.random() < 0.55:
        label = MAIN
    if WALL in scene.targets and rng.random() < 0.15:
        label = WALL
    own, others, box, barrier = masks[label], _others(rng, scene, label), whole, None
    shares = SHARES[len(shape)]
    kind = "strokes" if label == WALL and rng.random() < 0.7 else None
    kind = kind or rng.choice(list(shares), p=list(shares.values()))
    drawn, together, groups = kind == "strokes", False, {}
    if kind == "slices":
        groups[label], groups[0] = _slices(rng, own, whole)
    elif kind in ("box", "lasso"):
        groups[label], box = np.empty((0, len(shape)), int), _box(rng, own, whole, True)
        if kind == "lasso":
            inside = _lasso(rng, own, whole, spacing)
            box = inside.bounds
            if rng.random() < 0.5:
                barrier = ~inside.on(whole)
            else:
                line = dilated(inside.labels, 3) & ~inside.labels
                groups[0] = np.argwhere(line) + boxes.low(inside.box)
    else:
        together = rng.random() < (
            0.8 if label == WALL else 0.5 if drawn else 0.05 + 0.5 * scene.crowd
        )
        marked = [label, *(k for k in others[:25] if together and rng.random() < 0.93)]
        single = rng.random() < (
            0.9 if scene.crowd else 0.8 if flat else 0.4 if label == MAIN else 0.65
        )
        for k in marked:
            count = 1 if single else int(rng.integers(2, 5 if flat else 10))
            count += 3 * (k == WALL and rng.random() < 0.7)
            mask = masks[k]
            groups[k] = strokes(rng, mask, spacing) if drawn else clicks(rng, mask, spacing, count)
        if scene.crowd and rng.random() < 0.12:  # several objects share the label
            for k in marked[1 : rng.integers(2, 12)]:
                groups[label], own = np.r_[groups[label], groups.pop(k)], merged([own, masks[k]])
        if rng.random() < (0.5 if drawn else 0.04):
            groups[0] = _ground(rng, scene, marked, drawn)
        if not together and rng.random() < 0.25:
            box = boxes.union([_box(rng, own, whole, False), boxes.around(groups[label])])
    if others and not together and barrier is None and rng.random() < 0.12:
        barrier = merged([masks[k] for k in others]).on(whole) & ~own.on(whole)
    labels = np.concatenate([np.full(len(points), k) for k, points in groups.items()])
    label = label if len(groups[label]) else 1
    seeds = Seeds(np.concatenate(list(groups.values())), labels, np.arange(len(labels)))
    prompts = Scene(Volume(scene.image, spacing, 0), seeds, box, barrier)
    return Target(prompts, label, seeds.points[labels == label]), own


def correction(rng: np.random.Generator, target: Target, mask: Patch, truth: Patch) -> Seeds | None:
    """The seeds with which a user goes against an error of `mask`: a click, a stroke or a slice."""
    scene = target.scene
    spacing, box = scene.volume.spacing, boxes.union([mask.box, truth.box])
    box = boxes.intersection(box, scene.box)
    has, wanted = mask.on(box), truth.on(box)
    step = Window.over(box, spacing, 25_000).step
    some = tuple(slice(None, None, n) for n in step)
    sampling = np.minimum(step * spacing, 2 * (step * spacing).min())
    errors = wanted & ~has, has & ~wanted
    depths = np.array([_depth(error[some], sampling) for error in errors])
    if not depths.any():
        return None
    if rng.random() < 0.75:
        chosen = (depths * rng.uniform(0.93, 1, depths.shape)).argmax()
    else:
        odds = depths.ravel().astype(float) ** 4
        chosen = rng.choice(len(odds), p=odds / odds.sum())
    removing, *block = np.unravel_index(chosen, depths.shape)
    voxel, label, style = np.array(block) * step, 0 if removing else target.label, rng.random()
    points = voxel[None] + boxes.low(box)
    if style < 0.05 and len(box) == 3:
        inside, outside = painted(rng, truth, scene.box, 0, int(points[0, 0]))
        labels = np.repeat([target.label, 0], [len(inside), len(outside)])
        if len(inside):
            return Seeds(np.r_[inside, outside], labels, np.arange(len(labels)))
    elif style > 0.92:
        plane = tuple(voxel[:-2])
        pieces = ndi.label(errors[removing][plane])[0]
        piece = Patch(box[-2:], pieces == pieces[*voxel[-2:]]).trimmed()
        drawn = strokes(rng, piece, spacing[-2:])
        points = np.c_[np.tile(points[:, :-2], (len(drawn), 1)), drawn]
    return Seeds(points, np.full(len(points), label), np.arange(len(points)))
