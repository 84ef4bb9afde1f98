"""Telling the user that something has gone wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari.utils.notifications import ErrorNotification, notification_manager, show_warning

from ..core.errors import InputError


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
def reporting() -> Iterator[None]:
    """Turn bad input into a notification, for a command that the user has given."""
    try:
        yield
    except (InputError, OSError) as error:
        report(InputError(str(error)))
