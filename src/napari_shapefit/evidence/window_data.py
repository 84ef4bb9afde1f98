"""One object's image and seeds on a window, as the kernels take them."""

from typing import NamedTuple

import numpy as np

from ..core import boxes
from ..core.seeds import Seeds
from ..core.window import Window
from .filters import Shape
from .likelihood import features
from .reading import read
from .scene import Scene

_SLACK = 0.15  # round a user's box, as a share of its side, in case it was drawn tight


class Target(NamedTuple):
    """The object of `label` that holds the voxels `points`. A box alone gives no points."""

    scene: Scene
    label: int
    points: np.ndarray
    texture: bool = False  # whether it stands out by its roughness, not by its values
    missed: Seeds | None = None  # in a correction, the seeds that the last answer goes against


class WindowData(NamedTuple):
    """`filters` describes the layout."""

    shape: Shape
    spacing: np.ndarray  # (3,), in units of the window's `side`
    rows: np.ndarray  # (1 or 2, blocks): the image, from 0 to 1
    own: np.ndarray  # the blocks with the object's seeds
    rivals: np.ndarray  # those with the seeds of other objects
    ground: np.ndarray  # those with background seeds
    barred: np.ndarray  # those that are off limits
    rim: np.ndarray  # those that stand for the outside
    missed: np.ndarray  # those with seeds that the last answer goes against


def window_data(target: Target, window: Window) -> WindowData:
    scene = target.scene
    *_, depth, height, width = 1, *window.shape
    spacing = np.array([1, *window.spacing / window.side])[-3:]
    channels, barred = read(scene.volume, window, scene.barrier, texture=target.texture)
    rows = features(channels.reshape(len(channels), -1))
    own, seeds = window.marked(target.points), scene.seeds
    rivals = ground = missed = np.zeros(window.shape, bool)
    if (others := seeds.labels != target.label).any():
        rivals = window.marked(seeds.points[others & (seeds.labels > 0)])
        ground = window.marked(seeds.points[seeds.labels == 0])
        if (own & (rivals | ground)).any():  # along a painted outline, the majority decides
            lead = _counts(window, target.points) - _counts(window, seeds.points[others])
            own, rivals, ground = own & (lead >= 0), rivals & (lead <= 0), ground & (lead <= 0)
    if target.missed:
        missed = window.marked(target.missed.points)
    marks = own, rivals, ground, barred, _rim(scene, window), missed
    return WindowData((depth, height, width), spacing, rows, *(mark.ravel() for mark in marks))


def _counts(window: Window, points: np.ndarray) -> np.ndarray:
    """How many of the voxels `points` each block holds."""
    blocks = window.blocks(points[boxes.contains(window.box, points)])
    flat = np.ravel_multi_index(blocks, window.shape)
    return np.bincount(flat, minlength=int(np.prod(window.shape))).reshape(window.shape)


def _rim(scene: Scene, window: Window) -> np.ndarray:
    """The window's border and what lies well beyond the scene's box.

    The image's border is no part of it, as that may cut through an object.
    """
    rim, image = np.ones(window.shape, bool), scene.volume.shape
    sides = zip(window.box, window.shape, image, strict=True)
    inner = tuple(slice(int(s.start > 0), blocks - (s.stop < n)) for s, blocks, n in sides)
    if scene.boxed:
        slack = _SLACK * np.array(boxes.shape(scene.box))
        allowed = boxes.padded(scene.box, slack, boxes.whole(image))
        inner = boxes.intersection(inner, window.covering(allowed))
    rim[inner] = False
    return rim
