"""Agreement between a result and a reference mask."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch
from ..core.topology import Topology, topology
from ..core.volume import checked_spacing
from .measurements import Row
from .meshing import Object, objects_in


def evaluate(
    labels: Fit | ArrayLike,
    reference: Fit | ArrayLike,
    *,
    spacing: Sequence[float] | float | None = None,
) -> list[Row]:
    """Compare a result with a reference by Dice, surface distances and topology.

    Distances run from each border voxel of one mask to the nearest of the other, both ways.

    Parameters
    ----------
    labels : Fit or array
        A fit or a mask, in 2D or 3D.
    reference : Fit or array
        The true labels, in the same shape.
    spacing : float or sequence of float, optional
        The physical size of a voxel, which gives distances their unit. By default the fit's, or 1.

    Returns
    -------
    list of dict
        One row for each label that either mask holds. One that the other lacks has Dice 0, and
        NaN for distances.
    """
    size = np.shape(labels)
    if size != np.shape(reference) or len(size) not in (2, 3):
        raise InputError(
            f"the masks must be 2D or 3D and of one shape; got {size} and {np.shape(reference)}"
        )
    spacing = getattr(labels, "spacing", None) if spacing is None else spacing
    sizes = checked_spacing(spacing, len(size))
    found, wanted = ({obj.label: obj for obj in objects_in(m)} for m in (labels, reference))
    rows = []
    for label in sorted(found | wanted):
        pair = found.get(label), wanted.get(label)
        row: Row = {"label": label, "dice": 0.0}
        row |= dict.fromkeys(["mean_distance", "hausdorff_95", "hausdorff"], np.nan)
        if pair[0] and pair[1]:
            row |= _agreement(pair[0], pair[1], sizes)
        own, true = (topology(obj.mask) if obj else Topology(0, 0, 0) for obj in pair)
        row |= {"same_topology": own == true} | own._asdict()
        rows.append(row | {f"reference_{key}": n for key, n in true._asdict().items()})
    return rows


def _agreement(first: Object, second: Object, spacing: np.ndarray) -> Row:
    shared = np.count_nonzero(first.mask & Patch(second.box, second.mask).on(first.box))
    borders = [
        (np.argwhere(s.mask & ~ndi.binary_erosion(s.mask)) + boxes.low(s.box)) * spacing
        for s in (first, second)
    ]
    distances = [KDTree(to).query(points)[0] for points, to in (borders, borders[::-1])]
    return {
        "dice": float(2 * shared / (first.mask.sum() + second.mask.sum())),
        "mean_distance": float(np.concatenate(distances).mean()),
        "hausdorff_95": float(max(np.percentile(way, 95) for way in distances)),
        "hausdorff": float(max(way.max() for way in distances)),
    }
