"""Take the how-tos' pictures, by following them in a real window.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/screenshots.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import PIL.Image
from qtpy.QtTest import QTest
from superqt import QCollapsible

from napari_shapefit import cli
from napari_shapefit.viewer import launch
from napari_shapefit.workflows import samples

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from viewer_tools import LEFT, User, wait

IMAGES = Path(__file__).parent / "images"


def save(picture: PIL.Image.Image, name: str) -> None:
    picture = picture.convert("RGB")
    picture.thumbnail((900, 900), PIL.Image.Resampling.LANCZOS)
    picture.save(IMAGES / f"{name}.webp", quality=80)


def shoot(viewer: napari.Viewer, name: str) -> None:
    QTest.qWait(500)
    save(PIL.Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)), name)


def start(sample: str) -> User:
    viewer = napari.Viewer()
    viewer.window.resize(1300, 860)
    viewer.open_sample(launch.PLUGIN, sample)
    user = User(viewer, launch.segment_widget(viewer))
    wait(lambda: user.link)
    QTest.qWait(200)
    viewer.reset_view()
    return user


def show_results(user: User) -> None:
    results = user.widget.results
    for section in user.widget.findChildren(QCollapsible):
        if section.isAncestorOf(results):
            section.expand(animate=False)
    wait(lambda: results.table.rowCount() and not results.busy)
    user.widget.ensureWidgetVisible(results)


def cells() -> None:
    user = start("nuclei_3d")
    for seed in samples.nuclei_3d().seeds:
        user.click(seed)
        user.key("N")
    show_results(user)
    shoot(user.viewer, "cells")
    user.viewer.close()


def tumour() -> None:
    user = start("tumour")
    user.click(samples.tumour().seeds[0])
    show_results(user)
    shoot(user.viewer, "tumour")
    user.press("Show surfaces")
    wait(lambda: "Surfaces" in user.viewer.layers)
    user.viewer.scene.camera.angles = (-20, 25, -30)
    shoot(user.viewer, "tumour-surface")
    user.viewer.close()


def template() -> None:
    user = start("population")
    viewer = user.viewer
    _, learn = viewer.window.add_plugin_dock_widget(launch.PLUGIN, "Learn shape")
    QTest.mouseClick(learn.go, LEFT)
    wait(lambda: not learn.running, 300)
    learn.preview.sliders[0].setValue(30)
    shoot(viewer, "learn")
    QTest.mouseClick(learn.use, LEFT)
    for column, case in enumerate(samples.population()[12:]):
        user.click(case.seeds[0] + (336, 112 * column))
        user.key("N")
    shoot(viewer, "template")
    viewer.close()


def study() -> None:
    cli.run(["sample", "study"])
    masks = [f"study/masks/case0{n}.nii.gz" for n in range(1, 10)]
    images = [name.replace("masks", "images") for name in masks]
    cli.run(["learn", "--masks", *masks, "--images", *images, "-o", "organ.shapefit"])
    options = ["--seeds", "study/seeds", "--template", "organ.shapefit"]
    cli.run(["batch", "study/images", *options, "-o", "results"])
    sheet = PIL.Image.open("results/contact-sheet.png")
    save(sheet.crop((0, 0, sheet.width * 2 // 3, sheet.height // 4)), "contact-sheet")


if __name__ == "__main__":
    IMAGES = IMAGES.resolve()
    with TemporaryDirectory() as folder:
        os.environ["SHAPEFIT_AUTOSAVE"] = folder
        os.chdir(folder)
        for name in sys.argv[1:] or ["cells", "tumour", "template", "study"]:
            globals()[name]()
