"""Writing that leaves either the old file or the whole new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import InputError

DRAFT_PREFIX = ".shapefit-"  # of the temporary folder that holds a draft
_prefix = ContextVar("prefix", default=DRAFT_PREFIX)


@contextmanager
def drafts_named(prefix: str) -> Iterator[None]:
    """Mark the block's drafts, so that those of a killed process can be told from other ones."""
    token = _prefix.set(prefix)
    try:
        yield
    finally:
        _prefix.reset(token)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path of the same name to write a file or folder to, which then replaces `path`.

    The block must raise unless every byte was written. Python's own files do so once closed, but
    several libraries ignore a full disk: let them encode in memory, or check what they wrote.
    """
    path = Path(path)
    target = Path(*(part for part in path.parts if not part.startswith(DRAFT_PREFIX)))
    if not path.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    try:
        with TemporaryDirectory(
            prefix=_prefix.get(), dir=path.parent, ignore_cleanup_errors=True
        ) as folder:
            draft = Path(folder, path.name)
            yield draft
            _flush(draft)
            _replace(path, draft)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


def _flush(draft: Path) -> None:
    """Wait for the disk. Network drives and quotas report a lack of space only now."""
    for path in draft.rglob("*") if draft.is_dir() else [draft]:
        if not path.is_dir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _replace(path: Path, draft: Path) -> None:
    if not (draft.is_dir() and path.is_dir()):
        draft.replace(path)
        return
    # No system call replaces a folder that holds files, so this takes two steps.
    old = draft.with_name("old" if draft.name != "old" else "older")
    try:
        path.rename(old)
        draft.rename(path)
    except BaseException:
        if not os.path.lexists(path):
            old.rename(path)
        raise
