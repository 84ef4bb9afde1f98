"""Pieces of real images, moved and repainted at random, with true or made-up labels."""

import numpy as np
from scipy import ndimage as ndi
from skimage.segmentation import felzenszwalb

from napari_shapefit.core import boxes
from napari_shapefit.core.directions import ball_radius
from napari_shapefit.core.field import affine, blurred, floats, indices, transformed
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.interpolation import sample

from .canvas import scale
from .objects import WALL
from .pool import Case, case
from .scenes import Labelled
from .tissues import stained

_SIDE = {2: 300, 3: 84}  # of a crop, at most
_RADII = {2: (4, 48), 3: (3.5, 24)}  # of its main object after zooming, in voxels
_CROWD = 20  # the objects in an image from which it counts as one


def sliced(rng: np.random.Generator, volume: Case) -> Case:
    """A slice through one of a volume's objects. Each piece in it is an object of its own."""
    axis = 0 if rng.random() < 0.6 or volume.spacing.max() > 2 else int(rng.integers(1, 3))
    span = volume.extents[int(rng.choice(list(volume.extents)))][axis]
    index = int(rng.triangular(span.start, (span.start + span.stop) / 2, span.stop))
    labels, pieces = volume.labels.take(index, axis), 0
    for label in np.unique(labels[labels > 0]):
        found = ndi.label(labels == label)[0]
        pieces = np.where(found, found + np.max(pieces), pieces)
    image, spacing = volume.image.take(index, axis + 1), np.delete(volume.spacing, axis)
    return case(volume.kind, image, pieces + np.zeros(labels.shape, int), spacing)


def labelled(rng: np.random.Generator, source: Case) -> Labelled:
    """A crop round one of the case's objects. It has no targets if that is too small."""
    label, ndim = int(rng.choice(list(source.extents))), len(source.spacing)
    box = source.extents[label]
    count = np.count_nonzero(source.labels[box] == label)
    radius = ball_radius(count * source.spacing.prod(), ndim)
    zoom = scale(rng, 0.6, 1.7) if ndim == 3 or len(source.extents) > _CROWD else scale(rng, 1, 3)
    zoom = float(np.clip(zoom * radius, *_RADII[ndim]) / radius)
    reach = boxes.shape(box) * source.spacing / 2 + radius * scale(rng, 1.2, 9) + 8 / zoom
    centre = (boxes.low(box) + boxes.high(box)) / 2
    image, cells, spacing = _resampled(rng, source, centre, reach, zoom)
    nearest = tuple(
        np.clip(axis + 0.5, 0, n - 1).astype(np.intp)
        for axis, n in zip(cells, source.labels.shape, strict=True)
    )
    whole, masks, targets = boxes.whole(image.shape[1:]), {}, []
    extents = Patch(whole, source.labels[nearest]).extents()
    middle = np.array(image.shape[1:]) / 2
    away = {
        k: np.linalg.norm(boxes.low(b) + boxes.high(b) - 2 * middle) for k, b in extents.items()
    }
    for k in sorted(extents, key=lambda k: away[k] * (k != label))[:40]:
        # Interpolated, or the network would learn the steps of the nearest voxels.
        part, own = (
            boxes.padded(extents[k], 1, whole),
            boxes.padded(source.extents[k], 1, boxes.whole(source.labels.shape)),
        )
        places = cells[:, *part] - floats(boxes.low(own)).reshape(-1, *[1] * ndim)
        mask = Patch(part, sample(floats(source.labels[own] == k)[None], places)[0] > 0.5).trimmed()
        size = np.count_nonzero(mask.labels)
        if size:
            masks[k + WALL] = mask
            inner = boxes.padded(mask.box, 1, whole) == boxes.between(
                boxes.low(mask.box) - 1, boxes.high(mask.box) + 1
            )
            if size > 30 and (k == label or inner):
                targets.append(k + WALL)
    if count < 20:
        targets = []
    image = _repainted(rng, image, masks, spacing)
    return Labelled(image, spacing, masks, targets, len(source.extents) > _CROWD)


