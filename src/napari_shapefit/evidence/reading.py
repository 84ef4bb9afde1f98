"""An image's values on a window."""

from typing import Any

import numpy as np
from scipy import ndimage as ndi

from ..core.volume import Volume
from ..core.window import Window
from .likelihood import usual_range

_SPIKE = 200  # times the usual range


def read(
    volume: Volume, window: Window, barrier: Any = None, *, texture: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The channels on `window`, each scaled to 0..1, and the blocks that are off limits.

    Those are the barrier's, and wide areas without data. Narrow gaps take their neighbours'
    values. With `texture`, the one channel is the image's roughness.
    """
    voxels = volume.read(window.box)
    with np.errstate(all="ignore"):
        channels = roughness(voxels, window) if texture else window.mean(voxels)
    closed = np.zeros(window.shape, bool)
    if not np.isfinite(channels).all():
        if not texture:  # a block with a few NaNs still has a mean
            known = np.isfinite(voxels).all(0)
            with np.errstate(all="ignore"):
                channels = window.mean(np.where(known, voxels, 0)) / window.mean(known)
        missing = ~np.isfinite(channels).all(0)
        if missing.all():
            return np.zeros(channels.shape, np.float32), missing
        away, nearest = ndi.distance_transform_edt(missing, return_indices=True)
        channels, closed = np.array([channel[*nearest] for channel in channels]), away > 1.5
    if barrier is not None:
        closed |= window.pooled(window.samples(np.asarray(barrier[window.box])) != 0) > 0.5
    flat = channels.reshape(len(channels), -1)
    for values in flat:
        low, high = usual_range(values)
        if 0 < _SPIKE * (high - low) < np.ptp(values):  # smoothing would spread a hot pixel
            values.clip(low - (high - low), high + (high - low), out=values)
        values -= values.min()
        values /= max(values.max(), np.finfo(flat.dtype).tiny)
    return flat.astype(np.float32, copy=False).reshape(channels.shape), closed


def roughness(voxels: np.ndarray, window: Window) -> np.ndarray:
    """The root of how much neighbouring samples differ, summed over channels and axes."""
    samples = window.samples(voxels)
    samples = samples.astype(np.result_type(samples.dtype, np.float32))
    total = np.zeros_like(samples)
    for axis in range(1, samples.ndim):
        steps = np.abs(np.diff(samples.swapaxes(0, axis), axis=0))
        total.swapaxes(0, axis)[1:] += steps
        total.swapaxes(0, axis)[:-1] += steps
    return window.pooled(np.sqrt(total.sum(0, keepdims=True)))
