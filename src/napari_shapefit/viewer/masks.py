"""Finding objects in a labels array, and copying labels that cannot be edited where they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Labels
from numpy.typing import DTypeLike
from scipy import ndimage

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Patch
from ..editing.frames import View
from . import geometry
from .chunked import MAX_DENSE, Chunked, empty_labels, occupied, tiling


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
    """One patch that holds all of `patches`, which do not overlap."""
    if len(patches) == 1:
        return patches[0]
    box = spanning([patch.box for patch in patches])
    labels = np.zeros(boxes.shape(box), patches[0].labels.dtype)
    for patch in patches:
        if patch.labels.size:
            labels[boxes.within(patch.box, box)] += patch.labels
    return Patch(box, labels)


def shifted(patch: Patch, offset: int, dtype: DTypeLike) -> Patch:
    """The patch with `offset` added to every label but the background."""
    if not offset:
        return Patch(patch.box, patch.labels.astype(dtype, copy=False))
    labels = np.where(patch.labels > 0, patch.labels + np.int64(offset), 0)
    return Patch(patch.box, labels.astype(dtype))


def overwritten(patch: Patch, voxels: np.ndarray, labels: np.ndarray) -> Patch:
    """A copy of the patch in which `voxels` have `labels`."""
    added = voxels[labels > 0]
    box = spanning([patch.box, boxes.around(added)]) if len(added) else patch.box
    result, inside = patch.on(box), boxes.contains(box, voxels)
    result[tuple((voxels[inside] - boxes.low(box)).T)] = labels[inside]
    return Patch(box, result)


def share(patch: Patch, box: Box) -> float:
    """How much of what a patch holds lies in `box`."""
    inside = patch.on(boxes.intersection(box, patch.box))
    return float(np.count_nonzero(inside) / np.count_nonzero(patch.labels))


def agree(first: Patch, second: Patch, ignored: np.ndarray) -> bool:
    """Whether two patches are equal, but for the voxels `ignored`."""
    box = spanning([first.box, second.box])
    differences = Patch(box, first.on(box) != second.on(box))
    return not overwritten(differences, ignored, np.zeros(len(ignored), bool)).labels.any()


def _pieces(view: View) -> list[Patch]:
    pieces = [Patch(box, view[box]) for box in occupied(view.array, view.frame)]
    return pieces or [Patch.empty(len(view.shape), view.dtype)]


def extract(view: View, labels: Sequence[int]) -> Patch:
    """A copy of the voxels of a frame that have one of `labels`."""
    return joined([only(piece, labels) for piece in _pieces(view)])


def split(patch: Patch, objects: dict[int, tuple[int, ...]]) -> dict[int, Patch]:
    """`only` for each of `objects`, in a time that does not grow with their number."""
    if len(objects) == 1:
        return {number: only(patch, labels) for number, labels in objects.items()}
    found, result = (
        patch.extents(),
        dict.fromkeys(objects, Patch.empty(len(patch.box), patch.labels.dtype)),
    )
    for number, labels in objects.items():
        if own := [found[label] for label in labels if label in found]:
            box = own[0] if len(own) == 1 else boxes.union(own)
            part = patch.labels[boxes.within(box, patch.box)]
            result[number] = Patch(box, part * among(part, labels))
    return result


def extents(view: View) -> dict[int, Box]:
    """The box round each label in a frame."""
    found: dict[int, list[Box]] = {}
    for piece in _pieces(view):
        box = piece.bounds
        crop = piece.labels[boxes.within(box, piece.box)].clip(0)  # napari allows negative labels
        for label, part in Patch(box, crop).extents().items():
            found.setdefault(label, []).append(part)
    return {label: boxes.union(found[label]) for label in sorted(found)}


def editable(layer: Labels) -> bool:
    """Whether fits can be written into the layer's own array."""
    data = layer.data
    return layer.editable and (
        isinstance(data, Chunked) or (isinstance(data, np.ndarray) and data.flags.writeable)
    )


def resampled(source: Labels, target: Labels) -> Any:
    """The labels of `source` on the grid of `target`, each voxel from the nearest."""
    if source.ndim != target.ndim:
        raise InputError(
            f"'{source.name}' has {source.ndim} axes, but this image's labels need {target.ndim}"
        )
    data, shape = geometry.data_of(source), geometry.shape_of(target)
    result = empty_labels(shape, np.promote_types(data.dtype, np.uint8))
    to_source, aligned = geometry.between(target, source), geometry.same_grid(source, target)
    for box in tiling(shape) if isinstance(result, Chunked) else [boxes.whole(shape)]:
        if aligned:
            result[box] = np.asarray(data[box])
            continue
        corners = np.stack(np.meshgrid(*((s.start, s.stop) for s in box)), -1)
        reach = boxes.around(geometry.apply(to_source, corners.reshape(-1, len(box))))
        read = boxes.padded(reach, 1, boxes.whole(data.shape))
        if all(boxes.shape(read)):
            result[box] = ndimage.affine_transform(
                np.asarray(data[read]),
                to_source[:-1, :-1],
                geometry.apply(to_source, boxes.low(box)) - boxes.low(read),
                boxes.shape(box),
                order=0,
                mode="grid-constant",
            )
    return result
