"""Where to check: how much the result changes when the clicks are moved a little."""

from collections.abc import Iterator

import numpy as np
from napari.layers import Image
from scipy import ndimage

import napari_shapefit as sf

from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, last
from . import geometry, planning, roles
from .job import Aim, Job
from .session import Session
from .stream import Stream

TRIALS = 8


class Check:
    """Trials for the current object, and for those in its frame that can be fitted with it."""

    def __init__(self, session: Session) -> None:
        self.session, self.state = session, session.ledger.state
        frame, clicks = session.frame, self.state.clicks
        clicked = set(clicks.objects[frame.holds(clicks.voxels) & (clicks.labels > 0)].tolist())
        if not clicked:
            raise InputError("there is nothing to check yet: click inside an object first")
        numbers = sorted(clicked, key=lambda number: (number != session.number, -number))
        numbers = planning.together(session, frame, numbers)
        self._job = planning.plan(session, frame, numbers, clicks, Aim.ANEW)
        self._left = np.empty(0)  # the uncertainty that has not been visited
        self.stream = Stream(lambda: _trials(self._job), keep=True)

    def show(self) -> None:
        """Add the result as a layer."""
        patch, frame, labels = self.stream.steps[-1], self._job.frame, self.session.labels
        to_labels = np.eye(labels.ndim + 1)
        to_labels[:-1, -1] = frame.embed(boxes.low(patch.box))
        fixed = [axis for axis, at in enumerate(frame) if at is not None]
        look = {"colormap": "inferno", "blending": "additive", "contrast_limits": (0, 1)}
        place = geometry.placement(labels, to_labels)
        layer = Image(np.expand_dims(patch.labels, fixed), **look, **place)
        roles.add(self.session.viewer, roles.UNCERTAINTY, layer)
        self._left = patch.labels.copy()

    def visit(self) -> bool:
        """Go to the least certain place that has not been visited, if there is one."""
        if not self._left.any():
            return False
        score = ndimage.uniform_filter(self._left, 5) * (self._left > 0)  # patches before specks
        voxel = np.array(np.unravel_index(score.argmax(), score.shape))
        reach = np.maximum(np.divide(score.shape, 8), 3)
        self._left[boxes.padded(boxes.around(voxel[None]), reach, boxes.whole(score.shape))] = 0
        self.session.go_to(self._job.frame.embed(voxel + boxes.low(self.stream.steps[-1].box)))
        return True


def _trials(job: Job) -> Iterator[Patch]:
    def refit(points: np.ndarray, labels: np.ndarray) -> Fit:
        return last(job.fit(*job.seeds(np.round(points).astype(int), labels)))

    yield from sf.uncertainty(refit, job.present_fit(), *job.clicked(), trials=TRIALS)
