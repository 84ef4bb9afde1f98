"""Unsaved work is written in the background, and offered back later."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote
from uuid import uuid4
from weakref import WeakKeyDictionary

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from ...core.errors import InputError
from ..document import Document
from ..state import Snapshot
from .work_file import SUFFIX, Work

if TYPE_CHECKING:
    from ..editor import Editor

_writer = ThreadPoolExecutor(1, "shapefit autosave")  # Python waits for it before it exits


def folder() -> Path:
    return Path(os.environ.get("SHAPEFIT_AUTOSAVE") or user_state_path("napari-shapefit"))


class Draft:
    """The autosave of one document. The mark that it is open outlives only a crashed process."""

    def __init__(self, path: Path) -> None:
        self.path, self._mark = path, path.with_suffix(".open")
        self.crashed = self._mark.exists()  # or in use, in which case it cannot be claimed
        self._lock = FileLock(path.with_suffix(".lock"), blocking=False, thread_local=False)

    @property
    def image_name(self) -> str:
        return unquote(self.path.stem.split("-", 2)[2])

    def claim(self) -> bool:
        with suppress(Timeout):
            if not self._lock.is_locked:
                self._lock.acquire()
                self._mark.touch()
        return self._lock.is_locked

    def release(self) -> None:
        if self._lock.is_locked:
            self._mark.unlink(missing_ok=True)
            self._lock.release()
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        self.release()

    def write(self, work: Work) -> None:
        if all(state.empty for state in work.documents[0].maps.values()):
            return self.delete()
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.claim()
        return work.save(self.path)


_drafts: WeakKeyDictionary[Document, Draft] = WeakKeyDictionary()
_safe: WeakKeyDictionary[Document, Snapshot] = WeakKeyDictionary()  # as last written anywhere


def _prefix(document: Document) -> str:
    """The start of a draft's name, by which it is offered with its image."""
    with suppress(Exception):  # the image is missing, or cannot be read
        return document.snapshot.image.fingerprint()[:16]
    return "unread"


def _unsaved(document: Document) -> bool:
    safe = _safe.get(document)
    return document.edited if safe is None else _differs(document.snapshot, safe)


def _differs(now: Snapshot, safe: Snapshot) -> bool:
    changed = (n for n, state in now.maps.items() if state is not safe.maps.get(n))
    matters = any(n in safe.maps or not now.maps[n].empty for n in changed)
    renamed = any(now.notes[n] != safe.notes[n] for n in now.maps.keys() & safe.maps.keys())
    return matters or renamed or now.grid is not safe.grid


class Autosave:
    """Writes snapshots, so it never has to wait for a fit or for the user."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._failing = editor, False
        self._without_draft: list[Document] = []
        self.writing: list[Future[None]] = []

    def check(self) -> None:
        """Start writing each document that has unsaved work. Raise once if that has failed."""
        if not all(future.done() for future in self.writing):
            return
        errors, self.writing = [it.exception() for it in self.writing if it.exception()], []
        while self._without_draft:
            _safe.pop(self._without_draft.pop(), None)
        for document in self._editor.documents:
            self._write(document)
        known, self._failing = self._failing, bool(errors)
        if errors and not known:
            raise InputError(f"autosave has failed, so save your work yourself: {errors[0]}")

    def mark_saved(self, document: Document, snapshot: Snapshot) -> None:
        """Note that the user has saved `snapshot`. Unless there is newer work, the draft goes."""
        if _differs(document.snapshot, snapshot):
            return
        _safe[document] = snapshot
        self._without_draft = [it for it in self._without_draft if it is not document]
        if draft := _drafts.pop(document, None):
            self._submit(draft.delete)

    def leave(self, document: Document, losing_map: bool = False) -> None:
        """Write a document once more, and free its draft to be offered."""
        self._write(document)
        if draft := _drafts.get(document):
            self._submit(draft.release)
            if losing_map:  # that draft keeps it; maps still left at the next check get a new one
                del _drafts[document]
                self._without_draft.append(document)

    def mark_reduced(self, document: Document) -> None:
        """Note that a document which `leave` has written has lost a map.

        If the next goes too, what is left must not become a newer draft than the whole.
        """
        if document in _safe:
            _safe[document] = document.snapshot

    def offer(self, standing: Draft | None = None) -> Draft | None:
        """Claim the newest work left unsaved on the image in hand, or by a crash on any image."""
        prefix = _prefix(self._editor.display.document) if self._editor.display else "none"
        if standing:
            standing.release()
        on_show = {_drafts[it].path for it in self._editor.documents if it in _drafts}
        for path in sorted(folder().glob(f"*-*-*{SUFFIX}"), key=os.path.getmtime, reverse=True):
            draft = standing if standing and standing.path == path else Draft(path)
            wanted = path.name.startswith(prefix) or draft.crashed
            if wanted and path not in on_show and draft.claim():
                return draft
        return None

    def go_on_in(self, draft: Draft, document: Document) -> None:
        """Note that `document` has been opened from a draft."""
        _drafts[document], _safe[document] = draft, document.snapshot

    def _write(self, document: Document) -> None:
        if not _unsaved(document):
            return
        snapshot, editor = document.snapshot, self._editor
        if document not in _drafts:
            name = f"{_prefix(document)}-{uuid4().hex[:8]}-{quote(snapshot.image.name, '')[:120]}"
            _drafts[document] = Draft(folder() / f"{name}{SUFFIX}")
        displays = filter(None, [editor.display, *editor.displays])
        own = ((0, it.map_id, it.selected) for it in displays if it.document is document)
        work = Work([snapshot], editor.settings, next(own, (0, min(snapshot.maps), 1)))
        draft, _safe[document] = _drafts[document], snapshot

        def write() -> None:
            try:
                draft.write(work)
            except Exception:
                _safe.pop(document, None)  # so that it is tried again
                raise

        self._submit(write)

    def _submit(self, task: Callable[[], None]) -> None:
        try:
            self.writing.append(_writer.submit(task))
        except RuntimeError:  # Python is exiting, and its threads have ended
            task()
