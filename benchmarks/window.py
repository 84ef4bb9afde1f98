"""Time the Segment widget in a real window, with real mouse clicks.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/window.py
    python benchmarks/window.py --image brain.nii.gz --click 80 120 140

Times run from the mouse's release until the canvas has been drawn. The default image is a
generated tumour in a volume of 155 x 240 x 240 voxels.
"""

import argparse
import os
import sys
from concurrent import futures
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from scipy import ndimage

from napari_shapefit.editing import compiling
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.hooks import readers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from viewer_tools import LEFT, PLAIN, User  # noqa: F401  (for tools.py)


def tumour(shape):
    """A lumpy, textured object of about 75,000 voxels, and its centre."""
    random, side = np.random.default_rng(0), 96
    lumps = ndimage.gaussian_filter(random.normal(size=(side,) * 3), 6)
    radii = np.linalg.norm(np.indices(lumps.shape) - side / 2, axis=0)
    image = random.integers(160, 240, shape, np.int16)
    centre = np.array(shape) // 2
    box = tuple(slice(at - side // 2, at + side // 2) for at in centre)
    mask = radii + 4 * lumps / lumps.std() < 26
    image[box] += ndimage.gaussian_filter(120.0 * mask, 1).astype(np.int16)
    return image, centre


def spin(until):
    """Run the event loop as the application does, and return the longest gap in it."""
    loop, timer, beats = QEventLoop(), QTimer(), [perf_counter()]
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: (beats.append(perf_counter()), until() and loop.quit()))
    timer.start(3)
    loop.exec()
    timer.stop()
    return max(np.diff(beats))


def rest(seconds=0.2):
    end = perf_counter() + seconds
    spin(lambda: perf_counter() > end)


def watched(user, voxel):
    """Click. Return when each new outline was on the screen, and the longest stall."""
    user.pixel(voxel)
    rest()
    changed, drawn = [], []

    def on_draw():
        if changed:
            changed.clear()
            drawn.append(perf_counter() - start)

    def note():
        changed.append(True)

    user.labels.events.set_data.connect(note)
    user.canvas.frameSwapped.connect(on_draw)
    start = perf_counter()
    user.click(voxel, settle=False)
    clicked = perf_counter() - start
    stall = spin(lambda: user.controller.idle and not changed)
    user.canvas.frameSwapped.disconnect(on_draw)
    user.labels.events.set_data.disconnect(note)
    return drawn, max(stall, clicked)


def show(name, values, unit="ms"):
    values = np.array(values) * (1000 if unit == "ms" else 1)
    low, middle, high = np.percentile(values, [0, 50, 100])
    print(f"{name:44}{middle:7.0f} {unit:4}({low:.0f} to {high:.0f})")


def measure(user, centre, repeats, folder):
    firsts, stalls, rates, settled = [], [], [], []
    for _ in range(repeats):
        drawn, stall = watched(user, centre)
        firsts.append(drawn[0])
        stalls.append(stall)
        settled.append(drawn[-1])
        rates.append(1 / np.median([b - a for a, b in pairwise(drawn)]))
        user.labels.undo()
    show("first outline", firsts)
    show("frames a second, default pace", rates, "")
    show("longest stall", stalls)
    show("whole fit, default pace", settled)

    user.editor.update(pace=0)
    show("whole fit, instant", [watched(user, centre)[0][-1]])
    plane = user.data[tuple(centre[:-2])] > 0
    depth = ndimage.distance_transform_edt(plane) - ndimage.distance_transform_edt(~plane)
    random, times = np.random.default_rng(0), []
    for index in range(2 * repeats):  # alternately just inside and just outside the outline
        user.widget.tools.take("inside" if index % 2 else "outside")
        voxel = random.choice(np.argwhere(abs(depth - (-3 if index % 2 else 3)) < 0.5))
        times += watched(user, (*centre[:-2], *voxel))[0][-1:]  # none if no voxel changes
    show("correction, instant", times)

    path = Path(folder, "timed.shapefit-work")
    for name, act in (("save", user.editor.work().save), ("reopen", user.widget.files.open)):
        start = perf_counter()
        act(path)
        show(f"{name} work ({path.stat().st_size / 1000:.0f} kB)", [perf_counter() - start])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--image", type=Path)
    parser.add_argument("--click", type=int, nargs="+", help="a voxel inside the image's object")
    parser.add_argument("--shape", type=int, nargs=3, default=(155, 240, 240))
    parser.add_argument("--template", choices=["ball"], help="instead of the DNSM")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.image and not options.click:
        parser.error("--image needs --click")
    with TemporaryDirectory() as folder:
        os.environ["SHAPEFIT_AUTOSAVE"] = folder
        viewer = napari.Viewer()
        viewer.window.resize(1200, 800)
        if options.image:
            readers.open_path(viewer, options.image)
            centre = np.array(options.click)
        else:
            image, centre = tumour(options.shape)
            viewer.add_image(image)
        start = perf_counter()
        user = User(viewer, launch.segment_widget(viewer))
        show("open the widget", [perf_counter() - start])
        spin(lambda: all(ready.is_set() for ready in compiling.start().values()))
        show("kernels ready, in the background", [perf_counter() - start])
        user.editor.update(shape=options.template or "free")
        measure(user, centre, options.repeats, folder)
        viewer.window.remove_dock_widget("all")
        futures.wait(user.workspace.autosave.writing)
        viewer.close()


if __name__ == "__main__":
    main()
