"""Going from one case of a study to the next, without stalling the window."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject

from ..editing.arrays import sparse
from ..editing.arrays.tiles import TiledArray
from ..editing.display import writeable
from . import patches
from .cases import use_channels
from .connections import deferred
from .hooks import readers
from .layers import navigation
from .worker import BackgroundJob, reporting
from .workspace import Workspace

if TYPE_CHECKING:
    from ..batch import Case


class CaseLoader(QObject):
    """Opens each case in place of the last, whose unsaved work stays in the autosave.

    Files are read on a thread. napari takes tens of milliseconds to add or remove one layer, so
    the window gets a turn after each.
    """

    def __init__(self, workspace: Workspace, owner: QObject) -> None:
        super().__init__(owner)
        self._workspace, self._viewer = workspace, workspace.viewer
        self.case: Case | None = None
        self.layers: list[Layer] = []  # of that case
        self._reading, self._timer = BackgroundJob(self), deferred(self._advance, self)
        self._stages: Any = None

    @property
    def busy(self) -> bool:
        return self._reading.running or self._stages is not None

    def open(self, case: Case, record: Path | None, done: Callable[[], object]) -> None:
        """From a batch's `record` or, if the case has none yet, from its images."""

        def read() -> Iterator[dict[Layer, TiledArray | None]]:
            found = readers.batch_case(record) if record else readers.case_images(case.images)
            layers = [Layer.create(*it) for it in found]
            yield {it: _tiles(it) for it in layers}

        def show(found: dict[Layer, TiledArray | None]) -> None:
            self.case, self._stages = case, self._replace(found, case.images, done)
            self._advance()

        self.stop()
        self._reading.run(read, show, self._workspace.editor.tell)

    def stop(self) -> None:
        self._reading.cancel()
        self._timer.stop()
        if self._stages is not None:
            self._stages.close()
        self._stages = None

    def _advance(self) -> None:
        stages, self._stages = self._stages, None
        with reporting():
            if next(stages, False):
                self._stages = stages
                self._timer.start(5)

    def _replace(
        self,
        found: dict[Layer, TiledArray | None],
        images: Sequence[Path],
        done: Callable[[], object],
    ) -> Iterator[bool]:
        workspace, layers = self._workspace, self._viewer.layers
        made = [it.layer for it in workspace.links if it.image.layer in self.layers]
        old, self.layers = [*dict.fromkeys([*made, *self.layers])], [*self.layers, *made, *found]
        with workspace.not_following():
            workspace.release(made)
            for layer in old:
                layer.name = f"{layer.name} (closing)"  # the next case's may have the same name
            for layer in found:  # first, so that the sliders need not be made anew
                yield True
                layer.visible = False
                patches.insert_quickly(self._viewer, layer)
                yield True
                layer.visible = True
            for layer in old:
                yield True
                if layer in layers:
                    layers.remove(layer)
            self.layers = list(found)
            yield True
            image = next(it for it in self.layers[::-1] if isinstance(it, Image))
            for _ in workspace.opening(image, tiles=found):
                yield True
        while workspace.listing:
            yield True
        yield True
        with reporting():  # the case can be outlined without them
            use_channels(workspace, images)
        navigation.fill_canvas(self._viewer, workspace.current)
        done()


def _tiles(layer: Layer) -> TiledArray | None:
    return sparse.tiled(layer.data) if isinstance(layer, Labels) and writeable(layer.data) else None
