"""Pictures of one plane of the viewer's layers, coloured as napari colours them."""

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtGui import QImage

_LINE = 1.0  # the least width of an outline, in screen pixels


def of_images(planes: list[tuple[Image, np.ndarray]]) -> list[QImage]:
    """Each to be added to those before it."""
    pictures = []
    for layer, values in planes:
        low, high = layer.contrast_limits
        levels = np.nan_to_num((values.astype(np.float32) - low) * (255 / (high - low))).clip(
            0, 255
        )
        levels = levels.astype(np.uint8)
        if layer.rgb:
            colours = np.dstack([levels[..., :3], np.full(levels.shape[:2], 255, np.uint8)])
        else:
            table = 255 * layer.colormap.map(np.linspace(0, 1, 256) ** layer.gamma)
            colours = table.astype(np.uint8).view(np.uint32)[levels, 0]
        pictures.append(_picture(colours))
    return pictures


def of_labels(layer: Labels, labels: np.ndarray, sides: np.ndarray) -> QImage:
    """`sides` are a voxel's on the screen. An outline is thinner than a voxel that is large."""
    for axis, parts in enumerate(sides // _LINE) if layer.contour else ():
        labels = labels.repeat(int(parts), axis) if parts > 1 else labels
    shown = labels != 0
    if layer.contour:
        padded = np.pad(labels, 1, "edge")
        beside = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        shown &= np.logical_or.reduce([side != labels for side in beside])
    colours = np.zeros(labels.shape, np.uint32)
    if (present := labels[shown]).size:
        starts = np.flatnonzero(np.append(True, present[1:] != present[:-1]))
        runs = layer.colormap.map(present[starts]) * (255, 255, 255, 255 * layer.opacity)
        lengths = np.diff(starts, append=len(present))
        colours[shown] = np.repeat(runs.astype(np.uint8, order="C").view(np.uint32), lengths)
    return _picture(colours)


def _picture(colours: np.ndarray) -> QImage:
    height, width = colours.shape[:2]
    return QImage(colours.tobytes(), width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()
