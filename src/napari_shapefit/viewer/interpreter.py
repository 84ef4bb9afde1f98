"""Keeps Python's own housekeeping from stalling the window, for as long as Segment is open."""

import gc
import sys
from time import thread_time
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QTimer

from .connections import Connections

# One repaint gives up the GIL hundreds of times, and waits this long each time for a busy thread
# to hand it back. Python's default is 5 ms.
_SWITCH_INTERVAL = 2e-4
_SLOW = 0.02  # seconds of a garbage collection whose survivors are worth freezing
_FROZEN_ALREADY = 10_000  # objects, from which the program sees to freezing itself
_MOST_HELD = 2**29  # bytes of removed layers that may stay in memory because they are frozen


class InterpreterTuning:
    """A full garbage collection over napari and numba takes 0.2 s, so their objects are frozen.

    That freezes the open layers too. Once removed ones hold much memory, everything is collected.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._frozen: WeakSet[Layer] = WeakSet()
        self._modules, self._held, self._began, self._slow = 0, 0, 0.0, False
        self._connections, self._timer = Connections(), QTimer()
        self._connections.connect(self._on_removed, viewer.layers.events.removed)
        self._timer.timeout.connect(self.check)
        self._connections.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL)
        if gc.get_freeze_count() < _FROZEN_ALREADY:
            gc.callbacks.append(self._on_collection)
            self._connections.callback(gc.callbacks.remove, self._on_collection)
            self._connections.callback(gc.unfreeze)
            self._timer.start(500)
            self.check()

    def close(self) -> None:
        self._timer.stop()
        self._connections.close()

    def check(self) -> None:
        if thaw := self._held > _MOST_HELD:
            self._held = 0
            gc.unfreeze()
            gc.collect()
        if thaw or self._slow or self._modules != len(sys.modules):
            self._modules, self._slow = len(sys.modules), False
            self._frozen = WeakSet(self._viewer.layers)
            gc.freeze()

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        self._slow |= phase == "stop" and thread_time() - self._began > _SLOW
        self._began = thread_time()

    def _on_removed(self, event: Any) -> None:
        if event.value in self._frozen:
            self._held += getattr(event.value.data, "nbytes", 0)
        if self._timer.isActive():  # napari lets go of a layer only in later turns of the window
            self._timer.start()
