"""How well weights do in simulated use, on images that training never sees."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_shapefit.core.fit import Patch
from napari_shapefit.evidence.corrections import corrected
from napari_shapefit.nn import unet

from . import prompts
from .masks import dice
from .objects import WALL
from .pool import Case
from .rounds import first_outline, with_seeds
from .scenes import Labelled, generated

OBJECTS = {2: 150, 3: 60}  # from the pool, and half as many generated ones
CORRECTIONS = 2
_SEED = 2**31  # no training run draws from it


def scenes(ndim: int, cases: Sequence[Case], count: int) -> list[Labelled]:
    """Each has one target. The kinds have equal shares."""
    rng, kinds = np.random.default_rng(_SEED), defaultdict(list)
    for case in cases:
        if len(case.spacing) == ndim and case.extents:
            kinds[case.kind].append(case)
    found = [generated(rng, ndim) for _ in range(-(-count // 2))]
    for kind in kinds.values():
        for index in range(count // len(kinds)):
            case = kind[index % len(kind)]
            label = int(rng.choice(list(case.extents)))
            mask = Patch(case.extents[label], case.labels[case.extents[label]] == label)
            found.append(
                Labelled(case.image, case.spacing, {label + WALL: mask}, [label + WALL], False)
            )
    return found


def dices(weights: unet.Weights, correcting: bool, scene: Labelled, index: int) -> list[float]:
    """After the first prompt and after each correction.

    If `correcting`, the weights make only the corrections, and the package's make the outlines.
    """
    rng = np.random.default_rng([_SEED, index])
    target, truth = prompts.prompted(rng, scene)
    tried = {"weights": None if correcting else weights, "correction_weights": weights}
    target = target._replace(scene=replace(target.scene, **tried))
    if (mask := first_outline(target)) is None:
        return [0.0] * (1 + CORRECTIONS)
    found = [dice(mask, truth)]
    for _ in range(CORRECTIONS):
        if mask.labels.any() and (new := prompts.correction(rng, target, mask, truth)):
            given = np.arange(len(target.scene.seeds) + len(new)) < len(target.scene.seeds)
            target = with_seeds(target, new)
            mask = corrected(target.scene, target.label, mask, given).mask
        found.append(dice(mask, truth))
    return found
