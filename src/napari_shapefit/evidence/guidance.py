"""Outlining at a click with the help of examples, which say how large the object should be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.directions import ball_radius
from ..core.fit import Patch
from ..core.seeds import Seeds
from ..core.volume import Volume
from ..core.window import Window
from . import likeness, settings
from .descriptors import Descriptor, Looks, describe, stacked
from .enclosing import filled, round_about
from .following import deepest
from .prediction import Prediction, predict
from .profile import Profile
from .scene import Scene
from .window_data import Target


class Candidate(NamedTuple):
    """An outline, with all that its likeness to the examples depends on."""

    mask: Patch
    descriptor: Descriptor
    opinion: tuple[float, float]  # the network's score and confidence

    @classmethod
    def of(cls, looks: Looks, prediction: Prediction) -> "Candidate | None":
        """None if no voxel is inside."""
        mask = prediction.voxels.trimmed()
        if not mask.labels.size:
            return None
        descriptor = describe(replace(looks, volume=prediction.target.scene.volume), mask)
        return cls(mask, descriptor, (prediction.score, prediction.confidence))


def log_odds(profile: Profile, candidates: list[Candidate]) -> np.ndarray:
    """That each of at least one candidate is an object of the examples' kind."""
    _, descriptors, opinions = zip(*candidates, strict=True)
    return likeness.log_odds(profile, stacked(descriptors), np.array(opinions))


def at_size(target: Target, profile: Profile, size: float) -> Prediction | None:
    """The outline on a window for an object of `size` times the examples', if it has a chance."""
    volume, typical = target.scene.volume, profile.typical
    reach = settings.EXAMPLE_REACH * size * typical.reach / volume.spacing + 2
    box = boxes.padded(
        boxes.around(target.points.mean(0, keepdims=True)), reach, boxes.whole(volume.shape)
    )
    side = size * typical.thickness / settings.BLOCKS_PER_THICKNESS
    blocks = np.prod(boxes.shape(box) * volume.spacing / side)
    target = target._replace(texture=profile.by_texture)
    window = Window.over(box, volume.spacing, blocks.clip(*settings.EXAMPLE_BLOCKS[volume.ndim]))
    prediction = predict(target, window, mirrored=False)
    if prediction.score < settings.HOPELESS and prediction.spill < settings.EXAMPLE_SPILL:
        return None
    for _ in range(2):
        margin = 1.5 if prediction.spill > settings.EXAMPLE_SPILL else 0.5
        window = prediction.window_round(margin, settings.EXAMPLE_FINE_BLOCKS[volume.ndim])
        prediction = predict(target, window, prediction.on(window), mirrored=False)
        if prediction.score < settings.HOPELESS:
            return None
        if prediction.spill < settings.EXAMPLE_SPILL:
            break
    return prediction


def is_part(prediction: Prediction, profile: Profile) -> bool:
    """Whether it is so small that it may be a part of an object, as a nucleus is of its cell."""
    return bool(prediction.radius < settings.PART * profile.typical.radius)


def whole_of(inner: Prediction, profile: Profile) -> Prediction | None:
    """The outline of the examples' size round `inner`, if there is one."""
    target = round_about(inner)
    outer = target and at_size(target, profile, 1)
    return outer and filled(outer, inner)


def click_at(volume: Volume, point: np.ndarray) -> Target:
    seeds = Seeds(point[None], np.ones(1, int), np.zeros(1, int))
    return Target(Scene(volume, seeds, boxes.whole(volume.shape)), 1, seeds.points)


def calibrated(looks: Looks, profile: Profile, examples: Sequence[Patch]) -> Profile:
    """With its `nested` and `margin`, from how clicks in some examples fall short of them."""
    spacing, shares, gaps = looks.volume.spacing, [], []
    for mask in examples[: settings.CLICKED_EXAMPLES]:
        radius = ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), len(spacing))
        found = at_size(click_at(looks.volume, _most_typical(looks, profile, mask)), profile, 1)
        shares.append(found.radius / radius if found else 1)
        gaps.append(radius * (1 - shares[-1]))
    if np.median(shares) < settings.NESTED:
        return replace(profile, nested=True)
    margin = min(*gaps, settings.WIDEST_MARGIN * profile.typical.thickness)
    return replace(profile, margin=float(margin) if margin > spacing.min() else 0.0)


def _most_typical(looks: Looks, profile: Profile, mask: Patch) -> np.ndarray:
    """A voxel deep in that half of an object which stands out most from the surroundings."""
    window = Window.over(mask.box, looks.volume.spacing, 4000)
    image = np.einsum("c,c...->...", profile.direction, looks.on(window))
    image, shares = ndi.gaussian_filter(image, 1), window.mean(mask.labels)
    inside = shares >= shares.max()
    half = inside & (image >= np.median(image[inside]))
    return window.middles(deepest(Patch(boxes.whole(window.shape), half), window.spacing))


def guided(plain: Prediction) -> Prediction:
    """In place of a click's `plain` outline, one that is clearly more like the scene's examples.

    If there is none, the click meant another kind of object, and `plain` stands.
    """
    target, scene = plain.target, plain.target.scene
    if not scene.examples or scene.boxed or len(target.points) > 1:
        return plain
    looks, profile, examples = scene.guides

    def odds(prediction: Prediction) -> float:
        candidate = Candidate.of(looks, prediction)
        return log_odds(profile, [candidate])[0] if candidate else -np.inf

    least = odds(plain) + settings.CLEARLY_LIKER
    if least > settings.LIKE_ENOUGH:
        return plain
    tried = [at_size(target, profile, size) for size in settings.EXAMPLE_SIZES]
    if is_part(plain, profile) and calibrated(looks, profile, examples).nested:
        tried.append(whole_of(plain, profile))
    best = max(filter(None, tried), key=odds, default=None)
    return best if best and odds(best) >= max(least, settings.LEAST_LIKENESS) else plain
