"""Generated images with their true labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_shapefit.core import boxes
from napari_shapefit.core.field import blurred
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.window import Window
from napari_shapefit.evidence import filters

from . import lesions, objects, tissues
from .canvas import Canvas, Shape

_LESIONS = {2: 0.04, 3: 0.33}  # the share of scenes, for each channel
_LONE = {2: 0.14, 3: 0.42}
_TISSUES = {2: 0.3, 3: 0.24}  # the share of scenes that `_tissue` paints
# Of membranes, stained cells, speckle, faint organs and pasted shapes among those.
_TISSUE_SHARES = {2: (0.33, 0.17, 0.2, 0.08, 0.22), 3: (0.38, 0.02, 0.03, 0.27, 0.3)}
_VISIBLE = {2: 1.3, 3: 1.4}  # the least contrast of an outline

Texture = Callable[[tuple[int, ...]], np.ndarray]  # a piece of a real image, with a deviation of 1


class Labelled(NamedTuple):
    """A generated or real image with the objects in it."""

    image: np.ndarray  # (channels, *shape)
    spacing: np.ndarray
    masks: dict[int, Patch]
    targets: list[int]  # the labels that may be asked for
    crowd: bool
    core: np.ndarray | None = None  # the dead or hollow middles of objects


def generated(rng: np.random.Generator, ndim: int, texture: Texture | None = None) -> Labelled:
    """A random scene. With `texture`, some have the grain of real images."""
    while True:
        c = Canvas(rng, ndim)
        scene = _tissue(c, texture) if c.chance(_TISSUES[ndim]) else _scene(c)
        if scene.targets:
            return scene


def crowded(rng: np.random.Generator, ndim: int) -> Labelled:
    """A random scene whose targets are all the objects of one kind, perhaps among others."""
    while True:
        c = Canvas(rng, ndim)
        if c.chance(0.12):
            c = Canvas(rng, ndim, channels=int(rng.integers(1, 3)))
            c.image += c.textured(c.box, 0 * c.one, 0.2)
            targets, spacing = objects.two_kinds(c), c.spacing * [c.layers, 1, 1][:ndim]
            image, masks = _imaged(c, spacing), _masks(c)
            image = tissues.stained(rng, image) if len(image) == 2 and c.chance(0.6) else image
            return Labelled(image, spacing, masks, [k for k in targets if k in masks], True)
        scene = _tissue(c, None) if c.chance(0.15) else _scene(c)
        if scene.crowd:
            return scene


def _tissue(c: Canvas, texture: Texture | None) -> Labelled:
    """Objects that do not simply stand out by their value."""
    kind = c.rng.choice(5, p=_TISSUE_SHARES[c.ndim])
    if kind == 1:  # in grey, a stained cell would look like a chamber in its wall
        c = Canvas(c.rng, c.ndim, channels=2)
    c.plain = False
    c.image += c.textured(c.box, 0 * c.one, 0.2)
    if kind == 0:
        targets = tissues.membranes(c)
    elif kind == 1:
        targets = tissues.nucleated(c)
    elif kind == 4 and texture:
        targets = tissues.pasted(c, texture)
    else:
        _clutter(c)
        targets = tissues.speckled(c) if kind == 2 else tissues.faint(c)
    spacing = c.spacing * [c.layers, 1, 1][: c.ndim]
    image, masks = _imaged(c, spacing), _masks(c)
    if len(image) == 2 and c.chance(0.7):
        image = tissues.stained(c.rng, image)
    return Labelled(image, spacing, masks, [k for k in targets if k in masks], kind == 0)


def _scene(c: Canvas) -> Labelled:
    crowd, blank = c.chance(0.24 if c.ndim == 2 else 0.11), None
    lesion = not (crowd or c.plain) and c.chance(_LESIONS[c.ndim] * len(c.image))
    lone = not (crowd or c.plain or lesion) and c.chance(_LONE[c.ndim])
    # Often flat round a lone object, or a flat ground would always mean the air round a body.
    c.image += c.textured(c.box, 0 * c.one, 0.1 * c.chance(0.3) if lone else 0.2)
    if cluttered := not lone and c.chance(0.25 if crowd or c.plain or lesion else 0.88):
        _clutter(c)
    if crowd or lone:
        targets = objects.crowd(c) if crowd else objects.lone(c)
    elif c.chance(0.75 if lesion else 0.4 * (cluttered and not c.plain)):
        outside = _beyond_body(c)
        value = -c.scale(0.6 if lesion else 0.4, 10 if cluttered else 5)
        air = value * c.rng.uniform(0.5, 1.5, len(c.image)) if lesion else c.value(value)
        c.paint(outside, air)
        targets = lesions.lesion(c) if lesion else objects.single(c)
        if lesion or c.chance(0.6):  # nothing reaches beyond the body, and perhaps no noise does
            c.paint(outside, air)
            blank = outside.depth[c.layers // 2 :: c.layers] > 0 if c.chance(0.5) else None
    else:
        targets = lesions.lesion(c) if lesion else objects.single(c)
    spacing = c.spacing * [c.layers, 1, 1][: c.ndim]
    image, masks = _imaged(c, spacing), _masks(c)
    if blank is not None:
        image[:, blank] = air[:, None]
    if len(image) == 2 and c.chance(0.3 if lesion else 1):  # no channel is special
        turn = np.linalg.qr(c.rng.normal(size=(2, 2)))[0].astype(np.float32)
        image = np.einsum("ab,b...->a...", turn, image)
    targets = [k for k in targets if k in masks]
    if not (crowd or lone):  # or the network would learn to see objects in mere noise
        targets = [k for k in targets if k == objects.WALL or _visible(image, masks[k])]
    if crowd and len(image) == 2 and c.chance(0.5):
        image = tissues.stained(c.rng, image)
    return Labelled(image, spacing, masks, targets, crowd, c.core[c.layers // 2 :: c.layers].copy())


def _visible(image: np.ndarray, mask: Patch) -> bool:
    """Whether the object's outline stands out, once the noise is averaged over coarse blocks."""
    box = boxes.padded(mask.box, 4, boxes.whole(image.shape[1:]))
    window = Window.over(box, np.ones(len(box)), 26 ** len(box))
    rows, inside = window.mean(image[:, *box]), window.mean(mask.on(box)).ravel() > 0.5
    shape = (1, *window.shape)[-3:]
    return filters.outline_contrast(rows.reshape(len(rows), -1), inside, shape) > _VISIBLE[len(box)]


