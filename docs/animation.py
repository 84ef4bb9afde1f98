"""Record the README's animation from a real window.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/animation.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import napari
import numpy as np
import PIL.Image
from qtpy.QtWidgets import QDockWidget
from scipy import ndimage

from napari_shapefit.editing import compiling
from napari_shapefit.viewer import launch
from napari_shapefit.workflows import samples

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from viewer_tools import User, wait

FRAME = 0.07  # seconds


def record(user: User) -> list[tuple[PIL.Image.Image, float]]:
    frames = []

    def shoot(seconds: float) -> None:
        user.widget.refresh()
        pixels = user.viewer.screenshot(canvas_only=False, flash=False)
        frames.append((PIL.Image.fromarray(pixels).convert("RGB"), seconds))

    depth = ndimage.distance_transform_edt(samples.tumour().labels)
    centre = np.unravel_index(depth.argmax(), depth.shape)
    user.pixel(centre)
    user.editor.update(pace=1.5, show_polytopes=True)
    shoot(0.8)
    user.click(centre, settle=False)
    while not user.controller.idle:
        due = perf_counter() + FRAME
        shoot(FRAME)
        wait(lambda due=due: perf_counter() > due)
    shoot(1.0)
    user.editor.update(show_polytopes=False)
    reached = np.flatnonzero(user.data.any((1, 2)))
    for index in [*range(centre[0], reached[-1], 2), *range(reached[-1], centre[0], -2)]:
        user.pixel((index, *centre[1:]))
        shoot(FRAME)
    shoot(1.0)
    return frames


def main() -> None:
    viewer = napari.Viewer()
    viewer.open_sample(launch.PLUGIN, "tumour")
    user = User(viewer, launch.segment_widget(viewer))
    for dock in user.widget.window().findChildren(QDockWidget):
        dock.setVisible(dock.isAncestorOf(user.widget))
    wait(lambda: all(ready.is_set() for ready in compiling.start().values()), 600)
    viewer.window.resize(900, 580)
    due = perf_counter() + 0.5
    wait(lambda: perf_counter() > due)
    viewer.reset_view()
    viewer.scene.camera.zoom *= 1.15
    pictures, seconds = zip(*record(user), strict=True)
    viewer.close()
    palette = pictures[len(pictures) // 2].quantize(128, PIL.Image.Quantize.MAXCOVERAGE)
    first, *rest = (it.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for it in pictures)
    path, times = Path(__file__).parent / "images/grow.gif", [1000 * it for it in seconds]
    first.save(path, save_all=True, append_images=rest, duration=times, loop=0, optimize=True)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["SHAPEFIT_AUTOSAVE"]:
        main()
