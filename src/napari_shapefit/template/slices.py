"""Thick slices, in which people outline all that shows of an object, however faintly."""

import numpy as np

from ..field import Field, blurred, dilated

FULL_ENOUGH = 0.35


def with_partial_voxels(evidence: np.ndarray, image: Field) -> np.ndarray:
    """`evidence` (positive inside), with the cells next to the object that it partly fills."""
    flat = image.step < 2 * image.step.min()  # the axes of a slice
    inside = evidence > 0
    close = dilated(inside, 3)
    shell = dilated(close, np.where(flat, 5, 1)) & ~close
    if not (inside.any() and shell.any()):
        return evidence
    column = (-1,) + (1,) * inside.ndim
    own, usual = (np.median(image.values[:, part], 1).reshape(column) for part in (inside, shell))
    sums = blurred(np.array([*image.values * shell, shell]), np.where(flat, 3.5, 0.5))
    around = (sums[:-1] + 1e-4 * usual) / (sums[-1] + 1e-4)
    span = np.square(own - around).sum(0) + 0.05 * np.square(own - usual).sum() + 1e-12
    filled = np.clip(((image.values - around) * (own - around)).sum(0) / span, 0, 1)
    filled = np.where(inside, np.maximum(filled, 0.5), filled * close)
    filled = np.minimum(blurred(filled[None], flat * 1.0)[0], filled + 0.1)  # sharp edges stay put
    return np.where(
        close, np.maximum(evidence, np.minimum(4 * (filled - FULL_ENOUGH), 1)), evidence
    )
