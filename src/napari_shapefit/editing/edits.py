"""Changes to a label map that need no fit. A map that does not change stays the very same."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.boxes import Box
from .arrays import masks
from .arrays.frames import Frame
from .arrays.tiles import TiledArray
from .state import LabelMap, Snapshot, StructureKey


def painted(
    snapshot: Snapshot, map_id: int, touched: TiledArray, values: Any, pin: bool
) -> dict[int, LabelMap]:
    """All maps, once one has the labels of the array `values` where `touched` is set.

    Locked structures stay as they are. No stroke leaves a structure outside its parent: it stops at
    the parent's border, and what it takes from a parent it takes from those inside too.
    """
    maps = with_parents(
        snapshot.maps, _first_strokes(snapshot, map_id, touched, values) if pin else {}
    )
    state = maps[map_id]
    locked = [label for label, structure in state.structures.items() if structure.locked]
    parents = {label: it.parent for label, it in state.structures.items() if it.parent and pin}
    inner = _descendants(snapshot, map_id) if pin else {}

    def displaced(other: int, labels: Sequence[int], box: Box) -> np.ndarray:
        return masks.among(maps[other].labels[box], labels) & (state.labels[box] != values[box])

    def permitted(box: Box) -> np.ndarray:
        result, new = touched[box], values[box]
        if locked:
            result &= ~(masks.among(state.labels[box], locked) | masks.among(new, locked))
        for label in parents.keys() & np.unique(new[result]).tolist():
            outer, parent = parents[label]
            result &= (new != label) | (maps[outer].labels[box] == parent)
        for other, labels in inner.items():
            if fixed := [n for n in labels if maps[other].structure(n).locked]:
                result &= ~displaced(other, fixed, box)
        return result

    allowed = (
        touched.with_tiles(touched.tiles, permitted) if locked or parents or inner else touched
    )
    if not allowed.tiles:
        return snapshot.maps
    for other, labels in inner.items():
        lost = allowed.with_tiles(allowed.tiles, partial(displaced, other, labels))
        maps[other] = _without_voxels(maps[other], lost.with_masked(lost, allowed))
    drawn = state.labels.widened(values.dtype).with_masked(allowed, values)
    if not pin:
        return maps | {map_id: replace(state, labels=drawn)}
    fresh = _cleared(allowed, state.pinned)
    unpainted = state.unpainted.widened(drawn.dtype).with_masked(fresh, state.labels)
    pinned = state.pinned.with_masked(allowed, allowed)
    used = {n for box, mask in allowed.patches() for n in np.unique(values[box][mask]).tolist()}
    images = {n: snapshot.in_hand for n in used if n > 0} | state.outlined_on
    state = replace(state, labels=drawn, pinned=pinned, unpainted=unpainted, outlined_on=images)
    return maps | {map_id: state}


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
    described = state.structures.keys() | state.outlined_on.keys()
    known = {n for n in successors if n in described or (map_id, n) in parents}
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
    if gone & state.outlined_on.keys():
        images = {n: it for n, it in state.outlined_on.items() if n not in gone}
        result[map_id] = replace(result[map_id], outlined_on=images)
    return result


def with_parents(
    maps: Mapping[int, LabelMap], parents: Mapping[StructureKey, StructureKey]
) -> dict[int, LabelMap]:
    result = dict(maps)
    for (map_id, label), parent in parents.items():
        state = result[map_id]
        changed = {label: replace(state.structure(label), parent=parent)}
        result[map_id] = replace(state, structures=state.structures | changed)
    return result


def _first_strokes(
    snapshot: Snapshot, map_id: int, touched: TiledArray, values: Any
) -> dict[StructureKey, StructureKey]:
    """In a map of inner structures, a new one takes the parent that most of its stroke lies in."""
    if (outer := snapshot.outer_map(map_id)) is None:
        return {}
    state, counts = snapshot.maps[map_id], Counter[tuple[int, int]]()
    for box, mask in touched.patches():
        pairs = values[box][mask].tolist(), snapshot.maps[outer].labels[box][mask].tolist()
        counts.update(zip(*pairs, strict=True))
    return {
        (map_id, label): (outer, parent)
        for (label, parent), _ in reversed(counts.most_common())
        if label > 0 and parent > 0 and not state.structure(label).parent
        if label not in state.labels.values
    }


def _descendants(snapshot: Snapshot, map_id: int) -> dict[int, list[int]]:
    """The labels, by map, of all that lies inside the structures of one map, at any depth."""
    found: dict[int, list[int]] = {}
    for other, state in snapshot.maps.items():
        for label, structure in state.structures.items():
            parent = structure.parent
            while parent and parent[0] != map_id:
                parent = snapshot.maps[parent[0]].structure(parent[1]).parent
            if parent:
                found.setdefault(other, []).append(label)
    return found


def _without_voxels(state: LabelMap, mask: TiledArray) -> LabelMap:
    labels, pinned, unpainted = (
        _cleared(it, mask) for it in (state.labels, state.pinned, state.unpainted)
    )
    return (
        replace(state, labels=labels, pinned=pinned, unpainted=unpainted) if mask.tiles else state
    )


def _cleared(array: TiledArray, mask: TiledArray) -> TiledArray:
    met = array.tiles.keys() & mask.tiles.keys()
    return array.with_tiles(met, lambda box: array[box] * ~mask[box]) if met else array
