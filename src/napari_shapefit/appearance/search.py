"""Finding an object of unknown size: cut it out of ever wider windows, until one convinces."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from .. import boxes
from ..errors import InputError
from .fringe import with_fringe
from .region import Weights
from .traits import Traits, traits_of
from .view import Target, View
from .window import Window

# A rough cut must not depend on its window. The fine one knows the object's size, so it can
# weigh paths from the border. The last has the finest cells, and follows the image most.
ROUGH = Weights(
    smoothing=0.32,
    odds=0.74,
    lean=-0.22,
    veto=0.1,
    area=0.88,
    stiffness=0.12,
    inner_noise=0.2,
    odds_edge=0.65,
    paths=0.33,
    head_start=0.03,
    path_length=0.54,
    path_edge=0.28,
    path_unlike=3.5,
    memory=0.38,
    convex=0.2,
    seeds=1.24,
    seed_reach=0.6,
    repel=1.06,
    repel_from=-0.04,
    rim=1.5,
)
FINE = Weights(convex=1.7)
LAST = Weights(odds=0.39, area=0.31, paths=1.9, memory=0.48, convex=0.7, repel=3.2, rim=1.5)
STROKE = LAST
ROUGH_CELLS = {2: 2500, 3: 14000}
FINE_CELLS = {2: 5000, 3: 30000}
LAST_CELLS = {2: 12000, 3: 100000}
_FINE_MARGIN, _LAST_MARGIN = 0.26, 0.35  # round the object, in radii

_FIRST_REACH, _LAST_REACH = 7, 900  # from the seeds to a window's border, in voxels
_GROWTH = 1.5
_BALL = 0.33  # the first guess, as a share of the reach
SCORE = {
    "contrast": 3.6,
    "size": 3.5,
    "before": -11.1,
    "fill": -30.3,
    "compactness": 9.3,
    "gaps": -14.2,
    "typical": 12.8,
    "wide": 4.1,
    "sharper": -2.4,
    "overlap": -8.5,
    "0": -30.7,
}


class Candidate(NamedTuple):
    view: View
    traits: Traits
    score: float = 0.0  # the log of the odds that it is the object


def find(target: Target) -> list[View]:
    """The object that holds the target's points, or the separate objects if they lie in several."""
    best = _search(target)
    if best.score < 0 and best.traits.contrast < 2.0:
        rough = _search(target._replace(texture=True))
        if rough.score > max(best.score + 2, -1):
            best = rough
    points, window = target.points, best.view.window
    pieces = ndi.label(best.view.mask.reshape(window.shape), np.ones((3,) * points.shape[1]))[0]
    owners = pieces[window.cells(points)]
    if owners.min() < owners.max():
        groups = (points[owners == owner] for owner in np.unique(owners))
        return [view for group in groups for view in find(target._replace(points=group))]
    return [polished(best.view)]


def polished(rough: View) -> View:
    """The same object, cut again on two finer windows that fit it."""
    fine = _closer(rough, FINE, FINE_CELLS, _FINE_MARGIN, 3)
    last = _closer(
        fine, STROKE if len(rough.target.points) > 20 else LAST, LAST_CELLS, _LAST_MARGIN, 2
    )
    last.mask = with_fringe(last)
    return last


def _closer(
    view: View, weights: Weights, cells: dict[int, int], margin: float, rounds: int
) -> View:
    spacing, limits = view.window.voxel, view.target.scene.box
    box = boxes.padded(view.bounds, margin * view.radius / spacing + 1.5, limits)
    window = Window.over(box, spacing, cells[len(box)])
    closer = View(view.target, window, weights, None if weights is FINE else limits)
    return closer.refine(view.window.resample(view.values, window, -1) > -0.1, rounds)


def _search(target: Target) -> Candidate:
    """The likeliest candidate, if the first convincing one counts: a wider one may hold it."""
    best, likeliest, unconvinced = None, -np.inf, 0.0
    for candidate, terms in _judged(target):
        score = sum(SCORE.get(name, 0) * value for name, value in terms.items())
        unconvinced -= np.logaddexp(0, score)
        if unconvinced + score > likeliest:
            best, likeliest = candidate._replace(score=score), unconvinced + score
        if unconvinced < likeliest:
            break
    if best is None:
        raise InputError(
            f"the image is constant or NaN all round the seed at {target.points[0].tolist()}, "
            "so there is no outline to find"
        )
    return best


def _judged(target: Target) -> Iterator[tuple[Candidate, dict[str, float]]]:
    spacing, points, before = target.scene.volume.spacing, target.points, 0.4
    spread = _spread(target)
    for this, wider in pairwise(chain(_candidates(target), [None])):
        t, radius = this.traits, this.view.radius
        growth = np.log(wider.view.radius / radius) if wider else 0.1
        after = min(abs(growth), 0.4)
        yield (
            this,
            {
                "0": 1,
                "contrast": t.contrast,
                "gaps": t.gaps,
                "lgaps": np.log(t.gaps + 0.02),
                "overlap": t.overlap,
                "loverlap": np.log(t.overlap + 0.02),
                "typical": t.typical,
                "walls": t.walls,
                "compactness": t.compactness,
                "fill": t.fill,
                "size": min(np.log(radius / spacing.min()), 4),
                "size3": min(np.log(radius / spacing.min()), 3),
                "before": before,
                "after": after,
                "wide": np.log(radius / spread) if len(points) > 2 else 0,
                "sharper": max(wider.traits.contrast - t.contrast, 0) if wider else 0,
                "wwalls": wider.traits.walls - t.walls if wider else 0.3,
                "woverlap": wider.traits.overlap - t.overlap if wider else 0,
                "clean": max(t.contrast - 2, 0) * max(1 - 10 * t.gaps, 0) * (1 - t.walls),
            },
        )
        before = after


def _spread(target: Target) -> float:
    places = target.points * target.scene.volume.spacing
    return float(np.linalg.norm(places - places.mean(0), axis=1).mean())


def _candidates(target: Target) -> Iterator[Candidate]:
    """A rough cut in each window that is not constant, from the smallest on."""
    spacing, limits = target.scene.volume.spacing, target.scene.box
    reach = max(_FIRST_REACH * spacing.min(), _spread(target) / 2)
    while True:
        box = boxes.padded(boxes.around(target.points), np.maximum(reach / spacing, 2), limits)
        view = View(target, Window.over(box, spacing, ROUGH_CELLS[len(box)]), ROUGH)
        cells = view.cells
        if cells.jumps.any():
            ball = cells.to_own <= np.minimum(max(_BALL * reach / view.unit, 1), cells.to_other)
            view.refine(ball, 3, fresh=True)
            yield Candidate(view, traits_of(cells, view.mask))
        reach *= _GROWTH
        if box == limits or reach > _LAST_REACH * spacing.min():
            return
