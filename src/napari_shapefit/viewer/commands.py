"""Each command once, with its words and its key."""

from collections.abc import Callable
from typing import NamedTuple

from .job import Aim
from .tools import Tools


class Command(NamedTuple):
    text: str
    tip: str
    run: Callable[[Tools], object]
    key: str = ""


def _tool(name: str, text: str, tip: str) -> Command:
    return Command(text, tip, lambda tools: tools.take(name))


TOOLS = {
    "inside": _tool(
        "inside",
        "This object",
        "Click inside the object, or in a part that the outline has missed.\n"
        "Drag with Shift for a stroke. Q switches to 'Not this'.",
    ),
    "outside": _tool(
        "outside",
        "Not this",
        "Click in a part that the outline should not have.\n"
        "Drag with Shift for a stroke. Q switches to 'This object'.",
    ),
    "brush": _tool("brush", "Brush", "Paint by hand. No fit will change what you paint. (W)"),
    "eraser": _tool("eraser", "Eraser", "Erase by hand. No fit will fill what you erase."),
    "box": _tool("box", "Box", "Drag a rectangle round the object: its outline stays inside."),
    "pick": _tool(
        "pick",
        "Pick",
        "Click any object, in any Labels layer, to go on with it.\nOr point at it and press H.",
    ),
}
COMMANDS = {
    "kind": Command("", "", Tools.switch_kind, "Q"),
    "brush": Command("", "", Tools.switch_brush, "W"),
    "pick": Command("", "", Tools.pick, "H"),
    "next": Command("Next object", "Leave this object, and begin another.", Tools.next_object, "N"),
    "refit": Command(
        "Fit",
        "Fit now, going on from the present shape and what you have painted.",
        lambda tools: tools.director.request(Aim.REFIT),
        "G",
    ),
    "anew": Command(
        "Start over",
        "Fit this object from its seeds alone, with the present settings.",
        lambda tools: tools.director.request(Aim.ANEW),
    ),
    "delete": Command(
        "Delete",
        "Remove this object, with its seeds and what you painted of it.",
        lambda tools: tools.director.request(Aim.DELETE),
    ),
    "undo": Command("Undo", "Ctrl+Z", lambda tools: tools.session.ledger.undo()),
    "redo": Command("Redo", "Ctrl+Shift+Z", lambda tools: tools.session.ledger.redo()),
    "pause": Command(
        "Pause",
        "Hold the shape, or let it go on.",
        lambda tools: tools.director.toggle_pause(),
        "K",
    ),
    "step": Command("Step", "Show the next step.", lambda tools: tools.director.step(), "J"),
    "keep": Command("Stop", "Stop, and keep the shape as it is.", lambda t: t.director.keep()),
    "cancel": Command(
        "Cancel", "Stop, and put everything back as it was.", lambda t: t.director.cancel()
    ),
    "release": Command(
        "Release",
        "Let fits change the voxels that you have set by hand.",
        lambda tools: tools.director.release_pins(),
    ),
    "place": Command(
        "Place by hand",
        "Drag, turn and scale the template on the image, then press Fit.",
        Tools.place_template,
    ),
}
