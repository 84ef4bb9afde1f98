"""Images and regions on a window's blocks, as fields in physical space."""

import numpy as np

from ..core.field import Field, floats
from ..core.topology import winners
from ..core.volume import Volume
from ..core.window import Window
from ..evidence import reading
from ..evidence.filters import signed_distances


def on_window(values: np.ndarray, window: Window) -> Field:
    return Field(floats(values), window.origin * window.voxel, window.spacing)


def averaged(values: np.ndarray, window: Window) -> Field:
    """Values (channels, ...) on the voxels of the window's box, as the mean in each block."""
    return on_window(window.mean(values), window)


def read_standardised(volume: Volume, window: Window) -> Field:
    """The image in a window, with each channel at mean 0 and variance 1."""
    image = reading.read(volume, window)[0]
    for channel in image:
        channel -= channel.mean()
        channel /= channel.std() or 1
    return on_window(image, window)


def one_hot(regions: np.ndarray, count: int) -> np.ndarray:
    return np.array([regions == index for index in range(count)])


def scores_of(regions: np.ndarray, count: int, window: Window) -> Field:
    """Scores that lead to given regions from afar: their signed distances, levelling off."""
    shares = averaged(one_hot(regions, count), window)
    distances = signed_distances(winners(shares.values), count, window.spacing)
    distances /= np.float32(window.spacing.min())
    return shares.with_values(0.7 * distances / (abs(distances) + 1))
