"""Pieces, holes and tunnels of voxel masks, and edits that keep them.

Voxels of a mask touch by faces, edges and corners; those of its background only by faces.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from . import boxes
from .kernel import kernel
from .pieces import piece_count


class Topology(NamedTuple):
    pieces: int
    holes: int  # enclosed background: cavities in 3D
    tunnels: int  # 0 in 2D

    def __str__(self) -> str:
        counts = zip(self, ("piece", "hole", "tunnel"), strict=True)
        return ", ".join(f"{n} {name}{'' if n == 1 else 's'}" for n, name in counts)


SOLID = Topology(1, 0, 0)
SLIVER = 0.02  # the share of a label that may go to keep its topology beside a barrier


def topology(mask: np.ndarray) -> Topology:
    """The topology of the non-zero voxels of a 2D or 3D array."""
    mask = np.pad(mask[boxes.bounds(mask)] != 0, 1)
    pieces, holes = piece_count(mask, diagonal=True), piece_count(~mask) - 1
    tunnels = pieces + holes - _euler_number(mask, mask.ndim) if mask.ndim == 3 else 0
    return Topology(pieces, holes, tunnels)


def _euler_number(mask: np.ndarray, axes: int) -> int:
    """Corners - edges + faces - cubes, of the closed voxels of a padded mask."""
    if not axes:
        return int(np.count_nonzero(mask))
    rolled = np.moveaxis(mask, 0, -1)
    walls = rolled[..., 1:] | rolled[..., :-1]
    return _euler_number(walls, axes - 1) - _euler_number(rolled, axes - 1)


def pieces_and_holes(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each numbered from 1."""
    holes = ndi.label(np.pad(~mask, 1, constant_values=True))[0]  # the outside comes first
    inner = holes[(slice(1, -1),) * mask.ndim]
    return ndi.label(mask, np.ones((3,) * mask.ndim))[0], np.maximum(inner - 1, 0)


def piece_and_hole_sizes(mask: np.ndarray) -> list[np.ndarray]:
    return [np.bincount(parts.ravel())[1:] for parts in pieces_and_holes(mask)]


def without_specks(mask: np.ndarray, least_piece: float, least_hole: float) -> np.ndarray:
    """A mask without the pieces and holes that have fewer voxels. Its largest piece stays."""
    pieces, holes = pieces_and_holes(mask)
    sizes = np.bincount(pieces.ravel())
    kept = (sizes >= min(least_piece, int(sizes[1:].max(initial=0))))[pieces] & mask
    return kept | (np.bincount(holes.ravel()) < least_hole)[holes] & (holes > 0)


def morph(labels: np.ndarray, target: np.ndarray, priority: np.ndarray | None = None) -> np.ndarray:
    """`labels` brought as near to `target` as changes that keep each label's topology allow.

    Voxels of high `priority` change first. Both arrays hold labels up to 255.
    """
    differing = labels != target
    pending = np.flatnonzero(np.pad(_as_3d(differing), 1))
    order = slice(None) if priority is None else np.argsort(-priority[differing], kind="stable")
    result = np.pad(_as_3d(labels).astype(np.uint8, order="C"), 1)
    offsets = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ result.strides
    _flip(result.ravel(), pending[order], target[differing].astype(np.uint8)[order], offsets)
    return result[1:-1, 1:-1, 1:-1].reshape(labels.shape)


def _as_3d(array: np.ndarray) -> np.ndarray:
    return array if array.ndim == 3 else array[None]


# The 3x3x3 neighbourhood of a voxel as 27 bits.
_CUBE = np.indices((3, 3, 3)).reshape(3, -1)
_BITS = 1 << np.arange(27)
_FACES, _EDGES, _CORNERS = (int(_BITS[abs(_CUBE - 1).sum(0) == n].sum()) for n in (1, 2, 3))
_NOT_LAST = tuple(int(_BITS[axis < 2].sum()) for axis in _CUBE)


