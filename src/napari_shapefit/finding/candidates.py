"""The network's outline at each centre, as if a user had clicked there."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial

import numpy as np

from ..core import boxes
from ..core.boxes import Box
from ..core.kernel import thread_map
from ..core.seeds import Seeds
from ..evidence import settings
from ..evidence.descriptors import Looks
from ..evidence.guidance import Candidate, at_size, enclosing, is_part, log_odds
from ..evidence.profile import Profile
from ..evidence.scene import Scene
from ..evidence.window_data import Target
from .centres import Centres, centres_in

_BATCH = {2: 24, 3: 8}  # centres between two steps
_SURE = 2.0  # on the scale of the network's score
_PATIENCE = 10  # small outlines round which nothing is found, until no more are tried in a tile
_TRIES = 3  # centres within one doubtful outline
_MERGED = 1.6  # an outline whose radius is so much above the examples' may hold several objects


def candidates_in(
    looks: Looks, profile: Profile, tile: Box, taken: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[list[Candidate], float]]:
    """A few outlines at a time, with the share of the tile's centres that is done.

    `taken` tells which of some voxels lie in objects that are known already.
    """
    centres, patience = centres_in(looks, profile, tile), _PATIENCE
    tries = np.where(taken(centres.points), 0, _TRIES)
    while len(rows := np.flatnonzero(tries > 0)[: _BATCH[profile.ndim]]):
        outlined = partial(_candidates, looks, profile, centres, patience > 0)
        results, tries[rows] = thread_map(outlined, rows.tolist()), 0
        patience += sum(gain for _, gain in results)
        found = [candidate for candidates, _ in results for candidate in candidates]
        for mask, descriptor, (score, _) in found:
            if descriptor.radius < _MERGED * profile.typical.radius:
                tries[mask.at(centres.points)] -= _TRIES if score > _SURE else 1
        yield found, float(np.mean(tries <= 0))


def _candidates(
    looks: Looks, profile: Profile, centres: Centres, enclose: bool, row: int
) -> tuple[list[Candidate], int]:
    """The outline at a centre and perhaps one round it, and whether seeking that was worthwhile."""
    # A copy has a lazy image's last box to itself, so one wide read does not cost others the tile.
    volume, point = copy(looks.volume), centres.points[row : row + 1]
    seeds = Seeds(point, np.ones(1, int), np.zeros(1, int))
    target = Target(Scene(volume, seeds, boxes.whole(volume.shape)), 1, point)
    prediction = at_size(target, profile, centres.sizes[row])
    if not prediction or not (inner := Candidate.of(looks, prediction)):
        return [], 0
    if not (enclose and is_part(prediction, profile)):
        return [inner], 0
    prediction = enclosing(prediction, profile)
    if prediction and (outer := Candidate.of(looks, prediction)):
        part, whole = log_odds(profile, [inner, outer])
        if whole > max(part + settings.CLEARLY_LIKER, settings.LEAST_LIKENESS):
            return [outer], _PATIENCE // 2
    return [inner], -1
