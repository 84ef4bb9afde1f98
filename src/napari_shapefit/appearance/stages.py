"""The three cuts that outline an object, each on finer cells than the one before."""

from typing import NamedTuple

import numpy as np

from .. import boxes
from ..boxes import Box
from .filters import enclosure
from .fringe import with_fringe
from .region import Weights
from .view import Target, View
from .window import Window

_FEW, _MANY = 3, 8  # seeds
_COLLAPSE = 0.6  # a finer cut that keeps less of what several seeds found has failed
_HOLE = 0.3  # the least half-width of a hole that stays open, in radii


class Stage(NamedTuple):
    weights: Weights
    many: dict[str, float]  # what changes with many seeds, which tell the object's looks well
    cells: dict[int, int]  # at most, in 2D and in 3D
    rounds: int
    margin: float = 0.0  # round the object of the stage before, in radii


# The window may be of any size, so its border must count for little.
ROUGH = Stage(
    Weights(
        smoothing=0.32,
        odds=0.74,
        lean=-0.22,
        veto=0.1,
        inner_noise=0.2,
        odds_edge=0.65,
        area=0.88,
        stiffness=0.12,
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
    ),
    many={"odds": 0.25, "lean": -0.98, "paths": 0.76, "seeds": 1.75, "shared": 1.0},
    cells={2: 2500, 3: 14000},
    rounds=3,
)
# The window fits the object, so paths from its border find where the edges close.
FINE = Stage(
    Weights(convex=1.7),
    many={"area": 1.45, "paths": 2.3, "path_unlike": 6.8, "seeds": 0.35, "shared": 1.0},
    cells={2: 5000, 3: 30000},
    rounds=3,
    margin=0.26,
)
# The object is known, so the image decides the detail.
LAST = Stage(
    Weights(odds=0.39, area=0.31, paths=1.9, memory=0.48, convex=0.7, repel=3.2, rim=1.5),
    many={
        "anchor": 0.74,
        "veto": 0.43,
        "area": 0.8,
        "head_start": 0.1,
        "convex": 1.27,
        "shared": 1.0,
    },
    cells={2: 12000, 3: 100000},
    rounds=2,
    margin=0.35,
)


def view_on(target: Target, box: Box, stage: Stage) -> View:
    """The view that a stage takes of `box`."""
    window = Window.over(box, target.scene.volume.spacing, stage.cells[len(box)])
    changed = {
        name: float(
            np.interp(len(target.points), [_FEW, _MANY], [getattr(stage.weights, name), to])
        )
        for name, to in stage.many.items()
    }
    return View(target, window, stage.weights._replace(**changed))


def polished(view: View) -> View:
    """The object of a rough view, cut again by the finer stages."""
    volume = view.target.scene.volume
    for stage in (FINE, LAST):
        margin = stage.margin * view.radius / volume.spacing + 1.5
        box = boxes.padded(view.bounds, margin, boxes.whole(volume.shape))
        closer = view_on(view.target, box, stage)
        mask = view.window.resample(view.values, closer.window, -1).ravel() > -0.1
        # No path from the border reaches a hole, so the middle of a wide one is outside too.
        hole = closer.distance(mask) > _HOLE * view.radius / closer.unit
        closer.cells.rim[hole & (enclosure(mask.astype(np.float32), closer.cells.shape) == 1)] = (
            True
        )
        view = closer.refine(mask, stage.rounds)
        if view.mask.sum() < _COLLAPSE * mask.sum() and len(view.target.points) > 1:
            # Seeds that are walled off inside their object have no cheap paths to the rest of it.
            view.weights = view.weights._replace(paths=0.0)
            view.refine(mask, 1)
    if volume.ndim == 2:  # in 3D, what touches an object in one slice would all count as fringe
        view.mask = with_fringe(view)
    return view
