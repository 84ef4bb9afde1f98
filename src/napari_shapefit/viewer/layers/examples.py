"""Any Labels layer as a document to learn from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from napari.components import ViewerModel
from napari.layers import Image, Labels

from ...editing.arrays import sparse
from ...editing.images import SourceImage
from ...editing.state import LabelMap, Snapshot
from . import geometry, roles
from .image import grid_of, source_of
from .labels import LabelsLink


def image_of(viewer: ViewerModel, links: Sequence[LabelsLink], labels: Labels) -> Image | None:
    """The image that Segment outlined; or else the one that the order of the layers suggests."""
    if own := next((link.image.layer for link in links if link.layer is labels), None):
        return own
    images, peers = (
        [layer for layer in roles.choices(viewer, kind) if geometry.same_grid(layer, labels)]
        for kind in (Image, Labels)
    )
    if len(images) == len(peers):
        return images[peers.index(labels)]
    below = [image for image in images if viewer.layers.index(image) < viewer.layers.index(labels)]
    return below[-1] if below else next(iter(images), None)


def reader(
    viewer: ViewerModel, links: Sequence[LabelsLink], labels: Labels
) -> Callable[[], tuple[Snapshot, int]]:
    """A function that gives the layer's document and map. It may take long, and on any thread."""
    if link := next((link for link in links if link.layer is labels), None):
        link.absorb()
        own = link.document.snapshot, link.map_id
        return lambda: own
    image, data = image_of(viewer, links, labels), geometry.data_of(labels)
    notes = {0: {"name": labels.name}}
    # A template must know the axes and the further channels with which Segment will use it.
    known = next((it.document.snapshot for it in links if image and it.image.layer is image), None)
    if known:
        snapshot = replace(known, notes=notes)
    else:
        source = source_of(image) if image else SourceImage({"name": labels.name}, data.shape)
        snapshot = Snapshot(source, grid_of(image or labels), notes=notes)
    if snapshot.grid.shape != data.shape:
        letters = snapshot.grid.letters.replace("C", "T")
        snapshot = replace(snapshot, grid=replace(snapshot.grid, letters=letters))
    return lambda: (replace(snapshot, maps={0: LabelMap.of(sparse.tiled(data))}), 0)
