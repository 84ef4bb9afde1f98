"""A fit under way, played into the labels at a pace that can be watched."""

from collections.abc import Callable, Iterable
from time import perf_counter

from psygnal import Signal
from qtpy.QtCore import Qt, QTimer

from ..core.fit import Fit
from .job import Job
from .picture import Picture
from .stream import Stream

FRAME_TIME = 1 / 40


class Run:
    """One thread fits at full speed, and another draws only the steps that will be seen.

    Pause and pace act on the playback alone. `seconds` gives the least time that it takes.
    With `every`, each step is the result for another frame, and none is skipped.
    """

    shown = Signal(Picture)
    ended = Signal()  # the last step is on show, or there is an `error`

    def __init__(
        self,
        job: Job,
        steps: Callable[[], Iterable[tuple[Job, Fit]]],
        seconds: Callable[[], float],
        every: bool = False,
    ) -> None:
        self.job, self.every, self._seconds = job, every, seconds
        self.pictures: dict[Job, Picture] = {}
        self.paused = self.hurried = False
        self.error: Exception | None = None
        self.elapsed = 0.0  # spent on fitting
        self._index, self._cursor, self._played = -1, 0.0, 0.0
        self._cost = 0.0  # of drawing the last step
        self._began = self._ticked = self._drawn = perf_counter()
        self._drawing: Stream[Picture] | None = None
        self._fitting = Stream(steps, keep=True)
        self._timer = QTimer()
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start(4)

    def step(self) -> None:
        self.paused = True
        self._cursor = max(int(self._cursor), self._index) + 1

    def hurry(self) -> None:
        self.paused, self.hurried = False, True

    def stop(self) -> list[Picture]:
        """End the work, put the labels back as they were, and return what was on show."""
        self._timer.stop()
        self._timer.timeout.disconnect()
        self._fitting.stop()
        for picture in reversed(self.pictures.values()):
            picture.lift()
        return list(self.pictures.values())

    def _tick(self) -> None:
        now, complete = perf_counter(), self._fitting.done
        passed, self._ticked = now - self._ticked, now
        last = len(self._fitting.steps) - 1
        if not complete or not self.elapsed:
            self.elapsed = now - self._began
        seconds = 0.0 if self.hurried or self.every else self._seconds()
        if not self.paused and self._index >= 0 and last > self._cursor:
            left = seconds - self._played
            self._cursor += (last - self._cursor) * passed / left if left > passed else last
            self._cursor = min(self._cursor, last)
            self._played += passed
        self.error = self._fitting.error or (self._drawing.error if self._drawing else None)
        if self.error is None and self._drawing:
            if not self._drawing.steps:
                return
            picture, self._drawing = self._drawing.steps[0], None
            self._cost = now - self._drawn
            picture.show()
            self.pictures[picture.job] = picture
            if not (complete and self._index == last):
                self.shown.emit(picture)
        if self.error is not None or (complete and self._index == last):
            self.ended.emit()
            return
        wanted = min(self._index + 1 if self.every else last, int(self._cursor), last)
        gap = FRAME_TIME if seconds or self.every else 4 * FRAME_TIME
        if not complete and self._cost > 4 * FRAME_TIME:
            gap = 5 * self._cost  # watching a crowd must not take the time of fitting it
        rested = now - self._drawn >= gap
        if wanted > self._index and (rested or self._index < 0 or (complete and wanted == last)):
            job, fit = self._fitting.steps[wanted]
            previous = self.pictures.get(job)
            self._index, self._drawn = wanted, now
            self._drawing = Stream(lambda: [Picture.of(job, fit, previous)])
