"""Masks for corrections that no network makes: those a user starts from, and those they want."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from napari_shapefit.core import boxes
from napari_shapefit.core.directions import ball_radius
from napari_shapefit.core.field import blurred, floats
from napari_shapefit.core.fit import Patch, merged
from napari_shapefit.core.seeds import Seeds
from napari_shapefit.evidence.window_data import Target

from . import prompts
from .canvas import scale
from .scenes import Labelled

# The shares of objects that are:
REDRAWN = 0.3  # corrected towards a border that is a little off the true one
SPOILT = 0.08  # corrected from a mask that the network did not make
HOLLOWED = 0.3  # freed of their core, if they have one


def dice(first: Patch, second: Patch) -> float:
    shared = np.count_nonzero(first.labels & second.on(first.box))
    return 2 * shared / (np.count_nonzero(first.labels) + np.count_nonzero(second.labels) + 1e-9)


def edited(
    rng: np.random.Generator, scene: Labelled, target: Target, truth: Patch
) -> tuple[Target, Patch, Patch] | None:
    """Sometimes a target, its true mask, and one to start from that no network has made."""
    if hollow := _hollow(rng, scene, target, truth):
        return hollow
    return (target, truth, _spoilt(rng, scene, target, truth)) if rng.random() < SPOILT else None


def wanted(rng: np.random.Generator, target: Target, truth: Patch, mask: Patch) -> Patch:
    """What a user corrects `mask` towards: mostly the truth."""
    redrawn = dice(mask, truth) > 0.8 and rng.random() < REDRAWN
    return _redrawn(rng, target, truth) if redrawn else truth


def _hollow(
    rng: np.random.Generator, scene: Labelled, target: Target, truth: Patch
) -> tuple[Target, Patch, Patch] | None:
    """Sometimes a target, its wall or rim, and the solid mask from which a user starts."""
    if scene.core is None or rng.random() > HOLLOWED:
        return None
    solid, rim = truth, Patch(truth.box, truth.labels & ~scene.core[truth.box])
    if target.label == prompts.WALL:
        solid, rim = Patch(truth.box, ndi.binary_fill_holes(truth.labels)), truth
    if not 0.25 < np.count_nonzero(rim.labels) / np.count_nonzero(solid.labels) < 0.93:
        return None
    points = prompts.clicks(rng, rim, scene.spacing, int(rng.integers(1, 5)))
    seeds = Seeds(points, np.full(len(points), target.label), np.arange(len(points)))
    whole = boxes.whole(scene.image.shape[1:])
    prompt = replace(target.scene, seeds=seeds, box=whole, barrier=None)
    return Target(prompt, target.label, points), rim, solid


def _spoilt(rng: np.random.Generator, scene: Labelled, target: Target, truth: Patch) -> Patch:
    """The true mask with a neighbour or a ball added, or with a ball or a side cut away."""
    spacing, style = scene.spacing, rng.random()
    radius = ball_radius(np.count_nonzero(truth.labels) * spacing.prod(), len(spacing))
    near = boxes.padded(truth.box, 1, target.scene.box)
    others = [m for m in scene.masks.values() if m is not truth and boxes.overlap(m.box, near)]
    if others and style < 0.35:
        return merged([truth, others[rng.integers(len(others))]])
    box = boxes.padded(truth.box, 1.5 * radius / spacing, target.scene.box)
    inside, way = truth.on(box), rng.normal(size=len(spacing))
    places = np.argwhere(inside)
    if not len(places):
        return truth
    size, way = radius * scale(rng, 0.25, 1.2 if style < 0.6 else 5), way / np.linalg.norm(way)
    centre = places[(places * spacing @ way).argmax()] * spacing
    centre += way * (size - min(size, radius) * rng.uniform(0.2, 1.2))
    axes = zip(np.ogrid[boxes.whole(inside.shape)], spacing, centre, strict=True)
    ball = sum((x * step - at) ** 2 for x, step, at in axes) < size**2
    return Patch(box, inside | ball if style < 0.6 else inside & ~ball).trimmed()


def _redrawn(rng: np.random.Generator, target: Target, truth: Patch) -> Patch:
    """As someone else might outline the object: smoother, wider or tighter, and a little off.

    Only from such masks does the network learn that a correction outranks the image's edge.
    """
    scene, spacing = target.scene, target.scene.volume.spacing
    radius = ball_radius(np.count_nonzero(truth.labels) * spacing.prod(), len(spacing))
    sigma = max(radius * rng.uniform(0.04, 0.16), 1) / spacing
    box = boxes.padded(truth.box, sigma + 1, boxes.whole(scene.volume.shape))
    was = floats(truth.on(box))[None]
    wobble = blurred(rng.standard_normal(was.shape, np.float32), 2 * sigma)[0]
    level = rng.normal(0.48, 0.13) + rng.uniform(0, 0.16) * wobble / wobble.std()
    inside = blurred(was, sigma)[0] > level.clip(0.15, 0.85)
    if scene.barrier is not None:
        inside &= ~scene.barrier[box]
    mask, points = Patch(box, inside), scene.seeds.points
    alike = dice(mask, truth) > 0.8 and ndi.label(inside)[1] == 1
    return mask.trimmed() if alike and (mask.at(points) == truth.at(points)).all() else truth
