"""A user's labels as a template's regions, and back. Region i is its i-th structure."""

from collections.abc import Sequence

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import label_dtype

MAX_STRUCTURES = 32


def regions_of(mask: np.ndarray, name: str) -> tuple[np.ndarray, tuple[int, ...], Box]:
    """The regions in the box round a user's mask, the label of each, and that box."""
    mask = np.asarray(mask)
    if mask.ndim not in (2, 3) or mask.dtype.kind not in "biuf":
        raise InputError(f"{name} must be 2D or 3D labels, not {mask.dtype} of shape {mask.shape}")
    box = boxes.bounds(mask)
    crop = mask[box]
    labels = np.unique(crop[crop != 0])
    if not len(labels):
        raise InputError(f"{name} is empty")
    if not ((labels > 0) & (labels % 1 == 0)).all():
        raise InputError(f"the labels of {name} must be whole numbers that are not negative")
    if len(labels) > MAX_STRUCTURES:
        raise InputError(
            f"{name} has {len(labels)} labels, and a template holds at most {MAX_STRUCTURES}: if "
            "they are a crowd of like objects, use `find`, whose result has a `template`"
        )
    found = tuple(int(label) for label in labels)
    return regions_with(crop, found), found, box


def regions_with(mask: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """Region i where the mask holds the i-th of `labels`, and 0 elsewhere."""
    regions = np.zeros(mask.shape, np.uint8)
    for index, label in enumerate(labels, 1):
        regions[mask == label] = index
    return regions


def with_labels(regions: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    return np.array([0, *labels], label_dtype(max(labels)))[regions]
