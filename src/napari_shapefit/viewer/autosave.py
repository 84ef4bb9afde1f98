"""Unsaved work is written in the background, and offered back later."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, unquote
from uuid import uuid4
from weakref import WeakKeyDictionary

from platformdirs import user_state_path
from qtpy.QtCore import QLockFile, QTimer

from ..core.errors import InputError
from ..editing.state import State
from ..editing.work_file import SUFFIX
from . import saving
from .director import Director
from .ledger import Ledger
from .notices import report
from .workspace import Workspace

INTERVAL = 3000  # ms
_writer = ThreadPoolExecutor(1, "shapefit autosave")  # Python waits for it before it exits


def folder() -> Path:
    return Path(os.environ.get("SHAPEFIT_AUTOSAVE") or user_state_path("napari-shapefit"))


class Draft:
    """The autosave of one labels layer. Its lock outlives the process only after a crash."""

    def __init__(self, path: Path) -> None:
        self.path, lock_path = path, path.with_suffix(".lock")
        self.crashed = lock_path.exists()  # or in use, in which case it cannot be claimed
        self.saved: State | None = None
        self._lock = QLockFile(str(lock_path))
        self._lock.setStaleLockTime(0)  # stale only once its process is gone

    def claim(self) -> bool:
        return self._lock.isLocked() or self._lock.tryLock(0)

    def release(self) -> None:
        self._lock.unlock()

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        self.release()

    @property
    def image_name(self) -> str:
        return unquote(self.path.stem.split("-", 2)[2])


_drafts: WeakKeyDictionary[Ledger, Draft] = WeakKeyDictionary()


def _draft(director: Director) -> Draft:
    if director.ledger not in _drafts:
        image = director.session.image
        name = f"{saving.fingerprint(image)[:16]}-{uuid4().hex[:8]}-{quote(image.name, '')[:120]}"
        _drafts[director.ledger] = Draft(folder() / f"{name}{SUFFIX}")
    return _drafts[director.ledger]


class Autosave:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.writing: Future[None] | None = None
        self._complained = False
        self._timer = QTimer()
        self._timer.timeout.connect(self.check)
        self._timer.start(INTERVAL)
        workspace.closing.connect(self._on_closing)

    def close(self) -> None:
        self._timer.stop()

    def check(self) -> None:
        """Start writing, if there is unsaved work and the labels are at rest."""
        director, writing = self.workspace.director, self.writing
        if writing and not writing.done():
            return
        if writing and (error := writing.exception()) and not self._complained:
            self._complained = True
            report(InputError(f"autosave has failed, so save your work yourself: {error}"))
        if director and not director.run and not director.ledger.stroking:
            self._write(director)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the work where the user wants it, after which no autosave is needed."""
        if (director := self.workspace.director) is None:
            raise InputError("there is no work to save: open an image first")
        director.keep()
        director.ledger.settle()
        saving.snapshot(director.session)().save(path)
        self.forget()

    def forget(self) -> None:
        """Note that the present work is safe elsewhere."""
        if (director := self.workspace.director) is not None:
            draft = _draft(director)
            draft.saved = director.ledger.state
            self._submit(draft.delete)

    def offer(self, standing: Draft | None = None) -> Draft | None:
        """Claim the newest work left unsaved on this image, or by a crash on any image."""
        session = self.workspace.session
        mark = saving.fingerprint(session.image)[:16] if session else "none"
        layers = self.workspace.viewer.layers
        on_show = {draft.path for ledger, draft in _drafts.items() if ledger.layer in layers}
        for path in sorted(folder().glob(f"*-*-*{SUFFIX}"), key=os.path.getmtime, reverse=True):
            draft = standing if standing and standing.path == path else Draft(path)
            wanted = path.name.startswith(mark) or draft.crashed
            if wanted and path not in on_show and draft.claim():
                return draft
        return None

    def accept(self, draft: Draft) -> None:
        saving.restore(self.workspace, draft.path)
        assert self.workspace.director is not None
        ledger = self.workspace.director.ledger
        _drafts[ledger], draft.saved = draft, ledger.state

    def _write(self, director: Director) -> None:
        ledger = director.ledger
        ledger.settle()
        if ledger not in _drafts and not ledger.edited:
            return
        draft, state, revision = _draft(director), ledger.state, director.revision
        if draft.saved is state:
            return
        read = saving.snapshot(director.session)

        def write() -> None:
            work = read()
            if director.revision != revision or ledger.state is not state:
                return  # the labels changed while they were read
            if len(state.clicks) or any(tile.labels.size for tile in work.tiles):
                draft.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                draft.claim()
                work.save(draft.path)
            else:
                draft.delete()
            draft.saved = state

        self._submit(write)

    def _on_closing(self, director: Director) -> None:
        self._write(director)
        if (draft := _drafts.get(director.ledger)) is not None:
            self._submit(draft.release)

    def _submit(self, task: Callable[[], None]) -> None:
        try:
            self.writing = _writer.submit(task)
        except RuntimeError:  # Python is exiting, and its threads have ended
            task()