def overlaid(rng: np.random.Generator, scene: Labelled, grain: np.ndarray) -> Labelled:
    """A grey crop in other tissue: `grain` is added to it, or is the amount of a second dye."""
    image = (scene.image[0] - scene.image.mean()) / (scene.image.std() + 1e-6)
    grain = grain.clip(-3, 3)
    if image.ndim == 3 or rng.random() < 0.4:
        return scene._replace(image=(image + scale(rng, 0.1, 0.6) * grain)[None])
    dyes = [image + scale(rng, 0.1, 0.5) * grain, scale(rng, 0.3, 1.2) * grain]
    return scene._replace(image=stained(rng, np.array(dyes)))


def made_up(rng: np.random.Generator, source: Case) -> Labelled:
    """A crop whose objects are regions that an edge sets apart: superpixels or level sets."""
    ndim = len(source.spacing)
    zoom, side = scale(rng, 0.6, 1.6), (rng.uniform(90, 170) if ndim == 2 else rng.uniform(40, 60))
    reach = np.full(ndim, side / zoom / 2)
    image, _, spacing = _resampled(rng, source, _somewhere(rng, source), reach, zoom)
    values = blurred(image / (image.std() + 1e-6), scale(rng, 0.8, 1.8) / spacing)
    if ndim == 2:
        regions = 1 + felzenszwalb(
            np.moveaxis(values, 0, -1)[..., :3], scale(rng, 300, 3000), 0, 80
        )
    else:
        above = values[0] > np.quantile(values[0, ::3, ::3, ::3], rng.uniform(0.1, 0.95))
        regions = ndi.label(ndi.binary_opening(above ^ (rng.random() < 0.35)))[0]
    slopes = np.sqrt(
        sum(np.square(slope).sum(0) for slope in np.gradient(values, axis=range(1, ndim + 1)))
    )
    whole, masks = boxes.whole(regions.shape), {}
    for label, found in Patch(whole, regions).masks().items():
        box = boxes.between(boxes.low(found.box) - 1, boxes.high(found.box) + 1)
        if np.count_nonzero(found.labels) < 100 or boxes.intersection(box, whole) != box:
            continue
        smooth = blurred(floats(found.on(box))[None], 1.2 if ndim == 2 else 0.6)[0] > 0.5
        inner = ndi.binary_erosion(smooth)
        if inner.sum() > 0.35 * smooth.sum() and ndi.label(smooth)[1] == 1:
            edge = np.median(slopes[box][smooth & ~inner]) / (np.median(slopes[box][inner]) + 1e-3)
            if edge > 1.3:
                masks[label + WALL] = Patch(box, smooth).trimmed()
    return Labelled(_repainted(rng, image, {}, spacing), spacing, masks, list(masks), False)


def texture(rng: np.random.Generator, source: Case, shape: tuple[int, ...]) -> np.ndarray:
    """A piece of one channel, mirrored to fill `shape`, with a mean of 0 and a deviation of 1."""
    corner = (_somewhere(rng, source) - np.divide(shape, 2)).astype(int).clip(0)
    piece = floats(
        source.image[rng.integers(len(source.image)), *boxes.between(corner, corner + shape)]
    )
    piece = np.pad(piece, [(0, n) for n in np.subtract(shape, piece.shape)], "symmetric")
    piece = piece.clip(*np.quantile(piece.ravel()[::17], [rng.uniform(0, 0.4), 0.98]))
    return (piece - piece.mean()) / (piece.std() + 1e-6)


def _somewhere(rng: np.random.Generator, source: Case) -> np.ndarray:
    return rng.uniform(0.25, 0.75, len(source.spacing)) * source.labels.shape


