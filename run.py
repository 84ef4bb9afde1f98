"""Set up this checkout in .venv, then open it or test it. Needs only Python.

    python run.py view [IMAGE]     open napari with Segment, on a sample if no image is given
    python run.py test [ARGS]      run all tests in two processes, or pytest with ARGS
    python run.py check            run ruff, mypy and import-linter
    python run.py install          only set up

The .venv gets the Python of .python-version, which uv downloads if the computer lacks it.
On Debian and Ubuntu it also installs the system libraries that Qt needs, if they are missing.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
PYTHON = VENV / SCRIPTS / ("python.exe" if os.name == "nt" else "python")
LINUX = sys.platform == "linux"

XCB = ["cursor0", "icccm4", "image0", "keysyms1", "randr0", "render-util0", "shape0", "xkb1"]
QT_PACKAGES = [
    *["libgl1", "libegl1", "libglx-mesa0", "libgl1-mesa-dri", "libglib2.0-0", "libfontconfig1"],
    *["libdbus-1-3", "libx11-xcb1", "libxkbcommon-x11-0"],
    *[f"libxcb-{name}" for name in XCB],
]


def call(*command: object, cwd: Path = ROOT) -> None:
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.call([str(part) for part in command], cwd=cwd):
        sys.exit(status)


def install_system_packages(names: list[str]) -> None:
    if not (LINUX and shutil.which("apt-get")):
        return
    # A package that a newer release has renamed is listed under Provides.
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.check_output(query, text=True).splitlines()
    present = {
        name for row in rows if row.startswith("installed") for name in re.split("[ ,]", row)
    }
    if not (missing := [name for name in names if name not in present]):
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        sys.exit(f"Ask an administrator to run: apt-get install {' '.join(missing)}")
    print("Installing system packages:", *missing, flush=True)
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.call([*apt, "update"])  # one unreachable source must not stop the install
    call(*apt, "install", "-y", "--no-install-recommends", *missing)


def find_uv() -> str:
    """The computer's own uv, or else one that is installed into .uv."""
    home = ROOT / ".uv"
    if uv := shutil.which("uv") or shutil.which("uv", path=home / SCRIPTS):
        return uv
    if not importlib.util.find_spec("ensurepip"):
        install_system_packages(["python{}.{}-venv".format(*sys.version_info)])
    call(sys.executable, "-m", "venv", "--clear", home)
    call(home / SCRIPTS / PYTHON.name, "-m", "pip", "install", "--quiet", "uv")
    return str(home / SCRIPTS / "uv")


def venv_version() -> str:
    """As "3.14", or empty if .venv has no Python that starts."""
    try:
        code = "import sys; print(*sys.version_info[:2], sep='.')"
        return subprocess.check_output([PYTHON, "-c", code], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def install_checkout() -> None:
    """Install the checkout and its development tools, unless that is done and up to date."""
    version = (ROOT / ".python-version").read_text().strip()
    if venv_version() != version:
        print(f"Making {VENV} with Python {version}", flush=True)
        call(find_uv(), "venv", "--quiet", "--clear", "--no-project", "--python", version, VENV)
    sources = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "napari.yaml"))
    state = hashlib.sha256(sources + bytes(ROOT)).hexdigest()
    stamp = VENV / "installed.txt"
    if stamp.exists() and stamp.read_text() == state:
        return
    print(f"Installing into {VENV}", flush=True)
    wanted = ["-e", ".[all]", "--group", "dev"]
    os.environ.setdefault("UV_COMPILE_BYTECODE", "1")  # or the window stalls at each first import
    call(find_uv(), "pip", "install", "--quiet", "--python", PYTHON, *wanted)
    stamp.write_text(state)


def screen(virtual: bool) -> list[str]:
    """Install what a window needs, and return what to put before a command that opens one."""
    install_system_packages(QT_PACKAGES + (["xvfb", "xauth"] if virtual else []))
    if not virtual:
        return []
    if not shutil.which("xvfb-run"):
        sys.exit("A virtual screen is needed: install xvfb-run with your package manager.")
    return ["xvfb-run", "-a", "-s", "-screen 0 1400x900x24", "env", "QT_QPA_PLATFORM=xcb"]


@contextmanager
def compiling_kernels() -> Iterator[None]:
    """Fill numba's cache meanwhile, or each test process would compile the same kernels."""
    code = "from napari_shapefit.dnsm.fitting import warm_up; warm_up()"
    with subprocess.Popen([PYTHON, "-c", code]):  # the tests report any failure
        yield


def main(action: str = "", *arguments: str) -> None:
    if action not in ("view", "test", "check", "install"):
        sys.exit(__doc__)
    install_checkout()
    if action == "view":
        headless = LINUX and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
        if headless:
            print("There is no display, so napari opens on a virtual screen.", flush=True)
        call(*screen(headless), PYTHON, "-m", "napari_shapefit", "view", *arguments, cwd=Path())
    elif action == "test":
        with nullcontext() if arguments else compiling_kernels():
            prefix = screen(LINUX)
        call(*prefix, PYTHON, "-m", "pytest", *(arguments or ["-n2", "--dist=loadfile"]))
    elif action == "check":
        call(PYTHON, "-m", "ruff", "check", ".")
        call(PYTHON, "-m", "ruff", "format", "--check", ".")
        call(PYTHON, "-m", "mypy", "--num-workers=2")
        call(PYTHON.with_name("lint-imports"), "--no-cache")


if __name__ == "__main__":
    main(*sys.argv[1:])
