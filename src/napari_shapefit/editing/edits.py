"""Changes to a label map that need no fit. Each returns the map itself if nothing changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.boxes import Box
from .arrays import masks
from .arrays.frames import Frame
from .arrays.tiles import TiledArray
from .state import LabelMap


def painted(
    maps: Mapping[int, LabelMap], map_id: int, touched: TiledArray, values: Any, pin: bool
) -> LabelMap:
    """With the labels of the array `values` where `touched` is set.

    Locked structures stay as they are, and no stroke takes a structure out of its parent.
    """
    state = maps[map_id]
    locked = [label for label, structure in state.structures.items() if structure.locked]
    parents = {label: it.parent for label, it in state.structures.items() if it.parent and pin}

    def permitted(box: Box) -> np.ndarray:
        result, new = touched[box], values[box]
        if locked:
            result &= ~(masks.among(state.labels[box], locked) | masks.among(new, locked))
        for label in parents.keys() & np.unique(new[result]).tolist():
            outer, parent = parents[label]
            result &= (new != label) | (maps[outer].labels[box] == parent)
        return result

    allowed = touched.with_tiles(touched.tiles, permitted) if locked or parents else touched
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


def without_objects(state: LabelMap, frame: Frame, numbers: Sequence[int]) -> LabelMap:
    """Without some objects in one frame, their seeds, and the pins that they hold or held."""
    own = [label for number in numbers for label in state.labels_of(frame, number)]
    state.check_unlocked(own)
    held, once_held = (masks.where(array, frame, own) for array in (state.labels, state.unpainted))
    freed, seeds = held.with_masked(once_held, once_held), state.seeds.of(frame, list(numbers))
    keys = {(frame, number) for number in numbers}
    if not (freed.tiles or seeds.any() or keys & state.tasks.keys()):
        return state
    tasks = {at: it for at, it in state.tasks.items() if not keys & {at, (it.source, at[1])}}
    return replace(
        state,
        labels=_cleared(state.labels, held),
        pinned=_cleared(state.pinned, freed),
        unpainted=_cleared(state.unpainted, freed),
        seeds=state.seeds[~seeds],
        outlines={at: outline for at, outline in state.outlines.items() if at not in keys},
        tasks=tasks,
    )


def succeeded(
    maps: Mapping[int, LabelMap], map_id: int, successors: Mapping[int, int | None]
) -> dict[int, LabelMap]:
    """Forget those structures of a map that no frame has any more.

    What lay inside each of them goes to its successor, or becomes free.
    """
    result, state = dict(maps), maps[map_id]
    parents = {it.parent for other in maps.values() for it in other.structures.values()}
    known = {n for n in successors if n in state.structures or (map_id, n) in parents}
    tiles, asked = state.labels.tiles.values(), list(known)
    left = (np.unique(it[masks.among(it, asked)]).tolist() for it in tiles if asked)
    if not (gone := known.difference(*left)):
        return result
    heirs = {(map_id, n): heir and (map_id, heir) for n, heir in successors.items() if n in gone}
    for index, other in maps.items():
        structures = {
            label: replace(it, parent=heirs[it.parent] or None) if it.parent in heirs else it
            for label, it in other.structures.items()
            if (index, label) not in heirs
        }
        if structures != other.structures:
            result[index] = replace(other, structures=structures)
    return result


def _cleared(array: TiledArray, mask: TiledArray) -> TiledArray:
    met = array.tiles.keys() & mask.tiles.keys()
    return array.with_tiles(met, lambda box: array[box] * ~mask[box])
