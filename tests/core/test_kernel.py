import os
import subprocess
import sys
import time
from threading import Barrier

import pytest

from napari_shapefit.core.kernel import thread_map

SOURCE = """
from napari_shapefit.core.kernel import kernel

@kernel
def double(x):
    return 2 * x
"""


def test_kernels_count_as_cached_once_compiled_wherever_the_cache_lies(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "loops.py").write_text(SOURCE)
    script = """
from napari_shapefit.core.kernel import cached
from package.loops import double
print(cached("package"), double(2), cached("package"))
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "elsewhere")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.split() == [b"False", b"4", b"True"]


def test_two_processes_that_compile_at_once_keep_their_code_apart(tmp_path):
    """The second compiles for other types just after the first has read the cache's index."""
    (tmp_path / "loops.py").write_text(SOURCE)
    script = """
import subprocess, sys
from loops import double
index = double._cache._cache_file
load = index._load_index

def load_then_wait():
    found = load()
    if sys._getframe(1).f_code.co_name != "load":
        subprocess.check_call([sys.executable, "-c", "import loops; loops.double(0.25)"])
        index._save_data = lambda *_: None  # as if the second had written last
    return found

index._load_index = load_then_wait
double(2)
"""
    subprocess.check_call([sys.executable, "-c", script], cwd=tmp_path)
    command = [sys.executable, "-c", "from loops import double; print(double(2), double(0.25))"]
    assert subprocess.check_output(command, cwd=tmp_path).split() == [b"4", b"0.5"]


FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "offsets.py": "OFFSET = 0\n",
    "unrelated.py": "COLOUR = 'red'\n",
    "callee.py": """
from napari_shapefit.core.kernel import kernel
from .offsets import OFFSET

@kernel
def shifted(x):
    return x + OFFSET
""",
    "loops.py": """
from napari_shapefit.core.kernel import kernel
from . import constants
from package.callee import shifted

@kernel
def scaled(x):
    return constants.FACTOR * shifted(x)
""",
}


def test_an_edit_recompiles_the_kernels_that_depend_on_it_and_no_others(tmp_path):
    script = """
from napari_shapefit.core.kernel import cached
from package import loops, unrelated
print(cached("package"), loops.scaled(10), len(loops.scaled.stats.cache_hits))
"""

    def after(name, old, new):
        """Whether all was cached, the kernel's result, and whether it came from the cache."""
        path = tmp_path / "package" / name
        path.write_text(path.read_text().replace(old, new))
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (tmp_path / "package").mkdir()
    for name, source in FILES.items():
        (tmp_path / "package" / name).write_text(source)
    assert after("loops.py", "", "") == ["False", "20", "0"]
    assert after("unrelated.py", "red", "blue") == ["True", "20", "1"]
    assert after("constants.py", "2", "3") == ["False", "30", "0"]
    assert after("callee.py", "x + OFFSET", "x + OFFSET + 1") == ["False", "33", "0"]
    assert after("offsets.py", "0", "9") == ["False", "60", "0"]


@pytest.mark.parametrize(
    "change",
    [
        "caching.CacheImpl._locator_classes = []",  # as if no folder were writable
        "numba.version_info = numba.version_info._replace(short=(9, 0));"
        "caching.Cache.load_overload = lambda *_: None; del caching.Cache._load_overload",
    ],
    ids=["read-only", "later numba"],
)
def test_kernels_run_without_a_cache_and_without_the_shortcuts(tmp_path, change):
    script = tmp_path / "loops.py"
    script.write_text(
        f"import numba\nfrom numba.core import caching\n{change}{SOURCE}print(double(2))"
    )
    assert subprocess.check_output([sys.executable, script]).split() == [b"4"]


def test_a_thread_map_runs_side_by_side_and_may_nest(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    both = Barrier(2, timeout=20)
    assert sorted(thread_map(lambda _: both.wait(), range(2))) == [0, 1]
    table = thread_map(lambda a: thread_map(lambda b: a * b, range(5)), range(6))
    assert table == [[a * b for b in range(5)] for a in range(6)]


def test_a_thread_map_raises_the_first_items_error_and_leaves_nothing_running(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    running = set()

    def work(item):
        running.add(item)
        time.sleep(0.1 if item == 1 else 0.01)
        running.remove(item)
        if item:
            raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 1"):
        thread_map(work, range(6))
    assert not running
