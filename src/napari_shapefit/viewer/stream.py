"""Steps computed off the interface's thread."""

from collections.abc import Callable, Iterable
from threading import Thread
from typing import Generic, TypeVar

T = TypeVar("T")


class Stream(Generic[T]):
    """Runs a generator in a thread. The interface polls it, so no stale step is ever queued.

    `steps` holds every step so far if `keep`, and else only the latest.
    """

    def __init__(self, steps: Callable[[], Iterable[T]], keep: bool = False) -> None:
        self.steps: list[T] = []
        self.error: Exception | None = None
        self._stopped = False
        self._thread = Thread(target=self._run, args=(steps, keep), name="shapefit", daemon=True)
        self._thread.start()

    @property
    def done(self) -> bool:
        return not self._thread.is_alive()

    def stop(self) -> None:
        """End the thread after its present step, without waiting for that."""
        self._stopped = True

    def _run(self, steps: Callable[[], Iterable[T]], keep: bool) -> None:
        try:
            for step in steps():
                if self._stopped:
                    return
                if keep:
                    self.steps.append(step)
                else:
                    self.steps = [step]
        except Exception as error:
            self.error = error
