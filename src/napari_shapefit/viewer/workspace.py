"""The state behind one Segment widget: its settings, and the image that it works on."""

from dataclasses import replace
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from psygnal import Signal
from qtpy.QtCore import QTimer

from ..core.errors import InputError
from . import geometry, masks, roles
from .axes import Axes, guess_letters
from .chunked import empty_labels, spare_3d_display, viewable
from .director import Director
from .ledger import Ledger
from .notices import reporting
from .picture import Picture
from .session import Session
from .settings import Settings


def _bright_colours() -> CyclicLabelColormap:
    """napari's own hues. As they are, the first is a brown that hardly shows on a dark image."""
    colours = label_colormap(49).colors.copy()
    colours[1:, :3] /= colours[1:, :3].max(1, keepdims=True)
    return CyclicLabelColormap(colors=colours)


def _array_events(session: Session) -> list[Any]:
    return [session.image.events.data, session.labels.events.data, session.labels.events.editable]


class Workspace:
    """Follows the viewer's layers, so that there is a session whenever there can be one."""

    changed = Signal()
    shown = Signal(Picture)
    closing = Signal(Director)  # its session is about to end

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.settings = Settings()
        self.director: Director | None = None
        self._wanted: Image | None = None  # the image to open once the layers have settled
        self._timer = QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._on_settled)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        with reporting():
            self.open_any()

    @property
    def session(self) -> Session | None:
        return self.director.session if self.director else None

    def close(self) -> None:
        self._timer.stop()
        self._end_session()
        self.viewer.layers.events.inserted.disconnect(self._on_inserted)
        self.viewer.layers.events.removed.disconnect(self._on_removed)

    def update(self, **settings: Any) -> None:
        if "shape" in settings:
            settings.setdefault("template", None)
            if self.session:
                self.session.structure = 0
        if settings.keys() & {"shape", "mirror"}:
            roles.remove(self.viewer, roles.PLACEMENT)
        self.settings = replace(self.settings, **settings)
        self.changed.emit()

    def open_any(self) -> None:
        """Work on the selected image, or else the one on top."""
        images = roles.choices(self.viewer, Image)
        active = self.viewer.layers.selection.active
        if images:
            self.open(max(reversed(images), key=lambda it: (it is active, it.visible)))

    def open(self, image: Image, letters: str | None = None) -> Session:
        """Work on `image`, going on with its labels if it has some."""
        for layer in reversed(roles.choices(self.viewer, Labels)):
            ledger = Ledger.of(layer)
            if ledger and ledger.image() is image and len(ledger.letters) == image.ndim:
                axes = Axes(image, letters or ledger.letters)
                if axes.shape == layer.data.shape and masks.editable(layer):
                    return self.begin(axes, layer)
        axes = Axes(image, letters or guess_letters(image))
        session = self.begin(axes, self.new_labels(axes))
        above = self.viewer.layers[self.viewer.layers.index(image) + 1]
        if above.metadata.pop(roles.TO_CORRECT, False):
            session = self.use_labels(above)
            session.go_to_first()
        return session

    def use_labels(self, layer: Labels | None) -> Session:
        """Work in a Labels layer from elsewhere, or in a new one.

        One that is lazy, read-only or on another grid stays as it is, hidden, beside a copy.
        """
        if (session := self.session) is None:
            raise InputError("open the image that these labels belong to first")
        chosen = self.new_labels(session.axes)
        if layer is not None and masks.editable(layer) and geometry.same_grid(layer, chosen):
            chosen = layer
        elif layer is not None:
            chosen.data, chosen.name = masks.resampled(layer, chosen), f"{layer.name} (edited)"
            layer.visible = False
        return self.begin(session.axes, chosen)

    def new_labels(self, axes: Axes, data: Any = None) -> Labels:
        """A layer that lies exactly on the image, and that is not yet in the viewer."""
        source = axes.image.metadata
        data = empty_labels(axes.shape) if data is None else data
        return Labels(
            data,
            visible=viewable(data, self.viewer.dims.ndisplay),
            name=f"{axes.image.name} labels",
            opacity=0.45,
            colormap=_bright_colours(),
            metadata={"geometry": source["geometry"]} if "geometry" in source else {},
            **axes.placement(),
        )

    def begin(self, axes: Axes, labels: Labels) -> Session:
        old = self.session
        self._end_session()
        self._timer.stop()
        self._wanted = None
        if old is not None and old.labels is not labels:
            roles.remove(self.viewer, *roles.OF_SESSION)
            self._drop_if_unused(old.labels)
        spare_3d_display(labels, self.viewer.dims)
        if labels not in self.viewer.layers:
            self.viewer.layers.append(labels)
        elif self.viewer.layers.index(labels) < self.viewer.layers.index(axes.image):
            self.viewer.layers.move(self.viewer.layers.index(labels), len(self.viewer.layers))
        if old is not None and old.image is not axes.image:
            self.settings = replace(self.settings, channels=(), probability=None)
            unused = old.labels not in self.viewer.layers and old.image in self.viewer.layers
            if old.image.metadata.pop(roles.STAND_IN, False) and unused:
                self.viewer.layers.remove(old.image)
        session = Session(self.viewer, axes, labels, lambda: self.settings)
        self.director = Director(session)
        if old is not None and not geometry.same_grid(old.image, axes.image):
            session.bring_into_view()  # napari does so only for the first layer
        session.changed.connect(self.changed.emit)
        self.director.changed.connect(self.changed.emit)
        self.director.shown.connect(self.shown.emit)
        for emitter in _array_events(session):
            emitter.connect(self._on_new_array)
        self.changed.emit()
        return session

    def _end_session(self) -> None:
        if (director := self.director) is not None:
            director.close()
            self.closing.emit(director)
            self.director = None
            for emitter in _array_events(director.session):
                emitter.disconnect(self._on_new_array)
            director.session.close()

    def _drop_if_unused(self, labels: Labels) -> None:
        ledger = Ledger.of(labels)
        if labels in self.viewer.layers and ledger and ledger.unused:
            self.viewer.layers.remove(labels)

    def _on_inserted(self, event: Any) -> None:
        """Move on to a new image, unless it may be a further channel of the one in hand."""
        layer, session = event.value, self.session
        images = roles.choices(self.viewer, Image)
        if layer in images:
            beside = session and geometry.same_grid(layer, session.image)
            if session and beside and (layer.blending == "additive" or not session.ledger.unused):
                return
        elif not (images and layer.metadata.get(roles.TO_CORRECT)):
            return
        self._wanted = layer if layer in images else images[-1]
        self._timer.start(0)

    def _on_removed(self, event: Any) -> None:
        layer: Layer = event.value
        settings, session = self.settings, self.session
        if layer is settings.probability or layer in settings.channels:
            self.update(
                channels=tuple(it for it in settings.channels if it is not layer),
                probability=None if layer is settings.probability else settings.probability,
            )
        if session is None or self.director is None:
            return
        if session.seeds and layer is session.seeds.layer:
            session.drop_seeds()
            self.director.cancel()
        elif layer is session.image or layer is session.labels:
            self._end_session()
            if layer is session.labels and roles.find(self.viewer, roles.SEEDS) is not None:
                self._wanted = self._wanted or session.image
            self._timer.start(0)
            self.changed.emit()

    def _on_new_array(self) -> None:
        """Move to new labels if a script has made the present ones unsuitable."""
        if (session := self.session) and not (
            geometry.shape_of(session.image) == session.image_shape
            and session.labels.data.shape == session.axes.shape
            and masks.editable(session.labels)
        ):
            self._end_session()
            self._wanted = session.image
            self._timer.start(0)

    def _on_settled(self) -> None:
        """Layers come and go in bursts, and must not be changed from within napari's events."""
        wanted, self._wanted = self._wanted, None
        ledgers = [Ledger.of(layer) for layer in roles.choices(self.viewer, Labels)]
        if self.session is None:
            roles.remove(self.viewer, *roles.OF_SESSION)
            for ledger in ledgers:
                if ledger and ledger.image() not in self.viewer.layers:
                    self._drop_if_unused(ledger.layer)
        with reporting():
            if wanted in self.viewer.layers:
                self.open(wanted)
            elif self.session is None and roles.find(self.viewer, roles.SEEDS) is not None:
                self.open_any()
        if self.session is None:
            roles.remove(self.viewer, roles.SEEDS)
        self.changed.emit()
