"""Which layers of a viewer show which documents, and which of them is in hand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from psygnal import Signal
from qtpy.QtCore import QTimer

from ..core.errors import InputError
from ..editing.arrays.tiles import TiledArray
from ..editing.display import writeable
from ..editing.editor import Editor
from ..editing.saving.autosave import Autosave
from ..editing.settings import SegmentSettings
from ..io.formats import mask_suffix
from . import cases, patches
from .connections import Connections, deferred
from .layers import contrast, geometry, navigation, roles
from .layers.image import ImageLink, path_of
from .layers.labels import LabelsLink
from .worker import reporting

type Tiles = Mapping[Layer, TiledArray | None]  # the labels of layers, where a thread has read them
_AUTOSAVE_INTERVAL = 1000  # ms
_TURN = 5  # ms between two stages, in which the window is drawn
# The work outlives the widget, for as long as its layers are in the viewer.
_links: WeakKeyDictionary[ViewerModel, list[LabelsLink]] = WeakKeyDictionary()
_left_at: WeakKeyDictionary[ViewerModel, tuple[Any, SegmentSettings]] = WeakKeyDictionary()


def all_links() -> list[LabelsLink]:
    return [link for links in _links.values() for link in links]


class Workspace:
    """Follows the viewer's layers, so that there are labels to work in whenever there can be."""

    switched = Signal()  # other labels are in hand

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer, self.editor = viewer, Editor()
        self.autosave = Autosave(self.editor)
        self._wanted: Image | None = None  # the image to open once the layers have settled
        self._settle, self._connections = deferred(self._on_settled), Connections()
        self._held = 0  # how many callers are `not_following`
        self._unlisted: list[LabelsLink] = []  # whose new layers are not yet on show
        self.after_listing: list[Callable[[], object]] = []  # each then has a turn of its own
        self._listing = deferred(self._list_next)
        self._clock = QTimer()
        self._clock.timeout.connect(self.check_autosave)
        self._clock.start(_AUTOSAVE_INTERVAL)
        self._connections.connect(self._on_inserted, viewer.layers.events.inserted)
        self._connections.connect(self._on_removed, viewer.layers.events.removed)
        patches.prepare_first_layers()
        earlier = _links.get(viewer, [])
        self.links = _links[viewer] = self.editor.displays
        for link in earlier:
            link.image.keep_only(viewer.layers)
            if link.layer in viewer.layers and link.suitable:
                versions = patches.versions(link.layer, link.state.labels)  # of strokes since
                self.add(link).replay(versions)
            else:
                self.autosave.leave(link.document, losing_map=True)
                link.document.remove_map(link.map_id)
                self.autosave.mark_reduced(link.document)
        in_hand, settings = _left_at.pop(viewer, (None, None))
        with reporting():
            if in_hand and in_hand in self.links:
                self.editor.settings = settings or self.editor.settings
                self.switch(in_hand)
            else:
                self.open_any()

    @property
    def current(self) -> Any:
        return self.editor.current

    @property
    def own_links(self) -> list[LabelsLink]:
        """Those of the document in hand."""
        link = self.editor.display
        return [it for it in self.links if link and it.document is link.document]

    def link_of(self, map_id: int) -> LabelsLink:
        return next(it for it in self.own_links if it.map_id == map_id)

    def close(self) -> None:
        self.list_layers()
        _left_at[self.viewer] = self.editor.display, self.editor.settings
        self._settle.stop()
        self._clock.stop()
        self._connections.close()
        for link in self.links:
            link.absorb()
        for document in self.editor.documents:
            self.autosave.leave(document)
        _links[self.viewer] = list(self.links)
        for link in _links[self.viewer]:
            link.detach()
            self.editor.remove(link)
        for layer in self.viewer.layers:
            patches.restore(layer)

    def check_autosave(self) -> None:
        for link in self.links:
            link.end_stroke()
            if link.refreshed:
                link.absorb()
            link.refreshed = False
        with reporting():
            self.autosave.check()

    def open_any(self) -> None:
        """Work on the selected image, or else the one on top."""
        active = self.viewer.layers.selection.active
        if images := roles.choices(self.viewer, Image):
            self.open(max(reversed(images), key=lambda it: (it is active, it.visible)))

    def open(self, image: Image, letters: str | None = None) -> None:
        """Work on `image`, going on with its labels if it has some."""
        for _ in self.opening(image, letters):
            pass
        self.list_layers()

    def opening(
        self, image: Image, letters: str | None = None, tiles: Tiles | None = None
    ) -> Iterator[None]:
        """`open`, in stages between which the window can have a turn."""
        self.list_layers()
        if letters and self.editor.fits.busy:
            raise InputError("wait for the fit to end, or cancel it, before you change the axes")
        top_down = sorted(self.links, key=lambda it: -self.viewer.layers.index(it.layer))
        for link in filter(None, [self.editor.display, *top_down]):
            if link.image.layer is image:
                grid = replace(link.grid, letters=letters) if letters else link.grid
                if grid.shape == link.grid.shape:
                    link.document.update(grid=grid)
                    self.switch(link)
                    return
        new, above = ImageLink.new(image, letters), self.viewer.layers.index(image) + 1
        masks = list(self.viewer.layers)[above : above + 1]
        if not (masks and masks[0].metadata.pop(roles.TO_CORRECT, False)):
            self.use_new_labels(new)
            return
        link = self._take_up(new, masks[0], tiles=tiles)
        link.used = navigation.go_to_first(self.viewer, link)
        yield
        self.switch(link)
        yield
        cases.resume(self)

    def use_new_labels(self, image: ImageLink | None = None) -> None:
        """Work in a new layer of `image`, or of the one in hand. The viewer gets it a moment later.

        To switch to a layer, to add it and to draw it first each take tens of milliseconds.
        """
        link = LabelsLink.new(image or self.current.image)
        self._unlisted.append(link)
        self.switch(self.add(link))
        if link in self._unlisted:  # switching may have listed it already
            link.layer.visible = False
            self._listing.start(_TURN)

    @property
    def listing(self) -> bool:
        return bool(self._unlisted or self.after_listing)

    def list_layers(self) -> None:
        """Give the viewer the layers that `use_new_labels` has made, now."""
        while self.listing:
            self._list_next()

    def _list_next(self) -> None:
        """Add a layer or, in the next turn, show it."""
        if self.after_listing and not self._unlisted:
            self.after_listing.pop(0)()
        for link in self._unlisted[:1]:
            if link.layer in self.viewer.layers:
                self._unlisted.remove(link)
                link.layer.visible = not link.problem
            else:
                layers = self.viewer.layers
                under_seeds = bool(layers) and roles.role(layers[-1]) == roles.SEEDS
                patches.insert_quickly(self.viewer, link.layer, len(layers) - under_seeds)
        if self.listing:
            self._listing.start(_TURN)

    @contextmanager
    def not_following(self) -> Iterator[None]:
        """Meanwhile, layers may come and go without a change to what is in hand."""
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1
            self._settle.start()

    def release(self, layers: Sequence[Labels]) -> None:
        """Stop working in layers that are about to be removed."""
        for link in [it for it in self.links if it.layer in layers]:
            self._drop(link)

    def show(self, image: Image, same_structures: bool = False) -> None:
        """Work on `image`, and hide the images that cover it."""
        if same_structures:
            self.current.image.look_at(image)
        self.open(image)
        self.uncover(image)

    def uncover(self, image: Image) -> None:
        images, image.visible = roles.choices(self.viewer, Image), True
        for above in images[images.index(image) + 1 :]:
            above.visible &= above.blending == "additive" or above.opacity < 1

    def recall_images(self) -> None:
        """Go back to the images that the current object was outlined on, and show the first."""
        link, editor = self.current, self.editor
        numbers, before = link.state.outlined_on.get(editor.number), link.document.snapshot.in_hand
        if numbers is None or (numbers == before and link.image.layer is not None):
            return
        missing = link.image.recall(numbers, roles.choices(self.viewer, Image))
        names = " and ".join(f"'{link.document.snapshot.images[n].name}'" for n in numbers)
        if (image := link.image.layer) is not None and link.document.snapshot.in_hand != before:
            contrast.show_first(image)
            self.uncover(image)
            self._lift_labels(image)
        closed = f" Open '{missing[0]}' to correct it there." if missing else ""
        editor.tell(f"It was outlined on {names}.{closed}")

    def use_labels(self, layer: Labels, go_to_first: bool = False) -> None:
        """Work in a Labels layer from elsewhere.

        One that is lazy, read-only or on another grid stays as it is, hidden, beside a copy.
        """
        image = self.current.image
        link = next((it for it in self.links if it.layer is layer), None)
        link = link or next((it for it in self.own_links if it.copied is layer), None)
        foreign = link and image.layer is not None and link.image.layer is not image.layer
        if link is None or (foreign and not link.image.go_on_with(image)):
            link = self._take_up(image, layer, copy=link is not None)
        self.switch(link)
        if go_to_first:
            navigation.go_to_first(self.viewer, link)

    def add(self, link: LabelsLink) -> LabelsLink:
        link.attach(self.viewer)
        self.editor.add(link)
        self._connections.connect(self._on_replaced, link.replaced)
        if link.layer not in self.viewer.layers and link not in self._unlisted:
            patches.insert_quickly(self.viewer, link.layer)
        return link

    def switch(self, link: LabelsLink) -> None:
        old, layers, image = self.editor.display, self.viewer.layers, link.image.layer
        self._settle.stop()
        self.editor.display, self._wanted = link, None
        if old is not link:
            roles.remove(self.viewer, *roles.OF_LABELS)
        if image is not None:
            contrast.show_first(image)
            patches.prefer_our_writers(mask_suffix(path_of(image) or "", link.grid.geometry))
            self._lift_labels(image)
        self.switched.emit()
        if old and old is not link:
            before = old.image.layer
            if old.state.empty or old.document is not link.document:
                old.absorb()
            if unused := old.unused and old.disposable and not old.layer.locked:
                self.list_layers()
                layers.remove(old.layer)
            if before is not None and before is not image:
                if before.metadata.pop(roles.STAND_IN, False) and unused:
                    layers.remove(before)
                if image is None or not geometry.same_grid(before, image):
                    navigation.bring_into_view(self.viewer, link)  # napari does for the first only

    def _lift_labels(self, image: Image) -> None:
        layers = self.viewer.layers
        for own in self.own_links:
            if own.layer in layers and layers.index(own.layer) < layers.index(image):
                layers.move(layers.index(own.layer), len(layers))

    def _of_one_file(self, layer: Labels) -> list[Labels]:
        """A layer, among those that hold its file's overlapping structures and are not in use."""
        if (path := path_of(layer)) is None:
            return [layer]
        used = {it for link in self.links for it in (link.layer, link.copied)} - {layer}
        grid = layer.metadata.get("geometry")
        same = (it for it in roles.choices(self.viewer, Labels) if path_of(it) == path)
        return [it for it in same if it not in used and it.metadata.get("geometry") is grid]

    def _take_up(
        self, image: ImageLink, wanted: Labels, copy: bool = False, tiles: Tiles | None = None
    ) -> LabelsLink:
        """Work in a layer, and in the others of its file."""
        made = {}
        for layer in self._of_one_file(wanted):
            if layer.editable and writeable(layer.data) and image.covers(layer) and not copy:
                made[layer] = LabelsLink.adopting(image, layer, (tiles or {}).get(layer))
            else:
                made[layer] = LabelsLink.new(image, layer)
            self.add(made[layer])
        return made[wanted]

    def _drop(self, link: LabelsLink) -> None:
        self._unlisted = [it for it in self._unlisted if it is not link]
        link.absorb()
        self.autosave.leave(link.document, losing_map=not link.state.empty)
        if link is self.editor.display:
            self._leave(link.image.layer)
        link.detach()
        self.editor.remove(link)
        link.document.remove_map(link.map_id)
        self.autosave.mark_reduced(link.document)
        self.editor.fits.follow_edits()

    def _leave(self, wanted: Image | None) -> None:
        self.editor.display, self._wanted = None, self._wanted or wanted
        self.switched.emit()
        self._settle.start()

    def _on_inserted(self, event: Any) -> None:
        """Move on to a new image, unless it may be a further channel of the one in hand."""
        layer, link, images = event.value, self.editor.display, roles.choices(self.viewer, Image)
        if layer in images:
            beside = link and link.image.layer and geometry.same_grid(layer, link.image.layer)
            if beside and (layer.blending == "additive" or not link.unused):
                return
        elif not (images and layer.metadata.get(roles.TO_CORRECT)):
            return
        self._wanted = layer if layer in images else images[-1]
        self._settle.start()

    def _on_removed(self, event: Any) -> None:
        if self.editor.display and self.editor.display.image.layer is event.value:
            self._leave(None)
        for link in list(self.links):
            link.image.forget(event.value)
            if link.layer is event.value:
                self._drop(link)
        patches.restore(event.value)

    def _on_replaced(self) -> None:
        for link in [link for link in self.links if not link.suitable]:
            self._drop(link)

    def _on_settled(self) -> None:
        """Layers come and go in bursts, and must not be changed from within napari's events."""
        wanted, self._wanted, viewer = self._wanted, None, self.viewer
        if self._held:
            return
        if self.editor.display is None:
            self.list_layers()
            roles.remove(viewer, *roles.OF_LABELS)
            for link in [it for it in self.links if it.image.layer is None and it.disposable]:
                link.absorb()
                if link.state.empty:
                    viewer.layers.remove(link.layer)
        with reporting():
            if wanted in viewer.layers:
                for _ in self.opening(wanted):  # new layers are listed in turns
                    pass
            elif self.editor.display is None and roles.find(viewer, roles.SEEDS) is not None:
                self.open_any()
        if self.editor.display is None:
            roles.remove(viewer, roles.SEEDS)
