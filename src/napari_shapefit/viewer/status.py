"""The status line: what has happened, and what to do next."""

import math
from collections.abc import Sized

import numpy as np
from napari.layers import Image

from ..core import boxes
from . import compiling, roles
from .director import Director
from .job import Aim
from .picture import Picture
from .session import Session
from .settings import FREE


def describe(session: Session, picture: Picture, seconds: float) -> str:
    job, model = picture.job, picture.fit.model
    numbers = list(job.objects)
    name = f"Object {numbers[0]}" if len(numbers) == 1 else f"{len(numbers)} objects"
    if not picture.voxels:
        return f"{name} {'deleted' if job.aim is Aim.DELETE else 'is empty: click inside it'}."
    size, unit = picture.voxels * math.prod(job.spacing), session.spacing(job.frame)[1]
    amount = f"{size:,.0f}" if size >= 100 else f"{size:.3g}"
    parts = [f"{amount} {unit}{'²' if len(job.spacing) == 2 else '³'}", f"{seconds:.2f} s"]
    if isinstance(model, Sized):
        parts.insert(0, f"{len(model)} polytope{'s' * (len(model) != 1)}")
    return f"{name}: {', '.join(parts)}"


def status(director: Director | None, has_image: bool) -> str:
    if director is None:
        return "Press 'This object' to begin." if has_image else "Open an image to begin."
    session, run = director.session, director.run
    if waiting := compiling.message("dnsm" if session.settings.shape == FREE else "template"):
        return waiting
    if run is not None:
        if not run.pictures:
            return "Fitting…"
        text = describe(session, list(run.pictures.values())[-1], run.elapsed)
        return f"{text} (paused)" if run.paused else text
    if director.problem:
        return director.problem
    if roles.find(session.viewer, roles.PLACEMENT) is not None:
        return "Drag the template to move it, or a handle to turn and scale it. Then press Fit."
    last = director.last
    if director.painted:
        text = "What you painted is pinned. Press Fit to let the shape follow it."
    elif last and (session.number in last[0].job.objects or len(last[0].job.objects) > 1):
        text = describe(session, *last)
    else:
        fitted = (session.frame, session.number) in session.ledger.state.outlines
        text = f"Object {session.number}: click {'to correct' if fitted else 'inside'} it."
    return "\n".join(filter(None, [text, _unmet(session), _covered(session)]))


def _covered(session: Session) -> str:
    """A warning, if the user is looking at another image than the one that is fitted."""
    images = roles.choices(session.viewer, Image)
    for layer in reversed(images[images.index(session.image) + 1 :]):
        opaque = layer.visible and layer.opacity == 1 and layer.blending != "additive"
        if opaque and layer not in (*session.settings.channels, session.settings.probability):
            return f"Outlining '{session.image.name}', which lies under '{layer.name}'."
    return ""


def _unmet(session: Session) -> str:
    """Why the latest yellow seed of the current object has not had its way."""
    clicks = session.ledger.state.clicks
    clicks = clicks[clicks.of(session.frame, [session.number])]
    unmet = clicks[session.unmet(clicks)]
    if not len(unmet):
        return ""
    voxel = unmet.voxels[-1]
    on_image = boxes.contains(boxes.whole(session.axes.shape), voxel[None])[0]
    found = int(session.labels.data[tuple(voxel)]) if on_image else 0
    strokes = session.ledger.state.strokes
    if not on_image:
        cause = "lies outside the image"
    elif any(np.ravel_multi_index(voxel, session.axes.shape) in it.indices for it in strokes):
        cause = "is on a voxel set by hand; 'Release' frees those"
    elif found and found not in session.labels_of(session.frame, session.number):
        cause = f"is on object {found}; pick that one to change it"
    elif session.settings.shape != FREE:
        cause = "cannot be met without tearing the template"
    else:
        cause = "is not met; press Fit, or check the box"
    return f"The yellow seed {cause}."
