"""Saved work, autosave and recovery."""

import shutil
import subprocess
import sys

import numpy as np
import tifffile
from qtpy.QtWidgets import QFileDialog
from shapes import dice
from viewer_tools import DISC_A, DISC_B, DISCS, A, B, User, autosaved, reopened, wait

import napari_shapefit as sf
from napari_shapefit.editing.arrays import sparse
from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.viewer import launch


def test_everything_comes_back_even_when_the_folder_has_moved(viewer, tmp_path, monkeypatch):
    (old := tmp_path / "old").mkdir()
    tifffile.imwrite(old / "discs.tif", DISCS)
    user = reopened(viewer, old / "discs.tif")
    user.image.units, user.image.scale = ("mm", "mm"), (0.5, 0.5)
    viewer.reset_view()
    user.click(A)
    first = user.data.copy()
    user.click((80, 20))
    user.key("N")
    user.editor.use_template(sf.Template.from_labels(DISC_B, (0.5, 0.5)), "disc")
    user.editor.update(stiffness=2.5)
    user.click(B)
    user.labels.paint((5, 120), 9)
    user.link.document.set_rectangles(user.link.map_id, np.array([[(2, 3), (94, 126)]]))
    user.settle()
    data, state, seeds = user.data.copy(), user.state, user.seeds.data
    monkeypatch.setattr(
        QFileDialog,
        "getSaveFileName",
        lambda *offered: (offered[2].removesuffix(".shapefit-work"), ""),
    )
    user.press("Save work…")
    assert not autosaved(user)

    user = reopened(viewer, shutil.move(old, tmp_path / "new") / "discs.shapefit-work")
    user.settle()
    np.testing.assert_array_equal(user.data, data)
    np.testing.assert_allclose(user.seeds.data, seeds)
    assert user.state.pinned.count and not user.state.pinned.differences(state.pinned).tiles
    assert user.state.rectangles.tolist() == [[[2, 3], [94, 126]]]
    assert (user.link.grid.geometry.spacing, user.link.grid.geometry.unit) == ((0.5, 0.5), "mm")
    assert user.editor.settings.stiffness == 2.5
    assert user.widget.mouse.shape.currentText() == "Template: disc"
    assert [it.model and it.model.kind for it in user.regions()] == [
        "dnsm",
        "template",
        None,
    ]
    user.seeds.remove([1])
    user.settle()
    np.testing.assert_array_equal(user.data == 1, first == 1)


def test_further_channels_are_reopened_with_the_work(viewer, tmp_path):
    for name, image in (("t1", DISCS), ("t2", -DISCS)):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
    user = reopened(viewer, tmp_path / "t1.tif", tmp_path / "t2.tif")
    user.link.image.use(channels=(viewer.layers["t1"],))
    user.save_work(tmp_path / "a.shapefit-work")
    user = reopened(viewer, tmp_path / "a.shapefit-work")
    assert [layer.name for layer in (user.image, *user.link.image.channels)] == ["t2", "t1"]
    assert viewer.layers.selection.active is user.seeds


def test_work_is_not_opened_on_another_image(user, tmp_path, notices):
    user.open()
    user.click(A)
    user.save_work(tmp_path / "a.shapefit-work")
    user.viewer.layers.clear()
    user.open(DISCS[::-1])
    user.widget.files.open(tmp_path / "a.shapefit-work")
    assert "missing or changed" in notices.pop()
    assert user.image is None and dice(user.data, DISC_A) > 0.95


def test_autosave_holds_no_unfinished_fit_and_is_offered_with_its_image(user):
    user.open()
    assert not autosaved(user)
    user.click(A)
    done = user.data.copy()
    user.key("N")
    user.start(B)
    (path,) = autosaved(user)
    np.testing.assert_array_equal(sparse.shown(Work.load(path).documents[0].maps[0].labels), done)
    user = reopened(user.viewer)
    wait(lambda: autosaved(user))
    user.open(DISCS[::-1])
    assert not user.widget.offer.isVisible()
    user.viewer.layers.clear()
    user.open()
    user.press("Restore", settle=False)
    assert user.editor.settings.pace == 1e6  # as it was when `start` held the fit
    user.finish()
    np.testing.assert_array_equal(user.data == 1, done)
    assert dice(user.data == 2, DISC_B) > 0.95  # the click that was waiting
    assert len(user.viewer.layers) == 3
    user.click(np.add(B, 3))
    assert len(autosaved(user)) == 1


def test_work_is_offered_after_a_crash(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "discs.tif", DISCS)
    user = reopened(viewer, tmp_path / "discs.tif")
    user.click(A)
    (path,) = autosaved(user)
    user = reopened(viewer)
    wait(lambda: not path.with_suffix(".lock").exists())
    crash = (
        "import os, pathlib, sys; from napari_shapefit.editing.saving.autosave import Draft; "
        "draft = Draft(pathlib.Path(sys.argv[1])); draft.claim(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", crash, path])
    user = reopened(viewer)
    assert "discs" in user.widget.offer.text.text()
    user.press("Restore")
    assert dice(user.data, DISC_A) > 0.95
    assert len(Work.load(path).documents[0].maps[0].seeds) == 1


def test_a_failing_autosave_says_so(user, notices, tmp_path):
    (tmp_path / "autosave").write_text("a file where the folder should be")
    user.open()
    user.click(A)
    wait(lambda: user.workspace.check_autosave() or notices)
    assert "save your work yourself" in notices.pop()


def test_a_mask_opens_for_correction(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "discs.tif", DISCS)
    tifffile.imwrite(tmp_path / "result.tif", 3 * DISC_A.astype(np.uint8))
    user = User(viewer, launch.fill(viewer, tmp_path / "discs.tif", labels=tmp_path / "result.tif"))
    viewer.reset_view()
    user.click(B)
    assert user.data[A] == user.data[B] == 3
    assert len(viewer.layers) == 3


def test_a_batch_result_is_taken_up_when_it_is_opened(user):
    user.open()
    user.click(A)
    image = user.viewer.add_image(DISCS[::-1])
    mask = user.viewer.add_labels(DISC_A[::-1].astype(np.uint8), metadata={"to_correct": True})
    wait(lambda: user.labels is mask)
    assert user.image is image
    assert user.editor.number == 1
