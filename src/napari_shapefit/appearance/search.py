"""Finding an object of unknown size: cut it out of ever wider windows, until one convinces."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from .. import boxes
from ..errors import InputError
from ..seeds import spread_out
from .stages import ROUGH, polished, view_on
from .traits import Traits, traits_of
from .view import Target, View

_FIRST_REACH = 7  # from the seeds to a window's border, in voxels
_GROWTH = 1.5  # from one reach to the next
_MOST_VOXELS = 2**27  # in any window but the first
_HORIZON, _FAIR = 8, -7  # the last reach, in radii of a candidate with at least this score
_BALL = 0.33  # the first guess, as a share of the reach

# A candidate's score is the log of the odds that it is the object. It sums these weights, each
# times the trait of that name or the quantity in the comment.
_BASE = {2: -33.7, 3: -31.7}
_TRAITS = Traits(contrast=3.5, gaps=-13.7, overlap=-10.8, typical=21.2, compactness=6.8, fill=-27.4)
_FAINT = -12.0  # how far the contrast is below 1, which a cut through mere noise reaches
_SIZE = 3.3  # the log of the radius in voxels, up to 4: a speck of noise can look perfect
_DRIFT = -12.9  # the change of that log since the window before, up to 0.4
_SHARPER = -2.2  # the contrast that the next candidate gains
_UNFINISHED = -8.0  # the same, if that candidate is hardly larger and so the same object
_WIDE = 7.0  # the log of the radius over the spread of three or more seeds
_SNUG, _BOXED = 22.0, -8.0  # how nearly it spans 71% to all of a user's box; having a box


class Candidate(NamedTuple):
    view: View
    reach: float
    traits: Traits
    score: float = 0.0  # the log of the odds that it is the object


def find(target: Target) -> list[View]:
    """The object that holds the target's points, or the separate objects if they lie in several."""
    best, points = _best(target), target.points
    if best.score < 0 and _lie_apart(target, best):
        views: list[View] = []
        while len(points):
            views.append(polished(_best(target._replace(points=points[:1])).view))
            points = points[1:][~views[-1].voxels.at(points[1:])]
        return views
    window = best.view.window
    pieces = ndi.label(best.view.mask.reshape(window.shape), np.ones((3,) * points.shape[1]))[0]
    owners = pieces[window.cells(points)]
    if owners.min() < owners.max():
        groups = (points[owners == owner] for owner in np.unique(owners))
        return [view for group in groups for view in find(target._replace(points=group))]
    return [polished(best.view)]


def leading(target: Target) -> int:
    """How many of the target's clicks found the object, if the user went on to correct it.

    A click was a correction if those before it find a convincing object that it is not deep in.
    Such clicks lie at the border, and would mislead the search about size and looks.
    """
    for count in range(len(target.points), 1, -1):
        found = _search(target._replace(points=target.points[: count - 1]))
        if found is None or found.score < -2:
            return count
        view = found.view
        haze = view.blur(view.mask, 0.2 * view.radius / view.unit)
        if (haze[view.window.marked(target.points[count - 1 : count])] > 0.7).any():
            return count
    return 1


def _lie_apart(target: Target, joint: Candidate) -> bool:
    """Whether an outlying click has a clear object of its own, and a better one than `joint`."""
    if len(target.points) == 1 or target.scene.seeds.strokes:
        return False
    outlying = spread_out(target.points, target.scene.volume.spacing, 2)[1:]
    alone = _search(target._replace(points=outlying))
    if alone is None or alone.score <= joint.score:
        return False
    clear = alone.traits.contrast > 2 and alone.traits.gaps < 0.15
    return clear and alone.view.voxels.at(target.points).mean() <= 0.5


