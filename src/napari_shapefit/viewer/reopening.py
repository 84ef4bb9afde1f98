"""Opening saved work in the viewer, and finding the images that it was done on."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..core.errors import InputError
from ..editing.document import Document
from ..editing.images import SourceImage
from ..editing.saving.work_file import Work
from ..editing.state import Snapshot
from ..io.formats import file_of
from .hooks.readers import open_path
from .layers import roles
from .layers.image import ImageLink, calibrate, path_of, source_of
from .layers.labels import LabelsLink
from .worker import report
from .workspace import Workspace


def reopen(workspace: Workspace, path: str | os.PathLike[str]) -> list[Document]:
    """Open saved work in new Labels layers, with its images. Nothing on show is replaced."""
    work, viewer, folder = Work.load(path), workspace.viewer, Path(path).absolute().parent
    missing: list[str] = []

    def find(snapshot: Snapshot, image: SourceImage | None) -> Image | None:
        layer = image and _find(viewer, folder, image)
        if layer is not None:
            calibrate(layer, snapshot.grid)
        elif image:
            missing.append(f"'{image.origin['path'] or image.name}'")
        return layer

    images = [ImageLink(Document(it), find(it, it.image)) for it in work.documents]
    links = {}
    for index, (image, snapshot) in enumerate(zip(images, work.documents, strict=True)):
        further = {it: find(snapshot, it) for it in (*snapshot.channels, *snapshot.other_images)}
        for source, layer in further.items():
            if layer is not None and layer not in image.layers.values():
                image.layers[source.number] = layer
        own = (image.layers.get(it.number) for it in snapshot.channels)
        channels = tuple(it for it in own if it is not None)
        image.use(channels=channels, probability=find(snapshot, snapshot.probability))
        for map_id in snapshot.maps:
            links[index, map_id] = workspace.add(LabelsLink.showing(image, map_id))
    workspace.editor.settings, link = work.settings, links[work.current[:2]]
    workspace.switch(link)
    if link.image.layer is not None and work.documents[work.current[0]].other_images:
        workspace.uncover(link.image.layer)
    workspace.editor.select(work.current[2])
    workspace.editor.changed.emit()
    if missing:  # the labels are worth having without them
        report(InputError(f"the work is open without {', '.join(missing)}: missing or changed"))
    return [image.document for image in images]


def _find(viewer: ViewerModel, folder: Path, wanted: SourceImage) -> Image | None:
    """The image's own file comes first, and only then an open image that looks the same."""
    origin = wanted.origin
    places = [Path(origin["path"]), folder / Path(origin["path"]).name] if origin["path"] else []

    def match(layers: list[Layer]) -> Image | None:
        found = [it for it in layers if isinstance(it, Image) and source_of(it).matches(origin)]
        return max(found, key=lambda layer: layer.name == wanted.name, default=None)

    opened = roles.choices(viewer, Image)
    if (image := match([it for it in opened if path_of(it) in places or not places])) is not None:
        return image
    if origin["sample"]:
        return match(viewer.open_sample(*origin["sample"]))
    # Readers differ in the voxels that they make of a file, such as in colours of a grey PNG.
    readers = dict.fromkeys([origin.get("reader"), None, "napari"])
    for place, reader in (
        (it, reader) for it in places if file_of(it).exists() for reader in readers
    ):
        with suppress(Exception):  # another reader may do
            own = partial(open_path, viewer, axes=origin.get("file_axes"), overlay=False)
            layers = viewer.open(place, plugin=reader) if reader else own(place)
            if (image := match(layers)) is not None:
                return image
            for layer in layers:
                viewer.layers.remove(layer)
    return match(opened)
