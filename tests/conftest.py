"""Running the tests in several processes, with `-n 2 --dist loadgroup`."""

import os
from pathlib import Path

import pytest

# Two processes that compile one kernel for different types at once can spoil its cache.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / ".numba_cache" / worker)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, and all windows share the screen's mouse and focus."""
    for item in items:
        window = item.path.is_relative_to(Path(__file__).with_name("viewer"))
        item.add_marker(pytest.mark.xdist_group("viewer" if window else item.path.stem))
