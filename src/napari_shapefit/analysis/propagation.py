"""Carrying objects on through time or through slices."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from ..core.fit import Fit

Frame = TypeVar("Frame")


def propagate(
    fit: Fit, frames: Iterable[Frame], steps: Callable[..., Iterator[Fit]] | None = None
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
    for frame in frames:
        if not fit.patch.labels.any():
            return
        for fit in steps(frame, guess=fit):  # noqa: B020
            yield frame, fit