def _clutter(c: Canvas) -> None:
    """Other tissue: blobs of all sizes, mottle and thin sheets."""
    radius, soft = c.radius, c.scale(0.1, 0.2 * c.radius + 0.2)
    sizes = [c.scale(0.2, 2) for _ in range(int(c.scale(4 * c.ndim - 5, 25 * c.ndim)))]
    if c.ndim == 3 and not c.plain and c.chance(0.35):  # on average it may look like the object
        place = c.centre + c.direction() * radius * c.between(0.5, 1.5)
        bulk = c.blob(place, 1.7 * radius, 0.1, 0.2)
        c.paint(bulk, c.column(c.value(c.between(0.5, 1.6))) + objects.loops(c, bulk))
    for size in sorted(sizes, reverse=True):
        place = c.centre + c.direction() * radius * (c.between(0.2, 2.8) + 0.5 * size)
        blob = c.blob(place, size * radius, c.between(0, 0.2), 0.45)
        if blob.depth.size:
            if c.chance(0.25):
                c.paint(blob.grown(radius * c.scale(0.05, 0.3)), c.any_value())
            c.paint(blob, c.textured(blob.box, c.any_value(), 0.25), soft=soft * c.rng.random())
    for _ in range(c.rng.integers(3)):
        scale = max(radius * c.scale(0.08, 0.7), 0.8)
        field = c.noise(c.box, scale)
        depth = field - c.between(0.3, 1.8) if c.chance(0.5) else c.scale(0.05, 0.3) - abs(field)
        if c.chance(0.6):
            depth = np.minimum(depth, c.noise(c.box, radius))
        c.paint(Shape(c.box, 1.5 * scale * depth), c.any_value(), soft=soft * c.rng.random())


def _beyond_body(c: Canvas) -> Shape:
    """What lies outside a larger thing that holds the object, such as a head, organ or cell."""
    size = min(c.radius * c.scale(1.8, 5), c.size.max() * c.between(0.35, 1))
    size = max(size, (0.5 + 0.5 * c.ndim) * c.radius)
    away = (size - c.radius) * c.between(0.2, 1) ** 0.5 * (1 + c.between(0, 0.5) * c.radius / size)
    body = c.blob(c.centre + away * c.direction(), size, c.between(0, 0.08), 0.12, c.box)
    outside = Shape(c.box, -body.depth)
    if c.chance(0.4):  # a skin
        c.paint(outside.grown(size * c.scale(0.02, 0.12)), c.any_value())
    return outside


