"""Each tool and command once, with its words, its icon and its key."""

from collections.abc import Callable
from typing import NamedTuple

from ...editing import structures
from ...editing.operations.reshaping import Change
from ...editing.state import Aim
from ..tools import Tools


class Command(NamedTuple):
    """`glyph` names one of the Material Design Icons."""

    text: str
    glyph: str
    tip: str
    run: Callable[[Tools], object]
    key: str = ""

    @property
    def help(self) -> str:
        key = self.key.replace("Control", "Ctrl").replace("-", "+")
        return f"{self.text.removesuffix('…')}{f'  ({key})' * bool(key)}\n{self.tip}"


def _tool(name: str, text: str, glyph: str, tip: str, key: str) -> tuple[str, Command]:
    return name, Command(text, glyph, tip, lambda t: t.take(name), key)


def _fit(aim: Aim) -> Callable[[Tools], object]:
    return lambda t: t.editor.fit(aim)


def _reshape(change: Change) -> Callable[[Tools], object]:
    return lambda t: structures.reshape(t.editor, change)


_STROKE = "\nDrag with Shift for a stroke."
_LOOP = "\nWith Shift, drag a loop round a whole area."
_ONWARD = "Carry the objects on show to the frames or slices {}, each from the last."

TOOLS = dict(
    [
        _tool(
            "inside",
            "This object",
            "plus_circle_outline",
            "Click inside the object, or in a part that is missed.\n"
            f"A new object's click on a merged pair splits it.{_STROKE}",
            "Q",
        ),
        _tool(
            "outside",
            "Not this",
            "minus_circle_outline",
            f"Click in a part that the outline should not have.{_STROKE}",
            "Q",
        ),
        _tool(
            "box",
            "Box",
            "selection_drag",
            "Drag a rectangle round an object to outline it, or to confine it.",
            "Shift-B",
        ),
        _tool(
            "lasso", "Lasso", "lasso", "Draw a loose line round an object to outline it.", "Shift-O"
        ),
        _tool(
            "brush",
            "Brush",
            "brush",
            f"Paint by hand. No fit will change what you paint.{_LOOP}",
            "W",
        ),
        _tool(
            "eraser",
            "Eraser",
            "eraser",
            f"Erase by hand. No fit will fill what you erase.{_LOOP}",
            "Shift-W",
        ),
        _tool(
            "pick",
            "Pick",
            "cursor_default_click_outline",
            "Click any object to go on with it. The key takes the one under the mouse.",
            "H",
        ),
        _tool(
            "merge",
            "Merge",
            "call_merge",
            "Click another object to make it a part of the current one.",
            "Shift-M",
        ),
    ]
)
COMMANDS = {
    "next": Command(
        "New", "plus", "Begin another structure, beside the current one.", Tools.next_object, "N"
    ),
    "nest": Command(
        "Inside",
        "subdirectory_arrow_right",
        "Begin a structure inside the current one, such as a tumour's core.",
        Tools.next_inside,
        "Shift-N",
    ),
    "overlap": Command(
        "Overlapping",
        "set_all",
        "Begin a structure that may overlap all others, in a new layer.",
        Tools.next_overlapping,
    ),
    "refit": Command(
        "Fit",
        "auto_fix",
        "Fit now, going on from the present shape and what you have painted.",
        _fit(Aim.REFIT),
        "G",
    ),
    "anew": Command(
        "Start over",
        "restart",
        "Fit this object from its seeds alone, with the present settings.",
        _fit(Aim.ANEW),
    ),
    "smaller": Command(
        "Smaller",
        "record_circle_outline",
        "The next smaller object that your clicks could mean, such as a cell's nucleus.",
        _fit(Aim.SMALLER),
        ",",
    ),
    "larger": Command(
        "Larger",
        "record_circle",
        "The next larger object that your clicks could mean, such as the cell round a nucleus.",
        _fit(Aim.LARGER),
        ".",
    ),
    "snap": Command(
        "Snap",
        "magnet",
        "Move the border to the image's edges in each slice, by up to three margins.\n"
        "For thick slices.",
        lambda t: structures.snap(t.editor),
        "Shift-E",
    ),
    "grow": Command(
        "Grow",
        "arrow_expand_all",
        "Move the border out by the margin.",
        _reshape(Change.GROW),
        "Shift-G",
    ),
    "shrink": Command(
        "Shrink",
        "arrow_collapse_all",
        "Move the border in by the margin.",
        _reshape(Change.SHRINK),
        "Shift-S",
    ),
    "smooth": Command(
        "Smooth",
        "wave",
        "Even out bumps as small as the margin. The size stays.",
        _reshape(Change.SMOOTH),
    ),
    "fill": Command(
        "Fill holes",
        "format_color_fill",
        "Take in all that the structure encloses.",
        _reshape(Change.FILL),
    ),
    "largest": Command(
        "One piece", "broom", "Keep only the largest piece.", _reshape(Change.LARGEST)
    ),
    "find": Command(
        "Find the rest",
        "scatter_plot",
        "Outline every object that is like those you have outlined.\n"
        "What you delete, add or correct teaches the next search.",
        lambda t: structures.find_rest(t.editor),
        "Shift-F",
    ),
    "undo": Command(
        "Undo", "undo", "Take back the last action.", lambda t: t.editor.current.undo(), "Control-Z"
    ),
    "redo": Command(
        "Redo", "redo", "Bring it back.", lambda t: t.editor.current.redo(), "Control-Shift-Z"
    ),
    "pause": Command(
        "Pause",
        "pause",
        "Hold the shape, or let it go on.",
        lambda t: t.editor.fits.toggle_pause(),
        "K",
    ),
    "step": Command(
        "Step", "step_forward", "Show the next step.", lambda t: t.editor.fits.step(), "J"
    ),
    "stop": Command(
        "Stop", "stop", "Stop, and keep what is on show.", lambda t: t.editor.fits.stop()
    ),
    "cancel": Command(
        "Cancel", "close", "Stop, and put everything back.", lambda t: t.editor.cancel()
    ),
    "back": Command(
        "Back",
        "chevron_double_left",
        _ONWARD.format("before"),
        lambda t: t.editor.propagate(-1),
    ),
    "on": Command(
        "Propagate",
        "chevron_double_right",
        _ONWARD.format("after"),
        lambda t: t.editor.propagate(1),
    ),
    "release": Command(
        "Release",
        "",
        "Let fits change the voxels that you have set by hand.",
        lambda t: t.editor.release_pins(),
    ),
    "unbox": Command(
        "Remove boxes",
        "",
        "Let no box confine a fit any more.",
        lambda t: t.editor.set_rectangles(t.editor.current.state.rectangles[:0]),
    ),
    "place": Command(
        "Place by hand",
        "",
        "Drag, turn and scale the template on the image, then press Fit.",
        Tools.place_template,
    ),
}
KEYS: dict[str, Callable[[Tools], object]] = {
    **{it.key: it.run for it in (*TOOLS.values(), *COMMANDS.values()) if it.key},
    "Q": lambda t: t.take("outside" if t.current == "inside" else "inside"),
    "W": lambda t: t.take("inside" if t.current in ("brush", "eraser") else "brush"),
    "H": Tools.pick,
}
