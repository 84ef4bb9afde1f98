"""Changes to a label map that need no fit. Each returns the map itself if nothing changes."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from .arrays import masks
from .arrays.frames import Frame
from .arrays.tiles import TiledArray
from .state import LabelMap, ObjectKey


def painted(state: LabelMap, touched: TiledArray, values: Any, pin: bool) -> LabelMap:
    """With the labels of the array `values` where `touched` is set, but for locked structures."""
    locked = [label for label, structure in state.structures.items() if structure.locked]

    def unlocked(box: Box) -> np.ndarray:
        held = masks.among(state.labels[box], locked) | masks.among(values[box], locked)
        return touched[box] & ~held

    allowed = touched.with_tiles(touched.tiles, unlocked) if locked else touched
    if not allowed.tiles:
        return state
    labels = state.labels.widened(values.dtype).with_masked(allowed, values)
    if not pin:
        return replace(state, labels=labels)
    fresh = _cleared(allowed, state.pinned)
    unpainted = state.unpainted.widened(labels.dtype).with_masked(fresh, state.labels)
    pinned = state.pinned.with_masked(allowed, allowed)
    return replace(state, labels=labels, pinned=pinned, unpainted=unpainted)


def without_pins(state: LabelMap) -> LabelMap:
    if not state.pinned.tiles:
        return state
    blank = LabelMap.of(state.labels)
    return replace(state, pinned=blank.pinned, unpainted=blank.unpainted)


def without_object(state: LabelMap, key: ObjectKey) -> LabelMap:
    """Without an object in one frame, its seeds, and the pins that it holds or held."""
    frame, number = key
    own = state.labels_of(frame, number)
    state.check_unlocked(own)
    held, once_held = (_where(array, frame, own) for array in (state.labels, state.unpainted))
    freed, seeds = held.with_masked(once_held, once_held), state.seeds.of(frame, [number])
    if not (freed.tiles or seeds.any() or key in state.tasks):
        return state
    tasks = {at: it for at, it in state.tasks.items() if key not in (at, (it.source, at[1]))}
    return replace(
        state,
        labels=_cleared(state.labels, held),
        pinned=_cleared(state.pinned, freed),
        unpainted=_cleared(state.unpainted, freed),
        seeds=state.seeds[~seeds],
        outlines={at: outline for at, outline in state.outlines.items() if at != key},
        tasks=tasks,
    )


def _cleared(array: TiledArray, mask: TiledArray) -> TiledArray:
    met = array.tiles.keys() & mask.tiles.keys()
    return array.with_tiles(met, lambda box: array[box] * ~mask[box])


def _where(array: TiledArray, frame: Frame, labels: tuple[int, ...]) -> TiledArray:
    """A mask of the voxels in one frame that have one of `labels`."""
    space = frame.embed_box(boxes.whole([array.shape[axis] for axis in frame.axes]))

    def found(box: Box) -> np.ndarray:
        mask, part = np.zeros(boxes.shape(box), bool), boxes.intersection(box, space)
        mask[boxes.within(part, box)] = masks.among(array[part], labels)
        return mask

    return TiledArray.zeros(array.shape, bool).with_tiles(array.stored_in(space), found)
