"""Fitting the polytopes of one label to its evidence, and choosing how many there are."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.boxes import Box
from ..core.directions import directions
from ..core.window import Window
from . import kernels
from .kernels import SHARPNESS
from .polytopes import packed, untiled

# As shares of the evidence for the object: a smaller fall in energy does not count.
_STEP_GAIN = 0.002  # over three steps
_ROUND_GAIN = 0.003  # over a round of new polytopes
_POLYTOPE_GAIN = 0.001

BALL = 1.5  # the radius of a new polytope, in blocks
MAX_POLYTOPES = 256  # per label


def balls(centres: np.ndarray, spacing: np.ndarray, faces: int) -> np.ndarray:
    """Weights (n, faces, ndim + 1) of small physical balls on a grid of `spacing`."""
    unit = directions(faces, len(spacing))
    normals = unit * spacing
    normals *= SHARPNESS / np.linalg.norm(normals, axis=1, keepdims=True)
    # A product of soft faces falls to 0.5 well inside the faces, so they start further out.
    rim = BALL * unit * spacing.min() / spacing
    offsets = -centres @ normals.T - np.log(np.exp(rim @ normals.T).sum(1) / np.log(2))
    return np.dstack([np.broadcast_to(normals, (len(centres), *normals.shape)), offsets])


class Descent:
    """The polytopes of one label, in the block coordinates of its window.

    `count` fixes their number. `revise`, if given, turns the model's value on the window into
    new evidence and the constant of the energy, after each step.
    """

    def __init__(
        self,
        window: Window,
        evidence: np.ndarray,
        weights: np.ndarray,
        count: int | None = None,
        revise: Callable[[np.ndarray], tuple[np.ndarray, float]] | None = None,
    ) -> None:
        self.window, self._count, self._revise = window, count, revise
        self._tile = kernels.tile_shape(window.shape)
        self._evidence = np.full(kernels.tiled(window.shape), -0.1, np.float32)
        self._cover = np.empty_like(self._evidence)
        self.evidence = untiled(self._evidence, window.shape)
        self.cover = untiled(self._cover, window.shape)
        self.evidence[...] = evidence
        self._constant = float(np.maximum(evidence, 0).sum())
        self._total_evidence = max(float(evidence.clip(0, 1).sum()), 1)
        slopes = np.linalg.norm(weights[..., :-1], axis=-1, keepdims=True)
        self._replace(packed(weights * SHARPNESS / slopes))

    @property
    def energy(self) -> float:
        """The evidence that disagrees with the shape, integrated in physical units."""
        return (self._constant + self._energy) * float(self.window.spacing.prod())

    @property
    def weights(self) -> np.ndarray:
        """(polytopes, faces, ndim + 1) in the image's voxel coordinates."""
        weights = self._weights[:, -len(self.window.shape) - 1 :].transpose(0, 2, 1).astype(float)
        weights[..., :-1] /= self.window.step
        weights[..., -1] -= weights[..., :-1] @ self.window.origin
        return weights

    @property
    def bounds(self) -> Box:
        """A box of voxels that holds the shape."""
        blocks = boxes.bounds(self.cover > 0.05)
        return self.window.voxels(boxes.padded(blocks, 1, boxes.whole(self.window.shape)))

    def steps(self) -> Iterator[None]:
        """Descend, and add polytopes while that lowers the energy. Yields after each step."""
        yield from self._converge()
        while len(self._weights) < (self._count or MAX_POLYTOPES):
            before, weights = self.energy, self._weights.copy()
            if not self._extend():
                break
            yield from self._converge()
            if self._count:
                continue
            self._prune()
            if self.energy > before:
                self._replace(weights)
            if (
                before - self.energy
                < _ROUND_GAIN * self._total_evidence * self.window.spacing.prod()
            ):
                break

    def _sweep(self) -> None:
        self._energy = kernels.sweep(
            self._weights,
            self._tile,
            self._evidence,
            self._cover,
            self._moments,
            self._removal_costs,
        )

    def _replace(self, weights: np.ndarray, *, moments: bool = True) -> None:
        count, _, faces = weights.shape
        self._weights = weights
        self._moments, self._removal_costs = np.empty((count * moments, faces, 9)), np.empty(count)
        self._step_sizes = np.full((count, faces), 0.8)
        self._sweep()

    def _converge(self) -> Iterator[None]:
        lowest = [self._constant + self._energy]
        while len(lowest) < 4 or lowest[-4] - lowest[-1] > _STEP_GAIN * min(
            self._total_evidence, abs(self._energy) + 1
        ):
            kernels.move(self._weights, self._moments, self._step_sizes)
            if self._revise:
                self.evidence[...], self._constant = self._revise(self.cover)
            self._sweep()
            lowest.append(min(lowest[-1], self._constant + self._energy))
            yield

    def _extend(self) -> bool:
        """Open the worst hole that the shape covers, and start balls where it misses most."""
        inside = self.cover > 0.5
        wrong = np.where(inside != (self.evidence > 0), self.evidence, np.float32(0))
        wrong = ndi.uniform_filter(wrong, 3, mode="nearest")
        count, _, faces = self._weights.shape
        weights = self._weights
        if not self._count and (hole := _peaks(-wrong * inside, 0.6, 1)).size:
            weights = self._with_hole(hole[0])
        room = min((self._count or MAX_POLYTOPES) - len(weights), count + 2)
        centres = _peaks(np.where(inside, -1, wrong), -1 if self._count else 0.1, room)
        if weights is self._weights and not len(centres):
            return False
        new = packed(balls(centres, self.window.spacing, faces))
        self._replace(np.concatenate([weights, new]))
        return True

    def _with_hole(self, hole: np.ndarray) -> np.ndarray:
        """Each polytope over `hole` as copies that lack a small simplex round it.

        One face alone cannot open a hole: the evidence beside the hole pushes it back out.
        """
        if not self._moments.size:
            self._replace(self._weights)
        ndim = len(hole)
        point = np.concatenate([[0], hole, [1]])[-4:]
        over = (point @ self._weights).max(1) < 0
        normals = -SHARPNESS * directions(ndim + 1, ndim)
        cuts = packed(np.column_stack([normals, SHARPNESS - normals @ hole])[None])[0].T
        pieces = [self._weights[~over]]
        spare = self._moments[over, :, kernels.AREA + 3].argmin(1)
        for cut in cuts:
            pieces.append(self._weights[over])
            pieces[-1][np.arange(len(spare)), :, spare] = cut
        return np.concatenate(pieces)

    def _prune(self) -> None:
        """Drop useless polytopes singly, as two that cover each other both look useless."""
        while (
            len(self._weights) > 1
            and self._removal_costs.min() < _POLYTOPE_GAIN * self._total_evidence
        ):
            self._replace(np.delete(self._weights, self._removal_costs.argmin(), 0), moments=False)


def _peaks(values: np.ndarray, above: float, most: int) -> np.ndarray:
    """The highest blocks (n, ndim), at least a few blocks apart."""
    blocks = np.flatnonzero(values > above)
    heights = values.ravel()[blocks]
    points = np.column_stack(np.unravel_index(blocks, values.shape))
    peaks: list[np.ndarray] = []
    while len(heights) and len(peaks) < most:
        peaks.append(points[heights.argmax()])
        far = ((points - peaks[-1]) ** 2).sum(1) > 25
        points, heights = points[far], heights[far]
    return np.reshape(peaks, (-1, values.ndim))
