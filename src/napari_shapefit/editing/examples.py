"""Examples to learn a template from, out of documents."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.fit import Patch
from ..io.units import ratio
from ..workflows.examples import Cutout, cut_out, from_files
from . import results
from .arrays import masks
from .arrays.frames import Channels
from .images import channels_of
from .settings import LearnSettings
from .state import Snapshot


def gather(
    sources: Sequence[tuple[Snapshot, int]],
    files: Mapping[Path, Path | None],
    settings: LearnSettings,
) -> list[Cutout]:
    """The examples in documents' maps, and in mask `files`, each with its image if it has one."""
    images = [image for image in files.values() if image]
    pictured = bool(images) or any(it.image.data is not None for it, _ in sources)
    appearance = settings.appearance and pictured
    each_object = {"object": True, "frame": False}.get(settings.example, False if files else None)
    found = from_maps(sources, each_object, appearance)
    found += from_files(list(files), images if appearance else [])
    if not found:
        raise InputError("there is no example to learn from: outline one, or add mask files")
    if appearance and any(example.image is None for example in found):
        raise InputError("add the mask files' images, or untick 'Learn appearance too'")
    return found


def from_maps(
    sources: Sequence[tuple[Snapshot, int]], each_object: bool | None, appearance: bool
) -> list[Cutout]:
    """An example per labelled frame of each map or, with `each_object`, per object in it.

    By default frames are the examples if there are several and most hold the same labels, or
    if labels have names.
    """
    frames = list(_frames(sources, appearance))
    if each_object is None:
        kinds = Counter(tuple(patch.extents()) for _, patch, *_ in frames)
        named = any(it.name for own, n in sources for it in own.maps[n].structures.values())
        each_object = not named and max(kinds.values(), default=0) <= max(len(frames) / 2, 1)
    if not each_object:
        segments = {
            label: it
            for snapshot, map_id in reversed(sources)
            for label, it in results.segments({map_id: snapshot.maps[map_id]})[1].items()
            if it.name
        }
        return [cut_out(*frame)._replace(segments=segments) for frame in frames]
    return [
        cut_out(f"{name}, label {label}", Patch(box, mask.astype(np.uint8)), shape, spacing, image)
        for name, patch, shape, spacing, image in frames
        for label, (box, mask) in patch.masks().items()
    ]


def _frames(
    sources: Sequence[tuple[Snapshot, int]], appearance: bool
) -> Iterator[tuple[str, Patch, tuple[int, ...], tuple[float, ...], Channels | None]]:
    unit = None
    for snapshot, map_id in sources:
        grid, labels = snapshot.grid, snapshot.maps[map_id].labels
        name = snapshot.notes[map_id]["name"]
        if appearance and snapshot.image.data is None:
            raise InputError(f"no image lies under '{name}' to learn its appearance from")
        unit = unit or grid.geometry.unit
        spacing = tuple(size * ratio(grid.geometry.unit, unit) for size in grid.geometry.spacing)
        for frame in masks.frames_in_use(labels, grid.spatial):
            if present := list(masks.extents(labels, frame)):
                where = "".join(f", frame {index}" for index in frame if index is not None)
                images = [snapshot.image, *snapshot.channels]
                channels = channels_of(images, grid, frame) if appearance else None
                patch = masks.extract(labels, frame, present)
                yield name + where, patch, grid.geometry.shape, spacing, channels
