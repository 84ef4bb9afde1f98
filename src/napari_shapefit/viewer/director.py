"""Starts, ends and records the fits of one session."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat

from psygnal import Signal

from ..core.errors import InputError
from ..editing.frames import Frame
from ..editing.state import Clicks, State
from . import planning, roles
from .job import Aim
from .notices import report
from .picture import Picture
from .run import Run
from .session import Session
from .soon import Soon


class Director:
    """Compares the seeds on show with those acted on, and fits whatever differs.

    No click is queued or lost: any number of them, in any state, is just a difference.
    """

    changed = Signal()  # a run has begun, paused or ended
    shown = Signal(Picture)

    def __init__(self, session: Session) -> None:
        self.session, self.ledger = session, session.ledger
        self.run: Run | None = None
        self.last: tuple[Picture, float] | None = None  # the latest result, and its seconds
        self.problem = ""
        self.painted = False  # since the last fit
        self.revision = 0  # rises before anything changes the labels
        self.total = 0  # frames that Propagate has to do
        self._requests: dict[tuple[Frame, int], Aim] = {}
        self._strokes = self.ledger.state.strokes
        self._soon = Soon(self._reconcile)
        self._links = [
            (session.seeded, self._schedule),
            (self.ledger.released, self._schedule),
            (self.ledger.changed, self._schedule),
            (self.ledger.editing, self._on_editing),
            (self.ledger.undoing, self.cancel),
            (self.ledger.restored, self._on_restored),
            (session.labels.events.data, self._on_new_array),
        ]
        for signal, slot in self._links:
            signal.connect(slot)
        self.ledger.busy = lambda: self.run is not None or bool(self._pending(self.ledger.state))
        self._schedule()

    def close(self) -> None:
        self.cancel()
        self._soon.due = False
        self.ledger.busy = lambda: False
        for signal, slot in self._links:
            signal.disconnect(slot)

    @property
    def idle(self) -> bool:
        return self.run is None and not self._soon.due

    def request(self, aim: Aim) -> None:
        """Fit the current object although its seeds have not changed."""
        self._requests[self.session.frame, self.session.number] = aim
        self._schedule()

    def propagate(self, step: int) -> None:
        self.keep()
        firsts, ahead = planning.onward(self.session, step)
        self.total = sum(map(len, ahead))
        self._start(Run(firsts[0], partial(planning.propagated, firsts, ahead), self._pace, True))

    def toggle_pause(self) -> None:
        if self.run:
            self.run.paused = not self.run.paused
            self.changed.emit()

    def step(self) -> None:
        if self.run:
            self.run.step()
            self.changed.emit()

    def keep(self) -> None:
        """End the run, and make one undo step of what it shows."""
        if (run := self.run) is None:
            return
        self.run, state, pictures = None, self.ledger.state, run.stop()
        for picture in pictures:
            state = picture.job.outcome(state, picture.fit)
        if pictures:
            self.last = pictures[-1], run.elapsed
            self.ledger.commit(state, (picture.changes() for picture in pictures))
        elif not run.every:
            self.ledger.commit(run.job.outcome(state, None))
        if run.job.aim is Aim.DELETE and self.session.seeds:
            clicks = self._wanted()
            self.session.seeds.write(clicks[~clicks.of(run.job.frame, list(run.job.objects))])
        if "pose" in run.job.options:
            roles.remove(self.session.viewer, roles.PLACEMENT)
            self.session.offer_seeds()
        self.changed.emit()

    def cancel(self) -> None:
        """End the run, and put the labels and the seeds back as they were before it."""
        self.revision += 1
        self._requests.clear()
        self._drop()
        self._restore_seeds()
        self.changed.emit()

    def release_pins(self) -> None:
        self.keep()
        self.ledger.settle()
        if self.ledger.state.strokes:
            self.ledger.commit(replace(self.ledger.state, strokes=()))

    def _wanted(self) -> Clicks:
        return self.session.seeds.read() if self.session.seeds else self.ledger.state.clicks

    def _pending(self, state: State) -> dict[Frame, list[int]]:
        return planning.changed_objects(self.session, state.clicks, self._wanted())

    def _schedule(self) -> None:
        self._soon.ask()

    def _reconcile(self) -> None:
        seeds = self.session.seeds
        if self.ledger.stroking or (seeds and seeds.stroking):
            return
        self.ledger.settle()
        self.session.stay_aligned()
        self._follow_strokes()
        state = self.ledger.state
        if self.run:
            if self._requests or self._pending(self.run.job.outcome(state, None)):
                self.run.hurry()  # the next fit goes on from the shape that this one reaches
                self.changed.emit()
        elif self._requests:
            frame, number = next(iter(self._requests))
            self._fit(frame, [number], self._requests.pop((frame, number)))
        elif pending := self._pending(state):
            self._fit(*next(iter(pending.items())), Aim.FOLLOW)
        elif seeds:
            clicks = seeds.read()
            seeds.restyle(clicks, self.session.unmet(clicks))
            self.changed.emit()

    def _follow_strokes(self) -> None:
        strokes, known = self.ledger.state.strokes, self._strokes
        self._strokes = strokes
        self.painted = bool(strokes) and (self.painted or len(strokes) > len(known))
        if self.session.settings.refit_strokes and len(strokes) > len(known):
            self._requests.setdefault((self.session.frame, self.session.number), Aim.FOLLOW)

    def _fit(self, frame: Frame, numbers: list[int], aim: Aim) -> None:
        session, clicks = self.session, self._wanted()
        try:
            numbers = planning.together(session, frame, numbers)
            job = planning.plan(session, frame, numbers, clicks, aim)
        except InputError as error:
            self._fail(error, lambda state: state.acting_on(clicks, frame, numbers))
            return
        self._start(Run(job, lambda: zip(repeat(job), job.steps()), self._pace))

    def _pace(self) -> float:
        return self.session.settings.pace

    def _start(self, run: Run) -> None:
        self.run, self.problem, self.painted = run, "", False
        self.revision += 1
        if not self.session.labels.visible:
            self.session.labels.visible = True
        run.shown.connect(self._on_shown)
        run.ended.connect(self._on_ended)
        self.changed.emit()

    def _drop(self) -> None:
        if (run := self.run) is not None:
            self.run = None
            run.stop()
            self.session.labels.refresh(extent=False)

    def _fail(self, error: Exception, outcome: Callable[[State], State]) -> None:
        """Keep the seeds, so that the user can mend the cause and refit."""
        self._drop()
        self.problem = report(error)
        state = outcome(self.ledger.state)
        if state.clicks.marks != self.ledger.state.clicks.marks:
            self.ledger.commit(state)
        self._schedule()
        self.changed.emit()

    def _restore_seeds(self) -> None:
        clicks = self.ledger.state.clicks
        if self.session.seeds and self._wanted().marks != clicks.marks:
            self.session.seeds.write(clicks)

    def _on_shown(self, picture: Picture) -> None:
        if self.run and self.run.every:
            self.session.show(picture.job.frame)
        self.session.labels.refresh(extent=False, thumbnail=False, highlight=False)
        self.shown.emit(picture)

    def _on_ended(self) -> None:
        run = self.run
        assert run is not None
        if run.error is not None:
            self._fail(run.error, lambda state: run.job.outcome(state, None))
            return
        self.keep()
        if run.every and run.pictures:
            self.session.show(list(run.pictures)[-1].frame)

    def _on_editing(self) -> None:
        """The user paints on what they see, so that is kept, and the fit resumes afterwards."""
        self.revision += 1
        if (run := self.run) is not None:
            if not run.every:
                again = Aim.REFIT if run.pictures else run.job.aim
                self._requests |= {(run.job.frame, number): again for number in run.job.objects}
            self.keep() if run.pictures else self._drop()
        self._schedule()

    def _on_restored(self) -> None:
        self._strokes, self.last, self.problem = self.ledger.state.strokes, None, ""
        self.painted = False
        self._restore_seeds()

    def _on_new_array(self) -> None:
        if self.run is not None:
            self._drop()
            self._schedule()
