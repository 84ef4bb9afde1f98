"""The network's outline at each centre, as if a user had clicked there."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.fit import Patch
from ..core.kernel import thread_map
from ..core.seeds import Seeds
from ..core.window import Window
from ..evidence.descriptors import Descriptor, Looks, describe
from ..evidence.prediction import Prediction, predict
from ..evidence.profile import Profile
from ..evidence.scene import Scene
from ..evidence.window_data import Target
from .centres import Centres, centres_in

_BATCH = {2: 24, 3: 8}  # centres between two steps
_REACH = 1.9  # of the first window, against that of the object which is expected
_BLOCKS_PER_THICKNESS = 4
_FIRST_BLOCKS = {2: (1500, 4000), 3: (6000, 14_000)}  # at least, and at most
_FINE_BLOCKS = {2: 2500, 3: 12_000}
_HOPELESS, _SURE = -2.0, 2.0  # on the scale of the network's score
_SPILL = 0.05
_TRIES = 3  # centres within one doubtful outline
_MERGED = 1.6  # an outline whose radius is so much above the examples' may hold several objects


class Candidate(NamedTuple):
    mask: Patch
    descriptor: Descriptor
    opinion: tuple[float, float]  # the network's score and confidence


def candidates_in(
    looks: Looks, profile: Profile, tile: Box, taken: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[list[Candidate], float]]:
    """A few outlines at a time, with the share of the tile's centres that is done.

    `taken` tells which of some voxels lie in objects that are known already.
    """
    centres = centres_in(looks, profile, tile)
    tries = np.where(taken(centres.points), 0, _TRIES)
    while len(rows := np.flatnonzero(tries > 0)[: _BATCH[profile.ndim]]):
        outlined = thread_map(partial(_candidate, looks, profile, centres), rows.tolist())
        found, tries[rows] = [candidate for candidate in outlined if candidate], 0
        for mask, descriptor, (score, _) in found:
            if descriptor.radius < _MERGED * profile.typical.radius:
                tries[mask.at(centres.points)] -= _TRIES if score > _SURE else 1
        yield found, float(np.mean(tries <= 0))


def _candidate(looks: Looks, profile: Profile, centres: Centres, row: int) -> Candidate | None:
    # A copy has a lazy image's last box to itself, so one wide read does not cost others the tile.
    volume, point, size = copy(looks.volume), centres.points[row : row + 1], centres.sizes[row]
    image, ndim, typical = boxes.whole(volume.shape), volume.ndim, profile.typical
    target = Target(Scene(volume, Seeds(point, np.ones(1, int), np.zeros(1, int)), image), 1, point)
    reach = _REACH * size * typical.reach / volume.spacing + 2
    box = boxes.padded(boxes.around(point), reach, image)
    side = size * typical.thickness / _BLOCKS_PER_THICKNESS
    blocks = np.prod(boxes.shape(box) * volume.spacing / side).clip(*_FIRST_BLOCKS[ndim])
    prediction = predict(target, Window.over(box, volume.spacing, blocks), mirrored=False)
    if prediction.score < _HOPELESS and prediction.spill < _SPILL:
        return None
    prediction = _polished(prediction)
    if prediction.spill > _SPILL and prediction.score > _HOPELESS:
        prediction = _polished(prediction)
    mask = prediction.voxels.trimmed()
    if prediction.score < _HOPELESS or not mask.labels.size:
        return None
    descriptor = describe(replace(looks, volume=volume), mask)
    return Candidate(mask, descriptor, (prediction.score, prediction.confidence))


def _polished(prediction: Prediction) -> Prediction:
    margin = 1.5 if prediction.spill > _SPILL else 0.5
    window = prediction.window_round(margin, _FINE_BLOCKS[prediction.mask.ndim])
    return predict(prediction.target, window, prediction.on(window), mirrored=False)
