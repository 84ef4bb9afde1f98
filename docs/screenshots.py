"""Take the how-tos' pictures, by following them in a real window.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/screenshots.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import numpy as np
import PIL.Image
from napari.layers import Layer
from qtpy.QtTest import QTest
from scipy import ndimage

from napari_shapefit import cli, read_labels
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.hooks import samples as sample_layers
from napari_shapefit.workflows import samples

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from viewer_tools import LEFT, User, wait

IMAGES = Path(__file__).parent / "images"


def save(picture: PIL.Image.Image, name: str) -> None:
    picture = picture.convert("RGB")
    picture.thumbnail((1100, 1100), PIL.Image.Resampling.LANCZOS)
    picture.save(IMAGES / f"{name}.webp", quality=80)


def shoot(viewer: napari.Viewer, name: str) -> None:
    QTest.qWait(500)
    save(PIL.Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)), name)


def start(sample: str) -> User:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    for layer in getattr(sample_layers, sample)():
        viewer.add_layer(Layer.create(*layer))
    user = User(viewer, launch.segment_widget(viewer))
    wait(lambda: user.link)
    QTest.qWait(200)
    viewer.reset_view()
    return user


def cells() -> None:
    user = start("crowded_nuclei")
    for seed in samples.crowded_nuclei().seeds[[10, 50, 100]]:
        user.click(seed)
        user.key("N")
    user.press("Find the rest", settle=False)
    wait(lambda: user.controller.idle, 300)
    user.widget.tools.choose(user.rows()[0].key)
    shoot(user.viewer, "cells")
    user.viewer.close()


def tumour() -> None:
    user, sample = start("tumour"), samples.tumour()
    depth = ndimage.distance_transform_edt(sample.labels, sample.image.spacing)
    user.image.data = user.image.data - (450 * (depth > 7)).astype(np.int16)  # a necrotic centre
    user.press("Three planes")
    QTest.qWait(300)
    middle = np.unravel_index(depth.argmax(), depth.shape)
    user.click((*middle[:2], np.flatnonzero(depth[middle[:2]] > 3)[0]))
    if not user.data[middle]:
        user.press("Fill holes")
    user.rename("Tumour")
    user.press("Inside")
    user.click(middle)
    user.rename("Core")
    user.press("Outlines")
    shoot(user.viewer, "tumour")
    user.press("Outlines")
    user.press("Three planes")
    user.click_row(0)
    user.press("Show surfaces")
    wait(lambda: "Surfaces" in user.viewer.layers and not user.widget.results.busy, 120)
    user.viewer.scene.camera.angles = (-20, 25, -30)
    shoot(user.viewer, "tumour-surface")
    user.viewer.close()


def learn() -> None:
    viewer = start("population").viewer
    _, widget = viewer.window.add_plugin_dock_widget(launch.PLUGIN, "Learn shape")
    QTest.mouseClick(widget.go, LEFT)
    wait(lambda: not widget.running, 300)
    widget.preview.sliders[0].setValue(30)
    shoot(viewer, "learn")
    viewer.close()


def study() -> None:
    cli.run(["sample", "study"])
    user = start("cell")
    user.viewer.layers.clear()
    panel = user.widget.study

    def at_case(action) -> None:
        before = user.link
        action()
        wait(lambda: user.link not in (None, before) and not panel.busy, 300)
        user.settle()

    def correct() -> None:
        truth = read_labels(f"study/masks/{user.image.name}.nii.gz").data > 0
        for _ in range(6):
            if (depth := ndimage.distance_transform_edt((user.data > 0) != truth)).max() > 2:
                worst = np.unravel_index(depth.argmax(), depth.shape)
                user.press("This object" if truth[worst] else "Not this")
                user.click(worst)

    panel.open("study/images")
    wait(lambda: panel.rows)
    at_case(lambda: panel.open_case(0))
    correct()
    user.rename("Organ")
    at_case(lambda: user.press("Learn and apply"))
    shoot(user.viewer, "template")
    for _ in range(2):
        correct()
        at_case(lambda: user.press("Learn and apply"))
    user.press("Run batch")
    wait(lambda: not panel.busy, 900)
    at_case(lambda: panel.open_case(0))
    user.open_tab(panel)
    shoot(user.viewer, "study")
    user.viewer.close()
    sheet = PIL.Image.open("study/images/results/contact-sheet.png")
    save(sheet.crop((0, 0, sheet.width * 2 // 3, sheet.height // 4)), "contact-sheet")


if __name__ == "__main__":
    IMAGES = IMAGES.resolve()
    with TemporaryDirectory() as folder:
        os.environ["SHAPEFIT_AUTOSAVE"] = folder
        os.chdir(folder)
        for name in sys.argv[1:] or ["cells", "tumour", "learn", "study"]:
            globals()[name]()
