"""Time each tool of the Segment widget on a large volume, and among 2,000 objects.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/tools.py [SCENE ...]

The scenes are volume, crowd, study and opening.

A stall is the longest time for which the window answers nothing. "CPU" counts only what the
window's own thread has used in it, which holds on a busy machine too.
"""

import argparse
import os
from concurrent import futures
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, thread_time

import napari
import nibabel
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtTest import QTest
from window import LEFT, PLAIN, User, rest, spin

from napari_shapefit import Geometry
from napari_shapefit.editing import compiling, structures
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.hooks import readers
from napari_shapefit.workflows import samples


def busy(user):
    panels = user.widget.study, user.widget.files, user.widget.results
    return not user.controller.idle or user.workspace.listing or any(it.busy for it in panels)


def timed(user, name, *actions):
    """Do the `actions` in turn from the event loop, and wait until all has come to rest."""
    rest()
    loop, timer, beats, waiting = QEventLoop(), QTimer(), [], [*actions, *[lambda: None] * 20]

    def beat():
        if len(waiting) > 20 or (waiting and not busy(user)):
            waiting.pop(0)()
        elif not waiting:
            loop.quit()

    clock = QTimer()  # it goes on while an action runs an event loop of its own
    clock.timeout.connect(lambda: beats.append((perf_counter(), thread_time())))
    timer.timeout.connect(beat)
    beats.append((perf_counter(), thread_time()))
    clock.start(3)
    timer.start(3)
    loop.exec()
    timer.stop()
    clock.stop()
    stall, cpu = 1000 * np.diff(beats, axis=0).max(0)
    print(f"{name:28}{stall:7.0f}{cpu:7.0f}{beats[-1][0] - beats[0][0]:9.2f}", flush=True)
    return np.array(beats)


def press(panel, name):
    return lambda: panel.buttons[name].click()


def click(user, voxel):
    """Its press and its release."""
    return drag(user, voxel, voxel)[::9]


def drag(user, *voxels):
    """Its press, moves and release."""
    first, *others = map(user.pixel, voxels)
    moves = [lambda at=at: QTest.mouseMove(user.canvas, at) for at in others for _ in range(8)]
    return (
        lambda: QTest.mousePress(user.canvas, LEFT, PLAIN, first),
        *moves,
        lambda: QTest.mouseRelease(user.canvas, LEFT, PLAIN, others[-1]),
    )


def structure_tools(user, other):
    """Of the current structure. `other` is a voxel in a second one."""
    widget, editor = user.widget, user.editor

    def describe(**changes):
        return lambda: structures.describe(editor, [editor.key], **changes)

    timed(user, "rename", describe(name="Liver"))
    timed(user, "colour", describe(colour=(0, 1, 0)))
    timed(user, "hide and show", describe(visible=False), describe(visible=True))
    for name in ("grow", "shrink", "smooth", "fill", "largest", "snap"):
        timed(user, name, press(widget.changes, name))
    timed(user, "undo", user.link.undo)
    timed(user, "outlines on and off", *[press(widget.source, "outlines")] * 2)
    timed(user, "merge", press(widget.mouse, "merge"), *click(user, other))
    timed(user, "split", press(widget.structures, "next"), *click(user, other))
    timed(user, "choose a row", lambda: widget.tools.choose(user.rows()[0].key))
    timed(user, "first structure inside", press(widget.structures, "nest"))
    timed(user, "choose the outer one", lambda: widget.tools.choose(user.rows()[0].key))
    with TemporaryDirectory() as folder:
        timed(user, "save mask", lambda: widget.files.write_mask(Path(folder, "a.seg.nrrd")))
        timed(user, "save work", lambda: widget.files.write_work(Path(folder, "a.shapefit-work")))
    timed(user, "results", lambda: widget.tabs.setCurrentIndex(1))
    widget.tabs.setCurrentIndex(0)
    timed(user, "delete", press(widget.structures, "delete"))


