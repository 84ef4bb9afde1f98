"""Labelled examples to learn a template from, out of files or out of one labelled image."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import io
from ..core import boxes
from ..core.boxes import Box
from ..core.errors import InputError
from ..core.fit import Patch
from ..core.segments import Segment
from ..io.formats import suffix
from ..io.units import ratio
from . import pipeline

if TYPE_CHECKING:
    from ..template.learning import Learning
    from ..template.template import Template


class Cutout(NamedTuple):
    """An example's mask, and its image as (channels, *shape) if appearance is to be learnt."""

    name: str
    mask: np.ndarray
    spacing: tuple[float, ...]
    image: np.ndarray | None
    segments: Mapping[int, Segment] | None = None  # what its labels stand for


def cut_out(
    name: str, patch: Patch, shape: Sequence[int], spacing: tuple[float, ...], channels: Any = None
) -> Cutout:
    """The example round `patch` in an image of `shape`. `channels` is lazy (channels, *shape)."""
    box = _surroundings(patch.box, shape, spacing)
    image = None if channels is None else np.array(channels[(slice(None), *box)])
    return Cutout(name, patch.on(box), spacing, image)


def from_files(masks: Sequence[Path], images: Sequence[Path] = ()) -> list[Cutout]:
    """One example per mask file, or per labelled frame of it, each with its one of `images`."""
    if images and len(images) != len(masks):
        raise InputError(f"there are {len(masks)} masks but {len(images)} images; give one each")
    images = paired(masks, images) if images else ()
    examples, unit = [], None
    for n, path in enumerate(masks):
        image = io.read_image(images[n]) if images else None
        mask = io.read_labels(path, on=image.geometry if image else None)
        unit = unit or mask.geometry.unit
        spacing = tuple(size * ratio(mask.geometry.unit, unit) for size in mask.spacing)
        fits = {t: fit for t, fit in pipeline.fits_of(mask).items() if fit.patch.labels.size}
        if not fits:
            raise InputError(f"{path} holds no object")
        for frame, fit in fits.items():
            name = f"{path}, frame {frame}" if mask.geometry.frames else str(path)
            channels = None if image is None else image.channels_first(frame)
            cutout = cut_out(name, fit.patch, fit.shape, spacing, channels)
            examples.append(cutout._replace(segments=mask.segments))
    return examples


def paired(masks: Sequence[Path], images: Sequence[Path]) -> list[Path]:
    """The image of each mask: by what tells their names apart if that matches, or else by order."""
    wanted, keys = _keys(masks), _keys(images)
    by_key = dict(zip(keys, images, strict=True))
    if len(by_key) < len(images):
        return list(images)
    if by_key.keys() == set(wanted):
        return [by_key[key] for key in wanted]
    if any(key != other and key in by_key for key, other in zip(wanted, keys, strict=True)):
        alone = [str(path) for path, key in zip(masks, wanted, strict=True) if key not in by_key]
        raise InputError(
            f"some masks and images pair by name, but {alone[0] if alone else 'one image'} has no "
            "partner: give each mask an image of its name"
        )
    return list(images)


def _keys(paths: Sequence[Path]) -> list[tuple[str, ...]]:
    """The words and numbers of each path, without those with which all begin or end."""
    stems = (str(path).lower().removesuffix(suffix(path) or "") for path in paths)
    keys = [tuple(it.lstrip("0") for it in re.findall(r"\d+|[^\W\d_]+", stem)) for stem in stems]
    for _ in range(2):
        shared = len(list(takewhile(lambda words: len(set(words)) == 1, zip(*keys, strict=False))))
        keys = [key[shared:][::-1] for key in keys]
    return keys


def learn_steps(
    examples: Sequence[Cutout],
    *,
    template: Template | None = None,
    start: Template | None = None,
    modes: int | None = None,
    effort: float = 1.0,
) -> Iterator[Learning]:
    """`napari_shapefit.learn_steps` on examples that have been cut out."""
    from ..template import learning

    images = [example.image for example in examples if example.image is not None]
    return learning.learn_steps(
        [example.mask for example in examples],
        images or None,
        spacings=[example.spacing for example in examples],
        channel_axis=0 if images else None,
        names=[example.name for example in examples],
        segments={k: v for it in reversed(examples) for k, v in (it.segments or {}).items()},
        template=template,
        start=start,
        modes=modes,
        effort=effort,
    )


def _surroundings(box: Box, shape: Sequence[int], spacing: Sequence[float]) -> Box:
    """The box with twice the object's length on each side, so memory follows the objects' size."""
    length = np.max(np.multiply(boxes.shape(box), spacing))
    return boxes.padded(box, 2 * length / np.array(spacing), boxes.whole(shape))
