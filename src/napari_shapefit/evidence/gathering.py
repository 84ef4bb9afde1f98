"""Evidence for each label: what both methods fit their shapes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Patch, merged
from ..core.kernel import thread_map
from ..core.seeds import Seeds
from ..core.volume import Volume
from ..core.window import Window
from . import settings
from .corrections import Corrected, corrected
from .following import anchored, deepest, followed
from .guidance import guided
from .prediction import Prediction
from .scene import Scene
from .search import find
from .window_data import Target

_BATCH = 16


@dataclass(frozen=True, eq=False)
class Evidence:
    """For and against one object, on a window round it. Beyond the window lies background."""

    label: int
    window: Window
    values: np.ndarray  # from -1 outside to 1 inside
    centres: np.ndarray  # (n, ndim) blocks from which to grow
    claim: np.ndarray | float = 0.0  # where two objects overlap, the higher one wins
    free: Patch | None = None  # when correcting `start`, the voxels that may change
    mask: Patch | None = None  # after a correction, the object to the voxel
    confidence: float | None = None  # an estimate of the object's Dice


def gather(
    volume: Volume,
    seeds: Seeds,
    box: Box,
    *,
    barrier: Any = None,
    start: Patch | None = None,
    guess: Patch | None = None,
) -> dict[int, Evidence]:
    """The evidence for each label in one piece, as a template takes it."""
    scene = Scene(volume, seeds, box, barrier, start, guess, free_form=False)
    found = competing([piece for batch in batches(scene, scene.labels) for piece in batch])
    return {
        label: _joined(pieces)
        for label in scene.labels
        if (pieces := [piece for piece in found if piece.label == label])
    }


def batches(scene: Scene, labels: Sequence[int]) -> Iterator[list[Evidence]]:
    """The evidence for `labels`, a few at a time so that the work can be stopped."""
    scene = anchored(scene) if scene.guess else scene
    for first in range(0, len(labels), _BATCH):
        found = thread_map(partial(_for_label, scene), labels[first : first + _BATCH])
        yield [piece for pieces in found for piece in pieces]


def _for_label(scene: Scene, label: int) -> list[Evidence]:
    """The evidence for each separate object of `label`."""
    seeds, earlier = scene.seeds, scene.earlier.get(label)
    if earlier and scene.start:
        result = corrected(scene, label, earlier, np.zeros(len(seeds), bool))
        box = boxes.union([earlier.box, result.mask.box])
        return _of_mask(scene, label, result, Patch(box, earlier.on(box) != result.mask.on(box)))
    if earlier:
        return [of_prediction(prediction) for prediction in followed(scene, label)]
    predictions = find(first_target(scene, label))
    predictions = [guided(prediction) for prediction in predictions]
    if scene.start or not scene.initial.all():
        return of_corrected(scene, label, predictions)
    return [of_prediction(prediction) for prediction in predictions]


def first_target(scene: Scene, label: int) -> Target:
    """What the search for a new object is told: the seeds that are not corrections."""
    seeds = scene.seeds[scene.initial]
    shown = scene if scene.initial.all() else replace(scene, seeds=seeds)
    return Target(shown, label, seeds.points[seeds.labels == label])


def of_corrected(scene: Scene, label: int, predictions: Sequence[Prediction]) -> list[Evidence]:
    """The evidence for new objects, after the seeds that are corrections."""
    before = merged([prediction.voxels for prediction in predictions])
    mask, confidence = corrected(scene, label, before, scene.initial)
    if confidence is None and not scene.start:
        return [of_prediction(prediction) for prediction in predictions]
    result = Corrected(mask, confidence or min(p.confidence for p in predictions))
    return _of_mask(scene, label, result, mask if scene.start else None)


def competing(found: Sequence[Evidence]) -> list[Evidence]:
    """The same evidence, less the blocks to which another object has the better claim.

    A block that is likely to be in one of two objects, but unsure of which, goes to the likelier.
    """
    if len(found) < 2:
        return list(found)
    lows = np.array([boxes.low(piece.window.box) for piece in found])
    highs = np.array([boxes.high(piece.window.box) for piece in found])
    result = []
    for index, piece in enumerate(found):
        values = piece.values
        for near in np.flatnonzero(((lows < highs[index]) & (highs > lows[index])).all(1)).tolist():
            rival = found[near]
            if rival.label == piece.label:
                continue
            held = rival.window.resample(rival.values, piece.window, -1)
            values = values + (piece.values > held) * np.minimum(held + 1, 1 - values).clip(0)
            if ((held > 0) & (values > 0)).any():
                claim = np.broadcast_to(np.float32(rival.claim), rival.window.shape)
                lead = piece.claim - rival.window.resample(claim, piece.window, 0)
                values = np.minimum(values, np.maximum(-held, lead.clip(-1, 1)))
        result.append(replace(piece, values=values))
    return result


def of_prediction(prediction: Prediction) -> Evidence:
    window = prediction.window
    centres = np.argwhere(prediction.data.own.reshape(window.shape))
    if not len(centres):
        centres = deepest(Patch(boxes.whole(window.shape), prediction.mask), window.spacing)[None]
    return Evidence(
        prediction.target.label,
        window,
        prediction.values,
        centres,
        prediction.logits,
        confidence=prediction.confidence * prediction.support**settings.SUPPORT_POWER,
    )


def _of_mask(scene: Scene, label: int, result: Corrected, free: Patch | None) -> list[Evidence]:
    """Evidence that says what a mask says, for each group of its pieces that lie close together."""
    found, (mask, confidence) = [], result
    # A free shape is drawn from the mask itself, so its model needs no more detail than at first.
    blocks = settings.FINE_BLOCKS if scene.free_form else settings.MASK_BLOCKS
    for piece in mask.groups() or [mask]:
        box = boxes.padded(piece.box, 2, scene.box)
        if not all(boxes.shape(box)):
            continue
        window = Window.over(box, scene.volume.spacing, blocks[len(box)])
        values = 2 * window.mean(mask.on(box)) - 1
        pieces = ndi.label(values > 0)[0]
        inner = Patch(boxes.whole(window.shape), pieces).masks().values()
        centres = [deepest(part, window.spacing) for part in inner]
        centres = centres or [np.array(np.unravel_index(values.argmax(), values.shape))]
        seeds = scene.seeds.inside(box)
        if not seeds.strokes:
            values[window.blocks(seeds.points)] = np.where(
                seeds.labels == label, settings.SEED_EVIDENCE, -settings.SEED_EVIDENCE
            )
        found.append(
            Evidence(label, window, values, np.array(centres), 0.0, free, mask, confidence)
        )
    return found


def _joined(pieces: Sequence[Evidence]) -> Evidence:
    if len(pieces) == 1:
        return pieces[0]
    box = boxes.union(piece.window.box for piece in pieces)
    window = Window.over(box, pieces[0].window.voxel, settings.MASK_BLOCKS[len(box)])
    values = np.max([piece.window.resample(piece.values, window, -1) for piece in pieces], 0)
    return Evidence(pieces[0].label, window, values, np.argwhere(values == values.max()))