def _best(target: Target) -> Candidate:
    """By the image's values or, if they show nothing, by its texture."""
    best = _search(target)
    if best is None:
        raise InputError(
            f"the image is constant or NaN all round the seed at {target.points[0].tolist()}, "
            "so there is no outline to find"
        )
    if best.traits.contrast < (2 if best.score < 0 else 1):
        rough = _search(target._replace(texture=True), _horizon(best))
        if rough and rough.score > max(best.score + 2, -1):
            return rough
    return best


def _search(target: Target, horizon: float = np.inf) -> Candidate | None:
    """The candidate that is likeliest to be the first real object.

    A wider object, such as the organ round a tumour, may have the better outline. So each
    candidate counts only as far as the smaller ones have failed to convince.
    """
    best, likeliest, unconvinced, before = None, -np.inf, 0.0, None
    for this, wider in pairwise(chain(_candidates(target), [None])):
        assert this is not None
        score = _score(this, before, wider)
        unconvinced -= np.logaddexp(0, score)
        if best is None or unconvinced + score > likeliest:
            best, likeliest = this._replace(score=score), unconvinced + score
        if unconvinced < likeliest or this.reach > min(horizon, _horizon(best)):
            break
        before = this
    return best


def _horizon(best: Candidate) -> float:
    """The reach beyond which it is no use to look for a better object."""
    clear = best.traits.contrast > 1.5 and best.score > _FAIR
    return max(_HORIZON * best.view.radius, best.reach) if clear else np.inf


def _score(this: Candidate, before: Candidate | None, wider: Candidate | None) -> float:
    target, radius = this.view.target, this.view.radius
    scene = target.scene
    score = _BASE[scene.volume.ndim] + np.dot(_TRAITS, this.traits)
    score += _FAINT * max(1 - this.traits.contrast, 0)
    score += _SIZE * min(np.log(radius / scene.volume.spacing.min()), 4)
    score += _DRIFT * min(abs(np.log(radius / before.view.radius)) if before else np.inf, 0.4)
    if wider:
        gained = max(wider.traits.contrast - this.traits.contrast, 0)
        score += gained * (_SHARPER if wider.view.radius > 1.45 * radius else _UNFINISHED)
    if len(target.points) > 2:
        score += _WIDE * np.log(radius / _spread(target))
    if scene.box != boxes.whole(scene.volume.shape) and len(scene.labels) == 1:
        spans = np.divide(boxes.shape(this.view.bounds), boxes.shape(scene.box))
        misfit = np.log(spans / spans.clip(0.71, 1))
        score += _BOXED + _SNUG * np.exp(-np.mean(misfit**2) / 0.05)
    return float(score)


def _spread(target: Target) -> float:
    """The mean physical distance of the points from their centre."""
    places = target.points * target.scene.volume.spacing
    return float(np.linalg.norm(places - places.mean(0), axis=1).mean())


def _candidates(target: Target) -> Iterator[Candidate]:
    """A rough cut in each window that is not constant, from the smallest on."""
    volume, limits = target.scene.volume, target.scene.box
    image, voxel = boxes.whole(volume.shape), volume.spacing.min()
    widest = boxes.padded(limits, np.divide(boxes.shape(limits), 2), image)
    reach = max(_FIRST_REACH * voxel, 0.75 * _spread(target))
    around = boxes.around(target.points)
    box = boxes.padded(around, np.maximum(reach / volume.spacing, 2), image)
    while True:
        view = view_on(target, box, ROUGH)
        cells = view.cells
        if cells.jumps.any():
            ball = cells.to_own <= np.minimum(max(_BALL * reach / view.unit, 1), cells.to_other)
            view.refine(ball & ~cells.rim, ROUGH.rounds, fresh=True)
            yield Candidate(view, reach, traits_of(cells, view.mask))
        reach *= _GROWTH
        if boxes.intersection(box, widest) == widest:
            return
        box = boxes.padded(around, np.maximum(reach / volume.spacing, 2), image)
        if math.prod(boxes.shape(box)) > _MOST_VOXELS:
            return
