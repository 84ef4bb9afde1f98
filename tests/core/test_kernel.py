import os
import subprocess
import sys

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
