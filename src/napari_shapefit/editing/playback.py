"""Running the fits that documents wait for, and showing them at a pace that can be watched."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from time import perf_counter, sleep

from psygnal import Signal

from ..core.errors import InputError
from ..core.fit import Fit
from .display import Display
from .request import Request, Result
from .settings import FREE, SegmentSettings

FRAME_TIME = 1 / 60
_SLOW_FRAME = 0.1  # seconds between steps when nobody is watching for their sake
_FIRST_WAIT = 0.02  # seconds, at most
_QUICK = 2**25  # voxels of an image in which the first outline can come so soon
# Not napari's workers: on two cores their pool has two threads, and a click must never queue
# behind learning or measuring.
_threads = ThreadPoolExecutor(4, "shapefit fit")


class Playback:
    """One thread fits at full speed, and another draws only the steps that will be seen.

    The fit begins if `up_to_date()`, which is asked on its thread because it takes a while.
    """

    def __init__(self, request: Request, up_to_date: Callable[[], bool]) -> None:
        self.request = request
        self.result: Result | None = None  # the step on show
        self.seconds = 0.0  # spent on fitting
        self.hurried = self._stopped = False
        self._steps: list[Fit] = []
        self._index, self._cursor, self._played = -1, 0.0, 0.0
        self._cost = 0.0  # of drawing the last step
        self._began = self._polled = self._drawn = perf_counter()
        self._drawing: Future[Result] | None = None
        self._fitting = _threads.submit(self._fit, up_to_date)

    @property
    def finished(self) -> bool:
        """Whether `result` is the last step, or there is none."""
        complete = self._fitting.done() and not self._fitting.exception()
        return complete and not self._drawing and self._index == len(self._steps) - 1

    def stop(self) -> None:
        """End the fit after its present step, without waiting for that."""
        self._stopped = True

    def step(self) -> None:
        self._cursor = max(int(self._cursor), self._index) + 1

    def poll(self, pace: float, paused: bool) -> bool:
        """Move on so that all takes `pace` seconds at least. Return whether `result` is new.

        An error in the fit is raised here.
        """
        now, complete, last = perf_counter(), self._fitting.done(), len(self._steps) - 1
        passed, self._polled, pace = now - self._polled, now, 0 if self.hurried else pace
        if complete:
            self._fitting.result()
        if not paused and self._index >= 0 and last > self._cursor:
            left = pace - self._played
            self._cursor += (last - self._cursor) * passed / left if left > passed else last
            self._cursor = min(self._cursor, last)
            self._played += passed
        if fresh := bool(self._drawing and self._drawing.done()):
            assert self._drawing is not None
            self.result, self._drawing, self._cost = self._drawing.result(), None, now - self._drawn
        wanted, gap = min(int(self._cursor), last), FRAME_TIME if pace else _SLOW_FRAME
        if not complete and self._cost > _SLOW_FRAME:
            gap = 5 * self._cost  # watching a crowd must not take the time of fitting it
        due = now - self._drawn >= gap or self._index < 0 or (complete and wanted == last)
        if wanted > self._index and due and not self._drawing:
            self._index, self._drawn = wanted, now
            self._drawing = _threads.submit(self.request.result, self._steps[wanted])
        return fresh

    def _fit(self, up_to_date: Callable[[], bool]) -> None:
        for step in self.request.steps() if up_to_date() else ():
            if self._stopped:
                return
            self._steps.append(step)
            self.seconds = perf_counter() - self._began


class FitQueue:
    """Runs the fits of the documents of `displays`, one at a time, while `advance` is called.

    `ready` has an event for "dnsm" and for "template", before which no such fit begins.
    """

    changed = Signal()  # a fit has begun, shown a step, paused or ended
    committed = Signal(Result)
    failed = Signal(Exception)

    def __init__(self, displays: Sequence[Display], ready: Mapping[str, Event]) -> None:
        self._displays, self._ready = displays, ready
        self.playback: Playback | None = None
        self.paused = False
        self.last: tuple[Result, float] | None = None  # the latest result, and its seconds
        self._waiting: list[Callable[[], object]] = []
        self._display: Display | None = None  # that shows `playback`

    @property
    def busy(self) -> bool:
        return any(display.state.tasks for display in self._displays)

    def ready(self, settings: SegmentSettings) -> bool:
        return self._ready["dnsm" if settings.shape == FREE else "template"].is_set()

    def after(self, action: Callable[[], object]) -> None:
        """Hurry the fits, and call `action` once they are committed."""
        if not self.busy:
            action()
        elif action not in self._waiting:
            self._waiting.append(action)
            self.paused = False

    def advance(self, pace: float) -> None:
        if any(display.stroking for display in self._displays):
            return  # a preview would draw over the brush
        for display in self._displays:
            display.end_stroke()  # one that changed no voxel has not been announced
        if (playback := self.playback) is None or self._display is None:
            self.paused &= self.busy
            return None if self.paused else self._start()
        try:
            at_once = self._waiting or playback.request.task.operation
            fresh = playback.poll(0 if at_once else pace, self.paused)
        except Exception as error:
            return self._fail(error)
        if playback.finished and playback.result:
            self._finish(stop=False)
        elif playback.finished:  # a script has written into an array, and that comes first
            self.drop()
            for display in self._displays:
                display.absorb()
        elif fresh:
            self._display.show(playback.result)
            self.changed.emit()

    def advance_to_first_outline(self, pace: float) -> None:
        """If a fit begins now, wait a moment so that one repaint shows the seed and the outline."""
        idle, end = self.playback is None, perf_counter() + _FIRST_WAIT
        self.advance(pace)
        idle &= bool(self._display and math.prod(self._display.grid.shape) < _QUICK)
        while idle and self.playback and not self.playback.result and perf_counter() < end:
            sleep(0.0005)
            self.advance(pace)

    def follow_edits(self) -> None:
        """Drop a fit that an edit has outdated, and hurry one that another waits for."""
        if self.playback is None or self._display is None:
            return
        request = self.playback.request
        if not self._display.document.awaits(request):
            self.drop()
            self.paused = False
        elif request.task.source is None:
            own = set(request.tasks.values())
            if any(set(display.state.tasks.values()) - own for display in self._displays):
                self.playback.hurried, self.paused = True, False

    def toggle_pause(self) -> None:
        self.paused = self.busy and not self.paused
        self.changed.emit()

    def step(self) -> None:
        if self.playback:
            self.playback.step()
        else:
            self._start()
        self.paused = self.busy
        self.changed.emit()

    def stop(self) -> None:
        """End the fit or the propagation, and keep what is on show."""
        if self.playback is None:
            self._start()  # between two frames, the next request is what there is to give up
        self._finish(stop=True)

    def drop(self) -> None:
        """End the fit. Its task stays in the document."""
        playback, display, self.playback, self._display = self.playback, self._display, None, None
        if not self.busy:
            self._waiting.clear()
        if playback and display:
            playback.stop()
            if display in self._displays:
                display.show(None)

    def _start(self) -> None:
        document = next((it.document for it in self._displays if it.state.tasks), None)
        request = document.next_request() if document else None
        if request is None or not self.ready(request.task.settings):
            return
        own = {it.map_id: it for it in self._displays if it.document is document}
        watched = [] if request.task.source else list(own.values())  # too slow for every frame
        self._display = own[request.map_id]
        self.playback = Playback(request, lambda: not any(it.differences().tiles for it in watched))
        self.follow_edits()
        if problem := self._display.problem:
            self._fail(InputError(problem))
        self.changed.emit()

    def _finish(self, stop: bool) -> None:
        playback, display, self.playback, self._display = self.playback, self._display, None, None
        if playback is None or display is None:
            return
        playback.stop()
        if playback.result is None:
            return display.document.abandon(playback.request)
        self.last, display.preview = (playback.result, playback.seconds), None
        display.document.commit(playback.result, stop)
        self.committed.emit(playback.result)
        while self._waiting and not self.busy:
            self._waiting.pop(0)()

    def _fail(self, error: Exception) -> None:
        assert self.playback is not None and self._display is not None
        request, document = self.playback.request, self._display.document
        self.drop()
        document.abandon(request)
        self._waiting.clear()
        self.failed.emit(error)
