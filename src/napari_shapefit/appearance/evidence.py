"""Evidence for each label: what both methods fit their shapes to."""

from dataclasses import dataclass, replace

import numpy as np

from .. import boxes
from ..boxes import Box
from ..fit import Patch
from ..seeds import Seeds
from ..volume import Volume
from .scene import Scene
from .search import closer, find
from .view import View
from .window import Window


@dataclass(frozen=True, eq=False)
class Evidence:
    """For and against one object, on a window round it. Beyond the window lies background."""

    label: int
    window: Window
    values: np.ndarray  # from -1 outside to 1 inside
    centres: np.ndarray  # (n, ndim) cells from which to start
    free: np.ndarray | None = None  # when correcting, the cells that may change

    @property
    def origin(self) -> np.ndarray:
        return self.window.origin

    @property
    def step(self) -> np.ndarray:
        return self.window.step


def gather(
    volume: Volume,
    seeds: Seeds,
    box: Box,
    *,
    barrier: np.ndarray | None = None,
    start: Patch | None = None,
    guess: Patch | None = None,
) -> dict[int, Evidence]:
    """The evidence for each label, in one piece."""
    scene = Scene(volume, seeds, box, barrier, start, guess)
    found = [piece for label in scene.labels for piece in for_label(scene, label)]
    return {piece.label: piece for piece in competing(found)}


def for_label(scene: Scene, label: int) -> list[Evidence]:
    """The evidence for each separate object of `label`."""
    points = scene.seeds.points[scene.seeds.labels == label]
    earlier = scene.start or scene.guess
    if earlier is None or not (earlier.labels == label).any():
        return [_of(view) for view in find(scene, label, points)]
    mask = earlier.labels == label
    bounds = boxes.moved(boxes.bounds(mask), boxes.low(earlier.box))
    spacing = scene.volume.spacing
    radius = (mask.sum() * spacing.prod() / 3.5) ** (1 / mask.ndim)
    bounds = boxes.union([bounds, boxes.around(points)]) if len(points) else bounds
    window = closer(scene, label, points, bounds, radius).window
    was = window.mean(earlier.on(window.box) == label)
    deep = np.unravel_index(
        closer(scene, label, points, bounds, radius).blur(was, 3).argmax(), was.shape
    )
    points = np.vstack([points, (boxes.low(window.box) + deep * window.step)])
    view = closer(scene, label, points, bounds, radius)
    if scene.guess:
        return [_of(view.refine(was > 0.5, 3))]
    near = np.zeros(window.shape, bool)
    wrong = scene.seeds[(earlier.at(scene.seeds.points) == label) != (scene.seeds.labels == label)]
    near[window.cells(wrong.inside(window.box).points)] = True
    near = view.blur(near, 3) > 1e-3
    new = _of(view.refine(was > 0.5, 3, prior=np.where(near, 0, 20 * was - 10)))
    return [replace(new, values=np.where(near, new.values, 2 * was - 1), free=near)]


def _of(view: View) -> Evidence:
    centres = np.argwhere(view.cells.own.reshape(view.window.shape))
    return Evidence(view.label, view.window, 2 * view.blur(view.mask, 0.48) - 1, centres)


def competing(found: list[Evidence]) -> list[Evidence]:
    return found
