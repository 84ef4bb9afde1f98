"""Outlining at a click with the help of examples, which say how large the object should be."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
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
    def of(cls, looks: Looks, prediction: Prediction) -> Candidate | None:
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


def _clicked(
    looks: Looks, profile: Profile, examples: Sequence[Patch]
) -> list[tuple[float, Prediction]]:
    """The radius of each of a few examples, and the outline that a click in it gives, if any."""
    spacing, pairs = looks.volume.spacing, []
    for mask in examples[: settings.CLICKED_EXAMPLES]:
        radius = ball_radius(np.count_nonzero(mask.labels) * spacing.prod(), len(spacing))
        if found := at_size(
            click_at(looks.volume, _most_typical(looks, profile, mask)), profile, 1
        ):
            pairs.append((radius, found))
    return pairs


def _nested(clicked: Sequence[tuple[float, Prediction]]) -> bool:
    return 2 * sum(it.radius < settings.NESTED * radius for radius, it in clicked) > len(clicked)


def calibrated(looks: Looks, profile: Profile, examples: Sequence[Patch]) -> Profile:
    """With its `nested` and `margin`, from how clicks in some examples fall short of them."""
    clicked = _clicked(looks, profile, examples)
    if _nested(clicked):
        return replace(profile, nested=True)
    gap = min((radius - found.radius for radius, found in clicked), default=0)
    margin = min(gap, settings.WIDEST_MARGIN * profile.typical.thickness)
    return replace(profile, margin=float(margin) if margin > looks.volume.spacing.min() else 0.0)


def _level(radius: float, prediction: Prediction) -> float:
    """The log-odds at which the outline would have that radius."""
    blocks = (
        np.count_nonzero(prediction.mask) * (radius / prediction.radius) ** prediction.mask.ndim
    )
    return float(np.quantile(prediction.logits, max(1 - blocks / prediction.mask.size, 0)))


def _most_typical(looks: Looks, profile: Profile, mask: Patch) -> np.ndarray:
    """A voxel deep in that half of an object which stands out most from the surroundings."""
    window = Window.over(mask.box, looks.volume.spacing, 4000)
    image = np.einsum("c,c...->...", profile.direction, looks.on(window))
    image, shares = ndi.gaussian_filter(image, 1), window.mean(mask.labels)
    inside = shares >= shares.max()
    half = inside & (image >= np.median(image[inside]))
    return window.middles(deepest(Patch(boxes.whole(window.shape), half), window.spacing))


def guided(plain: Prediction) -> Prediction:
    """In place of a click's `plain` outline, the one that is most like the scene's examples.

    It is drawn as widely or tightly as they are. If no outline is like them, the click meant
    another kind of object, and `plain` stands.
    """
    target, scene = plain.target, plain.target.scene
    if not scene.examples or scene.boxed or len(target.points) > 1:
        return plain
    looks, profile, examples = scene.guides
    clicked = cache(partial(_clicked, looks, profile, examples))
    if not (first := Candidate.of(looks, plain)):
        return plain
    best, odds = plain, log_odds(profile, [first])[0]
    # What the image's border leaves of an object may have any size.
    if odds < settings.LIKE_ENOUGH and not (first.descriptor.cut and is_part(plain, profile)):
        tried = [at_size(target, profile, size) for size in settings.EXAMPLE_SIZES]
        if is_part(plain, profile) and _nested(clicked()):
            tried.append(whole_of(plain, profile))
        for other in filter(None, tried):
            candidate = Candidate.of(looks, other)
            if candidate and (own := log_odds(profile, [candidate])[0]) > odds:
                best, odds = other, own
    if odds < settings.LEAST_LIKENESS:
        return plain
    if not clicked() or _nested(clicked()):
        return best
    level = np.median([_level(*pair) for pair in clicked()])
    shift = np.clip(settings.EXAMPLE_TRUST * level, -settings.MOST_SHIFT, settings.MOST_SHIFT)
    return replace(best, logits=best.logits - np.float32(shift))