def organs():
    """Two organs side by side, of 2 million voxels and of 270,000."""
    shape, random = (400, 512, 512), np.random.default_rng(0)
    image = random.integers(-20, 20, shape, np.int16)
    z, y, x = np.ogrid[:400, :512, :512]
    for (cz, cy, cx), radius, value in (((200, 250, 200), 78, 120), ((200, 250, 316), 40, 200)):
        for at in range(cz - radius, cz + radius):
            plane = (y[0] - cy) ** 2 + (x[0] - cx) ** 2 < radius**2 - (z[at] - cz) ** 2
            image[at][plane] += value
    return image, Geometry.regular(shape, (1, 1, 1), unit="mm", patient=True)


def volume(user):
    image, grid = organs()
    user.open(image, **readers.placement(grid))
    box = drag(user, (200, 205, 272), (200, 295, 360))
    timed(user, "first box", press(user.widget.mouse, "box"), *box)
    timed(user, "three planes", press(user.widget.source, "planes"))
    timed(user, "new, and a click", user.widget.tools.next_object, *click(user, (200, 250, 200)))
    timed(user, "next slice", lambda: user.pixel((201, 250, 200)))
    stroke = drag(user, (200, 180, 150), (200, 180, 250))
    timed(user, "brush", press(user.widget.mouse, "brush"), *stroke)
    structure_tools(user, (200, 250, 316))


def crowd(user):
    sample = samples.crowded_nuclei(1400)
    user.open(sample.image.data)
    for seed in sample.seeds[:3]:
        user.key("N")
        user.click(seed)
    timed(user, "find the rest", press(user.widget.learning, "find"))
    print(f"({len(user.rows()):,} objects)")
    timed(user, "fewer", lambda: user.widget.learning.amount.setValue(4))
    timed(user, "more", lambda: user.widget.learning.amount.setValue(12))
    user.widget.tools.choose(user.rows()[1].key)
    timed(user, "a correction", *click(user, sample.seeds[1] + 2))
    user.editor.every = True
    timed(user, "grow all", press(user.widget.changes, "grow"))
    user.editor.every = False
    structure_tools(user, sample.seeds[2])


def study(user):
    """Three such volumes, each with a seed."""
    panel = user.widget.study
    with TemporaryDirectory() as folder:
        nibabel.Nifti1Image(organs()[0].T, np.diag([2, 2, 2, 1])).to_filename(Path(folder, "a.nii"))
        for name in "abc":
            Path(folder, f"{name}.csv").write_text("axis-0,axis-1,axis-2\n200,250,200\n")
            if name != "a":
                os.link(Path(folder, "a.nii"), Path(folder, f"{name}.nii"))
        timed(user, "open the folder", lambda: panel.open(folder))
        timed(user, "open a case", lambda: panel.open_case(0))
        timed(user, "run the batch", press(panel, "run"))
        timed(user, "three planes", press(user.widget.source, "planes"))
        timed(user, "open a fitted case", lambda: panel.open_case(1))
        timed(user, "save and next", press(panel.bar, "next"))


def opening(user):
    """Such a volume as a compressed file, and work on it."""
    with TemporaryDirectory() as folder:
        image, work = Path(folder, "a.nii.gz"), Path(folder, "a.shapefit-work")
        nibabel.Nifti1Image(organs()[0].T, np.diag([2, 2, 2, 1])).to_filename(image)
        timed(user, "open an image", lambda: user.viewer.open(image, plugin=launch.PLUGIN))
        user.click((200, 250, 200))
        user.save_work(work)
        user.viewer.layers.clear()
        timed(user, "open work", lambda: user.widget.files.open(work))


def main():
    scenes = {it.__name__: it for it in (volume, crowd, study, opening)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="*", default=list(scenes))
    with TemporaryDirectory() as os.environ["SHAPEFIT_AUTOSAVE"]:
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        user = User(viewer, launch.segment_widget(viewer))
        spin(lambda: all(ready.is_set() for ready in compiling.start().values()))
        for name in parser.parse_args().scenes:
            print(f"{name:28}stall ms CPU ms  whole s")
            viewer.layers.clear()
            scenes[name](user)
        viewer.window.remove_dock_widget("all")
        futures.wait(user.workspace.autosave.writing)
        viewer.close()


if __name__ == "__main__":
    main()
