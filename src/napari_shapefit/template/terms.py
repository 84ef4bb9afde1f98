"""The image terms. Each places the template, and then scores its regions round that place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax

from .. import boxes
from ..appearance.learnt import Appearance
from ..appearance.window import Window
from ..errors import InputError
from ..field import Field, blurred, floats, moved
from ..fit import Patch
from ..kernel import thread_map
from ..poses import jitters, scales
from ..topology import winners
from ..volume import Volume
from . import placing
from .descent import WIDTHS, pose_of
from .scene import Scene, averaged, checked_size, read
from .shape import spread

SIZES = (0.6, 1.6)  # of an object, relative to a template that has a size
SURVEY = {2: 1024, 3: 224}  # voxels a side round the clicks, when the object's size is unknown


class Term(ABC):
    stiffness: ClassVar[float]  # the paper's lambda, when the user's stiffness is 1
    rounds: ClassVar[Sequence[Sequence[float]]] = (WIDTHS,)  # the scores are renewed for each

    def __init__(self, scene: Scene) -> None:
        self.scene, self.shape = scene, scene.shape

    @abstractmethod
    def placed(self) -> np.ndarray:
        """The nodes to start from."""

    @abstractmethod
    def scores(self, nodes: np.ndarray) -> Field | None:
        """Each region's score round the deformed shape; None if there is no object."""

    def _survey(self, reach: float | None) -> Window:
        """Where to look: within `reach` of the clicks, or without any, everywhere."""
        scene, spacing = self.scene, self.scene.volume.spacing
        points, box = scene.seeds.points[scene.seeds.labels > 0], scene.limits
        if len(points):
            reach = reach or SURVEY[len(spacing)] / 2 * spacing.min()
            box = boxes.padded(boxes.around(points), reach / spacing, box)
        return scene.window(checked_size(box, "the part to search, for want of a click or a box,"))

    def _searched(
        self, merit: placing.Merit, window: Window, sizes: tuple[float, float], reflect: bool
    ) -> placing.Found:
        scene, shape = self.scene, self.shape
        free = averaged(scene.free(window.box)[None], window)
        free = Field(np.pad(free.values, 1)[1:-1], free.origin - free.step, free.step)
        points = shape.inside(24).points

        def judged(poses: np.ndarray) -> np.ndarray:
            blocked = 1 - free.at(moved(poses, points))[0].mean(1)
            return merit(poses) - placing.misfit(shape, poses, scene.clicks) - blocked

        poses = placing.candidates(shape, scene.clicks, free, sizes, reflect)
        return placing.search(shape, judged, poses, 16 * shape.ndim)


class Learnt(Term):
    """The probabilities that the learnt appearance gives."""

    stiffness = 0.3
    rounds = (WIDTHS[:2], WIDTHS[1:])
    RIVALS = 4  # poses that the network judges
    VIEWS = 4  # jittered poses that it averages
    FAINTEST = 0.25  # the least correlation with the mean image

    def __init__(self, scene: Scene, appearance: Appearance) -> None:
        super().__init__(scene)
        if scene.volume.channels != len(appearance.mean):
            raise InputError(
                f"the template was learnt from images with {len(appearance.mean)} channel(s), "
                f"but this image has {scene.volume.channels}"
            )
        self.appearance, self.round = appearance, 0
        near = np.flatnonzero(appearance.prior.values.max(0) > 0.02)
        chosen = near[spread(len(near), 150 * self.shape.ndim)]
        self.points = appearance.prior.points().reshape(self.shape.ndim, -1)[:, chosen]
        self.pattern = appearance.mean.reshape(len(appearance.mean), -1)[:, chosen]

    def _correlations(self, image: Field, poses: np.ndarray) -> np.ndarray:
        smooth = image.blurred(0.04 * self.shape.radius * float(np.median(scales(poses))))
        return placing.correlations(smooth, poses, self.points, self.pattern)

    def placed(self) -> np.ndarray:
        shape, size = self.shape, self.shape.radius * self.shape.pitch
        window = self._survey(2.5 * size)
        image = read(self.scene.volume, window)
        smooth = image.blurred(0.04 * size)

        def merit(poses: np.ndarray) -> np.ndarray:
            alike = placing.correlations(smooth, poses, self.points, self.pattern).mean(0)
            odd_size = 0.3 * np.log(scales(poses) / shape.pitch) ** 2
            return np.maximum(alike, -0.9 * alike) - odd_size  # negative if the image is inverted

        found = self._searched(
            merit, window, (SIZES[0] * shape.pitch, SIZES[1] * shape.pitch), True
        )
        self.found = found
        return moved(found.poses[0], shape.nodes)

    def scores(self, nodes: np.ndarray) -> Field | None:
        scene, shape = self.scene, self.shape
        pose = pose_of(shape, nodes)
        seen = shape.bounds(nodes, scene.volume.spacing, boxes.whole(scene.volume.shape), 0.8)
        cells = 6 * self.appearance.mean[0].size
        image = read(scene.volume, Window.over(seen, scene.volume.spacing, cells))
        alike = float(self._correlations(image, pose[None]).mean())
        if abs(alike) < self.FAINTEST and not scene.seeds.objects:
            return None
        image = image.holding(image.values * (1 if alike >= 0 else -1))
        window = scene.window(scene.around(nodes, 0.3))
        grid = averaged(np.zeros((0, *boxes.shape(window.box))), window)
        points = grid.points()

        def view(pose: np.ndarray) -> np.ndarray:
            found = self.appearance.probabilities(image, pose)
            return found.at(moved(np.linalg.inv(pose), points))

        self.round += 1
        count = self.VIEWS if self.round == len(self.rounds) else 1
        changes = jitters(np.random.default_rng(0), count, shape.centre, shape.radius, 0.04)
        changes[0] = np.eye(shape.ndim + 1)
        return scene.confined(
            grid.holding(np.mean(thread_map(view, list(pose @ changes)), 0)), window
        )


