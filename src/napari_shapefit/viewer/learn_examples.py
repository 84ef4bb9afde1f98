"""Examples to learn from, out of the viewer's layers."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from ..analysis.meshing import objects_in
from ..core.errors import InputError
from ..core.fit import Fit
from ..editing.frames import View
from ..io.units import length_unit, ratio
from ..workflows.examples import Cutout, cut_out
from . import axes, geometry, masks, roles
from .chunked import Chunked, frames_in_use
from .ledger import Ledger


def image_of(viewer: ViewerModel, labels: Labels) -> Image | None:
    """The image that Segment outlined; or else the one that the order of the layers suggests."""
    ledger = Ledger.of(labels)
    if ledger and ledger.image() in roles.choices(viewer, Image):
        return ledger.image()
    images, peers = (
        [layer for layer in roles.choices(viewer, kind) if geometry.same_grid(layer, labels)]
        for kind in (Image, Labels)
    )
    if len(images) == len(peers):
        return images[peers.index(labels)]
    below = [image for image in images if viewer.layers.index(image) < viewer.layers.index(labels)]
    return below[-1] if below else next(iter(images), None)


def from_layers(
    pairs: Sequence[tuple[Labels, Image | None]],
    each_object: bool | None,
    appearance: bool,
    more_channels: Sequence[Image] = (),
) -> list[Cutout]:
    """An example per labelled frame of each layer or, with `each_object`, per object in it.

    By default frames are the examples if there are several, and most hold the same labels.
    """
    frames = list(_frames(pairs, appearance, more_channels))
    if each_object is None:
        kinds = Counter(tuple(fit.patch.masks()) for _, fit, _ in frames)
        each_object = max(kinds.values(), default=0) <= max(len(frames) / 2, 1)
    examples = []
    for name, fit, channels in frames:
        if not each_object:
            examples.append(cut_out(name, fit.patch, fit.shape, fit.spacing, channels))
            continue
        for obj in objects_in(fit):
            patch = fit.patch._replace(box=obj.box, labels=obj.mask.astype(np.uint8))
            own = f"{name}, label {obj.label}"
            examples.append(cut_out(own, patch, fit.shape, fit.spacing, channels))
    return examples


def _frames(
    pairs: Sequence[tuple[Labels, Image | None]], appearance: bool, more: Sequence[Image]
) -> Iterator[tuple[str, Fit, axes.Channels | None]]:
    unit = None
    for labels, image in pairs:
        if appearance and image is None:
            raise InputError(f"no image lies under '{labels.name}' to learn its appearance from")
        ledger, layer = Ledger.of(labels), image or labels
        own = ledger.letters if ledger and image and ledger.image() is image else None
        layout = axes.Axes(image, own or axes.guess_letters(image)) if image else None
        if layout and layout.shape != geometry.shape_of(labels):
            layout = axes.Axes(layer, layout.letters.replace("C", "T"))
        timed = labels.ndim == 3 and labels.axis_labels[0] in ("t", "time")
        spatial = layout.spatial if layout else tuple(range(labels.ndim))[timed:][-3:]
        sizes, own_unit = geometry.spacing(labels, spatial)
        unit = unit or length_unit(own_unit)
        spacing = tuple(size * ratio(length_unit(own_unit), unit) for size in sizes)

        data = geometry.data_of(labels)
        data = data if isinstance(data, Chunked) else np.asarray(data)
        for frame in frames_in_use(data, spatial):
            view = View(data, frame)
            if not (present := list(masks.extents(view))):
                continue
            patch = masks.extract(view, present)
            where = ", ".join(f"frame {index}" for index in frame if index is not None)
            extra = [it for it in more if it is not image and geometry.same_grid(it, layer)]
            yield (
                f"{labels.name}, {where}" if where else labels.name,
                Fit(view.shape, spacing, lambda patch=patch: patch),  # type: ignore[misc]
                layout.channels(frame, extra) if layout and appearance else None,
            )
