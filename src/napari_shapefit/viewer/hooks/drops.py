"""Templates and saved work that are dropped on the viewer go to the Segment widget."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from ...editing.saving.work_file import SUFFIX
from ..launch import segment_widget
from ..widgets.controls import guarded


def reader(path: str | list[str]) -> Callable[[str], list[tuple[None]]] | None:
    return _read if isinstance(path, str) and napari.current_viewer() else None


def _read(path: str) -> list[tuple[None]]:
    widget = segment_widget(napari.current_viewer())
    opener = widget.files.open if Path(path).suffix == SUFFIX else widget.tools.load_template
    QTimer.singleShot(0, guarded(lambda: opener(path)))  # else napari takes it for the image's file
    return [(None,)]  # napari's way to say that there is no layer to add
