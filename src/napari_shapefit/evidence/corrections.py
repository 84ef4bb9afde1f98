"""Correcting a mask where seeds go against it. The network sees the mask as its last answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import ball_radius
from ..core.field import dilated, floats
from ..core.fit import Patch, merged
from ..core.seeds import Seeds, spread_out
from ..core.window import Window
from . import filters, painting, search, settings
from .prediction import Prediction, predict
from .scene import Scene
from .window_data import Target


class Corrected(NamedTuple):
    mask: Patch
    confidence: float | None  # None if the network had no part in it


def corrected(scene: Scene, label: int, mask: Patch, given: np.ndarray) -> Corrected:
    """`mask` with the errors put right that hold seeds. `given` marks those that it came from.

    Clicks are taken one by one, as each may already put the next one's error right.
    """
    seeds, result = scene.seeds, Corrected(mask, None)
    inside = seeds.labels == label
    wrong = (mask.at(seeds.points) != inside) & ~given
    if scene.start and seeds[wrong].strokes:
        result = _redrawn(scene, label, mask, wrong)
        wrong &= result.mask.at(seeds.points) != inside
    waiting, strokes = np.flatnonzero(wrong if scene.start else ~given), seeds[wrong].strokes
    turns = [waiting] if strokes or wrong.sum() > settings.MOST_CLICKS else list(waiting[:, None])
    if strokes and scene.start:  # the network reads a click better than a whole stroke
        clicks = spread_out(seeds.points[wrong], scene.volume.spacing, settings.STROKE_CLICKS)
        turns = [np.flatnonzero((seeds.points == click).all(1)) for click in clicks] + turns
    # Without `start`, later clicks were made on what the earlier ones gave, and must wait.
    seen = ~wrong if scene.start else given.copy()
    for rows in turns:
        seen[rows] = True
        missed = seeds[rows[result.mask.at(seeds.points[rows]) != inside[rows]]]
        if len(missed):
            known = seeds[seen]
            points = known.points[known.labels == label]
            target = Target(replace(scene, seeds=known), label, points, missed=missed)
            found, confidence = _correct(target, result.mask)
            result = Corrected(_with_seeds(found, known, label), confidence)
    return result


def _redrawn(scene: Scene, label: int, mask: Patch, wrong: np.ndarray) -> Corrected:
    """With the areas that the `wrong` seeds paint onto its border or erase from it.

    Their slices then stay as they are, and in a volume they pull their neighbours along.
    """
    drawn, slices = painting.redrawn(mask, scene.seeds.points[wrong])
    if not slices:
        return Corrected(mask, None)
    missed, shown = scene.seeds[wrong][drawn], ~wrong
    shown[wrong] = drawn
    painted = _with_seeds(mask, missed, label)
    if len(mask.box) == 2:
        return Corrected(painted, None)
    known = painting.with_slices(scene.seeds[shown], painted, slices, label).inside(scene.box)
    points = known.points[known.labels == label]
    target = Target(replace(scene, seeds=known), label, points, missed=missed)
    found, confidence = _correct(target, mask)
    box = boxes.union([found.box, painted.box])
    result = found.on(box)
    for part in (boxes.intersection(it, box) for it in slices):
        result[boxes.within(part, box)] = painted.on(part)
    return Corrected(_with_seeds(Patch(box, result), scene.seeds[shown], label), confidence)


def _correct(target: Target, mask: Patch) -> Corrected:
    """One round. Separate objects of the same label take no part in it."""
    assert target.missed
    spacing, missed = target.scene.volume.spacing, target.missed
    groups = mask.groups()
    nearest = _nearest(groups, missed.points, spacing)
    others = [group for index, group in enumerate(groups) if index not in nearest]
    if not groups:
        found = search.find(target._replace(missed=None))
        return Corrected(merged([p.voxels for p in found]), min(p.confidence for p in found))
    if others:
        mask = merged([groups[index] for index in nearest])
        target = target._replace(points=target.points[~merged(others).at(target.points)])
    result = _anew(target, mask) or _by_network(target, mask)
    return result._replace(mask=merged([result.mask, *others])) if others else result


def _nearest(groups: list[Patch], points: np.ndarray, spacing: np.ndarray) -> list[int]:
    """The indices of the groups whose box is the nearest to one of the points."""
    if len(groups) < 2:
        return [0]
    gaps = [
        np.square((points - points.clip(boxes.low(g.box), boxes.high(g.box) - 1)) * spacing).sum(1)
        for g in groups
    ]
    return np.flatnonzero(np.equal(gaps, np.min(gaps, 0)).any(1)).tolist()


def _anew(target: Target, mask: Patch) -> Corrected | None:
    """A click far from the surface may mean another object, or one of quite another size."""
    assert target.missed
    spacing, missed = target.scene.volume.spacing, target.missed
    adding = bool(missed.labels[0] == target.label)
    if not len(target.points) or (missed.labels != missed.labels[0]).any():
        return None
    if _depth(mask, missed.points[0], spacing) < settings.DEEP[adding] * _radius(mask, spacing):
        return None
    found = search.find(target._replace(missed=None))
    new = [p for p in found if p.voxels.at(missed.points).any()] or found
    if adding and (len(found) > 1 or _shared(found[0].voxels, mask) < 0.5):
        return Corrected(merged([mask, *(p.voxels for p in new)]), min(p.confidence for p in new))
    kept = [mask] if adding else []  # a click that adds takes nothing away
    anew = Corrected(merged([*kept, *(p.voxels for p in found)]), found[0].confidence)
    if _dice(anew.mask, mask) > settings.SAME_OBJECT:
        return None
    local = _by_network(target, mask)
    central = [_centrality(missed.points[0], mask, it.mask, spacing) for it in (anew, local)]
    leap = np.count_nonzero(anew.mask.labels) / np.count_nonzero(mask.labels) / settings.LEAP
    gain = settings.NEW_GAIN + settings.CENTRAL_GAIN * (central[0] - central[1])
    gain -= settings.NEW_LEAP_COST * np.log(max(leap, 1))
    return anew if found[0].confidence + gain > (local.confidence or 0) else local


def _centrality(point: np.ndarray, mask: Patch, wanted: Patch, spacing: np.ndarray) -> float:
    """The depth of `point` in the difference of two masks, as a share of its greatest depth.

    People click in the midst of the worst error, so this is near 1 if `wanted` is what they want.
    """
    box = boxes.union([mask.box, wanted.box, boxes.around(point[None])])
    window = Window.over(box, spacing, settings.ROUGH_BLOCKS[len(box)])
    has, wants = (np.pad(window.mean(patch.on(box)) > 0.5, 1) for patch in (mask, wanted))
    steps = np.minimum(window.spacing, 2 * window.spacing.min()) / window.side  # thick slices
    grid = (1, *has.shape)[-3:], np.array([1, *steps])[-3:]
    extra, missing = (filters.distance(~e.ravel(), *grid) for e in (has & ~wants, wants & ~has))
    depths = 1 + np.maximum(extra, missing).reshape(has.shape)
    return float(depths[*np.add(window.blocks(point), 1)] / depths.max())


def _by_network(target: Target, mask: Patch) -> Corrected:
    """On a window that holds the change. If that is most of the object, all of it is renewed."""
    spacing, zoom = target.scene.volume.spacing, 1.0
    for _ in range(settings.POLISHES):
        box = box_for(target, mask, zoom)
        window = Window.over(box, spacing, settings.CORRECTION_BLOCKS[len(box)])
        prediction = predict(target, window, 2 * window.mean(mask.on(box)) - 1)
        result = applied(prediction, mask)
        changed = window.mean(result.on(box) != mask.on(box)).ravel() > 0.5
        on_rim = np.count_nonzero(changed & prediction.data.rim)
        if on_rim <= settings.CUT_OFF * np.count_nonzero(changed) ** (1 - 1 / len(box)):
            break
        zoom *= 2
    gross = _dice(result, mask) < settings.GROSS
    # A new outline holds only what is joined to a seed, so a mask without one would be lost.
    if gross and mask.at(target.points).any() and boxes.intersection(box, mask.box) == mask.box:
        prediction = search.polished(replace(prediction, target=target._replace(missed=None)))
        result = prediction.voxels
    return Corrected(result, prediction.confidence)


def box_for(target: Target, mask: Patch, zoom: float = 1) -> Box:
    """Round the object and the missed seeds, or round those alone if the error is small."""
    assert target.missed
    spacing, points = target.scene.volume.spacing, target.missed.points
    image, around = boxes.whole(target.scene.volume.shape), boxes.around(points)
    radius = _radius(mask, spacing)
    depth = max(_depth(mask, point, spacing) for point in spread_out(points, spacing, 4))
    beyond = (~mask.at(points)).any() * 2 * depth + 0.5 * radius
    whole = boxes.union(
        [
            boxes.padded(mask.box, zoom * 0.4 * radius / spacing + 2, image),
            boxes.padded(around, zoom * beyond / spacing + 3, image),
        ]
    )
    least = settings.LEAST_REACH[len(spacing)] * spacing.min()
    reach = zoom * max(settings.CORRECTION_REACH * depth, radius, least)
    return boxes.padded(around, np.maximum(reach / spacing, 2), whole)


def applied(prediction: Prediction, mask: Patch) -> Patch:
    """`mask` with those of the network's changes that are near a missed seed, or joined to one."""
    window, data, chances = prediction.window, prediction.data, prediction.chances
    was = window.mean(mask.on(window.box)).ravel() > 0.5
    depth = max(
        filters.distance(was == adding, data.shape, data.spacing)[marks].max()
        for adding in (True, False)
        if (marks := data.missed & (data.own == adding)).any()
    )
    near = (
        filters.distance(data.missed, data.shape, data.spacing)
        < settings.NEAR_DEPTHS * depth + settings.NEAR_BLOCKS
    )
    change = np.where(was, 1 - chances, chances) + np.float32(0.5 - settings.SURE_CHANGE)
    joined = filters.connected(change, near & (change > 0.5) | data.missed, data.shape)
    zone = dilated(joined.reshape(window.shape), 5).ravel() | near
    loose = _loose(np.where(zone, chances > 0.5, was), was, zone, prediction)
    zone |= dilated(loose.reshape(window.shape), 3).ravel()
    free = window.voxel_mask(2 * floats(zone).reshape(window.shape) - 1)
    drawn = window.voxel_mask(
        np.where(loose, np.float32(-1), 2 * chances - 1).reshape(window.shape)
    )
    box = boxes.union([mask.box, free.box])
    return Patch(box, np.where(free.on(box), drawn.on(box), mask.on(box))).trimmed()


