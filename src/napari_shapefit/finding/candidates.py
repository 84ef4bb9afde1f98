"""The network's outline at each centre, as if a user had clicked there."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.boxes import Box
from ..core.kernel import thread_map
from ..evidence.descriptors import Looks
from ..evidence.filters import signed_distances
from ..evidence.guidance import Candidate, at_size, click_at, is_part, whole_of
from ..evidence.prediction import Prediction
from ..evidence.profile import Profile
from .centres import Centres, centres_in

_BATCH = {2: 24, 3: 8}  # centres between two steps
_SURE = 1.0  # on the scale of the network's score
_TRIES = 2  # centres within one doubtful outline
_MERGED = 1.6  # an outline whose radius is so much above the examples' may hold several objects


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
    target = click_at(copy(looks.volume), centres.points[row])
    prediction = at_size(target, profile, centres.sizes[row])
    if prediction and profile.nested and is_part(prediction, profile):
        prediction = whole_of(prediction, profile) or prediction
    return Candidate.of(looks, _widened(prediction, profile.margin)) if prediction else None


def _widened(prediction: Prediction, margin: float) -> Prediction:
    """By a physical length."""
    window, inside = prediction.window, prediction.mask
    if not margin or inside.all():
        return prediction
    depth = signed_distances(inside.view(np.uint8), 2, window.spacing)[1]
    return replace(prediction, logits=(depth + np.float32(margin)) / np.float32(window.side))
