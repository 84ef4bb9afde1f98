"""Which images the network is shown, and how often."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from . import crops, pool
from .pool import Case
from .scenes import Labelled, generated

SHARES = {
    2: {"generated": 0.65, "true labels": 0.28, "made-up labels": 0.07},
    3: {"generated": 0.6, "true labels": 0.37, "made-up labels": 0.03},
}
# Prompts per image. To make an image costs more than to learn from it once.
_USES = {2: (4, 2, 3), 3: (6, 2, 3)}
_OVERLAID = 0.12  # the share of grey images with true labels that get the grain of a real one
_KEPT = 20  # images of each source that are in use at a time
_SLICES = 0.35  # the weight of a kind of volume in 2D
_ENOUGH = 300  # objects, beyond which a kind gets no more weight


class Sources:
    """Draws labelled images. Without real `cases` they are all generated."""

    def __init__(self, rng: np.random.Generator, ndim: int, cases: Sequence[Case]) -> None:
        self._rng, self.ndim = rng, ndim
        kinds = defaultdict(list)
        for case in cases:
            if len(case.spacing) >= ndim and case.extents:
                kinds[case.kind].append(case)
        self._kinds = list(kinds.values())
        weights = np.array([self._weight(kind) for kind in self._kinds])
        self._shares = weights / (weights.sum() or 1)
        self._photographs = pool.photographs() if ndim == 2 and kinds else []
        self._kept: dict[tuple[int, int], list[Labelled]] = {}  # an image, once per use left

    def _weight(self, kind: Sequence[Case]) -> float:
        """It rises slowly with the objects and images, as breadth counts for more than size."""
        size = min(sum(len(case.extents) for case in kind), _ENOUGH) * len(kind) ** 0.5
        return size**0.25 * (1 if len(kind[0].spacing) == self.ndim else _SLICES)

    def draw(self) -> Labelled:
        rng = self._rng
        source = rng.choice(3, p=list(SHARES[self.ndim].values())) if self._kinds else 0
        place = int(source), int(rng.integers(_KEPT))
        if not self._kept.get(place):
            self._kept[place] = [self._made(source)] * _USES[self.ndim][source]
        return self._kept[place].pop()

    def _made(self, source: int) -> Labelled:
        rng = self._rng
        for _ in range(20 if source else 0):
            if source == 1:
                scene = self._overlaid(crops.labelled(rng, self._case()))
            else:
                scene = crops.made_up(rng, self._unlabelled())
            if scene.targets:
                return scene
        if not self._kinds:
            return generated(rng, self.ndim)
        return self._overlaid(generated(rng, self.ndim, self._texture))

    def _overlaid(self, scene: Labelled) -> Labelled:
        if len(scene.image) > 1 or self._rng.random() > _OVERLAID:
            return scene
        return crops.overlaid(self._rng, scene, self._texture(scene.image.shape[1:]))

    def _case(self) -> Case:
        kind = self._kinds[self._rng.choice(len(self._kinds), p=self._shares)]
        while True:
            case = kind[self._rng.integers(len(kind))]
            case = case if len(case.spacing) == self.ndim else crops.sliced(self._rng, case)
            if case.extents:
                return case

    def _unlabelled(self) -> Case:
        if self._photographs and self._rng.random() < 0.6:
            return self._photographs[self._rng.integers(len(self._photographs))]
        return self._case()

    def _texture(self, shape: tuple[int, ...]) -> np.ndarray:
        return crops.texture(self._rng, self._unlabelled(), shape)
