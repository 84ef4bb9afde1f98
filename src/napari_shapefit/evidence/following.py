"""Finding objects again in the next frame or slice."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.directions import ball_radius
from ..core.fit import Patch
from ..core.seeds import Seeds
from ..core.window import Window
from . import settings
from .prediction import Prediction, predict
from .scene import Scene
from .search import find, polished
from .window_data import Target


def anchored(scene: Scene) -> Scene:
    """The scene with a seed deep in each piece of its guess that has no seed of its own."""
    spacing, seeds = scene.volume.spacing, scene.seeds
    points, labels = list(seeds.points), list(seeds.labels)
    for label, mask in scene.earlier.items():
        own = seeds[seeds.labels == label]
        for piece in mask.groups():
            box = boxes.intersection(piece.box, scene.box)
            if piece.on(box).any() and not len(own.inside(box)):
                points.append(deepest(Patch(box, piece.on(box)), spacing))
                labels.append(label)
    rows = np.append(seeds.rows, np.full(len(points) - len(seeds), -1))
    all_points = np.reshape(points, (-1, len(spacing))).astype(int)
    return replace(scene, seeds=Seeds(all_points, np.array(labels, int), rows))


def deepest(mask: Patch, spacing: np.ndarray) -> np.ndarray:
    """A voxel far from the surface of a mask that is not empty."""
    step = Window.over(mask.box, spacing, 4000).step
    coarse = mask.labels[*(slice(None, None, n) for n in step)]
    if not coarse.any():
        return np.argwhere(mask.labels)[0] + boxes.low(mask.box)
    depth = ndi.distance_transform_edt(np.pad(coarse, 1), step * spacing)
    middle = np.array(
        np.unravel_index((depth + 1e-2 * ndi.uniform_filter(depth, 5)).argmax(), depth.shape)
    )
    return (middle - 1) * step + boxes.low(mask.box)


def window_round(scene: Scene, guess: Patch) -> Window:
    """Where the object of a mask may be now."""
    spacing = scene.volume.spacing
    radius = ball_radius(np.count_nonzero(guess.labels) * spacing.prod(), len(spacing))
    box = boxes.padded(guess.box, settings.ROOM * radius / spacing + 2, scene.box)
    return Window.over(box, spacing, settings.ROUGH_BLOCKS[len(box)])


def followed(scene: Scene, label: int) -> list[Prediction]:
    """The objects of `label` that are still there or newly seeded. `scene` is `anchored`."""
    own = scene.seeds[scene.seeds.labels == label]
    # Voxels erased inside the guess stay erased, but must not draw the whole outline in.
    erased = (scene.seeds.labels == 0) & scene.earlier[label].at(scene.seeds.points)
    shown, found = replace(scene, seeds=scene.seeds[~erased]) if erased.any() else scene, []
    for piece in scene.earlier[label].groups():
        window = window_round(scene, piece)
        seeds = own.inside(piece.box)
        if not len(seeds):
            continue
        was = window.mean(piece.on(window.box))
        prediction = predict(Target(shown, label, seeds.points), window, 2 * was - 1)
        overlap = 2 * was[prediction.mask].sum() / (was.sum() + prediction.mask.sum())
        there = (
            prediction.contrast > settings.LEAST_CONTRAST
            and prediction.score > settings.LEAST_SCORE
            and overlap > settings.LEAST_OVERLAP
        )
        if there or (seeds.rows >= 0).any():
            found.append(polished(prediction))
    missed = own.points[own.rows >= 0]
    for prediction in found:
        missed = missed[~prediction.voxels.at(missed)]
    return found + (find(Target(shown, label, missed)) if len(missed) else [])
