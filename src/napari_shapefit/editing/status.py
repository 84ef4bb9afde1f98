"""The status line: what has happened, and what to do next."""

import math
from collections.abc import Sized

from ..core import boxes
from . import compiling
from .editor import Editor
from .request import Result
from .settings import FREE

DOUBTFUL = 0.8  # the estimated Dice below which the user is warned


def status(editor: Editor) -> str:
    if editor.display is None:
        return "Open an image to begin."
    fits, state, number = editor.fits, editor.display.state, editor.number
    if not fits.ready(editor.settings):
        return compiling.message()
    if fits.busy:
        shown = fits.playback
        text = _described(shown.result, shown.seconds) if shown and shown.result else "Fitting…"
        return f"{text} (paused)" if fits.paused else text
    if editor.problem:
        return editor.problem
    if editor.pose() is not None:
        return "Drag the template to move it, or a handle to turn and scale it. Then press Fit."
    fitted = fits.last[0].request.tasks if fits.last and fits.last[0].labels is state.labels else ()
    if editor.painted is state:
        text = "What you painted is pinned. Press Fit to let the shape follow it."
    elif fits.last and (number in fitted or len(fitted) > 1):
        text, confidence = _described(*fits.last), fits.last[0].fit.confidence
        if confidence is not None and confidence < DOUBTFUL:
            text += "\nThis outline is doubtful: check it."
    else:
        known = (editor.frame, number) in state.outlines
        text = f"Object {number}: click {'to correct' if known else 'inside'} it."
    return f"{text}\n{_unmet(editor)}".strip()


def _described(result: Result, seconds: float) -> str:
    request, model, count = result.request, result.fit.model, len(result.request.tasks)
    name = f"Object {min(request.tasks)}" if count == 1 else f"{count} objects"
    if not result.voxels:
        return f"{name} is empty: click inside it."
    size = result.voxels * math.prod(request.spacing)
    unit = request.snapshot.grid.geometry.unit_name.replace("pixel", "px")
    amount = f"{size:,.0f}" if size >= 100 else f"{size:.3g}"
    parts = [f"{amount} {unit}{'²' if len(request.spacing) == 2 else '³'}", f"{seconds:.2f} s"]
    if isinstance(model, Sized):
        parts.insert(0, f"{len(model)} polytope{'s' * (len(model) != 1)}")
    return f"{name}: {', '.join(parts)}"


def _unmet(editor: Editor) -> str:
    """Why the latest yellow seed of the current object has not had its way."""
    state, frame, number = editor.current.state, editor.frame, editor.number
    seeds = state.seeds[state.seeds.of(frame, [number])]
    if not len(voxel := seeds[state.unmet(seeds)].voxels[-1:]):
        return ""
    if not boxes.contains(boxes.whole(state.labels.shape), voxel)[0]:
        cause = "lies outside the image"
    elif state.pinned.at(voxel)[0]:
        cause = "is on a voxel set by hand; 'Release' frees those"
    elif (found := int(state.labels.at(voxel)[0])) not in (0, *state.labels_of(frame, number)):
        cause = f"is on object {found}; pick that one to change it"
    elif editor.settings.shape != FREE:
        cause = "cannot be met without tearing the template"
    else:
        cause = "is not met; press Fit, or check the box"
    return f"The yellow seed {cause}."
