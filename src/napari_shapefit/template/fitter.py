"""Fitting a template: descent on an image term, then on the seeds that it missed."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field, affine, dilated, transformed
from ..core.fit import Fit, Patch, last
from ..core.poses import pose_through
from ..core.seeds import Seeds
from ..core.topology import morph, winners
from ..core.window import Window
from .corrections import corrected, honoured
from .deformation.descent import COARSE, FINE, LABEL_TOLERANCE, MEDIUM, TOLERANCE, descend, pose_of
from .deformation.shape import pitch_of
from .deformed import Deformed
from .fields import one_hot, scores_of
from .image_terms import ImageTerm
from .placement.search import nodes_on_object
from .regions import regions_with, with_labels
from .scene import TemplateScene, checked_size
from .shortfalls import shortfalls, without_tokens
from .snapping import snapped
from .template import Template

SEED_FORCES = (1, 2, 4)  # the force round the seeds that are still missed, from round to round
MAX_SEED_DISTANCE = 3  # radii from the shape, beyond which a seed is out of reach
LABEL_STIFFNESS = 0.05  # lambda while the template follows given labels
# The least Jacobian determinant of a map that is carried on to another frame.
MIN_CARRIED_JACOBIAN = 0.4
UNLOCKED = 255  # marks the voxels of a start that may change


class TemplateFitter:
    """One fit in progress. Its patches hold regions; only a `Fit` gets the template's labels."""

    def __init__(self, scene: TemplateScene, template: Template, stiffness: float) -> None:
        self.scene, self.shape, self.template = scene, scene.shape, template
        self.stiffness = stiffness
        self.energies: list[float] = []
        self.start_regions: Patch | None = None  # what a correction must keep
        self.notes: list[str] = []

    def regions_in(self, fit: Fit) -> Patch | None:
        """The template's structures in an earlier result, if it holds any."""
        regions = Patch(fit.patch.box, regions_with(fit.patch.labels, self.template.labels))
        box = checked_size(boxes.intersection(regions.bounds, self.scene.box))
        regions = Patch(box, regions.on(box))
        return regions if regions.labels.any() else None

    def initial_nodes(self) -> np.ndarray:
        """Nodes to show while the template's place is sought."""
        scene, shape, spacing = self.scene, self.shape, self.scene.volume.spacing
        points = scene.seeds.points[scene.seeds.labels > 0]
        middle = (boxes.low(scene.box) + boxes.high(scene.box) - 1) / 2
        centre = (points.mean(0) if len(points) else middle) * spacing
        scale = shape.pitch if self.template.appearance else 8 * spacing.min() / shape.radius
        return transformed(
            pose_through(np.eye(shape.ndim) * scale, shape.centre, centre), shape.nodes
        )

    def nodes_of(self, fit: Fit, regions: Patch, *, carried: bool = False) -> np.ndarray:
        """The fit's own nodes if it deformed this template, or else nodes fitted to its regions.

        A map that is `carried` from frame to frame would gather strain until it could not follow
        any more, so a strained one is fitted anew from its pose.
        """
        scene, shape, model, nodes = self.scene, self.shape, fit.model, None
        if isinstance(model, Deformed) and np.array_equal(
            model.template.shape.distances, shape.distances
        ):
            nodes = transformed(
                affine(np.diag(scene.volume.spacing / model.spacing), 0), model.nodes
            )
            if not carried or model.least_jacobian > MIN_CARRIED_JACOBIAN:
                return nodes
        else:
            for missing in np.setdiff1d(range(1, len(shape.distances)), regions.labels):
                label = self.template.labels[missing - 1]
                raise InputError(f"the labels to go on from lack the template's {label}")
        window = scene.window(boxes.padded(regions.box, 3, scene.box))
        scores = scores_of(regions.on(window.box), len(shape.distances), window)
        if nodes is None:
            nodes = nodes_on_object(shape, scores, reflect=self.template.has_appearance)
        else:
            nodes = transformed(pose_of(shape, nodes), shape.nodes)
        if nodes is None:
            raise InputError("the given labels are too thin for their extent to fit a template")
        scores, options = scene.with_barrier(scores, window), (LABEL_TOLERANCE, scene.seen)
        return last(descend(shape, nodes, scores, LABEL_STIFFNESS, (COARSE, FINE), *options)).nodes

    def fitted(self, term: ImageTerm, nodes: np.ndarray, may_vanish: bool) -> Iterator[Fit]:
        stiffness = self.stiffness * term.stiffness
        for count, widths in enumerate(term.rounds, 1):
            scores = term.scores(nodes, final=count == len(term.rounds))
            if scores is None and may_vanish:
                yield self.empty()
                return
            if scores is None:
                raise InputError("nothing like the template was found: click inside the object")
            nodes = yield from self._descent(nodes, scores, stiffness, widths)
        yield from self._constrained(nodes, scores, stiffness, term.exact)

    def resumed(self, start: Fit, regions: Patch) -> Iterator[Fit]:
        nodes, self.start_regions = self.nodes_of(start, regions), regions
        yield self.step(nodes)
        yield from self._constrained(nodes, None, self.stiffness * LABEL_STIFFNESS)

    def _constrained(
        self, nodes: np.ndarray, scores: Field | None, stiffness: float, exact: bool = False
    ) -> Iterator[Fit]:
        """Meet the seeds by overruling the scores round those that are missed, and finish."""
        scene, spacing, count = self.scene, self.scene.volume.spacing, len(self.shape.distances)
        seeds = scene.seeds.inside(self.shape.bounds(nodes, spacing, scene.box, MAX_SEED_DISTANCE))
        drawn = self._drawn(nodes, self.start_regions)
        for force in SEED_FORCES:
            missed = seeds.points[drawn.at(seeds.points) != seeds.labels]
            if not len(missed):
                break
            radius = self.shape.radius * pitch_of(nodes)
            box = boxes.union([drawn.box, boxes.around(missed)])
            window = scene.window(checked_size(boxes.padded(box, radius / 2 / spacing, scene.box)))
            held = scores_of(drawn.on(window.box), count, window)
            after, seeds = corrected(replace(scene, seeds=seeds), drawn, window, radius)
            missed = seeds.points[drawn.at(seeds.points) != seeds.labels]
            if not len(missed):
                break
            zone = after != winners(held.values)
            if scores is not None:
                held = scores.bordered(np.arange(count) == 0).on(held.origin, held.step, held.shape)
            zone[window.blocks(missed)] = True
            zone = dilated(zone, 3)
            values = np.where(zone, force * one_hot(after, count), held.values)
            scores = scene.with_barrier(held.with_values(values), window)
            self._unlock(zone, window)
            nodes = yield from self._descent(
                nodes, scores, stiffness, (MEDIUM, FINE), LABEL_TOLERANCE
            )
            drawn = self._drawn(nodes, self.start_regions, seeds)
        yield self._finished(nodes, drawn, scores, exact)

    def _finished(self, nodes: np.ndarray, drawn: Patch, scores: Field | None, exact: bool) -> Fit:
        seeds, spacing = self.scene.seeds, self.scene.volume.spacing
        if not self.shape.solid:
            shown = self.start_regions
            if shown is None:
                assert scores
                grid = boxes.low(drawn.box) * spacing, spacing, boxes.shape(drawn.box)
                lead = scores.with_values([scores.values[1:].max(0) - scores.values[0]])
                shown = Patch(drawn.box, lead.on(*grid).values[0] > 0)
            drawn = without_tokens(self.scene, nodes, drawn, shown, self.start_regions)
        if exact and scores:
            drawn = snapped(self.scene, drawn, scores)
        lacking = {
            self.template.labels[i - 1]: how for i, how in shortfalls(self.scene, nodes, drawn)
        }
        patch = self._labelled(drawn)
        return replace(
            self.step(nodes),
            draw=lambda: patch,
            unmet=tuple(seeds.rows[drawn.at(seeds.points) != seeds.labels].tolist()),
            converged=True,
            cut_off=tuple(lacking),
            notes=(*self.notes, *(f"label {label} {how}" for label, how in lacking.items())),
        )

    def _unlock(self, zone: np.ndarray, window: Window) -> None:
        """Let the voxels in the blocks of `zone` differ from the start."""
        if self.start_regions:
            box = boxes.union([self.start_regions.box, window.box])
            regions = self.start_regions.on(box)
            regions[window.voxel_mask(zone - np.float32(0.4)).on(box)] = UNLOCKED
            self.start_regions = Patch(box, regions)

    def _descent(
        self,
        nodes: np.ndarray,
        scores: Field,
        stiffness: float,
        widths: Sequence[float],
        tolerance: float = TOLERANCE,
    ) -> Generator[Fit, None, np.ndarray]:
        for step in descend(
            self.shape, nodes, scores, stiffness, widths, tolerance, self.scene.seen
        ):
            self.energies.append(step.energy)
            yield self.step(step.nodes)
        return step.nodes

    def _drawn(
        self, nodes: np.ndarray, start_regions: Patch | None, seeds: Seeds | None = None
    ) -> Patch:
        box = self.scene.around(nodes)
        if start_regions:
            box = boxes.union([box, start_regions.bounds])
        free = self.scene.free(box)
        regions = self.shape.drawn(nodes, box, self.scene.volume.spacing, free)
        if start_regions:
            held = start_regions.on(box)
            regions = morph(regions, np.where(held == UNLOCKED, regions, held * free))
        return Patch(box, regions if seeds is None else honoured(regions, box, seeds, free))

    def _labelled(self, drawn: Patch) -> Patch:
        return Patch(drawn.box, with_labels(drawn.labels, self.template.labels))

    def step(self, nodes: np.ndarray) -> Fit:
        volume, start_regions = self.scene.volume, self.start_regions
        return Fit(
            volume.shape,
            tuple(volume.spacing.tolist()),
            lambda: self._labelled(self._drawn(nodes, start_regions)),
            Deformed(self.template, nodes, volume.spacing),
            tuple(self.energies),
            converged=False,
        )

    def empty(self) -> Fit:
        volume, seeds = self.scene.volume, self.scene.seeds
        return Fit(
            volume.shape,
            tuple(volume.spacing.tolist()),
            lambda: Patch.empty(volume.ndim),
            unmet=tuple(seeds.rows[seeds.labels > 0].tolist()),
        )
