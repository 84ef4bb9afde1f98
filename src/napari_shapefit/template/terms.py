"""The image terms. Each places the template, and then scores its regions round that place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field, blurred, moved
from ..core.fit import Patch
from ..core.kernel import thread_map
from ..core.poses import jitters
from ..core.topology import winners
from ..core.volume import Volume
from ..core.window import Window
from ..evidence.gathering import gather
from ..evidence.likelihood import log_likelihoods
from . import placing
from .descent import COARSE, FINE, MEDIUM, pose_of
from .learnt_appearance import Appearance, near
from .merits import correlations
from .shape import pitch_of, spread
from .site import CELLS, TOO_WIDE, Site, averaged, on_window, read

GRAIN = {2: 0.08, 3: 0.2}  # the cells of a search without clicks, in radii
MOST_CELLS = 2_000_000


class Term(ABC):
    stiffness: float  # the paper's lambda, when the user's stiffness is 1
    rounds: Sequence[Sequence[float]] = ((COARSE, FINE),)  # the scores are renewed for each

    def __init__(self, site: Site) -> None:
        self.site, self.shape = site, site.shape

    @abstractmethod
    def placed(self) -> np.ndarray:
        """The nodes to start from."""

    @abstractmethod
    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        """Each region's score round the deformed shape; None if there is no object."""


class Learnt(Term):
    """The probabilities that the learnt appearance gives."""

    stiffness = 0.3
    rounds = ((COARSE,), (MEDIUM,), (FINE,))
    RIVALS = 8  # at most: poses that match the mean image, among which the network chooses
    CLOSE = 0.2  # how far their merit may fall short of the best
    VIEWS = 8  # jittered poses that it averages in the last round
    FAINTEST = 0.25  # the least correlation with the mean image

    def __init__(self, site: Site, appearance: Appearance) -> None:
        super().__init__(site)
        if site.volume.channels != len(appearance.mean):
            raise InputError(
                f"the template was learnt from images with {len(appearance.mean)} channel(s), "
                f"but this image has {site.volume.channels}"
            )
        self.appearance = appearance
        cells = np.flatnonzero(near(appearance.prior))
        chosen = cells[spread(len(cells), 150 * self.shape.ndim)]
        self.points = appearance.prior.points().reshape(self.shape.ndim, -1)[:, chosen]
        self.pattern = appearance.mean.reshape(len(appearance.mean), -1)[:, chosen]
        # The mean of a channel keeps only the variance that the examples share. A channel of noise
        # must count for little, or its chance correlations outweigh a small structure's.
        shared = np.square(self.pattern.var(1)) + np.float32(1e-12)
        self.channel_weights = (shared / shared.sum())[:, None]

    def _alike(self, image: Field, poses: np.ndarray) -> np.ndarray:
        """The correlation with the mean image at each pose; negative if the image is inverted."""
        by_channel = correlations(image, poses, self.points, self.pattern)
        return (self.channel_weights * by_channel).sum(0)

    def _seen(self, pose: np.ndarray) -> tuple[Field, float]:
        """The image round a pose, the same way up as the examples, and how alike it is."""
        volume, nodes = self.site.volume, moved(pose, self.shape.nodes)
        box = self.shape.bounds(nodes, volume.spacing, boxes.whole(volume.shape), 0.7)
        image = read(volume, Window.over(box, volume.spacing, 6 * self.appearance.mean[0].size))
        alike = float(self._alike(image, pose[None])[0])
        return image.holding(image.values * (1 if alike >= 0 else -1)), abs(alike)

    def placed(self) -> np.ndarray:
        site, shape, size = self.site, self.shape, self.shape.radius * self.shape.pitch
        box, spacing = site.survey(2.5 * size), site.volume.spacing
        cells = np.prod(boxes.shape(box) * spacing / np.maximum(spacing, size * GRAIN[shape.ndim]))
        if cells > MOST_CELLS:
            raise InputError(TOO_WIDE)
        window = Window.over(box, spacing, max(cells, CELLS[shape.ndim]))
        image = read(site.volume, window).blurred(0.04 * size)
        free = averaged(site.free(box)[None], window)
        if site.seeds.objects:
            poses = placing.at_clicks(shape, site.clicks, shape.pitch, reflect=True)
        else:
            rough = Window.over(box, spacing, max(cells, 1000))
            grid = rough.origin * spacing, rough.spacing, rough.shape
            coarse = image.blurred(rough.spacing.min() / 3).on(*grid)
            poses = placing.at_matches(
                shape, coarse, free.on(*grid).values[0], self.points, self.pattern
            )

        def merit(poses: np.ndarray) -> np.ndarray:
            alike = self._alike(image, poses)
            return np.maximum(alike, -0.9 * alike)

        def certainty(pose: np.ndarray) -> float:
            found = self.appearance.probabilities(self._seen(pose)[0], pose).values[1:]
            axes = tuple(range(1, found.ndim))
            sizes = np.maximum(found.sum(axes), 0.7 * self.appearance.prior.values.sum(axes))
            return float(np.mean(np.square(found).sum(axes) / sizes))

        poses, merits = placing.refined(site, merit, poses, free, shape.pitch)
        count = min(np.count_nonzero(merits > merits[0] - self.CLOSE), self.RIVALS)
        poses, merits = poses[:count], merits[:count]
        if len(poses) > 1:
            merits = merits + 2 * np.array(thread_map(certainty, list(poses)))
        return moved(poses[merits.argmax()], shape.nodes)

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        site, shape = self.site, self.shape
        window, pose = site.window(site.around(nodes, 0.3)), pose_of(shape, nodes)
        image, alike = self._seen(pose)
        if alike < self.FAINTEST and not site.certain:
            return None
        points = on_window(np.empty((0, *window.shape)), window).points()
        background = np.arange(len(shape.distances)) == 0

        def view(pose: np.ndarray) -> np.ndarray:
            found = self.appearance.probabilities(image, pose).bordered(background)
            return found.at(moved(np.linalg.inv(pose), points))

        count = self.VIEWS if final else 1
        changes = jitters(np.random.default_rng(0), count, shape.centre, shape.radius, 0.04)
        changes[0] = np.eye(shape.ndim + 1)
        scores = np.mean(thread_map(view, list(pose @ changes)), 0)
        scores += scores - blurred(scores, 0.6)  # interpolation has rounded the corners off
        scores[0] *= 0.85  # overlap is best with the surface a little below even odds
        return site.confined(on_window(scores, window), window)


