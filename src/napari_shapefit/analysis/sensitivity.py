"""How much a result depends on where exactly the seeds are: Ramesh et al.'s sensitivity trials."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..core import boxes
from ..core.directions import ball_radius
from ..core.fit import Fit, Patch
from ..core.seeds import Seeds

_JITTER = 0.3  # the seeds' standard deviation along each axis, as a share of the object's radius
_DRAWS = 8  # tries to move a seed without leaving its object


def uncertainty(
    refit: Callable[[np.ndarray, np.ndarray], Fit],
    fit: Fit,
    seeds: ArrayLike,
    labels: ArrayLike | None = None,
    trials: int = 8,
) -> Iterator[Patch]:
    """Find the voxels whose label depends on where exactly the seeds are.

    Each trial moves the seeds at random, each within the object or background in which `fit` has
    it, and fits again. The same input gives the same result.

    Parameters
    ----------
    refit : callable
        Called as `refit(seeds, labels)` for each trial; it returns a `Fit`.
    fit : Fit
        The result of the seeds as they are.
    seeds : (n, ndim) array
        Voxel coordinates in array order.
    labels : (n,) array, optional
        The label of each seed. 0 is background; the default is 1.
    trials : int, optional
        More give finer shares, and take a fit each.

    Yields
    ------
    Patch
        After each trial, `labels` holds the share of the trials so far that gave each voxel of
        `box` another label than `fit`.
    """
    given = Seeds.checked(seeds, labels, fit.shape, boxes.whole(fit.shape))
    spacing, patch = np.array(fit.spacing), fit.patch
    size = np.count_nonzero(patch.labels) * spacing.prod() / max(len(given.objects), 1)
    sigma = _JITTER * ball_radius(size, len(spacing)) / spacing
    rng = np.random.default_rng(0)
    changes = Patch(patch.box, np.zeros(patch.labels.shape, np.float32))
    for trial in range(1, trials + 1):
        points = given.points
        for _ in range(_DRAWS):
            moved = np.rint(rng.normal(given.points, sigma)).astype(int)
            usable = boxes.contains(boxes.whole(fit.shape), moved)
            usable &= patch.at(moved) == given.labels
            points = np.where(usable[:, None], moved, points)
        other = refit(points, given.labels).patch
        box = boxes.union([changes.box, other.box])
        changes = Patch(box, changes.on(box) + (other.on(box) != patch.on(box)))
        yield Patch(box, changes.labels / np.float32(trial))


def doubtful_places(shares: Patch) -> Iterator[np.ndarray]:
    """Voxels to look at in a result of `uncertainty`: the least certain first, and well apart."""
    left = shares.labels.copy()
    while left.any():
        score = ndi.uniform_filter(left, 5) * (left > 0)  # patches before specks
        voxel = np.array(np.unravel_index(score.argmax(), score.shape))
        reach = np.maximum(np.divide(score.shape, 8), 3)
        left[boxes.padded(boxes.around(voxel[None]), reach, boxes.whole(score.shape))] = 0
        yield voxel + boxes.low(shares.box)
