"""Carrying objects on through time or through slices."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..core import boxes
from ..core.fit import Fit, Patch, label_dtype


def propagate[Frame](
    fit: Fit,
    frames: Iterable[Frame],
    steps: Callable[..., Iterator[Fit]] | None = None,
    *,
    find: Callable[[Frame, Fit], Fit] | None = None,
) -> Iterator[tuple[Frame, Fit]]:
    """Find the objects of `fit` in each of `frames` in turn, each time starting from the last.

    Parameters
    ----------
    fit : Fit
        The objects in the frame before the first.
    frames : iterable
        Images on the grid of `fit`, or anything else that `steps` takes, such as their indices.
    steps : callable, optional
        Called as `steps(frame, guess=last_fit)`. By default `grow_steps` with the fit's spacing;
        use `functools.partial` for channels, or for `deform_steps` and its template.
    find : callable, optional
        Takes in objects that appear or divide. It is called as `find(frame, followed_fit)`, as
        `napari_shapefit.find` can be. Each object that it adds gets a label that no frame has had.

    Yields
    ------
    frame : object
        The item of `frames` that is being fitted.
    fit : Fit
        Every step of every frame; `fit.converged` marks a frame's result. An object that vanishes
        is dropped, and the first frame with no object left is the last.
    """
    if steps is None:
        from ..dnsm.fitting import grow_steps

        steps = partial(grow_steps, seeds=None, spacing=fit.spacing)
    used = int(fit.patch.labels.max(initial=0))
    for frame in frames:
        if not fit.patch.labels.any():
            return
        for fit in steps(frame, guess=fit):  # noqa: B020
            if find and fit.converged and fit.patch.labels.any():
                fit = _with_new_objects(fit, find(frame, fit).patch, used)
                used = max(used, int(fit.patch.labels.max()))
            yield frame, fit


def _with_new_objects(followed: Fit, found: Patch, used: int) -> Fit:
    """What `found` adds gets the labels above `used`."""
    box = boxes.union([followed.patch.box, found.box])
    old, labels = followed.patch.on(box), found.on(box)
    new = (labels > 0) & (old == 0)
    if not new.any():
        return followed
    values, ranks = np.unique(labels[new], return_inverse=True)
    used = max(used, int(old.max()))
    patch = Patch(box, old.astype(label_dtype(used + len(values))))
    patch.labels[new] = used + 1 + ranks
    return replace(followed, draw=lambda: patch, model=None)
