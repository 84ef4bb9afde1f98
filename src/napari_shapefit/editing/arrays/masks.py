"""Finding objects in a frame of labels, and taking patches of labels apart."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage as ndi

from ...core import boxes
from ...core.boxes import Box
from ...core.errors import InputError
from ...core.fit import Patch
from .frames import Frame
from .tiles import MAX_DENSE, TiledArray


def among(values: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """`np.isin`, many times faster for the usual one or few labels."""
    if len(labels) > 8:
        return np.isin(values, labels)
    found = values == labels[0]
    for label in labels[1:]:
        found |= values == label
    return found


def only(patch: Patch, labels: Sequence[int]) -> Patch:
    """The part of `patch` that has one of `labels`, in its tightest box."""
    mask = among(patch.labels, labels)
    box = boxes.bounds(mask)
    return Patch(boxes.moved(box, boxes.low(patch.box)), patch.labels[box] * mask[box])


def spanning(parts: Sequence[Box]) -> Box:
    """The box round `parts`, unless it is too large to hold in memory."""
    box = boxes.union(parts)
    if np.prod(boxes.shape(box), dtype=float) > MAX_DENSE:
        raise InputError(f"the object spans {boxes.shape(box)} voxels; the limit is {MAX_DENSE:,}")
    return box


def joined(patches: Sequence[Patch]) -> Patch:
    """One patch that holds all of `patches`. Where they overlap, the later one counts."""
    if len(patches) == 1:
        return patches[0]
    box = spanning([patch.box for patch in patches])
    labels = np.zeros(boxes.shape(box), np.result_type(*{it.labels.dtype for it in patches}))
    for patch in patches:
        if patch.labels.size:
            np.copyto(labels[boxes.within(patch.box, box)], patch.labels, where=patch.labels != 0)
    return Patch(box, labels)


def shifted(patch: Patch, offset: int, dtype: DTypeLike) -> Patch:
    """The patch with `offset` added to every label but the background."""
    if not offset:
        return Patch(patch.box, patch.labels.astype(dtype, copy=False))
    labels = patch.labels.astype(np.promote_types(patch.labels.dtype, dtype))
    steps = (labels > 0) * labels.dtype.type(abs(offset))
    return Patch(patch.box, (labels + steps if offset > 0 else labels - steps).astype(dtype))


def share(patch: Patch, box: Box) -> float:
    """How much of what a patch holds lies in `box`."""
    inside = patch.on(boxes.intersection(box, patch.box))
    return float(np.count_nonzero(inside) / np.count_nonzero(patch.labels))


def split(patch: Patch, objects: Mapping[int, tuple[int, ...]]) -> dict[int, Patch]:
    """`only` for each of `objects`, in a time that does not grow with their number."""
    if len(objects) == 1:
        return {number: only(patch, labels) for number, labels in objects.items()}
    found = patch.extents()
    result = dict.fromkeys(objects, Patch.empty(len(patch.box), patch.labels.dtype))
    for number, labels in objects.items():
        if own := [found[label] for label in labels if label in found]:
            box = own[0] if len(own) == 1 else boxes.union(own)
            part = patch.labels[boxes.within(box, patch.box)]
            result[number] = Patch(box, part * among(part, labels))
    return result


def pieces(array: TiledArray, frame: Frame) -> Iterator[Patch]:
    """Disjoint spatial patches outside which a frame is background."""
    space = boxes.whole([array.shape[axis] for axis in frame.axes])
    for index in sorted(array.stored_in(frame.embed_box(space))):
        box = array.box_of(index)
        pairs = zip(frame, box, strict=True)
        key = tuple(slice(None) if at is None else at - side.start for at, side in pairs)
        yield Patch(tuple(box[axis] for axis in frame.axes), array.tiles[index][key])


def extract(array: TiledArray, frame: Frame, labels: Sequence[int]) -> Patch:
    """The voxels of a frame that have one of `labels`."""
    found = [only(it, labels) for it in pieces(array, frame) if among(it.labels, labels).any()]
    return joined(found or [Patch.empty(len(frame.axes), array.dtype)])


def middle(array: TiledArray, frame: Frame, label: int) -> np.ndarray | None:
    """A voxel of a label near its middle, in the whole array's coordinates; None if it has none."""
    counted = ((it, np.count_nonzero(it.labels == label)) for it in pieces(array, frame))
    if not (found := [pair for pair in counted if pair[1]]):
        return None
    corners, counts = np.array([boxes.low(it.box) for it, _ in found]), [n for _, n in found]
    away = np.linalg.norm(corners - np.average(corners, 0, counts), axis=1)
    box, labels = found[away.argmin()][0]
    voxels = np.argwhere(labels == label)
    return frame.embed(voxels[((voxels - voxels.mean(0)) ** 2).sum(1).argmin()] + boxes.low(box))


def where(array: TiledArray, frame: Frame, labels: Sequence[int]) -> TiledArray:
    """A mask of the voxels in one frame that have one of `labels`."""
    space = frame.embed_box(boxes.whole([array.shape[axis] for axis in frame.axes]))

    def found(box: Box) -> np.ndarray:
        mask, part = np.zeros(boxes.shape(box), bool), boxes.intersection(box, space)
        mask[boxes.within(part, box)] = among(array[part], labels)
        return mask

    met = [index for index in array.stored_in(space) if among(array.tiles[index], labels).any()]
    return TiledArray.zeros(array.shape, bool).with_tiles(met, found)


def extents(array: TiledArray, frame: Frame, chosen: Sequence[int] | None = None) -> dict[int, Box]:
    """The box round each positive label in a frame, or round each of those `chosen`."""
    found: dict[int, list[Box]] = {}
    for box, labels in pieces(array, frame):
        wanted = labels.clip(0) if chosen is None else labels * among(labels, chosen)
        for label, part in Patch(box, wanted).extents().items():
            found.setdefault(label, []).append(part)
    return {label: boxes.union(found[label]) for label in sorted(found)}


def frames_in_use(array: TiledArray, axes: tuple[int, ...]) -> list[Frame]:
    """The frames with the spatial `axes` that may hold something, in order."""
    found = {
        frame
        for box in map(array.box_of, array.tiles)
        for frame in product(
            *([None] if axis in axes else range(s.start, s.stop) for axis, s in enumerate(box))
        )
    }
    return [Frame(frame) for frame in sorted(found)]


def regridded(labels: Any, shape: tuple[int, ...], to_labels: np.ndarray | None) -> TiledArray:
    """Labels, which may be lazy, on another grid: each voxel from the nearest under a matrix."""

    def read(box: Box) -> np.ndarray:
        if to_labels is None:
            return labels[box]
        linear, shift = to_labels[:-1, :-1], to_labels[:-1, -1]
        corners = np.array(list(product(*((side.start, side.stop) for side in box))))
        part = boxes.padded(boxes.around(corners @ linear.T + shift), 1, boxes.whole(labels.shape))
        if not all(boxes.shape(part)):
            return np.zeros(boxes.shape(box), labels.dtype)
        offset, values = linear @ boxes.low(box) + shift - boxes.low(part), np.asarray(labels[part])
        return ndi.affine_transform(
            values, linear, offset, boxes.shape(box), order=0, mode="grid-constant"
        )

    return TiledArray.zeros(shape, np.promote_types(labels.dtype, np.uint8)).with_contents(read)
