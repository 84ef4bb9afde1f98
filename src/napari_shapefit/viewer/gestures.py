"""What the mouse does with the tool in hand, on napari's canvas and in the further planes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from psygnal import Signal
from skimage.draw import line_nd

from ..core.errors import InputError
from ..editing.planes import inside_loop, under_brush
from . import patches
from .layers import geometry, navigation, rays
from .tools import CLICKING, ENCLOSING, PAINTING, Tools
from .worker import reporting

DRAG = 4  # screen pixels from which a click is a drag


class Gestures:
    """Points are in the labels' coordinates. `sketch` holds those of the drag under way."""

    sketched = Signal()

    def __init__(self, tools: Tools) -> None:
        self.tools, self.editor, self.viewer = tools, tools.editor, tools.viewer
        self.sketch: list[np.ndarray] = []
        self.tool: str | None = None  # with which it is drawn
        self.axes: tuple[int, ...] = ()  # of the plane that it is in
        self.loop = False  # whether the brush or the eraser is drawn round what it changes
        self.crosshair = False  # whether one is on show, and follows each prompt

    def draws(self, shift: bool) -> bool:
        """Whether a drag is for the tool. Otherwise it moves the view."""
        tool = self.tools.current
        return tool in (*ENCLOSING, *PAINTING) or (shift and tool in CLICKING)

    @property
    def painting(self) -> bool:
        return self.tool in PAINTING and not self.loop

    def begin(self, point: np.ndarray, axes: tuple[int, ...], shift: bool) -> None:
        self.sketch, self.tool, self.axes = [point], self.tools.current, axes
        self.loop = shift and self.tool in PAINTING
        if self.painting:
            self.editor.current.stroking = True
            self._paint(point, point)

    def extend(self, point: np.ndarray) -> None:
        if self.sketch:
            if self.painting:
                self._paint(self.sketch[-1], point)
            self.sketch = [*self.sketch[: 1 if self.tool == "box" else None], point]
            self.sketched.emit()

    def end(self, dragged: bool) -> None:
        sketch, self.sketch, editor = np.array(self.sketch), [], self.editor
        self.sketched.emit()
        if not len(sketch) or editor.display is None:
            return
        editor.plane = self.axes
        with reporting(editor.tell):
            if self.tool in PAINTING:
                if self.loop:
                    self._fill(sketch)
                editor.display.stroking = False
                editor.display.end_stroke()
            elif not dragged:
                self.click(sketch[0])
            elif self.tool in ENCLOSING:
                editor.enclose(sketch, lasso=self.tool == "lasso")
                self.tools.take("inside")
                self._follow(sketch.mean(0))
            else:
                lines = [np.column_stack(line_nd(*it, endpoint=True)) for it in pairwise(sketch)]
                self._add(np.unique(np.concatenate(lines), axis=0).astype(float))
        editor.plane = ()

    def click(self, point: np.ndarray) -> None:
        """In a plane. With the box or the lasso in hand, it is a click on the object."""
        position = navigation.in_world(self.viewer, self.editor.display.layer, point)
        self._click(position, None, point)

    def on_canvas(self, viewer: Any, event: Any) -> Iterator[None]:
        """napari's callback, which comes before that of whichever layer is selected."""
        tool, link, start = self.tools.current, self.editor.display, np.array(event.pos)
        if tool is None or event.button not in (1, 2):
            return
        own = viewer.layers.selection.active
        flat, left = viewer.dims.ndisplay == 2, event.button == 1
        if tool in PAINTING:
            if left and own is not link.layer:
                self.tools.take(tool)
            if left and flat and "Shift" in event.modifiers:
                yield from self._loop_on_canvas(event)
            return
        drawing, dragged = left and flat and self.draws("Shift" in event.modifiers), False
        for_layer = own is not None and own.mode == "add"  # the Seeds layer takes that click
        if drawing:
            self.begin(self._in_slice(event.position), link.shown_axes, shift=False)
            event.handled = True
        yield
        while event.type == "mouse_move":
            dragged |= bool(np.abs(event.pos - start).max() > DRAG)
            if drawing:
                self.extend(self._in_slice(event.position))
                event.handled = True
            yield
        if self.editor.display is not link:
            self.sketch = []
        elif drawing and (dragged or not for_layer):
            self.end(dragged)
        elif not dragged:
            self.sketch = []
            with reporting(self.editor.tell):
                point = rays.clicked(viewer, self.editor, event.position, event.view_direction)
                if left and not for_layer:
                    self._click(event.position, event.view_direction, point)
                elif flat:
                    self._follow(point)
        elif tool in ENCLOSING and left:
            with reporting(self.editor.tell):
                raise InputError(f"draw a {tool} in a slice: switch to 2D display")

    def _loop_on_canvas(self, event: Any) -> Iterator[None]:
        link = self.editor.display
        self.begin(self._in_slice(event.position), link.shown_axes, shift=True)
        with patches.without_brush(link.layer):
            yield
            while event.type == "mouse_move" and self.editor.display is link:
                self.extend(self._in_slice(event.position))
                yield
        self.sketch = self.sketch if self.editor.display is link else []
        self.end(dragged=True)

    def _click(self, position: Any, direction: Any, point: np.ndarray) -> None:
        if (tool := self.tools.current) == "pick":
            self.tools.pick(position, direction)
        elif tool == "merge":
            self.tools.merge(position, direction)
        else:
            self._add(point[None])
        self._follow(point)

    def _add(self, points: np.ndarray) -> None:
        if self.tools.controller.seeds is None:
            self.tools.controller.offer_seeds()
        self.editor.click(points)
        self.editor.fits.advance_to_first_outline(self.editor.settings.pace)

    def _follow(self, point: np.ndarray) -> None:
        if self.crosshair:
            navigation.move_to(self.viewer, self.editor.display.layer, point)

    def _in_slice(self, position: Any) -> np.ndarray:
        link = self.editor.display
        point, shown = link.position.astype(float), list(link.shown_axes)
        point[shown] = geometry.to_data(self.viewer, link.layer, position)[shown]
        return point

    def _paint(self, start: np.ndarray, end: np.ndarray) -> None:
        link = self.editor.display
        voxels = under_brush(link.grid, self.axes, link.layer.brush_size, start, end)
        if link.layer.editable:
            link.paint(voxels, link.selected if self.tool == "brush" else 0)

    def _fill(self, loop: np.ndarray) -> None:
        link = self.editor.display
        if not len(voxels := inside_loop(link.grid, self.axes, loop)):
            raise InputError("with Shift, drag a loop round what is to be filled or erased")
        if link.layer.editable:
            link.fill(voxels, erase=self.tool == "eraser")