@kernel
def _one_piece(bits: int, among: int, diagonal: bool) -> bool:
    """Whether exactly one connected piece of `bits` meets `among`."""
    among &= bits
    piece, before = among & -among, 0
    while piece != before:
        before = piece
        for axis, shift in enumerate((9, 3, 1)):
            source = piece if diagonal else before
            piece |= (source & _NOT_LAST[axis]) << shift | (source >> shift) & _NOT_LAST[axis]
        piece &= bits
    return among != 0 and among & ~piece == 0


@kernel
def _flip(labels: np.ndarray, pending: np.ndarray, wanted: np.ndarray, offsets: np.ndarray) -> None:
    """Change simple points (Bertrand and Malandain 1994) until none is left."""
    around = _FACES | _EDGES | _CORNERS
    count, before = len(pending), -1
    while count != before:
        count, before = 0, count
        for i in range(before):
            voxel, simple = pending[i], True
            for label in (wanted[i], labels[voxel]):
                if label and simple:
                    bits = 0
                    for bit in range(27):
                        bits |= (labels[voxel + offsets[bit]] == label) << bit
                    simple = _one_piece(bits & around, around, True) and _one_piece(
                        ~bits & (_FACES | _EDGES), _FACES, False
                    )
            if simple:
                labels[voxel] = wanted[i]
            else:
                pending[count], wanted[count] = voxel, wanted[i]
                count += 1


def margin(scores: np.ndarray, index: int) -> np.ndarray:
    """Half the lead of one of `scores` over the best other: a signed distance, if they are."""
    return (scores[index] - np.delete(scores, index, 0).max(0)) / 2


def winners(scores: np.ndarray) -> np.ndarray:
    """`scores.argmax(0)` as bytes, several times faster."""
    result, best = np.zeros(scores.shape[1:], np.uint8), scores[0]
    for index in range(1, len(scores)):
        result[scores[index] > best] = index
        best = np.maximum(best, scores[index])
    return result


def labelled(
    distances: np.ndarray,
    wanted: Sequence[Topology],
    crossed: Callable[[int], np.ndarray] | None = None,
) -> np.ndarray:
    """Labels 1, 2, ... from the signed distances in voxels of the background and of each label.

    Where taking the largest loses a label's `wanted` topology, as in a wall thinner than a voxel,
    the label is mended if a slightly thicker or thinner form has it. `crossed` helps with that: for
    a label, it marks voxels that its surface passes through.
    """
    plain = winners(distances)
    result = np.zeros_like(plain)
    for index in sorted(range(len(wanted)), key=lambda i: -sum(wanted[i])):
        free = result == 0
        mask = (plain == index + 1) & free
        if topology(mask) != wanted[index]:
            depth = margin(distances, index + 1)
            forms = _candidates(depth, crossed(index + 1) if crossed else mask)
            mask = _mended(mask, (form & free for form in forms), wanted[index], abs(depth))
        result[mask] = index + 1
    return result


def clipped(labels: np.ndarray, free: np.ndarray, wanted: Sequence[Topology]) -> np.ndarray:
    """The labels on the `free` voxels. A sliver may go too, if that restores the topology."""
    result = labels * free
    for label, right in enumerate(wanted, 1):
        mask = result == label
        if mask.any() and topology(mask) != right:
            least = SLIVER * np.count_nonzero(mask)
            forms = (without_specks(form, least, 0) for form in (mask, ndi.binary_opening(mask)))
            lost = mask & ~_mended(mask, forms, right)
            if np.count_nonzero(lost) <= least:
                result[lost] = 0
    return result


def _mended(
    mask: np.ndarray,
    forms: Iterable[np.ndarray],
    wanted: Topology,
    priority: np.ndarray | None = None,
) -> np.ndarray:
    """The first form with the wanted topology, brought near to `mask`; without one, `mask`."""
    for form in forms:
        if topology(form) == wanted:
            return morph(form, mask, priority) > 0
    return mask


def _candidates(depth: np.ndarray, crossed: np.ndarray) -> Iterator[np.ndarray]:
    """Thicker and thinner forms of a shape, the closest first."""
    yield from (depth > level for level in (-0.25, 0.25, -0.5, 0.5))
    for level in (-1, 1, -2, 2, -4):
        yield (depth > 0) | crossed
        yield depth > level
        crossed = ndi.binary_dilation(crossed)
