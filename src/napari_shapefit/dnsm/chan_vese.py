"""The paper's energy: the squared distance of each voxel from its region's mean."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.field import dilated, floats
from ..core.window import Window
from ..evidence import settings
from ..evidence.gathering import Evidence
from ..evidence.reading import read
from ..evidence.scene import Scene

# A wider window's region has become another, such as the body against the air round it, once it
# takes this share of what the last window had as background.
SWALLOWED = 0.03
LEAST_BACKGROUND = 0.03  # of a window, for it to show an object


def chan_vese(channels: np.ndarray, cover: np.ndarray) -> tuple[np.ndarray, float]:
    """Evidence and constant with which the energy is `constant - sum(evidence * cover)`.

    `channels` is (channels, *cover's shape). The two means are the best ones for `cover`.
    """
    costs = []
    for share in (cover, 1 - cover):
        mean = np.tensordot(channels, share, cover.ndim) / max(share.sum(), 1e-6)
        costs.append(((channels.T - mean).T ** 2).sum(0))
    inside, outside = costs
    return outside - inside, float(outside.sum())


def two_mean_batches(scene: Scene, labels: Sequence[int]) -> Iterator[list[Evidence]]:
    """For each label, a window and the evidence of two means on it. No network takes part."""
    for label in labels:
        yield [_two_means(scene, label)]


def _two_means(scene: Scene, label: int) -> Evidence:
    """The window is the user's box, or else the first that holds the seeds' region well.

    If that region turns into another before then, it is the last window that showed it.
    """
    volume, points = scene.volume, scene.seeds.points[scene.seeds.labels == label]
    if not len(points):
        points = (boxes.low(scene.box) + boxes.high(scene.box))[None] // 2
    reach = settings.FIRST_REACH[volume.ndim] * volume.spacing.min()
    last, background = None, np.zeros(0, bool)
    while True:
        box = boxes.padded(boxes.around(points), np.maximum(reach / volume.spacing, 2), scene.box)
        box = scene.box if scene.boxed else box
        window = Window.over(box, volume.spacing, settings.FINE_BLOCKS[volume.ndim])
        channels, marks = read(volume, window)[0], window.marked(points)
        region = dilated(marks, 3)
        smooth = ndi.uniform_filter(channels, (1, *[3] * volume.ndim))
        for _ in range(5):
            values = chan_vese(smooth, floats(region))[0]
            region = (values > 0) | marks
        pieces = ndi.label(region)[0]
        region = np.isin(pieces, pieces[marks])
        if last and window.resample(floats(region), last.window, 0)[background].mean() > SWALLOWED:
            return last
        reach *= settings.GROWTH
        held = boxes.padded(window.voxels(boxes.bounds(region)), 2 * window.step, scene.box)
        # In a window of mere noise the region is small too, but the two means hardly differ.
        apart = values[region].mean() > np.square(channels - smooth).sum(0).mean()
        enough = apart and boxes.intersection(held, box) == held
        values = chan_vese(channels, floats(region))[0]
        evidence = Evidence(label, window, floats(values), np.argwhere(marks))
        if enough or box == scene.box or np.prod(boxes.shape(box)) > settings.MOST_VOXELS:
            return evidence
        background = ~dilated(region, 3)
        last = evidence if apart and background.mean() > LEAST_BACKGROUND else None
