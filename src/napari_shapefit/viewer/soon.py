"""A call that is put off until the present event has been handled."""

from collections.abc import Callable

from qtpy.QtCore import QCoreApplication, QEvent, QObject, Qt


class Soon(QObject):
    """Calls once, however often it is asked. Unlike a timer, it comes before the next repaint."""

    def __init__(self, call: Callable[[], None]) -> None:
        super().__init__()
        self._call = call
        self.due = False

    def ask(self) -> None:
        if not self.due:
            self.due = True
            priority = Qt.EventPriority.HighEventPriority.value
            QCoreApplication.postEvent(self, QEvent(QEvent.Type.User), priority)

    def customEvent(self, event: QEvent | None) -> None:
        if self.due:
            self.due = False
            self._call()
