"""A batch's case in the viewer, as it was fitted: with its channels, template and seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Image

from ..io.formats import stem
from ..io.records import Record
from ..workflows import pipeline
from .layers import roles
from .layers.image import path_of
from .worker import reporting

if TYPE_CHECKING:
    from .workspace import Workspace


def resume(workspace: Workspace) -> None:
    """If the labels in hand are a batch's, take up what its record tells."""
    editor, link = workspace.editor, workspace.current
    if not (mask := link.layer.metadata.get(roles.BATCH_MASK)):
        return
    record = Record.load(Record.path(Path(mask).parents[1], stem(mask)))
    use_channels(workspace, [Path(it) for it in record.images])
    with reporting():  # the case can be corrected without them
        if record.template:
            name, ndim = Path(record.template).stem, len(link.grid.spatial)
            editor.use_template(
                pipeline.load_template(record.template, ndim), name, keep_examples=True
            )
            editor.reopen(link.selected)
    with reporting():
        if record.seeds:
            seeds = editor.seeds_at(*link.grid.read_seeds(record.seeds))
            link.document.restore_seeds(link.map_id, seeds[~link.state.unmet(seeds)])


def use_channels(workspace: Workspace, files: Sequence[Path]) -> None:
    """Outline by all layers of these files, in their order."""
    image, layers = workspace.current.image, roles.choices(workspace.viewer, Image)
    newest = {(path_of(it), it.name.rpartition(" [")[0] or it.name): it for it in layers}
    own = [it for file in files for (path, _), it in newest.items() if path == file]
    if len(own) > 1:
        workspace.show(own[0], same_structures=True)
        image.use(channels=tuple(own[1:]))