def _loose(
    now: np.ndarray, was: np.ndarray, zone: np.ndarray, prediction: Prediction
) -> np.ndarray:
    """The blocks that a change has parted from the seeds and from the bulk of the object."""
    data, shape = prediction.data, prediction.window.shape
    pieces, count = ndi.label(now.reshape(shape), np.ones((3,) * len(shape)))
    if count < 2:
        return np.zeros_like(now)
    pieces = pieces.ravel()
    untouched = was & ~filters.connected(floats(was), zone & was, data.shape)
    kept = np.zeros(count + 1, bool)
    kept[pieces[data.own | untouched | was & data.rim]] = True
    if not (data.own & was).any():
        kept[1 + np.bincount(pieces, was)[1:].argmax()] = True
    return now & ~kept[pieces]


def _with_seeds(mask: Patch, seeds: Seeds, label: int) -> Patch:
    """The mask with every seed's own voxel right, which a coarse window may miss."""
    own = seeds.points[seeds.labels == label]
    box = boxes.union([mask.box, boxes.around(own)]) if len(own) else mask.box
    result, seeds = mask.on(box), seeds.inside(box)
    result[*(seeds.points - boxes.low(box)).T] = seeds.labels == label
    return Patch(box, result)


def _shared(new: Patch, old: Patch) -> float:
    """The share of `old` that `new` holds."""
    return np.count_nonzero(old.labels & new.on(old.box)) / np.count_nonzero(old.labels)


def _dice(new: Patch, old: Patch) -> float:
    shared = np.count_nonzero(old.labels & new.on(old.box))
    return 2 * shared / (np.count_nonzero(old.labels) + np.count_nonzero(new.labels))


def _radius(mask: Patch, spacing: np.ndarray) -> float:
    return ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), len(spacing))


def _depth(mask: Patch, point: np.ndarray, spacing: np.ndarray) -> float:
    """The distance from `point` to the nearest voxel on the other side of the mask's surface."""
    side, reach = mask.at(point[None])[0], 2 * spacing.max()
    limits = boxes.between(boxes.low(mask.box) - 1, boxes.high(mask.box) + 1)
    while True:
        box = boxes.padded(boxes.around(point[None]), reach / spacing, limits)
        others = np.argwhere(mask.on(box) != side) + boxes.low(box)
        away = float(np.sqrt((((others - point) * spacing) ** 2).sum(1).min(initial=np.inf)))
        if away <= reach or box == limits:
            return away
        reach = min(away, 2 * reach)
