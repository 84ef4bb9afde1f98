"""Finding an object of unknown size: cut it out of ever wider windows, and keep the best."""

from collections.abc import Iterator

import numpy as np

from .. import boxes
from ..boxes import Box
from .likelihood import density
from .region import Weights
from .scene import Scene
from .view import View
from .window import Window

ROUGH = Weights()
FINE = ROUGH._replace(
    geo=3.2,
    lam=0.6,
    anchor=0.54,
    bias=0.0,
    keep=0.09,
    cvx=0.95,
    seed=0.95,
    wide=0.17,
    gb=0.38,
    smoothing=0.2,
)
ROUGH_CELLS = {2: 2500, 3: 14000}
FINE_CELLS = {2: 5000, 3: 30000}
INIT, MARGIN = 0.25, 0.3


def candidates(scene: Scene, label: int, points: np.ndarray) -> Iterator[View]:
    spacing = scene.volume.spacing
    spread = np.linalg.norm((points - points.mean(0)) * spacing, axis=1).mean()
    reach = max(7 * spacing.min(), 0.7 * spread)
    while True:
        box = boxes.padded(boxes.around(points), np.maximum(reach / spacing, 2), scene.box)
        view = View(scene, label, points, Window.over(box, spacing, ROUGH_CELLS[len(box)]), ROUGH)
        ball = view.cells.to_own <= np.minimum(
            max(INIT * reach / view.unit, 1), view.cells.to_foreign
        )
        yield view.refine(ball, 3, fresh=True)
        reach *= 1.5
        if box == scene.box or reach > max(
            200 * spacing.min() if len(points) < 3 else 40 * spacing.min(), 6 * spread
        ):
            return


def quality(view: View) -> float:
    cells, mask = view.cells, view.mask
    haze = view.blur(mask, 0.25 * view.radius / view.unit + 0.5).ravel()
    near = np.exp(-((cells.to_own / (0.2 * view.radius / view.unit + 1)) ** 2)).astype(np.float32)
    inside, shell, seeds = (
        density(cells.bins, w, cells.histogram) for w in (mask * haze, (1 - mask) * haze, near)
    )
    return 7 * np.abs(inside - shell).sum() + 27 * np.sqrt(seeds * inside).sum()


def closer(scene: Scene, label: int, points: np.ndarray, bounds: Box, radius: float) -> View:
    spacing = scene.volume.spacing
    box = boxes.padded(bounds, MARGIN * radius / spacing + 1.5, scene.box)
    return View(scene, label, points, Window.over(box, spacing, FINE_CELLS[len(box)]), FINE)


def polished(rough: View) -> View:
    view = closer(rough.scene, rough.label, rough.points, rough.bounds, rough.radius)
    return view.refine(rough.window.resample(rough.blur(rough.mask, 0.5), view.window, 0) > 0.45, 3)


def find(scene: Scene, label: int, points: np.ndarray) -> list[View]:
    views = list(candidates(scene, label, points))
    sizes = np.log([view.radius for view in views])
    drift = np.abs(np.diff(sizes, prepend=sizes[0] - 0.3, append=sizes[-1] + 0.3)).clip(0, 0.5)
    scores = [quality(view) for view in views] - 14 * (drift[1:] + drift[:-1]) + 1.3 * sizes
    return [polished(views[scores.argmax()])]