class Histograms(Term):
    """The paper's term: how likely each intensity is in each region, as the regions now lie."""

    stiffness = 3.0
    rounds = (WIDTHS[:1], WIDTHS[:2], WIDTHS[1:2], WIDTHS[1:])

    def __init__(self, scene: Scene, sized: bool) -> None:
        super().__init__(scene)
        self.sized = sized

    def placed(self) -> np.ndarray:
        shape, spacing = self.shape, self.scene.volume.spacing
        window = self._survey(2.5 * shape.radius * shape.pitch if self.sized else None)
        image = read(self.scene.volume, window).blurred(window.spacing.min())
        if self.sized:
            ranges = [(SIZES[0] * shape.pitch, SIZES[1] * shape.pitch)]
        else:
            largest = max(boxes.shape(window.box) * spacing) / 2.5 / shape.radius
            octaves = np.log2(largest * shape.radius / (6 * spacing.min()))
            ranges = [
                (largest / 2 ** (i + 1.5), largest / 2 ** (i - 0.5))
                for i in range(max(int(octaves), 1))
            ]
        merit = placing.contrast(shape, image)
        found = [self._searched(merit, window, sizes, False) for sizes in ranges]
        return moved(max(found, key=lambda f: f.merits[0]).poses[0], shape.nodes)

    def scores(self, nodes: np.ndarray) -> Field | None:
        from ..appearance.likelihood import log_likelihoods

        scene, shape = self.scene, self.shape
        window = scene.window(scene.around(nodes, 0.4))
        image = read(scene.volume, window)
        distances = shape.warped(nodes, image.origin, image.step, image.shape)
        regions = np.where(distances[0] < 3, winners(distances), np.int16(-1))
        likely = softmax(log_likelihoods(image.values, regions, len(distances)), 0)
        scores = blurred(likely, 0.6 * image.step.min() / image.step)
        told = scores[1:].max(0) - scores[0]
        if not scene.seeds.objects and told[regions > 0].sum() < 0.1 * np.count_nonzero(
            regions > 0
        ):
            return None
        return scene.confined(image.holding(scores), window)


class Probability(Term):
    """The user's map: one channel for all structures together, or one for each."""

    stiffness = 0.5

    def __init__(self, scene: Scene, probability: Volume) -> None:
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
        return self.scene.confined(found.holding([1 - found.values.sum(0), *each]), window)

    def placed(self) -> np.ndarray:
        """On the clicked objects, or else on the largest, for the map may show many."""
        scene, window = self.scene, self._survey(None)
        scores = self._read(window)
        pieces = ndi.label(winners(scores.values) > 0)[0]
        seeds = scene.seeds[scene.seeds.labels > 0]
        clicked = set(pieces[window.cells(seeds.points)].tolist()) - {0}
        sizes = np.bincount(pieces.ravel())
        ranked = sorted(range(1, len(sizes)), key=lambda i: (i not in clicked, -sizes[i]))
        wanted = ndi.label(self.shape.distances[0] < 0, np.ones((3,) * self.shape.ndim))[1]
        scores.values[1:, ~np.isin(pieces, ranked[: max(wanted, len(clicked))])] = -1
        nodes = placing.onto(self.shape, scores, scene.clicks)
        if nodes is None:
            raise InputError("the probability map shows no object here: it stays below 0.5")
        return nodes

    def scores(self, nodes: np.ndarray) -> Field | None:
        scores = self._read(self.scene.window(self.scene.around(nodes, 0.6)))
        return scores if self.scene.seeds.objects or winners(scores.values).any() else None


class Clicked(Term):
    """For one solid structure: the evidence that `grow` finds from the same clicks."""

    stiffness = 0.3

    def __init__(self, scene: Scene, barrier: object, guess: Patch | None) -> None:
        from ..appearance.evidence import gather

        super().__init__(scene)
        found = gather(scene.volume, scene.seeds, scene.limits, barrier=barrier, guess=guess).get(1)
        self.found, spacing = None, scene.volume.spacing
        if found is not None:
            values = floats([np.zeros_like(found.values), found.values])
            self.found = Field(values, found.origin * spacing, found.step * spacing)

    def placed(self) -> np.ndarray:
        nodes = self.found and placing.onto(self.shape, self.found)
        if nodes is None:
            raise InputError("no object was found at the seeds")
        return nodes

    def scores(self, nodes: np.ndarray) -> Field | None:
        return self.found