def _with_artefacts(c: Canvas, image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Sometimes with haloes, in relief, or under things that are no part of any object."""
    box, often = boxes.whole(image.shape[1:]), 1 if c.ndim == 2 else 0.35
    if c.chance(0.08 * often):  # as in phase contrast, or after sharpening
        image -= c.between(0.4, 0.95) * blurred(image, c.radius * c.scale(0.1, 0.5) / spacing)
    elif c.chance(0.05 * often):  # as in differential interference contrast, or by chemical shift
        width = c.scale(0.7, 0.12 * c.radius + 1)
        slopes = np.gradient(blurred(image, width / spacing), axis=(-2, -1))
        relief = sum(float(way) * s for way, s in zip(c.direction()[-2:], slopes, strict=True))
        image = c.between(0.1, 0.9) * image + 3 * width * relief
    elif c.chance(0.08 * often):  # out of focus light
        image += c.between(0.3, 1.2) * blurred(image, c.radius * c.scale(0.2, 0.8) / spacing)
    if c.chance(0.1 * often):  # hairs, vessels, or the ribs of a radiograph
        scale = c.radius * c.scale(0.4, 1.5)
        width = c.scale(0.7, 0.2 * c.radius + 1) / scale
        lines = np.clip(1.5 - abs(c.noise(box, scale)) / (0.5 * width), 0, 1)
        image += c.column(c.value(c.between(-0.8, 0.8))) * lines
    return image


def _imaged(c: Canvas, spacing: np.ndarray) -> np.ndarray:
    """The canvas as a scanner or a microscope would give it."""
    image = sum(c.image[:, layer :: c.layers] for layer in range(c.layers)) / c.layers
    box = boxes.whole(image.shape[1:])
    if c.plain and c.chance(0.25):
        return np.round(image) if c.chance(0.3) else image
    if not c.plain:
        image = _with_artefacts(c, image, spacing)
    if c.chance(0.6):  # a bias field
        dark = image.min() - c.between(0, 1)
        field = c.along(box, c.centre, c.direction() / c.radius) * c.between(0, 0.1)
        field += c.between(0, 0.06) * c.noise(box, 2 * c.radius)
        if c.layers > 1:
            field += c.rng.normal(0, c.between(0, 0.04), (len(field), 1, 1)[: c.ndim])
        image = (image - dark) * np.exp(1.5 * field.clip(-1, 1) / max(-dark, 1)) + dark
    if c.layers > 1:  # a slice's profile reaches into its neighbours
        image = ndi.gaussian_filter1d(image, c.between(0.1, 0.55), 1, mode="nearest")
    elif c.ndim == 3 and c.chance(0.2):  # thick slices that were resampled to cubes
        axis = int(c.rng.integers(1, 4))
        image = ndi.gaussian_filter1d(image, c.radius * c.between(0.03, 0.13), axis, mode="nearest")
    grid, steps = (1, *image.shape[1:])[-3:], np.array([1, *spacing])[-3:]
    blur, noise = (
        min(c.scale(0.2, 1.3), 0.2 * c.radius),
        c.scale(0.01, 0.25 if c.ndim == 3 else 0.3),
    )
    noise = c.scale(0.03, 0.6) if c.plain else noise
    shot, quiet = c.chance(0.4), c.scale(0.003, 0.5) if c.chance(0.75) else c.between(1.5, 3)
    for channel in image:
        grain = c.rng.standard_normal(channel.shape, np.float32)
        if c.chance(0.4):
            grain = 0.3 * grain + 0.6 * c.noise(box, c.scale(0.5, 1))
        channel[:] = filters.blur(channel.ravel(), grid, blur, steps).reshape(channel.shape)
        if shot:  # as when counting photons
            grain *= np.sqrt(np.clip(quiet + (1 - quiet) * channel, min(quiet, 1) / 2, 3))
        channel += noise * grain
    if c.chance(0.15):
        image[0] = image[0].clip(c.between(-1, 0), c.between(0.9, 2))
    return image


def _masks(c: Canvas) -> dict[int, Patch]:
    """Of the objects that are mostly in one piece."""
    labels, masks = c.labels[c.layers // 2 :: c.layers].copy(), {}
    main = c.labels == objects.MAIN
    if c.layers == 3 and c.chance(0.3):  # what shows only through the slice's profile
        main = ndi.maximum_filter1d(main, 3, 0)
    for layer in range(c.layers * c.chance(0.9)):  # people outline all that shows in a slice
        labels[main[layer :: c.layers]] = objects.MAIN
    for label, mask in Patch(boxes.whole(labels.shape), labels).masks().items():
        pieces = ndi.label(mask.labels)[0]
        sizes = np.bincount(pieces.ravel())[1:]
        if sizes.max() > max(3 * c.ndim, 0.7 * sizes.sum()):
            masks[label] = Patch(mask.box, pieces == sizes.argmax() + 1).trimmed()
    return masks
