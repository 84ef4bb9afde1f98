"""Placing a template that has learnt appearance.

Its mean image and the click network propose poses. The template's own network then chooses the one
at which it sees the template's structures without being shown where they should be.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ...core import boxes
from ...core.errors import InputError
from ...core.field import Field, transformed
from ...core.kernel import thread_map
from ...core.poses import pose_through, scales
from ...core.window import Window
from ...evidence.gathering import first_target
from ...evidence.search import predictions_of
from ..appearance import Appearance, channel_weights, near_structures
from ..deformation.shape import even_indices
from ..fields import averaged, read_standardised
from ..scene import SCORE_BLOCKS, TOO_LARGE_TO_SEARCH, TemplateScene
from . import search
from .fitness import correlations, overlap

SEARCH_STEP = {2: 0.08, 3: 0.2}  # the side of a block in a search without seeds, in radii
MAX_SEARCH_BLOCKS = 2_000_000
MAX_CANDIDATES = 5  # poses from one search by the mean image
FITNESS_MARGIN = 0.2  # how far their correlation may fall short of the best
OTHER_SIZES = (0.45, 2.2)  # that are searched from a click, if nothing convinces at the usual one
MAX_OUTLINE_RATIO = 4  # between the sizes of the template and an outline of the click network
MIN_CORRELATION = 0.25  # with the mean image; below it, the image does not show the same thing
# What counts in the choice, beside the agreement.
CORRELATION_GAIN, TURN_COST, SIZE_COST = 0.2, 0.1, 0.1
CLOSE_GAIN, CLOSE_CORRELATION = 0.8, 0.8  # beyond this, a correlation hardly comes by chance
OUTLINE_GAIN = 0.45  # at the last stage, times the squared Dice with what the clicks alone give
RIM_COST, RIM = 0.12, 0.35  # of a seed within that share of its region's depth from the surface
HOPELESS_PENALTY = 0.3  # for missing seeds, beyond that of the best match
AS_USUAL, ANY_TURN, ANY_SIZE = range(3)  # the stages of the search
# The merit that ends it: before a click's own outline has been compared, after that or without a
# click, and at the last stage if the correlation is sure.
CONVINCING, ENOUGH, ENOUGH_IF_SURE = 0.92, 0.87, 0.75
DOUBTFUL = 0.7
SURE_CORRELATION = 0.75  # above which no match is doubted, since thin shapes never agree well


class Match(NamedTuple):
    pose: np.ndarray
    correlation: float  # with the mean image
    merit: float  # mostly the Dice between the posed template and what its network sees there
    seed_penalty: float

    @property
    def doubtful(self) -> bool:
        return self.merit < DOUBTFUL and self.correlation < SURE_CORRELATION


class Matcher:
    def __init__(self, scene: TemplateScene, appearance: Appearance) -> None:
        self.scene, self.shape, self.appearance = scene, scene.shape, appearance
        nearby = np.flatnonzero(near_structures(appearance.prior))
        chosen = nearby[even_indices(len(nearby), 150 * self.shape.ndim)]
        self.points = appearance.prior.points().reshape(self.shape.ndim, -1)[:, chosen]
        self.pattern = appearance.mean.reshape(len(appearance.mean), -1)[:, chosen]
        self.channel_weights = channel_weights(appearance.mean, appearance.prior)[:, None]
        self.turn_cost = TURN_COST * search.orientation_known(self.shape)
        self.other_side = np.diag([1.0] * (self.shape.ndim - 1) + [-1, 1])  # of the body
        self.masks = self.shape.field.at(appearance.prior.points())[1:] > 0

    def best(self) -> Match:
        """The likeliest kinds of pose are tried first, until one convinces."""
        found: list[Match] = []
        for poses, stage in self._proposals():
            found += thread_map(self.match, self._new(poses, found))
            ranks = np.array([match.merit - match.seed_penalty for match in found])
            if stage == ANY_SIZE:
                ranks += self._outline_gains(found)
            best = found[ranks.argmax()]
            if best.merit - best.seed_penalty > self._enough(best, stage):
                break
        return best

    def _enough(self, best: Match, stage: int) -> float:
        if stage == ANY_SIZE:
            return ENOUGH_IF_SURE if best.correlation > SURE_CORRELATION else ENOUGH
        several = len(self.shape.topologies) > 1  # their clicks leave little doubt
        if not self.scene.seeds.objects or (several and stage == ANY_TURN):
            return ENOUGH
        return CONVINCING

    def _proposals(self) -> Iterator[tuple[Iterable[np.ndarray], int]]:
        by_mean_image = self._search(1)
        if len(self.shape.usual_turns) > 2 and search.orientation_known(self.shape) > 0.5:
            yield by_mean_image(False), AS_USUAL
            yield by_mean_image(True), ANY_TURN
        else:
            yield np.concatenate(thread_map(by_mean_image, [False, True])), ANY_TURN
        if self.scene.seeds.objects:
            yield self._by_click_network(), ANY_SIZE
            for size in OTHER_SIZES:
                with suppress(InputError):  # the box for a larger object may be too large to read
                    yield self._search(size)(False)[:2], ANY_SIZE

    def _outline_gains(self, found: list[Match]) -> np.ndarray:
        if not self.outlines:
            return np.zeros(len(found))
        poses = np.array([match.pose for match in found])
        return OUTLINE_GAIN * overlap(self.shape, self.outlines)(poses) ** 2

    @cached_property
    def outlines(self) -> dict[int, Field]:
        """Those of the scene, or none where the image shows nothing at a click."""
        try:
            return self.scene.outlines
        except InputError:
            return {}

    def _new(self, poses: Iterable[np.ndarray], found: list[Match]) -> list[np.ndarray]:
        """Those that nearly repeat neither each other nor a match, and come near the seeds."""
        every = np.array([*(match.pose for match in found), *poses])
        rows = search.distinct_rows(self.shape, every, len(every))
        new = every[[row for row in rows if row >= len(found)]]
        if found and len(new):
            missed = search.seed_penalty(self.shape, new, self.scene.seed_points)
            new = new[missed < min(match.seed_penalty for match in found) + HOPELESS_PENALTY]
        return list(new)

    def match(self, pose: np.ndarray) -> Match:
        shape, poses = self.shape, pose[None]
        image, correlation = self.image_at(pose)
        seen = self.appearance.probabilities(image, pose, placed=False).values[1:]
        axes = tuple(range(1, seen.ndim))
        agreement = np.mean(2 * (seen * self.masks).sum(axes) / (seen + self.masks).sum(axes))
        merit = agreement + CORRELATION_GAIN * correlation
        merit += CLOSE_GAIN * max(correlation - CLOSE_CORRELATION, 0)
        as_is, mirrored = search.unusual(shape, np.array([pose, self.other_side @ pose]))
        merit -= self.turn_cost * min(as_is, (1 + mirrored) / 2)
        merit -= SIZE_COST * np.log(scales(poses) / shape.pitch) ** 2
        missed = search.seed_penalty(shape, poses, self.scene.seed_points)
        return Match(pose, correlation, float(merit[0]), float(missed[0]) + self._rim_penalty(pose))

    def _rim_penalty(self, pose: np.ndarray) -> float:
        """People click well inside a structure."""
        (points, regions), field = self.scene.seed_points, self.shape.field
        chosen = np.flatnonzero(regions)[:16]
        if not len(chosen):
            return 0.0
        depths = field.at(transformed(np.linalg.inv(pose), points[:, chosen]))
        shares = depths / field.values.reshape(len(depths), -1).max(1, keepdims=True)
        own = shares[regions[chosen], np.arange(len(chosen))]
        return RIM_COST * float(np.clip(1 - own / RIM, 0, 1).mean())

    def image_at(self, pose: np.ndarray) -> tuple[Field, float]:
        """The image round a pose, with the examples' polarity, and its correlation with them."""
        volume, nodes = self.scene.volume, transformed(pose, self.shape.nodes)
        box = self.shape.bounds(nodes, volume.spacing, boxes.whole(volume.shape), 1)
        if not all(boxes.shape(box)):
            box = self.scene.around(nodes)
        window = Window.over(box, volume.spacing, 6 * self.appearance.mean[0].size)
        image = read_standardised(volume, window)
        correlation = float(self._correlation(image, pose[None])[0])
        sign = -1 if correlation < -MIN_CORRELATION else 1
        return image.with_values(sign * image.values), sign * correlation

    def _correlation(self, image: Field, poses: np.ndarray) -> np.ndarray:
        """The correlation with the mean image at each pose; negative if the image is inverted."""
        by_channel = correlations(image, poses, self.points, self.pattern)
        return (self.channel_weights * by_channel).sum(0)

    def _search(self, size: float) -> Callable[[bool], np.ndarray]:
        """Finds the mean image at about `size` times its own: turned in any way, or as usual."""
        scene, shape, spacing = self.scene, self.shape, self.scene.volume.spacing
        scale = size * shape.pitch
        radius = shape.radius * scale
        box = scene.search_box(2.5 * radius)
        step = np.maximum(spacing, radius * SEARCH_STEP[shape.ndim])
        blocks = np.prod(boxes.shape(box) * spacing / step)
        if blocks > MAX_SEARCH_BLOCKS:
            raise InputError(TOO_LARGE_TO_SEARCH)
        window = Window.over(box, spacing, max(blocks, SCORE_BLOCKS[shape.ndim]))
        image = read_standardised(scene.volume, window).blurred(0.04 * radius)
        free = averaged(scene.free(box)[None], window)

        @cache
        def at_seeds() -> np.ndarray:
            return search.poses_at_seeds(shape, scene.seed_points, scale, reflect=True)

        def starts(any_turn: bool) -> np.ndarray:
            if scene.seeds.objects:
                poses = at_seeds()
                usual = np.argsort(search.unusual(shape, poses), kind="stable")[: len(poses) // 3]
                return poses if any_turn else poses[usual]
            coarse_window = Window.over(box, spacing, max(blocks, 1000))
            grid = coarse_window.origin * spacing, coarse_window.spacing, coarse_window.shape
            coarse = image.blurred(coarse_window.spacing.min() / 3).on(*grid)
            pattern = self.points, self.pattern
            return search.poses_at_matches(
                shape, coarse, free.on(*grid).values[0], *pattern, any_turn
            )

        def fitness(poses: np.ndarray) -> np.ndarray:
            correlation = self._correlation(image, poses)
            return np.maximum(correlation, -0.9 * correlation)

        def as_usual(poses: np.ndarray) -> np.ndarray:
            return fitness(poses) - search.unusual(shape, poses)

        def searched(any_turn: bool) -> np.ndarray:
            way, effort = (fitness, 0.8) if any_turn else (as_usual, 0.4)
            best = search.best_poses(scene, way, starts(any_turn), effort, free, scale)
            return best.poses[best.fitnesses > best.fitnesses[0] - FITNESS_MARGIN][:MAX_CANDIDATES]

        return searched

    def _by_click_network(self) -> Iterator[np.ndarray]:
        """For one structure: the poses on each outline that the search of `grow` comes across."""
        scene, shape = self.scene, self.shape
        if len(shape.topologies) > 1:
            return
        upright = shape.usual_turns[np.trace(shape.usual_turns, axis1=1, axis2=2).argmax()]
        for prediction in predictions_of(first_target(scene, 1)):
            window, blocks = prediction.window, np.argwhere(prediction.mask)
            scale = (len(blocks) * window.spacing.prod() / shape.volume) ** (1 / shape.ndim)
            if 1 / MAX_OUTLINE_RATIO < scale / shape.pitch < MAX_OUTLINE_RATIO:
                centre = (window.origin + blocks.mean(0) * window.step) * window.voxel
                for turn in (upright, self.other_side[:-1, :-1] @ upright):
                    yield pose_through(scale * turn, shape.centre, centre)
            if (
                max(window.shape * window.spacing)
                > 4 * MAX_OUTLINE_RATIO * shape.radius * shape.pitch
            ):
                return
