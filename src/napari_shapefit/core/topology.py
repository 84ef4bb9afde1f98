"""Pieces, holes and tunnels of voxel masks, and edits that keep them.

Voxels of a mask touch by faces, edges and corners; those of its background only by faces.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from . import boxes
from .errors import InputError
from .kernel import kernel


class Topology(NamedTuple):
    pieces: int
    holes: int  # enclosed background: cavities in 3D
    tunnels: int  # 0 in 2D

    def __str__(self) -> str:
        counts = zip(self, ("piece", "hole", "tunnel"), strict=True)
        return ", ".join(f"{n} {name}{'' if n == 1 else 's'}" for n, name in counts)


SOLID = Topology(1, 0, 0)


def topology(mask: np.ndarray) -> Topology:
    """The topology of the non-zero voxels of a 2D or 3D array."""
    mask = np.pad(mask[boxes.bounds(mask)] != 0, 1)
    pieces = ndi.label(mask, np.ones((3,) * mask.ndim))[1]
    holes = ndi.label(~mask)[1] - 1
    tunnels = pieces + holes - _euler_number(mask, mask.ndim) if mask.ndim == 3 else 0
    return Topology(int(pieces), int(holes), int(tunnels))


def _euler_number(mask: np.ndarray, axes: int) -> int:
    """Corners - edges + faces - cubes, of the closed voxels of a padded mask."""
    if not axes:
        return int(np.count_nonzero(mask))
    rolled = np.moveaxis(mask, 0, -1)
    walls = rolled[..., 1:] | rolled[..., :-1]
    return _euler_number(walls, axes - 1) - _euler_number(rolled, axes - 1)


def without_specks(mask: np.ndarray, least_piece: float, least_hole: float) -> np.ndarray:
    """A mask without the pieces and holes that have fewer voxels. Its largest piece stays."""
    pieces = ndi.label(mask, np.ones((3,) * mask.ndim))[0]
    sizes = np.bincount(pieces.ravel())
    mask = (sizes >= min(least_piece, sizes[1:].max(initial=0)))[pieces] & (pieces > 0)
    holes = ndi.label(np.pad(~mask, 1, constant_values=True))[0]  # the outside comes first
    small = (np.bincount(holes.ravel()) < least_hole)[holes] & (holes > 1)
    return mask | small[(slice(1, -1),) * mask.ndim]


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
    free: np.ndarray,
    crossed: Callable[[int], np.ndarray] | None = None,
) -> np.ndarray:
    """Labels 1, 2, ... that have the `wanted` topologies, on the `free` voxels only.

    `distances` holds a signed distance in voxels for the background and for each label. Where
    taking the largest breaks a label, such as a wall thinner than a voxel, the label is mended.
    `crossed` helps with that: for a label, it marks voxels that its surface passes through.
    """
    plain = winners(distances)
    result, free = np.zeros_like(plain), free.copy()
    for index in sorted(range(len(wanted)), key=lambda i: -sum(wanted[i])):
        mask = (plain == index + 1) & free
        if topology(mask) != wanted[index]:
            depth = margin(distances, index + 1)
            candidates = _candidates(depth, crossed(index + 1) if crossed else mask)
            mask = (
                morph(_with_topology(candidates, depth, wanted[index], free), mask, abs(depth)) > 0
            )
        result[mask] = index + 1
        free &= ~mask
    return result


def _candidates(depth: np.ndarray, crossed: np.ndarray) -> Iterator[np.ndarray]:
    """Thicker and thinner forms of a shape, the closest first."""
    yield from (depth > level for level in (-0.25, 0.25, -0.5, 0.5))
    for level in (-1, 1, -2, 2, -4):
        yield (depth > 0) | crossed
        yield depth > level
        crossed = ndi.binary_dilation(crossed)


def _with_topology(
    candidates: Iterable[np.ndarray], depth: np.ndarray, wanted: Topology, free: np.ndarray
) -> np.ndarray:
    """A mask with the wanted topology: the first such candidate, or else the smallest figure."""
    for mask in candidates:
        if topology(mask & free) == wanted:
            return mask & free
    figure = _smallest_figure(wanted, depth.ndim)
    room = ndi.minimum_filter(free, figure.shape, mode="constant")
    if not room.any():
        raise InputError(
            f"there is no room here for a shape with {wanted}: the image is too thin, or the box "
            "or other objects leave too few voxels"
        )
    centre = np.unravel_index(np.where(room, depth, -np.inf).argmax(), depth.shape)
    mask = np.zeros_like(free)
    mask[boxes.moved(boxes.whole(figure.shape), centre - np.array(figure.shape) // 2)] = figure
    return mask


def _smallest_figure(wanted: Topology, ndim: int) -> np.ndarray:
    """A bar with a row of holes and tunnels, and then the other pieces as single voxels."""
    pieces, holes, tunnels = wanted
    length = 2 * (holes + tunnels) + 1
    section = (3 if holes else 1, 3 if holes or tunnels else 1)[3 - ndim :]
    figure = np.zeros((*section, length + 2 * (pieces - 1)), bool)
    middle = tuple(n // 2 for n in section)
    figure[..., :length] = True
    figure[middle][1 : 2 * holes : 2] = False
    figure[..., middle[-1], 2 * holes + 1 : length : 2] = False
    figure[middle][length + 1 :: 2] = True
    return figure
