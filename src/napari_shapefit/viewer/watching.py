"""Following a `Stream` from a widget."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from .notices import report
from .stream import Stream


class Watch(QTimer):
    """Runs one job at a time off the interface's thread, for as long as its widget lives."""

    def __init__(self, owner: QWidget) -> None:
        super().__init__(owner)
        self._streams: list[Stream[Any]] = []
        owner.destroyed.connect(partial(_stop, self._streams))  # the timer is gone by then
        self.timeout.connect(self._poll)

    def run(
        self,
        steps: Callable[[], Iterable[Any]],
        done: Callable[[Any], object],
        failed: Callable[[str], object],
        shown: Callable[[Any], object] = lambda step: None,
    ) -> None:
        """Call `shown` with the latest step now and then, and `done` with the last."""
        self.cancel()
        self._done, self._failed, self._shown, self._seen = done, failed, shown, None
        self._streams.append(Stream(steps))
        self.start(30)

    def cancel(self) -> None:
        self.stop()
        _stop(self._streams)

    def _poll(self) -> None:
        stream = self._streams[0]
        finished, step = stream.done, next(iter(stream.steps), None)
        if finished:
            self.cancel()
            self._failed(report(stream.error)) if stream.error else self._done(step)
        elif step is not self._seen:
            self._seen = step
            self._shown(step)


def _stop(streams: list[Stream[Any]], *_: object) -> None:
    while streams:
        streams.pop().stop()
