"""The commands that act on whole structures of the document in hand."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import InputError
from .arrays import masks
from .editor import Editor
from .operations.finding import Finding, Thresholding
from .operations.merging import Merging
from .operations.reshaping import Change, Reshaping
from .operations.snapping import Snapping
from .state import Structure, StructureKey


def describe(editor: Editor, keys: Sequence[StructureKey], **changes: Any) -> None:
    """Give structures a `name`, `colour`, `visible` or `locked`, in one undo step."""
    document, join = editor.current.document, False
    editor.current.end_stroke()
    for map_id, labels in _by_map(keys).items():
        before = document[map_id]
        document.describe(
            map_id, {n: replace(before.structure(n), **changes) for n in labels}, join
        )
        join |= document[map_id] is not before


def delete(editor: Editor, keys: Sequence[StructureKey]) -> None:
    """Remove the objects that these structures belong to from the frame on show."""
    editor.current.absorb()
    document, frame, numbers = editor.current.document, editor.frame, {}
    for map_id, labels in _by_map(keys).items():
        owners = document[map_id].owners(frame)
        numbers[map_id] = sorted({owners.get(label, label) for label in labels})
    document.delete(frame, numbers)


def merge(editor: Editor, keys: Sequence[StructureKey]) -> None:
    """Make these structures a part of the current one."""
    into = editor.key
    if not (others := [key for key in keys if key != into]):
        raise InputError("to merge, choose another structure than the current one")
    if any(map_id != into[0] for map_id, _ in others):
        raise InputError("structures that overlap or lie inside each other cannot be merged")
    editor.operate(partial(Merging, into=into[1], others=tuple(label for _, label in others)))


def reshape(editor: Editor, change: Change) -> None:
    """Of the current structure or, with `editor.every`, of all in its layer."""
    chosen = None if editor.every else (editor.key[1],)
    editor.operate(partial(Reshaping, change=change, margin=editor.margin, chosen=chosen))


def snap(editor: Editor) -> None:
    editor.operate(partial(Snapping, label=editor.key[1], margin=editor.margin))


def find_rest(editor: Editor) -> None:
    """In an image without examples, it goes by what the latest search has learnt."""
    state, template = editor.current.state, editor.finder
    if state.found:
        template = template or state.found.template
    elif editor.learnt and not (state.tasks or any(masks.pieces(state.labels, editor.frame))):
        template = editor.learnt()
    editor.operate(partial(Finding, template=template))


def set_threshold(editor: Editor, threshold: float) -> None:
    editor.operate(partial(Thresholding, threshold=threshold))


def inner_map(editor: Editor) -> int | None:
    """The map that holds the structures inside those of the map in hand, if there is one yet."""
    snapshot, own = editor.current.document.snapshot, editor.current.map_id
    return next((it for it in snapshot.maps if snapshot.outer_map(it) == own), None)


def begin_inside(editor: Editor, parent: StructureKey) -> None:
    """Begin a structure in the map in hand, within one of another map."""
    editor.next_object()
    display = editor.current
    display.document.describe(display.map_id, {editor.number: Structure(parent=parent)})


def _by_map(keys: Sequence[StructureKey]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for map_id, label in keys:
        found.setdefault(map_id, []).append(label)
    return found
