"""Record the README's animation from a real window.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/animation.py
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import napari
import PIL.Image
from napari.layers import Layer
from qtpy.QtWidgets import QDockWidget

from napari_shapefit.editing import compiling
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.hooks import readers
from napari_shapefit.workflows import samples

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from viewer_tools import User, wait

FRAME, SIDE = 0.07, 300  # seconds, pixels


def record(user: User) -> list[tuple[PIL.Image.Image, float]]:
    frames = []

    def shoot(seconds: float) -> None:
        user.widget.refresh()
        pixels = user.viewer.screenshot(canvas_only=False, flash=False)
        frames.append((PIL.Image.fromarray(pixels).convert("RGB"), seconds))

    def watch(action: Callable[[], None], pause: float) -> None:
        action()
        while not user.controller.idle:
            due = perf_counter() + FRAME
            shoot(FRAME)
            wait(lambda due=due: perf_counter() > due)
        shoot(pause)

    shoot(0.6)
    for seed in samples.crowded_nuclei(SIDE).seeds[[4, 20, 40]]:
        watch(partial(user.click, seed, settle=False), 0.5)
        user.key("N")
    watch(partial(user.press, "Find the rest", settle=False), 1.5)
    user.press("Outlines")
    shoot(2.0)
    return frames


def main() -> None:
    viewer = napari.Viewer()
    image = samples.crowded_nuclei(SIDE).image
    viewer.add_layer(Layer.create(*readers.layers_of(image, "nuclei")[0]))
    user = User(viewer, launch.segment_widget(viewer))
    for dock in user.widget.window().findChildren(QDockWidget):
        dock.setVisible(dock.isAncestorOf(user.widget))
    wait(lambda: all(ready.is_set() for ready in compiling.start().values()), 600)
    viewer.window.resize(1000, 720)
    due = perf_counter() + 0.5
    wait(lambda: perf_counter() > due)
    viewer.reset_view()
    pictures, seconds = zip(*record(user), strict=True)
    viewer.close()
    palette = pictures[-2].quantize(192, PIL.Image.Quantize.MAXCOVERAGE)
    first, *rest = (it.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for it in pictures)
    path, times = Path(__file__).parent / "images/grow.gif", [1000 * it for it in seconds]
    first.save(path, save_all=True, append_images=rest, duration=times, loop=0, optimize=True)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["SHAPEFIT_AUTOSAVE"]:
        main()
