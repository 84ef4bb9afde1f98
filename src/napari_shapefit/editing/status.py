"""The status line: what has happened, and what to do next."""

import math
from collections.abc import Sized

from ..core import boxes
from ..io import Geometry
from . import compiling
from .editor import Editor
from .listing import size_of
from .settings import FREE

DOUBTFUL = 0.8  # the estimated Dice below which the user is warned


def status(editor: Editor) -> tuple[str, str]:
    """The current structure in a few words, and a sentence."""
    if editor.display is None:
        return "No image", "Open one, or drop it on the window."
    return _headline(editor), _advice(editor)


def _advice(editor: Editor) -> str:
    fits, state, (_, label) = editor.fits, editor.current.state, editor.key
    if not fits.ready(editor.settings):
        return compiling.message()
    if fits.busy:
        shown = fits.playback and fits.playback.result
        return "Paused." if fits.paused else (shown and shown.message) or "Working…"
    if editor.message:
        return editor.message
    if editor.pose() is not None:
        return "Drag the template to move it, or a handle to turn and scale it. Then press Fit."
    latest = fits.last[0] if fits.last and fits.last[0].labels is state.labels else None
    if latest and editor.number not in latest.request.tasks and min(latest.request.tasks) > 0:
        latest = None
    structure, fit = state.structure(label), latest and latest.fit
    if unmet := _unmet(editor):
        advice = unmet
    elif structure.locked or not structure.visible:
        advice = f"It is {'locked' if structure.locked else 'hidden'}."
    elif editor.painted is state:
        advice = "What you painted is pinned. Press Fit to let the shape follow it."
    elif latest and latest.message:
        advice = latest.message
    elif fit and fit.notes:
        advice = " ".join(f"{it[0].upper()}{it[1:].rstrip('.')}." for it in fit.notes)
    elif fit and fit.confidence is not None and fit.confidence < DOUBTFUL:
        advice = "This outline is doubtful: check it."
    elif editor.begun:
        advice = "Click to correct it, or press N for the next."
    elif editor.finder and editor.settings.shape == FREE and not state.labels.tiles:
        advice = "The template knows what to look for: press Find the rest."
    else:
        advice = "Click inside it, or draw a box round it."
    return advice


def model_figures(editor: Editor) -> str:
    """Of the latest fit."""
    if not (editor.fits.last and (fit := editor.fits.last[0].fit)):
        return "No fit yet."
    parts = [f"{editor.fits.last[1]:.2f} s"]
    if isinstance(fit.model, Sized):
        parts.insert(0, f"{len(fit.model)} polytope{'s' * (len(fit.model) != 1)}")
    if fit.confidence is not None:
        parts.append(f"estimated Dice {fit.confidence:.2f}")
    return f"Last fit: {', '.join(parts)}"


def size_text(voxels: int, geometry: Geometry) -> str:
    """An area or a volume; that of a scan in millilitres."""
    size, unit = voxels * math.prod(geometry.spacing), geometry.unit_name
    if geometry.ndim == 3 and unit == "mm" and (geometry.patient or size >= 1000):
        size, unit = size / 1000, "mL"
    else:
        unit = unit.replace("pixel", "px") + ("²" if geometry.ndim == 2 else "³")
    return f"{size:,.0f} {unit}" if size >= 100 else f"{size:.3g} {unit}"


def _headline(editor: Editor) -> str:
    display, frame, (_, label) = editor.current, editor.frame, editor.key
    text = display.state.name_of(label)
    if parent := display.state.structure(label).parent:
        text += f" in {display.document[parent[0]].name_of(parent[1])}"
    counts = display.sizes.of(display.state.labels, frame)
    if voxels := counts and size_of(label, counts, display.state.parts()):
        text += f", {size_text(voxels, display.grid.geometry_of(frame))}"
    return text


def _unmet(editor: Editor) -> str:
    """Why the latest yellow seed of the current object has not had its way."""
    state, frame, number = editor.current.state, editor.frame, editor.number
    seeds = state.seeds[state.seeds.of(frame, [number])]
    if not len(voxel := seeds[state.unmet(seeds)].voxels[-1:]):
        return ""
    snapshot, parent = editor.current.document.snapshot, state.structure(number).parent
    if not boxes.contains(boxes.whole(state.labels.shape), voxel)[0]:
        cause = "lies outside the image"
    elif parent and snapshot.maps[parent[0]].labels.at(voxel)[0] != parent[1]:
        cause = f"lies outside {snapshot.maps[parent[0]].name_of(parent[1])}"
    elif state.pinned.at(voxel)[0]:
        cause = "is on a voxel set by hand; the brush's 'Release' frees those"
    elif (found := int(state.labels.at(voxel)[0])) not in (0, *state.labels_of(frame, number)):
        cause = f"is on {state.name_of(found)}; pick that one to change it, or merge the two"
    elif any(
        snapshot.maps[inner].labels.at(voxel)[0] in labels
        for inner, labels in snapshot.children(editor.key[0], [found]).items()
    ):
        cause = "is on a structure inside this one; correct that first"
    elif editor.settings.shape != FREE:
        cause = "cannot be met without tearing the template"
    else:
        cause = "is not met; press Fit, or check the box"
    return f"The yellow seed {cause}."
