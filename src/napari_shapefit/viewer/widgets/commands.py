"""Each command once, with its words and its key."""

from collections.abc import Callable
from typing import NamedTuple

from ...editing.state import Aim
from ..tools import Tools


class Command(NamedTuple):
    text: str
    tip: str
    run: Callable[[Tools], object]
    key: str = ""


_STROKE = "\nDrag with Shift for a stroke. Q switches between the two kinds of click."
_ONWARD = "Carry the objects on show to the frames or slices {}, each from the last."
_REFIT = "Fit now, going on from the present shape and what you have painted."
_ANEW = "Fit this object from its seeds alone, with the present settings."
_SMALLER = "The next smaller object that your clicks could mean, such as a cell's nucleus."
_LARGER = "The next larger object that your clicks could mean, such as the cell round a nucleus."
_DELETE = "Remove this object, with its seeds and what you painted of it."
_RELEASE = "Let fits change the voxels that you have set by hand."
_PLACE = "Drag, turn and scale the template on the image, then press Fit."

TOOLS = {
    "inside": ("This object", f"Click inside the object, or in a part that is missed.{_STROKE}"),
    "outside": ("Not this", f"Click in a part that the outline should not have.{_STROKE}"),
    "brush": ("Brush", "Paint by hand. No fit will change what you paint. (W)"),
    "eraser": ("Eraser", "Erase by hand. No fit will fill what you erase."),
    "box": ("Box", "Drag a rectangle round an object to outline it, or to confine it."),
    "lasso": ("Lasso", "Draw a loose line round an object to outline it."),
    "pick": ("Pick", "Click any object, in any Labels layer, to go on with it. (H)"),
}
KEYS: dict[str, Callable[[Tools], object]] = {
    "Q": lambda t: t.take("outside" if t.current == "inside" else "inside"),
    "W": lambda t: t.take("inside" if t.current in ("brush", "eraser") else "brush"),
    "H": Tools.pick,
}
COMMANDS = {
    "next": Command("Next object", "Leave this object, and begin another.", Tools.next_object, "N"),
    "refit": Command("Fit", _REFIT, lambda t: t.editor.fit(Aim.REFIT), "G"),
    "anew": Command("Start over", _ANEW, lambda t: t.editor.fit(Aim.ANEW)),
    "smaller": Command("Smaller", _SMALLER, lambda t: t.editor.fit(Aim.SMALLER), ","),
    "larger": Command("Larger", _LARGER, lambda t: t.editor.fit(Aim.LARGER), "."),
    "delete": Command("Delete", _DELETE, lambda t: t.editor.delete()),
    "undo": Command("Undo", "Ctrl+Z", lambda t: t.editor.current.undo()),
    "redo": Command("Redo", "Ctrl+Shift+Z", lambda t: t.editor.current.redo()),
    "pause": Command("Pause", "Hold the shape.", lambda t: t.editor.fits.toggle_pause(), "K"),
    "step": Command("Step", "Show the next step.", lambda t: t.editor.fits.step(), "J"),
    "stop": Command("Stop", "Stop, and keep the shape as it is.", lambda t: t.editor.fits.stop()),
    "cancel": Command("Cancel", "Stop, and put everything back.", lambda t: t.editor.cancel()),
    "back": Command("◀ Propagate", _ONWARD.format("before"), lambda t: t.editor.propagate(-1)),
    "on": Command("Propagate ▶", _ONWARD.format("after"), lambda t: t.editor.propagate(1)),
    "release": Command("Release", _RELEASE, lambda t: t.editor.release_pins()),
    "place": Command("Place by hand", _PLACE, Tools.place_template),
}
