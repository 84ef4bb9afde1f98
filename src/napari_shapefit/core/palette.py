"""Colours for labels in pictures that napari does not draw."""

import numpy as np

_COLOURS = np.array(
    [(240, 110, 200), (255, 70, 50), (40, 160, 255), (0, 200, 120), (240, 200, 0)], np.uint8
)


def colours(labels: np.ndarray) -> np.ndarray:
    """Red, green and blue for each label, to stand out on grey."""
    return _COLOURS[labels % len(_COLOURS)]
