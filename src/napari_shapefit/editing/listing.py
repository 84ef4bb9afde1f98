"""The list of a document's structures, with their sizes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core import boxes
from .arrays.frames import Frame
from .arrays.tiles import Index, TiledArray
from .state import Snapshot, Structure, StructureKey

_AT_ONCE = 100  # tiles that may be counted while the window waits
_thread = ThreadPoolExecutor(1, "shapefit sizes")


@dataclass(frozen=True, eq=False)
class Counts:
    """How many voxels each label has in one frame. To count again costs only what has changed."""

    frame: Frame
    voxels: Counter[int] = field(default_factory=Counter)
    _tiles: dict[Index, tuple[np.ndarray, dict[int, int]]] = field(default_factory=dict)

    def outdated(self, labels: TiledArray) -> list[Index]:
        """The tiles that `of` would have to count."""
        now = labels.stored_in(self._space(labels))
        fresh = [
            it for it in now if it not in self._tiles or self._tiles[it][0] is not labels.tiles[it]
        ]
        return [*fresh, *(self._tiles.keys() - now)]

    def of(self, labels: TiledArray) -> Counts:
        voxels, tiles, space = self.voxels.copy(), dict(self._tiles), self._space(labels)
        for index in self.outdated(labels):
            if index in tiles:
                voxels.subtract(tiles.pop(index)[1])
            if (tile := labels.tiles.get(index)) is not None:
                box = labels.box_of(index)
                tiles[index] = (
                    tile,
                    _counted(tile[boxes.within(boxes.intersection(box, space), box)]),
                )
                voxels.update(tiles[index][1])
        return Counts(self.frame, +voxels, tiles)

    def _space(self, labels: TiledArray) -> boxes.Box:
        return self.frame.embed_box(boxes.whole([labels.shape[axis] for axis in self.frame.axes]))


class Sizes:
    """The counts of one map. Where much has changed, they are made on a thread."""

    def __init__(self) -> None:
        self._counts, self._labels = Counts(Frame()), object()
        self._counting: Future[Counts] | None = None

    def of(self, labels: TiledArray, frame: Frame) -> Counter[int] | None:
        """The voxels of each label; None for now, if the thread is at work."""
        if self._counting:
            if not self._counting.done():
                return None
            self._counts, self._counting = self._counting.result(), None
        if self._counts.frame != frame:
            self._counts, self._labels = Counts(frame), None
        if self._labels is not labels:
            self._labels = labels
            if len(self._counts.outdated(labels)) > _AT_ONCE:
                self._counting = _thread.submit(self._counts.of, labels)
                return None
            self._counts = self._counts.of(labels)
        return self._counts.voxels


def _counted(labels: np.ndarray) -> dict[int, int]:
    """By runs of equal labels, of which there are far fewer than voxels."""
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    values, places = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(places, np.diff(starts, append=len(flat))).astype(int)
    return {n: count for n, count in zip(values.tolist(), counts.tolist(), strict=True) if n > 0}


class Entry(NamedTuple):
    key: StructureKey
    structure: Structure
    voxels: int
    depth: int  # how many structures it lies inside


def size_of(label: int, counts: Counter[int], parts: Mapping[int, list[int]]) -> int:
    """In voxels, with the structure's `parts`."""
    return counts[label] + sum(counts[it] for it in parts.get(label, ()))


def entries(
    snapshot: Snapshot, counts: Mapping[int, Counter[int]], current: StructureKey | None
) -> list[Entry]:
    """Each structure that has voxels, a name or a parent, or is `current`; after its parent."""
    inside: dict[StructureKey | None, list[Entry]] = {}
    parents = {it.parent for state in snapshot.maps.values() for it in state.structures.values()}
    for map_id, state in snapshot.maps.items():
        labels = {n for n, it in state.structures.items() if n > 0 and it.reserved}
        labels |= {key[1] for key in (current, *parents) if key and key[0] == map_id}
        parts = state.parts()
        wholes = {it: (map_id, n) for n, own in parts.items() for it in own if it not in parts}
        labels |= parts.keys()
        for label in sorted(labels | counts[map_id].keys()):
            structure, voxels = state.structure(label), size_of(label, counts[map_id], parts)
            entry = Entry((map_id, label), structure, voxels, 0)
            inside.setdefault(structure.parent or wholes.get(label), []).append(entry)

    def under(parent: StructureKey | None, depth: int) -> Iterator[Entry]:
        for entry in inside.get(parent, ()):
            yield entry._replace(depth=depth) if depth else entry
            if entry.key in inside:
                yield from under(entry.key, depth + 1)

    return list(under(None, 0))
