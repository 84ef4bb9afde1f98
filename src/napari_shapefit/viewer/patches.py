"""Every place where the plugin changes how napari behaves, or relies on how it works inside.

Methods are replaced on single layers, never on their classes, and `restore` puts them back.
tests/viewer/test_patches.py fails if napari changes under any of this.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any, cast
from weakref import ref

import numpy as np
import PIL.Image
import PIL.ImageDraw
from napari.components import Dims, ViewerModel
from napari.layers import Labels, Layer
from npe2 import PluginManager
from qtpy.QtWidgets import QLineEdit, QOpenGLWidget, QWidget
from vispy.visuals.line.dash_atlas import DashAtlas

from ..editing.arrays import sparse
from ..editing.arrays.tiles import TiledArray
from ..editing.display import write
from ..editing.planes import disc_offsets
from .layers.geometry import unit_factor


class _Replacement(partial):
    """Marks what `restore` takes away."""


def restore(layer: Layer) -> None:
    """Give a layer all of napari's own behaviour back."""
    for name, value in list(vars(layer).items()):
        if isinstance(value, _Replacement):
            delattr(layer, name)
    if any(isinstance(it, _Replacement) for it in layer.mouse_drag_callbacks):
        layer.mouse_drag_callbacks[:] = [
            it for it in layer.mouse_drag_callbacks if not isinstance(it, _Replacement)
        ]
        layer.mode = "pan_zoom"


def prefer_our_writers(suffix: str = "") -> None:
    """Make File > Save offer a calibrated format first, that with `suffix` before the others.

    npe2's order is that of the disk.
    """

    def rank(entry: Any) -> tuple[bool, bool]:
        ours = entry[-1].command.startswith("napari-shapefit.")
        return not ours, not (ours and suffix in entry[-1].filename_extensions)

    PluginManager.instance()._contrib._writers.sort(key=rank)


def insert_quickly(viewer: ViewerModel, layer: Layer, index: int | None = None) -> None:
    """Add a layer in half the time: unselected, and without the visuals of tools not yet used.

    It goes on top, or at `index` if it changes no slider: napari's list mistakes its rows then.
    """
    for name in ("polygon", "brush_stroke") if isinstance(layer, Labels) else ():
        overlay = layer._overlays[name]
        overlay.visible = overlay.enabled
        overlay.events.enabled.connect(partial(_show_overlay, ref(overlay)))
    viewer.layers._activate_on_insert = False
    try:
        viewer.layers.insert(len(viewer.layers) if index is None else index, layer)
    finally:
        viewer.layers._activate_on_insert = True


def prepare_first_layers() -> None:
    """The first Labels layer imports pandas, and its brush computes vispy's dash patterns.

    That takes 0.3 s, which a thread can spend beforehand.
    """

    def prepare() -> None:
        import_module("pandas")
        DashAtlas()

    Thread(target=prepare, name="shapefit first layers", daemon=True).start()


def _show_overlay(overlay: Callable[[], Any]) -> None:
    overlay().visible = True


def unwrapped(proxied: Any) -> Any:
    """The object behind napari's proxy, which wraps each layer anew and so hides its identity."""
    return getattr(proxied, "__wrapped__", proxied)


def canvas_of(widget: QWidget) -> QOpenGLWidget | None:
    """The canvas of the window in which a widget is docked."""
    dock = widget.parentWidget()
    window = dock and dock.parentWidget()
    return window.findChild(QOpenGLWidget) if window else None


def finish_in_own_context(canvas: QOpenGLWidget) -> Callable[[], object]:
    """After removing a layer, napari sends its commands to whichever OpenGL context is current.

    That is Qt's own if the window has just been painted, and a later frame then crashes. Return the
    function that undoes this patch.
    """
    context = cast(Any, canvas)._vispy_canvas.context
    usual = context.finish

    def finish() -> None:
        canvas.makeCurrent()
        usual()

    context.finish = finish
    return partial(setattr, context, "finish", usual)


def slice_numbers(canvas: QWidget) -> dict[int, QLineEdit]:
    """The field beside each of the viewer's sliders, by axis."""
    window = canvas.window()
    fields = window.findChildren(QLineEdit, "slice_label") if window else []
    return {getattr(it.parentWidget(), "axis", -1): it for it in fields}


def convert_units(viewer: ViewerModel, layer: Layer) -> None:
    """Make napari's own mouse tools land under the cursor on this layer.

    napari draws all layers in the smallest unit that any has, but `world_to_data`, which the
    tools call, takes the position to be in the layer's own unit.
    """

    def world_to_data(dims: Dims, position: Any) -> np.ndarray:
        own = np.array(position, float)
        pairs = zip(own, layer.units[::-1], (dims.units or ())[::-1], strict=False)
        for back, (_, unit, shown) in enumerate(pairs, 1):
            own[-back] /= unit_factor(unit, shown)
        return type(layer).world_to_data(layer, own)

    layer.world_to_data = _Replacement(world_to_data, viewer.dims)


def replace_transform_drag(layer: Layer, drag: Callable[[Layer, Any], Iterator[None]]) -> None:
    """Let `drag` move a new layer in transform mode.

    napari takes a handle only within 1% of the box's diagonal, often less than a screen pixel.
    """
    usual, ours = list(layer.mouse_drag_callbacks), _Replacement(drag)

    def on_mode() -> None:
        if layer.mode == "transform" and ours in layer.mouse_drag_callbacks:
            layer.mouse_drag_callbacks[:] = [*usual, ours]

    layer.mouse_drag_callbacks.append(ours)
    layer.events.mode.connect(on_mode)
    layer.mode = "transform"


