"""From polytopes and evidence to the labels of voxels."""

from collections.abc import Sequence

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Patch, label_dtype
from ..core.window import Window
from ..evidence import settings
from ..evidence.gathering import Evidence
from ..evidence.scene import Scene
from .polytopes import Polytopes, cover, in_blocks


def draw(scene: Scene, model: Polytopes, found: Sequence[Evidence], shape_only: bool) -> Patch:
    """The labels. Seeds, barriers and the parts of `start` that were right prevail.

    With `shape_only` they are the model's level set. Otherwise the model decides only where the
    evidence is weak, and `found` is in the order of the model's last parts.
    """
    start, marked = scene.start, scene.seeds[scene.seeds.labels > 0]
    changed = {e.label: e for e in found if e.free and e.free.labels.any()}
    if start:
        covered = [start.box, *(e.free.box for e in changed.values() if e.free)]
    else:
        covered = [part.box for part in model.parts]
        covered += [] if shape_only else [_bounds(piece) for piece in found]
    covered += [boxes.around(marked.points)] if len(marked) else []
    box = boxes.intersection(boxes.union(covered or [(slice(0, 0),) * len(scene.box)]), scene.box)
    dtype = label_dtype(max(scene.labels, default=0))
    if start:
        labels = start.on(box).astype(dtype, copy=False)
    elif shape_only:
        labels = model.draw(box).labels.astype(dtype, copy=False)
    else:
        labels = _weighed(model, found, box, dtype)
    for label, piece in changed.items():
        assert piece.free and piece.mask
        zone = boxes.intersection(piece.free.bounds, box)
        drawn = model.implicit(label, zone) > 0 if shape_only else piece.mask.on(zone)
        free, view = piece.free.on(zone), labels[boxes.within(zone, box)]
        # Another object yields only if it holds a seed that is not its own.
        yields = np.isin(view, [0, *scene.losing])
        view[free & drawn & yields] = label
        view[free & ~drawn & (view == label)] = 0
    seeds = scene.seeds.inside(box)
    labels[tuple((seeds.points - boxes.low(box)).T)] = seeds.labels
    if scene.barrier is not None and labels.size:
        labels[np.asarray(scene.barrier[box]) != 0] = 0
    return Patch(box, labels)


def _bounds(piece: Evidence) -> Box:
    """A box of voxels that holds all that the evidence speaks for."""
    window = piece.window
    if piece.mask:  # its thin parts may fill no block
        return window.box
    return window.voxels(boxes.padded(boxes.bounds(piece.values > 0), 1, boxes.whole(window.shape)))


def _weighed(model: Polytopes, found: Sequence[Evidence], box: Box, dtype: np.dtype) -> np.ndarray:
    """Each voxel goes to the object whose evidence plus shape is positive, and the highest."""
    labels = np.zeros(boxes.shape(box), dtype)
    best = np.zeros(labels.shape, np.float32) if len(found) > 1 else None
    for piece, part in zip(found, model.parts[len(model.parts) - len(found) :], strict=True):
        window, own = piece.window, boxes.intersection(boxes.union([part.box, _bounds(piece)]), box)
        if not all(boxes.shape(own)):
            continue
        if piece.mask:
            values = piece.mask.on(own).astype(np.float32)
        else:
            shape = 2 * cover(in_blocks(part.weights, window), boxes.whole(window.shape)) - 1
            blocks = piece.values + np.float32(settings.SHAPE_WEIGHT) * shape
            values = window.resample(blocks, Window(own, 0 * window.step + 1, window.voxel), -1)
        inner = boxes.within(own, box)
        np.copyto(labels[inner], piece.label, where=values > (0 if best is None else best[inner]))
        if best is not None:
            np.maximum(best[inner], values, out=best[inner])
    return labels
