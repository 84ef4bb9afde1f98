"""The image terms. Each places the template, and then scores its regions round that place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field, blurred, transformed
from ..core.fit import Patch
from ..core.kernel import thread_map
from ..core.poses import jitters
from ..core.topology import winners
from ..core.volume import Volume
from ..core.window import Window
from ..evidence.gathering import gather
from ..evidence.likelihood import log_likelihoods
from ..evidence.prediction import predict
from ..evidence.settings import CORRECTION_BLOCKS
from ..evidence.window_data import Target
from .appearance import Appearance
from .deformation.descent import COARSE, FINE, MEDIUM, pose_of
from .deformation.shape import pitch_of
from .fields import averaged, on_window, read_standardised
from .placement import search
from .placement.matching import CONVINCING, MIN_CORRELATION, Match, Matcher
from .scene import TemplateScene


class ImageTerm(ABC):
    stiffness: float  # the paper's lambda, when the user's stiffness is 1
    rounds: Sequence[Sequence[float]] = ((COARSE, FINE),)  # the scores are renewed for each
    exact = False  # whether its scores, rather than the shape, decide the voxels at the surface

    def __init__(self, scene: TemplateScene) -> None:
        self.scene, self.shape = scene, scene.shape

    @abstractmethod
    def placed(self) -> np.ndarray:
        """The nodes to start from."""

    @abstractmethod
    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        """Each region's score round the deformed shape; None if there is no object."""


class AppearanceTerm(ImageTerm):
    """The probabilities that the learnt appearance gives."""

    stiffness = 0.3
    rounds = ((COARSE,), (MEDIUM,), (FINE,))
    exact = True
    VIEWS = 4  # jittered poses that it averages in the last round
    # The click network's say on a clicked solid structure, up to so few examples; then it wanes.
    CLICK_SHARE, FEW = 0.3, 5
    LEAST_SHARE = 0.07  # that is worth its time
    # The most say of a click's own outline, and the lack of merit in placing at which it has it.
    OUTLINE_SHARE, LACK = 0.5, 0.08

    def __init__(self, scene: TemplateScene, appearance: Appearance) -> None:
        super().__init__(scene)
        if scene.volume.channels != len(appearance.mean):
            raise InputError(
                f"the template was learnt from images with {len(appearance.mean)} channel(s), "
                f"but this image has {scene.volume.channels}"
            )
        self.appearance, self.matcher = appearance, Matcher(scene, appearance)
        self.doubt = 0.0  # from 0 to 1, of the place that it has found for a single structure

    @cached_property
    def match(self) -> Match:
        return self.matcher.best()

    def placed(self) -> np.ndarray:
        if len(self.shape.topologies) == 1:
            lack = CONVINCING - self.match.merit + self.match.seed_penalty
            self.doubt = float(np.clip(lack / self.LACK, 0, 1))
        return transformed(self.match.pose, self.shape.nodes)

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        scene, shape = self.scene, self.shape
        window, pose = scene.window(scene.around(nodes, 0.3)), pose_of(shape, nodes)
        image, correlation = self.matcher.image_at(pose)
        if correlation < MIN_CORRELATION and not scene.has_object:
            return None
        points = on_window(np.empty((0, *window.shape)), window).points()
        background = np.arange(len(shape.distances)) == 0

        def view(pose: np.ndarray) -> np.ndarray:
            found = self.appearance.probabilities(image, pose).bordered(background)
            return found.at(transformed(np.linalg.inv(pose), points))

        count = self.VIEWS if final else 1
        changes = jitters(np.random.default_rng(0), count, shape.centre, shape.radius, 0.04)
        changes[0] = np.eye(shape.ndim + 1)
        scores = np.mean(thread_map(view, list(pose @ changes)), 0)
        scores += 2 * (scores - blurred(scores, 0.6))  # two interpolations have rounded corners off
        share = self.CLICK_SHARE * min(self.FEW / len(shape.usual_turns), 1)
        for region in scene.clicked_solids if final and share > self.LEAST_SHARE else ():
            chances = self._by_click_network(nodes, region, scores[region], window)
            scores += np.float32(share) * (_with_chances(scores, region, chances) - scores)
        for region, outline in self.matcher.outlines.items() if self.doubt else ():
            chances = outline.at(points)[0]
            share = self.OUTLINE_SHARE * self.doubt * _dice(chances, scores[region].clip(0, 1))
            scores += np.float32(share) * (_with_chances(scores, region, chances) - scores)
        return scene.with_barrier(on_window(scores, window), window)

    def _by_click_network(
        self, nodes: np.ndarray, region: int, before: np.ndarray, window: Window
    ) -> np.ndarray:
        """Its chances on `window`, given those `before` as its last answer."""
        scene = self.scene
        wide = Window.over(scene.around(nodes, 0.5), window.voxel, CORRECTION_BLOCKS[len(nodes)])
        points = scene.seeds.points[scene.seeds.labels == region]
        last = window.resample(2 * before.clip(0, 1) - 1, wide, -1)
        found = predict(Target(scene, region, points), wide, last, mirrored=False)
        return (found.on(window) + 1) / 2


