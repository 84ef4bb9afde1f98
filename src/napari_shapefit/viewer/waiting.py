"""Waiting for a file while the window stays alive.

napari's readers, and scripts, need their layers by the time that the call returns. So the file is
read on a thread, and the caller runs an event loop meanwhile. The window is drawn and fits go on,
but no command can be given that would change the layers under the caller.
"""

from collections.abc import Callable
from concurrent import futures
from threading import Thread, current_thread, main_thread

from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QApplication, QLabel, QMainWindow, QProgressDialog, QWidget

from ..core.errors import InputError

_UNNOTICED = 0.02  # seconds for which the window may simply wait
_PATIENCE = 400  # ms after which a dialog says what it is waiting for
_NO_INPUT = QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents  # which is kept for later


class Cancelled(InputError):
    """The user does not want the file opened after all."""


def window_on_show() -> QWidget | None:
    if QApplication.instance() is None or current_thread() is not main_thread():
        return None
    shown = (it for it in QApplication.topLevelWidgets() if it.isVisible())
    return QApplication.activeWindow() or max(
        shown, key=lambda it: isinstance(it, QMainWindow), default=None
    )


def wait_for[T](read: Callable[[], T], name: str) -> T:
    """What `read` makes of the file `name`. It must only read, since it runs on if cancelled."""
    if (window := window_on_show()) is None:
        return read()
    future = futures.Future[T]()
    Thread(target=_run, args=(read, future), name="shapefit reader", daemon=True).start()
    if futures.wait([future], _UNNOTICED).done:
        return future.result()
    loop, poll, patience = QEventLoop(), QTimer(), QTimer()
    poll.timeout.connect(lambda: loop.quit() if future.done() else None)
    patience.timeout.connect(loop.quit)
    poll.start(10)
    patience.start(_PATIENCE)
    loop.exec(_NO_INPUT)
    patience.stop()
    if not future.done():
        dialog = _dialog(window, name)
        dialog.canceled.connect(loop.quit)
        dialog.show()
        loop.exec()
        dialog.hide()
        dialog.deleteLater()
    poll.stop()
    if not future.done():
        raise Cancelled(f"cancelled: {name} was not opened")
    return future.result()


def give_turn() -> None:
    """Let the window be drawn, between steps that each take tens of milliseconds."""
    if window_on_show() is not None:
        loop = QEventLoop()
        QTimer.singleShot(4, loop.quit)
        loop.exec(_NO_INPUT)


def _run[T](read: Callable[[], T], future: futures.Future[T]) -> None:
    try:
        future.set_result(read())
    except BaseException as error:
        future.set_exception(error)


def _dialog(window: QWidget, name: str) -> QProgressDialog:
    dialog, label = QProgressDialog("", "Cancel", 0, 0, window), QLabel(f"Opening {name}…")
    label.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setLabel(label)
    dialog.setWindowTitle("Open")
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.setMinimumWidth(320)
    return dialog
