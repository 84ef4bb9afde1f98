"""The examples that a template is learnt from: reading them, and naming the outliers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core import boxes
from ..core.errors import InputError
from ..core.field import Field
from ..core.topology import topology
from ..core.volume import Volume, checked_spacing
from ..core.window import Window
from .appearance import WINDOW_POINTS
from .deformation.shape import TemplateShape, regions_of, regions_with
from .fields import averaged, one_hot, read_standardised
from .template import Template

MIN_EXAMPLES = 3


class Example(NamedTuple):
    row: int
    name: str
    regions: np.ndarray  # in `box` only
    labels: tuple[int, ...]
    box: boxes.Box
    image_shape: tuple[int, ...]
    spacing: np.ndarray

    def around(self, room: float) -> tuple[boxes.Box, np.ndarray]:
        """A box with `room` times the object's width to spare, and the regions there."""
        width = max(self.regions.shape * self.spacing)
        spare = np.ceil(2 + room * width / self.spacing).astype(int)
        box = boxes.between(boxes.low(self.box) - spare, boxes.high(self.box) + spare)
        return box, np.pad(self.regions, spare[:, None])


def read_examples(
    masks: Sequence[Any],
    images: Sequence[Any] | None,
    spacings: Any,
    names: Sequence[str] | None,
) -> list[Example]:
    count = len(masks)
    if count < MIN_EXAMPLES:
        raise InputError(f"learning needs at least {MIN_EXAMPLES} examples; got {count}")
    if not np.iterable(spacings) or all(np.isscalar(size) for size in spacings):
        spacings = [spacings] * count
    for what, given in (("images", images), ("spacings", spacings), ("names", names)):
        if given is not None and len(given) != count:
            raise InputError(f"there are {count} masks, but {len(given)} {what}")
    examples: list[Example] = []
    for row in range(count):
        name, mask = names[row] if names else f"example {row + 1}", np.asarray(masks[row])
        regions, labels, box = regions_of(mask, name)
        if examples and mask.ndim != examples[0].regions.ndim:
            raise InputError(f"{name} is {mask.ndim}D, unlike {examples[0].name}")
        spacing = checked_spacing(spacings[row], mask.ndim)
        examples.append(Example(row, name, regions, labels, box, mask.shape, spacing))
    return examples


def starting_template(
    examples: list[Example], template: Template | None
) -> tuple[Template, list[Example], tuple[str, ...]]:
    """The starting template, the examples that have its structures, and notes on the outliers."""
    if template and template.ndim != examples[0].regions.ndim:
        raise InputError(f"the template is {template.ndim}D, unlike the examples")
    labels, votes = Counter(example.labels for example in examples).most_common(1)[0]
    if template and len(template.labels) != len(labels):
        labels = template.labels
    notes, kept = [], []
    for example in examples:
        differs = f"{example.name} has labels {list(example.labels)} instead of {list(labels)}"
        if len(example.labels) == len(labels) == 1 or example.labels == labels:
            kept.append(example)
            if example.labels != labels and 2 * votes > len(examples):  # else each has its own
                notes.append(f"{differs}, and is taken for the same structure")
        elif set(labels) < set(example.labels):
            notes.append(f"{differs}; the others count as background")
            wanted = [example.labels.index(label) + 1 for label in labels]
            kept.append(example._replace(regions=regions_with(example.regions, wanted)))
        else:
            notes.append(f"{differs}, and is left out")
    if len(kept) < MIN_EXAMPLES:
        raise InputError(
            f"fewer than {MIN_EXAMPLES} examples have the same labels: {'; '.join(notes)}"
        )

    found = [tuple(topology(e.regions == i + 1) for i in range(len(labels))) for e in kept]
    if template is None:
        usual = Counter(found).most_common(1)[0][0]
        if len(set(found)) == len(found):
            usual = min(found, key=np.sum)
        alike = [example for example, own in zip(kept, found, strict=True) if own == usual]
        alike.sort(key=lambda e: np.count_nonzero(e.regions) * e.spacing.prod())
        shape = TemplateShape.of(alike[len(alike) // 2].regions, alike[len(alike) // 2].spacing)
    else:
        shape = replace(template.shape, modes=template.shape.modes[:0])
    for example, own in zip(kept, found, strict=True):
        notes += [
            f"label {label} of {example.name} has {has}, but the template's has {wanted}"
            for label, has, wanted in zip(labels, own, shape.topologies, strict=True)
            if has != wanted
        ]
    return Template(shape, labels, np.zeros(0)), kept, tuple(notes)


def example_fields(
    example: Example, image: Any, channel_axis: int | None, count: int
) -> tuple[Field, Field]:
    """The image round an example, and each region's share of its blocks."""
    try:
        volume = Volume(image, example.spacing.tolist(), channel_axis)
    except InputError as error:
        raise InputError(f"{example.name}: {error}") from error
    if volume.shape != example.image_shape:
        raise InputError(
            f"the image of {example.name} has shape {volume.shape}, but its mask has "
            f"shape {example.image_shape}"
        )
    wide, regions = example.around(0.5)
    box = boxes.intersection(wide, boxes.whole(volume.shape))
    shares = one_hot(regions[boxes.within(box, wide)], count)
    window = Window.over(box, volume.spacing, 6 * WINDOW_POINTS[volume.ndim])
    return read_standardised(volume, window), averaged(shares, window)
