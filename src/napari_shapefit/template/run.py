"""One fit under way: descent on an image term, then on the seeds that it missed."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field, affine, dilated, moved
from ..core.fit import Fit, Patch, last
from ..core.poses import taking
from ..core.seeds import Seeds
from ..core.topology import morph, winners
from ..core.window import Window
from .corrections import corrected, honoured
from .deformed import Deformed
from .descent import EXACT, FINE, MEDIUM, SETTLED, descend, pose_of
from .placing import onto
from .shape import pitch_of, regions_with
from .site import Site, checked_size, one_hot, scores_of
from .template import Template, with_labels
from .terms import Term

PULLS = (1, 2, 4)  # the force round the seeds that are still missed, from round to round
FARTHEST = 3  # radii from the shape, beyond which a seed is out of reach
LOOSE = 0.05  # lambda while the template follows given labels
STRAINED = 0.4  # the least Jacobian determinant of a map that is carried on to another frame
OPEN = 255  # marks the voxels of a start that may change


class Run:
    """Its patches hold regions, and get the template's labels as they leave in a `Fit`."""

    def __init__(self, site: Site, template: Template, stiffness: float) -> None:
        self.site, self.shape, self.template = site, site.shape, template
        self.stiffness = stiffness
        self.energies: list[float] = []
        self.kept: Patch | None = None  # the start

    def regions_in(self, fit: Fit) -> Patch | None:
        """The template's structures in an earlier result, if it holds any."""
        regions = Patch(fit.patch.box, regions_with(fit.patch.labels, self.template.labels))
        box = checked_size(boxes.intersection(regions.bounds, self.site.box))
        regions = Patch(box, regions.on(box))
        return regions if regions.labels.any() else None

    def first(self) -> np.ndarray:
        """Nodes to show while the template's place is sought."""
        site, shape, spacing = self.site, self.shape, self.site.volume.spacing
        points = site.seeds.points[site.seeds.labels > 0]
        middle = (boxes.low(site.box) + boxes.high(site.box) - 1) / 2
        centre = (points.mean(0) if len(points) else middle) * spacing
        scale = shape.pitch if self.template.appearance else 8 * spacing.min() / shape.radius
        return moved(taking(np.eye(shape.ndim) * scale, shape.centre, centre), shape.nodes)

    def nodes_of(self, fit: Fit, regions: Patch, *, carried: bool = False) -> np.ndarray:
        """The fit's own nodes if it deformed this template, or else nodes fitted to its regions.

        A map that is `carried` from frame to frame would gather strain until it could not follow
        any more, so a strained one is fitted anew from its pose.
        """
        site, shape, model, nodes = self.site, self.shape, fit.model, None
        if isinstance(model, Deformed) and np.array_equal(
            model.template.shape.distances, shape.distances
        ):
            nodes = moved(affine(np.diag(site.volume.spacing / model.spacing), 0), model.nodes)
            if not carried or model.least_jacobian > STRAINED:
                return nodes
        else:
            for missing in np.setdiff1d(range(1, len(shape.distances)), regions.labels):
                label = self.template.labels[missing - 1]
                raise InputError(f"the labels to go on from lack the template's {label}")
        window = site.window(boxes.padded(regions.box, 3, site.box))
        scores = scores_of(regions.on(window.box), len(shape.distances), window)
        if nodes is None:
            nodes = onto(shape, scores, reflect=self.template.has_appearance)
        else:
            nodes = moved(pose_of(shape, nodes), shape.nodes)
        if nodes is None:
            raise InputError("the given labels are too thin for their extent to fit a template")
        return last(descend(shape, nodes, scores, LOOSE, tolerance=EXACT)).nodes

    def fitted(self, term: Term, nodes: np.ndarray, may_vanish: bool) -> Iterator[Fit]:
        stiffness = self.stiffness * term.stiffness
        for count, widths in enumerate(term.rounds, 1):
            scores = term.scores(nodes, final=count == len(term.rounds))
            if scores is None and may_vanish:
                yield self.empty()
                return
            if scores is None:
                raise InputError("nothing like the template was found: click inside the object")
            nodes = yield from self._descent(nodes, scores, stiffness, widths)
        yield from self._constrained(nodes, scores, stiffness)

    def resumed(self, start: Fit, regions: Patch) -> Iterator[Fit]:
        nodes, self.kept = self.nodes_of(start, regions), regions
        yield self.step(nodes)
        yield from self._constrained(nodes, None, self.stiffness * LOOSE)

    def _constrained(
        self, nodes: np.ndarray, scores: Field | None, stiffness: float
    ) -> Iterator[Fit]:
        """Meet the seeds by overruling the scores round those that are missed, and finish."""
        site, spacing, count = self.site, self.site.volume.spacing, len(self.shape.distances)
        seeds = site.seeds.inside(self.shape.bounds(nodes, spacing, site.box, FARTHEST))
        drawn = self._drawn(nodes, self.kept)
        for pull in PULLS:
            missed = seeds.points[drawn.at(seeds.points) != seeds.labels]
            if not len(missed):
                break
            radius = self.shape.radius * pitch_of(nodes)
            box = boxes.union([drawn.box, boxes.around(missed)])
            window = site.window(checked_size(boxes.padded(box, radius / 2 / spacing, site.box)))
            held = scores_of(drawn.on(window.box), count, window)
            after = corrected(replace(site, seeds=seeds), drawn, window)
            zone = after != winners(held.values)
            if scores is not None:
                held = scores.bordered(np.arange(count) == 0).on(held.origin, held.step, held.shape)
            zone[window.blocks(missed)] = True
            zone = dilated(zone, 3)
            values = np.where(zone, pull * one_hot(after, count), held.values)
            scores = site.confined(held.holding(values), window)
            self._release(zone, window)
            nodes = yield from self._descent(nodes, scores, stiffness, (MEDIUM, FINE), EXACT)
            drawn = self._drawn(nodes, self.kept, seeds)
        unmet = site.seeds.rows[drawn.at(site.seeds.points) != site.seeds.labels]
        patch = self._labelled(drawn)
        final = replace(self.step(nodes), unmet=tuple(unmet.tolist()), converged=True)
        yield replace(final, draw=lambda: patch)

    def _release(self, zone: np.ndarray, window: Window) -> None:
        if self.kept:
            box = boxes.union([self.kept.box, window.box])
            regions = self.kept.on(box)
            regions[window.voxel_mask(zone - np.float32(0.4)).on(box)] = OPEN
            self.kept = Patch(box, regions)

    def _descent(
        self,
        nodes: np.ndarray,
        scores: Field,
        stiffness: float,
        widths: Sequence[float],
        tolerance: float = SETTLED,
    ) -> Generator[Fit, None, np.ndarray]:
        for state in descend(self.shape, nodes, scores, stiffness, widths, tolerance):
            self.energies.append(state.energy)
            yield self.step(state.nodes)
        return state.nodes

    def _drawn(self, nodes: np.ndarray, kept: Patch | None, seeds: Seeds | None = None) -> Patch:
        box = self.site.around(nodes)
        if kept:
            box = boxes.union([box, kept.bounds])
        free = self.site.free(box)
        regions = self.shape.drawn(nodes, box, self.site.volume.spacing, free)
        if kept:
            held = kept.on(box)
            regions = morph(regions, np.where(held == OPEN, regions, held * free))
        return Patch(box, regions if seeds is None else honoured(regions, box, seeds, free))

    def _labelled(self, drawn: Patch) -> Patch:
        return Patch(drawn.box, with_labels(drawn.labels, self.template.labels))

    def step(self, nodes: np.ndarray) -> Fit:
        volume, kept = self.site.volume, self.kept
        return Fit(
            volume.shape,
            tuple(volume.spacing.tolist()),
            lambda: self._labelled(self._drawn(nodes, kept)),
            Deformed(self.template, nodes, volume.spacing),
            tuple(self.energies),
            converged=False,
        )

    def empty(self) -> Fit:
        volume, seeds = self.site.volume, self.site.seeds
        return Fit(
            volume.shape,
            tuple(volume.spacing.tolist()),
            lambda: Patch.empty(volume.ndim),
            unmet=tuple(seeds.rows[seeds.labels > 0].tolist()),
        )
