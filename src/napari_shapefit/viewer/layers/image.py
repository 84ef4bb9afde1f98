"""Image layers as the document sees them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ... import io
from ...core.errors import InputError
from ...editing.document import Document
from ...editing.grid import Grid, guess_letters, plain_letters
from ...editing.images import SourceImage
from ...editing.state import ImageNumbers, Snapshot
from ...io.formats import suffix
from ...io.kinds import needs_our_reader
from ...io.units import UNIT_NAMES
from ...workflows.outputs import protect_inputs
from . import geometry, roles

_CASE_NUMBER = re.compile(r"(?<!\bt)(?<!_t)\d+")


def path_of(layer: Layer) -> Path | None:
    path = layer.metadata.get("path") or layer.source.path
    return Path(path).absolute() if path else None


def protect_images(viewer: ViewerModel, output: Path) -> None:
    """Refuse to write over the file of an open image."""
    protect_inputs([output], map(path_of, roles.choices(viewer, Image)))


def source_of(layer: Image, known: SourceImage | None = None) -> SourceImage:
    """`known` itself, if that still describes the layer."""
    path, data, source = path_of(layer), geometry.data_of(layer), layer.source
    origin = {"name": layer.name, "path": path and str(path), "sample": source.sample}
    origin |= {"reader": source.reader_plugin, "file_axes": layer.metadata.get("file_axes")}
    if known and known.data is data:
        return known if known.origin == origin else replace(known, origin=origin)
    return SourceImage(origin, geometry.shape_of(layer), data, known.number if known else 0)


def file_geometry(layer: Layer) -> io.Geometry | None:
    """The geometry of the file that a layer is from, whichever reader has opened it."""
    found, path = layer.metadata.get("geometry"), layer.source.path
    if found is None and path and isinstance(layer, Image):
        with suppress(InputError, OSError):
            found = _read_geometry(path, Path(path).stat().st_mtime_ns)
    fits = isinstance(found, io.Geometry) and found.shape[-2:] == geometry.shape_of(layer)[-2:]
    return found if fits else None


@lru_cache(maxsize=16)
def _read_geometry(path: str, changed: int) -> io.Geometry | None:
    known = suffix(path) or Path(path).is_dir()
    return io.read_image(path).geometry if known and needs_our_reader(Path(path)) else None


def grid_of(layer: Layer, letters: str | None = None) -> Grid:
    """Of an image or of labels, with the axes `letters` or those that it seems to have."""
    shape, filed = geometry.shape_of(layer), file_geometry(layer)
    if letters is None:
        grey = isinstance(layer, Image) and not layer.rgb
        letters = guess_letters(shape, layer.axis_labels, grey and layer.scale[-3:][0] == 1)
        if filed and filed.full_shape == shape:
            letters = "T" * (filed.frames is not None) + plain_letters(filed.ndim)
    return Grid(letters, shape, geometry.matrix(layer), tuple(map(str, layer.units)), filed)


def plane_of(layer: Image, voxel: np.ndarray, axes: tuple[int, ...]) -> Any:
    """The plane through a voxel, which may be lazy; of the coarsest level, if there are several."""
    data = layer.data[-1] if layer.multiscale else layer.data
    place = voxel * data.shape[: layer.ndim] // geometry.shape_of(layer)
    return data[tuple(slice(None) if axis in axes else int(at) for axis, at in enumerate(place))]


def calibrate(image: Image, grid: Grid) -> None:
    """Give a layer the scale and the position that the user may have set by hand before."""
    image.units, now = grid.units, geometry.matrix(image)
    if not np.allclose(now, grid.matrix):
        sizes = [np.linalg.norm(it[:-1, :-1], axis=0) for it in (grid.matrix, now)]
        image.scale = image.scale * sizes[0] / sizes[1]
        image.affine = (
            grid.matrix @ np.linalg.inv(geometry.matrix(image)) @ image.affine.affine_matrix
        )


def set_voxel_size(image: Image, grid: Grid, sized: io.Geometry) -> None:
    """Scale a layer on `grid` so that its voxels are those of `sized`."""
    scale, units = np.array(image.scale, float), list(image.units)
    lengths = np.linalg.norm(geometry.matrix(image)[:-1, :-1], axis=0)
    for axis, size in zip(grid.spatial, sized.spacing, strict=True):
        from_end = axis - len(grid.shape)
        scale[from_end] *= size / lengths[from_end]
        units[from_end] = UNIT_NAMES.get(sized.unit or "", "pixel")
    image.units, image.scale = units, scale


def _shows(layer: Image, closed: SourceImage) -> bool:
    """Whether a layer has the file and the voxels of an image that was closed."""
    source = source_of(layer)
    if source.origin["path"] != closed.origin["path"] or source.shape != closed.shape:
        return False
    return source.matches(closed.reference([]))


class ImageLink:
    """A document and the layers that hold its images. `layer` is None while the image is closed.

    `layers` has each open image of the document by its number, also those that are not in hand.
    """

    def __init__(self, document: Document, layer: Image | None) -> None:
        self.document, self.layer = document, layer
        self.channels: tuple[Image, ...] = ()
        self.probability: Image | None = None
        self.layers = {} if layer is None else {document.snapshot.image.number: layer}

    @classmethod
    def new(cls, layer: Image, letters: str | None = None) -> ImageLink:
        return cls(Document(Snapshot(source_of(layer), grid_of(layer, letters))), layer)

    @property
    def grid(self) -> Grid:
        return self.document.grid

    def use(self, **layers: Any) -> None:
        """Set `channels` or `probability`."""
        image = self.layer
        for other in filter(None, [*layers.get("channels", ()), layers.get("probability")]):
            if image is not None and not geometry.same_grid(other, image):
                raise InputError(f"'{other.name}' is not on the same grid as '{image.name}'")
        vars(self).update(layers)
        self.update()

    def go_on_with(self, other: ImageLink) -> bool:
        """Take the image of `other`, if it is on this grid or stands for a missing one."""
        assert other.layer is not None
        if self.layer is None and other.grid.image_shape == self.grid.image_shape:
            calibrate(other.layer, self.grid)
            if other.layer not in self.layers.values():
                self.layers[self.document.snapshot.image.number] = other.layer
        elif self.layer is None or not geometry.same_grid(self.layer, other.layer):
            return False
        self.layer, self.channels, self.probability = other.layer, other.channels, other.probability
        self.update()
        return True

    def look_at(self, layer: Image) -> None:
        """Outline the same structures on another image of this grid."""
        assert self.layer is not None
        self.channels = tuple(self.layer if it is layer else it for it in self.channels)
        self.layer = layer
        self.update()

    def recall(self, numbers: ImageNumbers, opened: Sequence[Image]) -> list[str]:
        """Take these images in hand, if the first is there. Return the names of those that are not.

        One that was closed is looked for among the `opened` layers.
        """
        images, found = self.document.snapshot.images, {}
        for number in numbers:
            layer = self.layers.get(number)
            if layer is None:
                free = (it for it in opened if it not in self.layers.values())
                layer = next((it for it in free if _shows(it, images[number])), None)
            if layer is not None and geometry.shape_of(layer) == self.grid.image_shape:
                if self.layer is None or not geometry.same_grid(layer, self.layer):
                    calibrate(layer, self.grid)
                found[number] = self.layers[number] = layer
        if numbers[0] in found:
            self.layer, *channels = found.values()
            self.channels = tuple(channels)
        self.update()
        return [images[number].name for number in numbers if number not in found]

    def is_sequence(self, layer: Image) -> bool:
        """Whether an image seems to show the same subject, on this grid.

        That is another channel of the same file, or another scan from the same folder. Files
        whose names differ only in a number, other than that of T1 or T2, are other subjects.
        """
        own, other = self.layer and path_of(self.layer), path_of(layer)
        if not (own and other and geometry.same_grid(layer, self.layer)):
            return False
        numbered = len({_CASE_NUMBER.sub("", it.name.lower()) for it in (own, other)}) == 1
        beside = self.grid.geometry.patient and own.parent == other.parent
        return own == other or (beside and not numbered)

    def forget(self, layer: Layer) -> None:
        """Go on without a layer that has been removed."""
        known = layer in self.layers.values()
        self.layers = {number: it for number, it in self.layers.items() if it is not layer}
        if layer is self.layer:
            self.layer = None
            self.document.cancel(keep_frames=True)
        elif known or layer is self.probability:
            self.probability = None if layer is self.probability else self.probability
            self.use(channels=tuple(it for it in self.channels if it is not layer))

    def keep_only(self, layers: Sequence[Layer]) -> None:
        """Go on without those that have been removed unseen."""
        self.layers = {number: it for number, it in self.layers.items() if it in layers}
        self.channels = tuple(it for it in self.channels if it in layers)
        self.layer = self.layer if self.layer in layers else None

    def update(self) -> None:
        """Tell the document the layers' present arrays, names and calibration."""
        if self.layer is None:
            return
        old = self.document.snapshot
        grid = grid_of(self.layer, old.grid.letters)
        unmoved = grid.units == old.grid.units and np.array_equal(grid.matrix, old.grid.matrix)
        same_file = grid.of_file is old.grid.of_file and grid.image_shape == old.grid.image_shape
        images = self._sources()
        numbers = {layer: number for number, layer in self.layers.items()}
        image, *channels = (images.pop(numbers[it]) for it in (self.layer, *self.channels))
        self.document.update(
            image=image,
            grid=old.grid if unmoved and same_file else grid,
            channels=tuple(channels),
            probability=self.probability and source_of(self.probability, old.probability),
            other_images=tuple(images.values()),
        )

    def _sources(self) -> dict[int, SourceImage]:
        """By number, which a layer gets when it first comes in hand. A closed one has no voxels."""
        old = self.document.snapshot
        images, labels = old.images, [it.labels for it in old.maps.values()]
        for layer in (self.layer, *self.channels):
            if layer not in self.layers.values():
                self.layers[number := max(images) + 1] = layer
                images[number] = SourceImage({}, (), number=number)
        for number, known in images.items():
            layer = self.layers.get(number)
            in_hand = layer is self.layer or layer in self.channels
            if in_hand or (layer is not None and geometry.shape_of(layer) == known.shape):
                images[number] = source_of(layer, known)
            elif known.data is not None:
                images[number] = SourceImage(known.reference(labels), known.shape, number=number)
        return images

    def placement(self) -> dict[str, Any]:
        """Keywords that put labels on the image."""
        grid, axis = self.grid, self.grid.channel_axis
        if axis is None and self.layer is not None:
            return geometry.placement(self.layer)
        to_image = np.eye(len(grid.shape) + 1)
        if axis:
            to_image[axis, [axis, -1]] = grid.image_shape[axis], (grid.image_shape[axis] - 1) / 2
        if self.layer is None:
            return geometry.placement_at(grid.matrix, grid.units, to_image)
        return geometry.placement(self.layer, to_image)

    def covers(self, labels: Labels) -> bool:
        """Whether a layer lies exactly where this image's labels do."""
        if geometry.shape_of(labels) != self.grid.shape:
            return False
        return geometry.same_grid(labels, geometry.stand_in(self.grid.shape, self.placement()))
