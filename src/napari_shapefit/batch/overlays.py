"""A small picture of a case's outlines on its image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

from ..core import boxes
from ..core.fit import Fit
from ..core.palette import colours
from ..io import Image
from ..io.picture import write_picture

SIDE = 224
_Plane = tuple[np.ndarray, np.ndarray, np.ndarray]


def save_overlay(path: Path, fits: Mapping[int, Fit], image: Image) -> None:
    """The plane that cuts most of the objects; in 3D, the other two such planes beside it."""
    frame = max(fits, key=lambda frame: np.count_nonzero(fits[frame].patch.labels))
    axes = range(3 if image.geometry.ndim == 3 else 1)
    planes = [_plane(fits[frame], image, frame, axis) for axis in axes]
    tile = PIL.Image.new("RGB", (SIDE + SIDE // 2 * (len(planes) > 1), SIDE))
    tile.paste(_drawn(*planes[0], SIDE))
    for n, plane in enumerate(planes[1:]):
        tile.paste(_drawn(*plane, SIDE // 2), (SIDE, n * SIDE // 2))
    write_picture(path, tile)


def load_overlay(path: Path) -> PIL.Image.Image | None:
    """None if the picture is missing or damaged."""
    try:
        with PIL.Image.open(path) as file:
            return file.convert("RGB")
    except OSError, SyntaxError:  # Pillow raises the latter for some damaged files
        return None


def _plane(fit: Fit, image: Image, frame: int, axis: int) -> _Plane:
    """The pixels (y, x, colour), labels and spacing of a square cut across `axis`, as viewed."""
    spacing, ndim = np.array(fit.spacing), len(fit.shape)
    whole = boxes.whole(fit.shape)
    found = fit.patch.labels.any()
    box = (
        fit.patch.box
        if found
        else tuple(slice(max(n // 2 - 256, 0), n // 2 + 256) for n in fit.shape)
    )
    size = spacing * boxes.shape(box)
    index: list = list(boxes.padded(box, (1.5 * size.max() - size) / 2 / spacing, whole))
    if ndim == 3:
        areas = np.count_nonzero(fit.patch.labels, tuple({0, 1, 2} - {axis}))
        at = box[axis].start + int(areas.argmax()) if found else fit.shape[axis] // 2
        index[axis] = slice(at, at + 1)
    shown = slice(3 if image.rgb else 1)
    pixels = np.moveaxis(np.asarray(image.channels_first(frame)[(shown, *index)]), 0, -1)
    turn = tuple(slice(None, None, int(sign)) for sign in image.geometry.view()[0])
    pixels, labels = pixels[turn], fit.patch.on(tuple(index))[turn]
    if ndim == 2:
        return pixels, labels, spacing
    return pixels.squeeze(axis), labels.squeeze(axis), np.delete(spacing, axis)


def _drawn(
    pixels: np.ndarray, labels: np.ndarray, spacing: np.ndarray, side: int
) -> PIL.Image.Image:
    extent = spacing * labels.shape
    height, width = np.maximum(np.rint(side * extent / extent.max()), 1).astype(int).tolist()
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(pixels, [0.5, 99.5])
    grey = (255 * (pixels - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    picture = PIL.Image.fromarray(np.broadcast_to(grey, (*labels.shape, 3)))
    drawn = np.array(picture.resize((width, height), PIL.Image.Resampling.BILINEAR))
    labels = ndi.zoom(
        labels, np.divide((height, width), labels.shape), order=0, mode="nearest", grid_mode=True
    )
    border = (labels > 0) & (ndi.minimum_filter(labels, 3) != ndi.maximum_filter(labels, 3))
    drawn[border] = colours(labels[border])
    square = PIL.Image.new("RGB", (side, side))
    square.paste(PIL.Image.fromarray(drawn), ((side - width) // 2, (side - height) // 2))
    return square
