"""The controls of Segment that choose what to outline, and how to see it."""

from functools import partial
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtWidgets import QDockWidget, QLabel, QMenu, QSizePolicy, QToolButton

from ...core.errors import InputError
from ..gestures import Gestures
from ..layers import contrast, geometry, roles
from ..views.planes import FurtherPlanes
from .commands import Command
from .controls import Choice, Panel, by_name, guarded, row, show_if


class SourcePanel(Panel):
    def __init__(self, gestures: Gestures) -> None:
        super().__init__(gestures.tools)
        self._gestures = gestures
        self.planes: FurtherPlanes | None = None
        self.image = Choice(
            "The image to outline.", self._images, lambda it: self.workspace.show(*it)
        )
        self.labels = Choice(
            "Choose labels from elsewhere to correct them.",
            lambda: by_name(roles.choices(self.viewer, Labels)) | {"New layer…": "new"},
            self._choose_labels,
        )
        self.channels = Choice(
            "Further images on this grid to outline by, such as T1 with T2.",
            self._channels,
            self._toggle_channel,
        )
        window = self.icon(
            "window",
            Command("Contrast", "contrast_circle", "Windows for CT, and for any image.", id),
        )
        window.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        window.setMenu(menu := QMenu(window))
        menu.aboutToShow.connect(partial(self._list_windows, menu))
        tip = "Show only the borders of the structures, to judge the edge."
        outlines = Command(
            "Outlines", "circle_outline", tip, lambda _: self._toggle_outlines(), "Shift-U"
        )
        tip = "Show the other two planes. A right click moves the crosshair."
        three = Command(
            "Three planes",
            "view_quilt_outline",
            tip,
            lambda _: self.show_planes(not self.planes_shown),
            "Shift-T",
        )
        toggles = self.icon("outlines", outlines), self.icon("planes", three)
        for toggle in toggles:
            toggle.setCheckable(True)
        self.image.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.form.addRow(QLabel("Image"), row(self.image, window, *toggles, spacing=2))
        self.form.addRow("Also use", self.channels)
        self.form.addRow("Labels", self.labels)
        self._outlines = False

    @property
    def planes_shown(self) -> bool:
        return self.planes is not None

    def refresh(self) -> None:
        link = self.editor.display
        self.image.show_value(link and (link.image.layer, False))
        self.labels.show_value(link and link.layer)
        others = {it.layer for it in self.workspace.links if it.image.layer is not None}
        self.show_row(self.labels, link and set(roles.choices(self.viewer, Labels)) - others)
        self.show_row(self.channels, self._on_grid())
        self.channels.show_value(None)
        self.buttons["outlines"].setChecked(self._outlines)
        self._show_outlines()
        if self.planes and link and not FurtherPlanes.suit(link):
            self.show_planes(False)
        show_if(self.buttons["planes"], FurtherPlanes.suit(link))
        self.buttons["planes"].setChecked(self.planes_shown)

    def show_planes(self, wanted: bool) -> None:
        if wanted and self.planes is None:
            if not FurtherPlanes.suit(self.workspace.current):
                raise InputError("three planes need a volume, with planes of up to 4,096 x 4,096")
            self.planes = planes = FurtherPlanes(self._gestures)
            window: Any = self.viewer.window
            dock: QDockWidget = window.add_dock_widget(planes, name="Planes", area="bottom")
            dock.visibilityChanged.connect(planes.follow)
            planes.removed.connect(self._on_planes_removed)
            planes.follow(True)
            planes.make_room(dock)
        elif self.planes and not wanted:
            self.viewer.window.remove_dock_widget(self.planes)

    def _choose_labels(self, layer: Labels | str) -> None:
        self.workspace.use_new_labels() if layer == "new" else self.workspace.use_labels(layer)

    def _on_planes_removed(self) -> None:
        self.planes = None
        self.editor.changed.emit()

    def _toggle_outlines(self) -> None:
        self._outlines = not self._outlines
        self.refresh()

    def _show_outlines(self) -> None:
        """Also of the parents of the structures in hand, whose fill would hide what is in them."""
        link, flat = self.editor.display, self.viewer.dims.ndisplay == 2
        outer = link and link.document.snapshot.outer_map(link.map_id)
        for own in self.workspace.own_links:
            own.show_outlines(flat and (self._outlines or own.map_id == outer))

    def _on_grid(self) -> list[Image]:
        """The other images that lie on the one in hand."""
        own = self.editor.display and self.editor.display.image.layer
        images = roles.choices(self.viewer, Image) if own else []
        return [it for it in images if it is not own and geometry.same_grid(it, own)]

    def _images(self) -> dict[str, tuple[Image, bool]]:
        """Each image, and whether it takes over the present structures: the likelier way first."""
        link, entries = self.editor.display, {}
        begun = any(not it.state.empty for it in self.workspace.own_links)
        taken = {it.image.layer for it in self.workspace.links if not it.state.empty}
        shared = set(self._on_grid()) - taken if begun else set()
        for image in roles.choices(self.viewer, Image):
            same = image in shared and (
                link.image.is_sequence(image) or image in link.image.layers.values()
            )
            entries[image.name] = image, same
            if image in shared:
                entries[f"{image.name}, with {'new' if same else 'these'} structures"] = (
                    image,
                    not same,
                )
        return entries

    def _channels(self) -> dict[str, Image | None]:
        used = self.editor.display.image.channels if self.editor.display else ()
        changes = {
            f"{'Leave out' if it in used else 'Add'} {it.name}": it for it in self._on_grid()
        }
        return {", ".join(it.name for it in used) or "No further image": None, **changes}

    def _toggle_channel(self, layer: Image | None) -> None:
        image = self.workspace.current.image
        chosen = set(image.channels) ^ {layer}
        image.use(channels=tuple(it for it in self._on_grid() if it in chosen))
        self.refresh()

    def _list_windows(self, menu: QMenu) -> None:
        menu.clear()
        if (layer := self.editor.display and self.editor.display.image.layer) is None:
            return
        for name, (width, level) in contrast.CT_WINDOWS.items() if contrast.is_ct(layer) else ():
            menu.addAction(
                f"{name}\tW {width}, L {level}", guarded(partial(contrast.show_ct, layer, name))
            )
        menu.addAction("Suit this slice", guarded(partial(contrast.show_slice, self.viewer, layer)))
        menu.addAction("Whole range", guarded(partial(contrast.show_all, layer)))