class HistogramTerm(ImageTerm):
    """The paper's term: how likely each intensity is in each region, as the regions now lie.

    Of several structures, the solid ones that hold seeds also have the evidence that `grow` finds.
    """

    SURFACE_GAP = 0.8  # blocks between a surface and those that the histograms count
    MIN_OVERLAP = 0.5  # the Dice with its structure from which such evidence is believed
    rounds = ((COARSE,), (COARSE,), (MEDIUM,), (FINE,))

    def __init__(self, scene: TemplateScene, sized: bool) -> None:
        super().__init__(scene)
        self.sized = sized
        self.stiffness = 12 if len(self.shape.modes) else 3  # modes leave less to explain
        self.outlines = scene.outlines if len(self.shape.topologies) > 1 else {}

    def placed(self) -> np.ndarray:
        found = search.poses_by_contrast(self.scene, self.sized, self.outlines)
        return transformed(found.poses[0], self.shape.nodes)

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        scene, shape = self.scene, self.shape
        window = scene.window(scene.around(nodes, 0.4))
        image = read_standardised(scene.volume, window)
        distances = shape.warped(nodes, image.origin, image.step, image.shape)
        # Blocks on a surface mix two regions, and would draw it outwards from the smaller.
        deepest = distances.reshape(len(distances), -1).max(1)
        least = np.minimum(deepest / 2, self.SURFACE_GAP * image.step.max() / pitch_of(nodes))
        regions = winners(distances).astype(np.int16)
        regions[(distances.max(0) < least[regions]) | (distances[0] > 3)] = -1
        probabilities = softmax(log_likelihoods(image.values, regions, len(distances)), 0)
        scores = blurred(probabilities, 0.6 * image.step.min() / image.step)
        for region, outline in self.outlines.items():
            chances = outline.on(image.origin, image.step, image.shape).values[0]
            if _dice(chances, distances[region] > 0) > self.MIN_OVERLAP:
                scores = _with_chances(scores, region, chances)
        contrast = scores[1:].max(0) - scores[0]
        inside = regions > 0
        if not scene.has_object and contrast[inside].sum() < 0.1 * np.count_nonzero(inside):
            return None
        return scene.with_barrier(image.with_values(scores), window)


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * (first * second).sum() / (first.sum() + second.sum() + 1e-9))


def _with_chances(scores: np.ndarray, region: int, chances: np.ndarray) -> np.ndarray:
    """Probabilities with other chances for one region. The others share what is left."""
    result = np.maximum(scores, np.float32(1e-6))
    result[region] = 0
    result *= (1 - chances) / result.sum(0)
    result[region] = chances
    return result


class ProbabilityTerm(ImageTerm):
    """The user's map: one channel for all structures together, or one for each."""

    stiffness = 0.5

    def __init__(self, scene: TemplateScene, probability: Volume) -> None:
        super().__init__(scene)
        self.probability = probability

    def _read(self, window: Window) -> Field:
        values = np.nan_to_num(self.probability.read(window.box))
        if values.min() < -1e-3 or values.max() > 1.001:
            raise InputError(
                f"probability must lie between 0 and 1, but runs from {values.min():g} to "
                f"{values.max():g}"
            )
        found = averaged(values, window)
        each = np.broadcast_to(found.values, (len(self.shape.topologies), *found.shape))
        return self.scene.with_barrier(found.with_values([1 - found.values.sum(0), *each]), window)

    def placed(self) -> np.ndarray:
        """On the clicked objects, or else on the largest, for the map may show many."""
        scene, window = self.scene, self.scene.window(self.scene.search_box())
        scores = self._read(window)
        touching = np.ones((3,) * self.shape.ndim)
        pieces = ndi.label(winners(scores.values) > 0, touching)[0]
        seeds = scene.seeds[scene.seeds.labels > 0]
        clicked = set(pieces[window.blocks(seeds.points)].tolist()) - {0}
        sizes = np.bincount(pieces.ravel())
        ranked = sorted(range(1, len(sizes)), key=lambda i: (i not in clicked, -sizes[i]))
        wanted = ndi.label(self.shape.distances[0] < 0, touching)[1]
        scores.values[1:, ~np.isin(pieces, ranked[: max(wanted, len(clicked))])] = -1
        nodes = search.nodes_on_object(self.shape, scores, scene.seed_points)
        if nodes is None:
            raise InputError("the probability map shows no object here: it stays below 0.5")
        return nodes

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        scores = self._read(self.scene.window(self.scene.around(nodes, 0.6)))
        return scores if self.scene.has_object or winners(scores.values).any() else None


class EvidenceTerm(ImageTerm):
    """For one solid structure: the evidence that `grow` finds from the same seeds.

    A template of known size that matches the image somewhere tells it where to look.
    """

    stiffness = 0.07
    MIN_FITNESS = 0.6  # of such a match
    BALL_WIDTH = 0.09  # of the gradient's smoothing, in radii

    def __init__(self, scene: TemplateScene, nodes: np.ndarray | None, sized: bool) -> None:
        super().__init__(scene)
        if nodes is None and self.shape.round:
            # A ball starts as the object's ellipsoid, so a coarse level would add little.
            self.rounds = ((self.BALL_WIDTH,),)
        if nodes is None and sized:
            poses, fitnesses = search.poses_by_contrast(scene, sized)
            if fitnesses[0] > self.MIN_FITNESS:
                nodes = transformed(poses[0], self.shape.nodes)
        guess = None
        if nodes is not None:
            box = scene.around(nodes)
            guess = Patch(box, self.shape.drawn(nodes, box, scene.volume.spacing, scene.free(box)))
        found = gather(
            scene.volume, scene.seeds, scene.box, barrier=scene.barrier, guess=guess
        ).get(1)
        self.evidence: Field | None = None
        if found:
            window = scene.window(boxes.intersection(found.window.box, scene.box))
            values = found.window.resample(found.values, window, -1)
            self.evidence = scene.with_barrier(
                on_window(np.array([0 * values, values]), window), window
            )

    def placed(self) -> np.ndarray:
        nodes = None if self.evidence is None else search.nodes_on_object(self.shape, self.evidence)
        if nodes is None:
            raise InputError("no object was found at the seeds")
        return nodes

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        return self.evidence
