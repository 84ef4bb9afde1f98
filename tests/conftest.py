"""Running the tests in several processes. pytest-xvfb gives each a screen, mouse and focus."""

import os
from pathlib import Path

# Two processes that compile one kernel for different types at once can spoil its cache.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / ".numba_cache" / worker)
