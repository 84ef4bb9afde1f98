"""Many cases at once, on Dask."""

from .cases import Case, find_cases
from .running import run_batch
from .worker import Outcome, Settings

__all__ = ["Case", "Outcome", "Settings", "find_cases", "run_batch"]
