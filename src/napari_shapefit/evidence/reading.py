"""An image's values on a window."""

from typing import Any

import numpy as np
from scipy import ndimage as ndi

from ..core.kernel import kernel
from ..core.volume import Volume
from ..core.window import Window
from .likelihood import extremes, usual_range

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
    flat = np.ascontiguousarray(channels, float).reshape(len(channels), -1)
    return _scaled(flat).reshape(channels.shape), closed


@kernel
def _scaled(channels: np.ndarray) -> np.ndarray:
    result = np.empty(channels.shape, np.float32)
    for c in range(len(channels)):
        (low, high), (least, most) = usual_range(channels[c]), extremes(channels[c])
        if 0 < _SPIKE * (high - low) < most - least:  # smoothing would spread a hot pixel
            least, most = max(least, low - (high - low)), min(most, high + (high - low))
        length = max(most - least, 1e-300)
        for i in range(channels.shape[1]):
            result[c, i] = (min(max(channels[c, i], least), most) - least) / length
    return result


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
