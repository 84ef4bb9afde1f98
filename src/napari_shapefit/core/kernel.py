"""How hot loops are compiled, and how they use more than one core."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

from .sources import source_digest

# Every fast-math flag but the two that would let the compiler drop tests for NaN and infinity.
_FAST = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FAST, "error_model": "numpy"}
_INDEXES: dict[str, list[Any]] = {}  # by module, the index of each kernel's cache
# The shortcuts to a quick start replace parts of numba, so a later release runs without them.
# Raise this once the tests of `kernel` and of the commands pass with it.
CHECKED_NUMBA = numba.version_info.short <= (0, 68)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL.

    Never `parallel=True`: napari runs parallel kernels of its own, and under numba's workqueue
    layer a second one aborts the process.
    """
    try:
        compiled: Any = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the installation nor the user's cache folder is writable
        return numba.njit(**_OPTIONS)(function)
    index: Any = getattr(getattr(compiled, "_cache", None), "_cache_file", None)
    if not hasattr(index, "_load_index"):  # NUMBA_DISABLE_JIT is set, or numba has changed
        return compiled
    # numba checks only the kernel's own file, but compiles in the constants and callees of others.
    # It has no public way to name those.
    index._source_stamp = source_digest(function.__module__, Path(function.__code__.co_filename))
    _INDEXES.setdefault(function.__module__, []).append(index)
    if CHECKED_NUMBA:
        compiled._cache.load_overload = partial(_load_cached, compiled._cache)
        index.save = partial(_save_cached, index)
    return compiled


def _load_cached(cache: Any, signature: Any, context: Any) -> Any:
    """As numba does, but without importing all that it can compile, which outlasts a small fit."""
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def _save_cached(index: Any, key: Any, data: Any) -> None:
    """Name the code's file by its key, and list it once it is there.

    numba takes the next free number, so two processes that compile a kernel at once, for different
    types, can leave one's code under the other's key.
    """
    digest = hashlib.sha256(index._dump(key)).digest()
    name = index._data_name(int.from_bytes(digest[:6]))
    index._save_data(name, data)
    index._save_index(index._load_index() | {key: name})


def cached(package: str) -> bool:
    """Whether the imported kernels of a package have been compiled since their source changed."""
    return all(
        any(index._load_index() for index in indexes)
        for module, indexes in list(_INDEXES.items())
        if module.startswith(f"{package}.")
    )


def cores() -> int:
    """How many threads a fit may use; NUMBA_NUM_THREADS lowers it."""
    return min(numba.config.NUMBA_NUM_THREADS, 8)  # type: ignore[attr-defined]


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order, on all cores.

    The caller does whatever no helper has begun, so calls may nest without waiting for each other.
    """
    if min(cores(), len(items)) < 2:
        return [function(item) for item in items]
    offers = [_helpers(cores() - 1).submit(function, item) for item in items[1:]]
    results: list[Future[R]] = [Future(), *offers]
    try:
        for index, item in enumerate(items):
            if results[index].cancel():
                results[index] = Future()
                try:
                    results[index].set_result(function(item))
                except Exception as error:  # an earlier item's error comes first
                    results[index].set_exception(error)
                    break
        return [result.result() for result in results]
    finally:
        wait([offer for offer in offers if not offer.cancel()])


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "shapefit")


if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)
