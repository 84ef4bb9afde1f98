"""Placing a template that has learnt appearance.

Its mean image and the click network propose poses. The template's own network then chooses the one
at which it sees the template's structures without being shown where they should be.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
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
from .fitness import Fitness, correlations

SEARCH_STEP = {2: 0.08, 3: 0.2}  # the side of a block in a search without seeds, in radii
MAX_SEARCH_BLOCKS = 2_000_000
MAX_CANDIDATES = 5  # poses from one search by the mean image
FITNESS_MARGIN = 0.2  # how far their correlation may fall short of the best
OTHER_SIZES = (0.45, 2.2)  # that are searched from a click, if nothing convinces at the usual one
MAX_SIZE_RATIO = 4  # between the template and an outline of the click network
MIN_CORRELATION = 0.25  # with the mean image; below it, the image does not show the same thing
# What counts in the choice, beside the agreement.
CORRELATION_GAIN, TURN_COST, SIZE_COST = 0.2, 0.1, 0.1
CONVINCING, DOUBTFUL = 0.92, 0.7  # merits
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
        """The likeliest kinds of pose are tried first, and the first convincing one is taken."""
        found: list[Match] = []
        for poses in self._proposals():
            found += thread_map(self.match, list(poses))
            best = max(found, key=lambda match: match.merit - match.seed_penalty)
            if best.merit - best.seed_penalty > CONVINCING:
                break
        return best

    def _proposals(self) -> Iterator[Iterable[np.ndarray]]:
        yield self._by_mean_image(1)
        if self.scene.seeds.objects:
            yield self._by_click_network()
            for size in OTHER_SIZES:
                with suppress(InputError):  # the box for a larger object may be too large to read
                    yield self._by_mean_image(size, any_turn=False)[:2]

    def match(self, pose: np.ndarray) -> Match:
        shape, poses = self.shape, pose[None]
        image, correlation = self.image_at(pose)
        seen = self.appearance.probabilities(image, pose, placed=False).values[1:]
        axes = tuple(range(1, seen.ndim))
        agreement = np.mean(2 * (seen * self.masks).sum(axes) / (seen + self.masks).sum(axes))
        merit = agreement + CORRELATION_GAIN * correlation
        as_is, mirrored = search.unusual(shape, np.array([pose, self.other_side @ pose]))
        merit -= self.turn_cost * min(as_is, (1 + mirrored) / 2)
        merit -= SIZE_COST * np.log(scales(poses) / shape.pitch) ** 2
        missed = search.seed_penalty(shape, poses, self.scene.seed_points)
        return Match(pose, correlation, float(merit[0]), float(missed[0]))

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

    def _by_mean_image(self, size: float, any_turn: bool = True) -> np.ndarray:
        """Poses of about `size` times the template's: turned as usual, and in any way."""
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
        if scene.seeds.objects:
            poses = search.poses_at_seeds(shape, scene.seed_points, scale, reflect=True)
        else:
            coarse_window = Window.over(box, spacing, max(blocks, 1000))
            grid = coarse_window.origin * spacing, coarse_window.spacing, coarse_window.shape
            coarse = image.blurred(coarse_window.spacing.min() / 3).on(*grid)
            poses = search.poses_at_matches(
                shape, coarse, free.on(*grid).values[0], self.points, self.pattern
            )

        def fitness(poses: np.ndarray) -> np.ndarray:
            correlation = self._correlation(image, poses)
            return np.maximum(correlation, -0.9 * correlation)

        def as_usual(poses: np.ndarray) -> np.ndarray:
            return fitness(poses) - search.unusual(shape, poses)

        usual = poses[np.argsort(search.unusual(shape, poses), kind="stable")[: len(poses) // 3]]
        ways = [(as_usual, usual, 0.4), (fitness, poses, 0.8)][: 1 + any_turn]

        def searched(way: tuple[Fitness, np.ndarray, float]) -> np.ndarray:
            best = search.best_poses(scene, *way, free, scale)
            return best.poses[best.fitnesses > best.fitnesses[0] - FITNESS_MARGIN][:MAX_CANDIDATES]

        found = np.concatenate(thread_map(searched, ways))
        return search.distinct(
            shape, search.RankedPoses(found, np.zeros(len(found))), len(found)
        ).poses

    def _by_click_network(self) -> Iterator[np.ndarray]:
        """For one structure: the poses on each outline that the search of `grow` comes across."""
        scene, shape = self.scene, self.shape
        if len(shape.topologies) > 1:
            return
        upright = shape.usual_turns[np.trace(shape.usual_turns, axis1=1, axis2=2).argmax()]
        for prediction in predictions_of(first_target(scene, 1)):
            window, blocks = prediction.window, np.argwhere(prediction.mask)
            scale = (len(blocks) * window.spacing.prod() / shape.volume) ** (1 / shape.ndim)
            if 1 / MAX_SIZE_RATIO < scale / shape.pitch < MAX_SIZE_RATIO:
                centre = (window.origin + blocks.mean(0) * window.step) * window.voxel
                for turn in (upright, self.other_side[:-1, :-1] @ upright):
                    yield pose_through(scale * turn, shape.centre, centre)
            if max(window.shape * window.spacing) > 4 * MAX_SIZE_RATIO * shape.radius * shape.pitch:
                return
