"""Long jobs on napari's worker threads, and telling the user when something has gone wrong."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

from napari.qt.threading import GeneratorWorker
from napari.utils.notifications import ErrorNotification, notification_manager, show_warning
from qtpy.QtCore import QObject

from ..core.errors import InputError

_INTERVAL = 0.03  # seconds between the steps passed on; a worker would queue all, however many


def report(error: Exception) -> str:
    """Show an error as a notification, with a traceback unless the input is its cause."""
    text = str(error) or type(error).__name__
    if isinstance(error, InputError):
        text = text[0].upper() + text[1:]
        show_warning(text)
    else:
        notification_manager.dispatch(ErrorNotification(error))
    return text


@contextmanager
def reporting(tell: Callable[[str], object] = id) -> Iterator[None]:
    """Turn bad input into a notification, for a command that the user has given.

    `tell` is given its text too, since a notification shows only the first few words.
    """
    try:
        yield
    except (InputError, OSError) as error:
        tell(report(InputError(str(error))))


class BackgroundJob(QObject):
    """Runs one generator at a time, for as long as the widget `owner` lives."""

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self._workers: list[GeneratorWorker] = []
        owner.destroyed.connect(partial(_quit, self._workers))  # this object is gone by then

    @property
    def running(self) -> bool:
        return bool(self._workers)

    def run(
        self,
        steps: Callable[[], Iterable[Any]],
        done: Callable[[Any], object],
        failed: Callable[[str], object],
        shown: Callable[[Any], object] = lambda step: None,
    ) -> None:
        """Call `shown` with the latest step now and then, and `done` with the last."""
        self.cancel()
        self._done, self._failed, self._shown = done, failed, shown
        worker = GeneratorWorker(_paced, steps)
        worker.yielded.connect(self._on_yielded)
        worker.returned.connect(self._on_returned)
        self._workers.append(worker)
        worker.start()

    def cancel(self) -> None:
        _quit(self._workers)

    def _is_current(self) -> bool:
        """Signals that were queued still arrive after a worker has been told to quit."""
        return any(worker.signals is self.sender() for worker in self._workers)

    def _on_yielded(self, step: Any) -> None:
        if self._is_current():
            self._shown(step)

    def _on_returned(self, outcome: Any) -> None:
        if self._is_current():
            self._workers.clear()
            (last,) = outcome
            self._failed(report(last)) if isinstance(last, Exception) else self._done(last)


def _paced(steps: Callable[[], Iterable[Any]]) -> Generator[Any, None, Any]:
    step, due = None, 0.0
    try:
        for step in steps():
            if (now := perf_counter()) >= due:
                due = now + _INTERVAL
                yield step
    except Exception as error:  # after a RuntimeError a worker would send no signal at all
        return [error]
    return [step]


def _quit(workers: list[GeneratorWorker], *_: object) -> None:
    while workers:
        workers.pop().quit()
