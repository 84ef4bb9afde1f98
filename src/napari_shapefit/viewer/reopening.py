"""Opening saved work in the viewer, and finding the images that it was done on."""

import os
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..core.errors import InputError
from ..editing.arrays import sparse
from ..editing.document import Document
from ..editing.images import SourceImage
from ..editing.saving.work_file import Work
from ..editing.state import Snapshot
from ..io.formats import file_of
from . import patches
from .hooks.readers import open_path
from .layers import navigation, roles
from .layers.image import ImageLink, calibrate, path_of, source_of
from .layers.labels import LabelsLink
from .waiting import Cancelled, give_turn, wait_for
from .worker import report
from .workspace import Workspace


def reopen(workspace: Workspace, path: str | os.PathLike[str]) -> list[Document]:
    """Open saved work in new Labels layers, with its images. Nothing on show is replaced."""
    path, viewer, missing = Path(path).absolute(), workspace.viewer, list[str]()
    work = wait_for(partial(Work.load, path), path.name)
    with workspace.not_following():
        images = [_with_images(viewer, path.parent, it, missing) for it in work.documents]
        links = {}
        for index, image in enumerate(images):
            for map_id, state in work.documents[index].maps.items():
                array = wait_for(partial(sparse.shown, state.labels), path.name)
                links[index, map_id] = LabelsLink.showing(image, map_id, array)
        for link in links.values():
            give_turn()
            patches.insert_quickly(viewer, link.layer)
        give_turn()
        for link in links.values():  # all at once, since a document's waiting fits start with it
            workspace.add(link)
        workspace.editor.settings, link = work.settings, links[work.current[:2]]
        workspace.switch(link)
    if link.image.layer is not None and link.document.snapshot.other_images:
        workspace.uncover(link.image.layer)
    workspace.editor.select(work.current[2])
    navigation.reveal(viewer, link, workspace.editor.frame, work.current[2])
    workspace.editor.changed.emit()
    if missing:  # the labels are worth having without them
        report(InputError(f"the work is open without {', '.join(missing)}: missing or changed"))
    return [image.document for image in images]


def _with_images(
    viewer: ViewerModel, folder: Path, snapshot: Snapshot, missing: list[str]
) -> ImageLink:
    """A new document on the layers of its images. The names of any others go into `missing`."""

    def find(image: SourceImage | None) -> Image | None:
        count, layer = len(viewer.layers), image and _find(viewer, folder, image)
        if layer is not None:
            calibrate(layer, snapshot.grid)
            if len(viewer.layers) > count:
                give_turn()
        elif image:
            missing.append(f"'{image.origin['path'] or image.name}'")
        return layer

    link = ImageLink(Document(snapshot), find(snapshot.image))
    for source in (*snapshot.channels, *snapshot.other_images):
        if (layer := find(source)) is not None and layer not in link.layers.values():
            link.layers[source.number] = layer
    channels = tuple(link.layers[it.number] for it in snapshot.channels if it.number in link.layers)
    link.use(channels=channels, probability=find(snapshot.probability))
    return link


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
    used = origin.get("reader")
    readers = dict.fromkeys([None if used == "napari-shapefit" else used, None, "napari"])
    for place, reader in (
        (it, reader) for it in places if file_of(it).exists() for reader in readers
    ):
        try:
            own = partial(open_path, viewer, axes=origin.get("file_axes"), overlay=False)
            layers = viewer.open(place, plugin=reader) if reader else own(place)
            if (image := match(layers)) is not None:
                return image
            for layer in layers:
                viewer.layers.remove(layer)
        except Cancelled:
            raise
        except Exception:  # another reader may do
            continue
    return match(opened)