class Histograms(Term):
    """The paper's term: how likely each intensity is in each region, as the regions now lie."""

    CLEAR = 0.8  # cells between a surface and those that the histograms count
    rounds = ((COARSE,), (COARSE,), (MEDIUM,), (FINE,))

    def __init__(self, site: Site, sized: bool) -> None:
        super().__init__(site)
        self.sized = sized
        self.stiffness = 12 if len(self.shape.modes) else 3  # modes leave less to explain

    def placed(self) -> np.ndarray:
        return moved(placing.by_contrast(self.site, self.sized).poses[0], self.shape.nodes)

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        site, shape = self.site, self.shape
        window = site.window(site.around(nodes, 0.4))
        image = read(site.volume, window)
        distances = shape.warped(nodes, image.origin, image.step, image.shape)
        # Cells on a surface mix two regions, and would draw it outwards from the smaller.
        deepest = distances.reshape(len(distances), -1).max(1)
        least = np.minimum(deepest / 2, self.CLEAR * image.step.max() / pitch_of(nodes))
        regions = winners(distances).astype(np.int16)
        regions[(distances.max(0) < least[regions]) | (distances[0] > 3)] = -1
        likely = softmax(log_likelihoods(image.values, regions, len(distances)), 0)
        scores = blurred(likely, 0.6 * image.step.min() / image.step)
        told = scores[1:].max(0) - scores[0]
        if not site.certain and told[regions > 0].sum() < 0.1 * np.count_nonzero(regions > 0):
            return None
        return site.confined(image.holding(scores), window)


class Probability(Term):
    """The user's map: one channel for all structures together, or one for each."""

    stiffness = 0.5

    def __init__(self, site: Site, probability: Volume) -> None:
        super().__init__(site)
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
        return self.site.confined(found.holding([1 - found.values.sum(0), *each]), window)

    def placed(self) -> np.ndarray:
        """On the clicked objects, or else on the largest, for the map may show many."""
        site, window = self.site, self.site.window(self.site.survey())
        scores = self._read(window)
        touching = np.ones((3,) * self.shape.ndim)
        pieces = ndi.label(winners(scores.values) > 0, touching)[0]
        seeds = site.seeds[site.seeds.labels > 0]
        clicked = set(pieces[window.blocks(seeds.points)].tolist()) - {0}
        sizes = np.bincount(pieces.ravel())
        ranked = sorted(range(1, len(sizes)), key=lambda i: (i not in clicked, -sizes[i]))
        wanted = ndi.label(self.shape.distances[0] < 0, touching)[1]
        scores.values[1:, ~np.isin(pieces, ranked[: max(wanted, len(clicked))])] = -1
        nodes = placing.onto(self.shape, scores, site.clicks)
        if nodes is None:
            raise InputError("the probability map shows no object here: it stays below 0.5")
        return nodes

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        scores = self._read(self.site.window(self.site.around(nodes, 0.6)))
        return scores if self.site.certain or winners(scores.values).any() else None


class Clicked(Term):
    """For one solid structure: the evidence that `grow` finds from the same clicks.

    A template of known size that matches the image somewhere tells it where to look.
    """

    stiffness = 0.07
    MATCH = 0.6  # the least merit of such a match

    def __init__(self, site: Site, nodes: np.ndarray | None, sized: bool) -> None:
        super().__init__(site)
        if nodes is None and sized:
            poses, merits = placing.by_contrast(site, sized)
            nodes = moved(poses[0], self.shape.nodes) if merits[0] > self.MATCH else None
        guess = None
        if nodes is not None:
            box = site.around(nodes)
            guess = Patch(box, self.shape.drawn(nodes, box, site.volume.spacing, site.free(box)))
        found = gather(site.volume, site.seeds, site.box, barrier=site.barrier, guess=guess).get(1)
        self.found: Field | None = None
        if found:
            window = site.window(boxes.intersection(found.window.box, site.box))
            values = found.window.resample(found.values, window, -1)
            self.found = site.confined(on_window(np.array([0 * values, values]), window), window)

    def placed(self) -> np.ndarray:
        nodes = None if self.found is None else placing.onto(self.shape, self.found)
        if nodes is None:
            raise InputError("no object was found at the seeds")
        return nodes

    def scores(self, nodes: np.ndarray, final: bool) -> Field | None:
        return self.found
