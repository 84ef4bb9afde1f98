"""Asking where to save."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from ..core.errors import InputError
from ..io.formats import WRITTEN


def ask_to_save(parent: QWidget, title: str, offer: Path, kinds: dict[str, str]) -> Path | None:
    """`kinds` gives each format's suffix, which is added if none is typed."""
    filters = {f"{name} (*{end})": end for name, end in kinds.items()}
    first = next((text for text, end in filters.items() if offer.name.endswith(end)), "")
    name, chosen = QFileDialog.getSaveFileName(parent, title, str(offer), ";;".join(filters), first)
    if not name or name.lower().endswith((*kinds.values(), *WRITTEN)):
        return Path(name) if name else None
    path = Path(name + filters.get(chosen, next(iter(kinds.values()))))
    if path.exists():  # the dialog has not asked about this name
        raise InputError(f"{path.name} exists: choose that very file to replace it")
    return path
