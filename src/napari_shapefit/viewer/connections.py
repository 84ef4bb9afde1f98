"""Callbacks: those that are taken back together, and those that are put off."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from qtpy.QtCore import QObject, QTimer


class Connections(ExitStack):
    """`close` disconnects everything."""

    def connect(self, slot: Callable[..., object], *signals: Any) -> None:
        for signal in signals:
            signal.connect(slot)
            self.callback(signal.disconnect, slot)

    def on_drag(self, owner: Any, callback: Callable[..., object]) -> None:
        owner.mouse_drag_callbacks.append(callback)
        self.callback(owner.mouse_drag_callbacks.remove, callback)


def deferred(call: Callable[[], object], owner: QObject | None = None) -> QTimer:
    """A timer that calls once, after the present event, however often it is started."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(call)
    return timer