def hide_in_3d(layer: Labels, dims: Dims) -> None:
    """Hide sparse labels when napari would make a dense copy of them for 3D display.

    napari slices its layers before a plugin hears of the switch, so the read itself is the cue.
    This stays after `restore`: it is a part of our own array.
    """

    def hide() -> bool:
        if due := layer.visible and dims.ndisplay == 3:
            layer.visible = False
        return due

    if getattr(layer.data, "huge_volume", False):
        layer.data.withheld = hide


@contextmanager
def without_brush(layer: Labels) -> Iterator[None]:
    """napari does not paint while it takes the user to be resizing the brush."""
    usual, layer.cursor = layer.cursor, "circle_frozen"
    try:
        yield
    finally:
        if layer.cursor == "circle_frozen":
            layer.cursor = usual


def skip_contours_in_3d(layer: Labels) -> None:
    """napari draws none there, and warns before a plugin hears of the switch to 3D display."""

    def contour(labels: np.ndarray, data_slice: Any) -> Any:
        return None if labels.ndim > 2 else Labels._calculate_contour(layer, labels, data_slice)

    layer._calculate_contour = _Replacement(contour)


def replace_history(layer: Labels, undo: Callable[[], None], redo: Callable[[], None]) -> None:
    """Send Undo and Redo elsewhere. napari has no event for either."""
    layer.undo, layer.redo = _Replacement(undo), _Replacement(redo)


def clear_history(layer: Labels) -> None:
    """Empty napari's own undo history, for which there is no direct call."""
    editable, mode = layer.editable, layer.mode
    layer.editable = False
    layer.editable, layer.mode = editable, mode


def versions(layer: Labels, like: TiledArray | None = None) -> list[TiledArray]:
    """The labels before each stroke that napari remembers, and now. They stay as they are."""
    found = [sparse.tiled(layer.data, like)]
    while True:
        layer.undo()
        if (earlier := sparse.tiled(layer.data, found[0])) is found[0]:
            break
        found.insert(0, earlier)
    if len(found) > 1:  # not by Redo, which would write over what scripts have done since
        write(layer.data, found[0].differences(found[-1]), found[-1])
        layer.refresh()
    return found


def replace_saved_data(layer: Labels, data: Callable[[], Any]) -> None:
    """Give `data()` to File > Save and to Duplicate, in place of the layer's array."""

    def as_layer_data_tuple() -> tuple[Any, ...]:
        return data(), *Labels.as_layer_data_tuple(layer)[1:]

    layer.as_layer_data_tuple = _Replacement(as_layer_data_tuple)


def report_confirmed(
    layer: Labels, dims: Dims, confirmed: Callable[[np.ndarray, int], None]
) -> None:
    """Call `confirmed(voxels, label)` for those under a brush or polygon that have its label.

    napari reports only the voxels that change, yet an eraser drawn over background says that
    this is background.
    """

    def painted_axes() -> list[int]:
        extra = dims.ndim - layer.ndim
        return [axis - extra for axis in dims.order if axis >= extra][-layer.n_edit_dimensions :]

    def report(voxels: np.ndarray, label: int) -> None:
        voxels = voxels[((voxels >= 0) & (voxels < layer.data.shape)).all(1)]
        confirmed(voxels[layer.data[tuple(voxels.T)] == label], label)

    def paint_coordinates(coords: np.ndarray, new_label: int, refresh: bool) -> None:
        for centre in np.unique(np.round(coords), axis=0):
            report(_under_brush(layer, centre, painted_axes()), new_label)
        Labels._paint_coordinates(layer, coords, new_label, refresh)

    def paint_polygon(points: Any, new_label: int) -> None:
        report(_under_polygon(layer, points, painted_axes()[-2:]), new_label)
        Labels.paint_polygon(layer, points, new_label)

    layer.paint_polygon = _Replacement(paint_polygon)
    layer._paint_coordinates = _Replacement(paint_coordinates)


def painted_voxels(event: Any, shape: Sequence[int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The voxels and the new labels of each part of a `paint` event.

    The parts are napari's own history records, and may come before the array is written.
    """
    for record in event.value:
        if len(record) == 3:  # from data_setitem
            indices, _, labels = record
            voxels = np.column_stack([np.ravel(it) for it in indices]) % shape
        else:
            key, mask, before, labels = record
            voxels = np.argwhere(np.ones(before.shape, bool) if mask is None else mask)
            voxels += [side.start or 0 for side in key]
        yield voxels, np.broadcast_to(np.ravel(labels), len(voxels))


def _under_brush(layer: Labels, centre: Any, axes: list[int]) -> np.ndarray:
    steps = disc_offsets(layer.brush_size, np.abs(np.asarray(layer.scale)[axes]))
    voxels = np.tile(np.round(centre).astype(int), (len(steps), 1))
    voxels[:, axes] += steps
    return voxels


def _under_polygon(layer: Labels, corners: Any, axes: list[int]) -> np.ndarray:
    corners = np.array(corners, int)
    flat = corners[:, axes] - (low := corners[:, axes].min(0))
    picture = PIL.Image.new("L", tuple(flat.max(0)[::-1] + 1))
    PIL.ImageDraw.Draw(picture).polygon([(x, y) for y, x in flat.tolist()], 1, 1)
    inside = np.argwhere(np.asarray(picture)) + low
    voxels = np.tile(corners[0], (len(inside), 1))
    voxels[:, axes] = inside
    return voxels