def _resampled(
    rng: np.random.Generator, source: Case, centre: np.ndarray, reach: np.ndarray, zoom: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image round `centre`, where its voxels lie in the source, and their spacing."""
    ndim, shape = len(centre), np.array(source.labels.shape)
    native = 0.75 < zoom < 1.3 and rng.random() < 0.55  # interpolation would soften every image
    spacing = source.spacing if ndim == 3 and (native or rng.random() < 0.4) else np.ones(ndim)
    if ndim == 3 and not native and rng.random() < 0.25:
        spacing = np.array([scale(rng, 1.5, 4), 1, 1])
        zoom *= spacing[0] ** 0.4
    step = np.ones(ndim) if native else spacing / source.spacing / zoom
    spacing = source.spacing if native else spacing
    half = np.minimum(reach / source.spacing, step * _SIDE[ndim] / 2)
    low, high = np.maximum(centre - half, 0).round(), np.minimum(centre + half, shape).round()
    size = np.maximum((high - low) / step, 2).astype(int)
    linear = np.diag(step * rng.choice([-1, 1], ndim))
    if not native:
        turn, angle = np.eye(ndim), rng.normal(0, 0.3)
        turn[-2:, -2:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        turn += rng.normal(0, 0.1, (ndim, ndim))
        linear = (turn * source.spacing / source.spacing[:, None]) @ linear
    if spacing[-1] == spacing[-2] and rng.random() < 0.5:
        order = [*range(ndim - 2), ndim - 1, ndim - 2]
        linear, size = linear[:, order], size[order]
    cells = transformed(
        affine(linear, (low + high - 1) / 2 - linear @ (size - 1) / 2), indices(size)
    )
    if not native and rng.random() < 0.7:
        _warp(rng, cells, source.spacing)
    flat = cells.reshape(ndim, -1)
    box = boxes.intersection(boxes.between(flat.min(1), flat.max(1) + 2), boxes.whole(shape))
    places = cells - floats(boxes.low(box)).reshape(-1, *[1] * ndim)
    return sample(floats(source.image[:, *box]), places), cells, spacing


def _warp(rng: np.random.Generator, cells: np.ndarray, spacing: np.ndarray) -> None:
    """Move `cells` along each axis by a wave along each, so that no shape is learnt by heart."""
    sizes = cells.shape[1:]
    width = np.mean([np.ptp(axis) * step for axis, step in zip(cells, spacing, strict=True)])
    for moved, step in zip(cells, spacing, strict=True):
        for places in np.ix_(*(np.linspace(-0.5, 0.5, n, dtype=np.float32) for n in sizes)):
            pace, phase = rng.uniform(3, 14), rng.uniform(0, 2 * np.pi)
            wave = np.sin(pace * places + phase) - np.sin(phase)
            moved += float(rng.uniform(0, 0.25) * width / pace / step) * floats(wave)


def _repainted(
    rng: np.random.Generator, image: np.ndarray, masks: dict[int, Patch], spacing: np.ndarray
) -> np.ndarray:
    """As another scanner or stain might show it, so that no kind is known by its values."""
    if rng.random() < 0.35:
        return image
    some = np.sort(image.ravel()[::23])
    if rng.random() < 0.5:  # between the image and its ranks, as contrast limits would give
        knots = np.unique(some[np.linspace(0, len(some) - 1, 9).astype(int)])
        rises = rng.exponential(size=len(knots)) + 0.3
        image = floats(np.interp(image, knots, np.cumsum(rises)))
    image = (image - image.min()) / max(np.ptp(image), 1e-6)
    image **= scale(rng, 0.6, 1.6)
    spread, whole = float(image.std()), boxes.whole(image.shape[1:])
    if rng.random() < 0.35:  # each object gets a contrast of its own, of the sign that it has
        for mask in masks.values():
            box = boxes.padded(mask.box, 2, whole)
            inside, part = mask.on(box), image[:, *box]
            sign = np.sign(part[:, inside].mean() - part.mean())
            part += (
                sign * spread * rng.uniform(0, 1.2) * blurred(floats(inside)[None], 0.6 / spacing)
            )
    if rng.random() < 0.4:
        axes = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in image.shape[1:]))
        image *= np.exp(sum(float(rng.normal(0, 0.15)) * x for x in axes))
    if rng.random() < 0.2:
        image = blurred(image, rng.uniform(0.4, 1.1) / spacing)
    if rng.random() < 0.5:
        image += spread * scale(rng, 0.02, 0.3) * rng.standard_normal(image.shape, np.float32)
    return image
