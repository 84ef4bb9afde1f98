"""Work that is spread over images and layers reaches its file, and comes back as it was."""

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from editing_tools import VERSION_1, version_1_images
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtWidgets import QFileDialog
from shapes import ball, dice
from viewer_tools import DISC_A, DISC_B, DISCS, A, B, autosaved, noisy, reopened, wait

import napari_shapefit as sf
from napari_shapefit.editing.arrays.sparse import shown
from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.editing.state import Structure
from napari_shapefit.viewer.hooks.readers import open_path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.shapefit-work"


def drafted(user):
    """The labels of each map in each draft."""
    documents = [Work.load(draft).documents[0] for draft in autosaved(user)]
    return [shown(state.labels) for it in documents for state in it.maps.values()]


def test_work_on_two_sequences_and_in_two_layers_is_saved_together(user, path, tmp_path, notices):
    for name, image in (("t1", DISCS), ("t2", -DISCS)):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
        open_path(user.viewer, tmp_path / f"{name}.tif")
    for image, voxel in (("t1", A), ("t2", B)):
        user.choose(user.widget.source.image, image)
        user.click(voxel)
    user.choose(user.widget.source.labels, "New layer…")
    user.labels.name = "core"
    user.labels.paint(B, 7)
    before = {link.layer.name: link.layer.data.copy() for link in user.workspace.links}
    user.save_work(path)
    assert not autosaved(user)

    user = reopened(user.viewer, path)
    assert (user.image.name, user.labels.name) == ("t2", "core")
    assert [link.image.layer.name for link in user.workspace.links] == ["t1", "t2", "t2"]
    for name, labels in before.items():
        assert_array_equal(user.viewer.layers[name].data, labels)

    (tmp_path / "t1.tif").unlink()  # its labels still open, and are saved again
    user = reopened(user.viewer, path)
    assert "t1.tif" in notices.pop()
    assert_array_equal(user.viewer.layers["t1 labels"].data, before["t1 labels"])
    user.save_work(path)
    assert [it.image.name for it in Work.load(path).documents] == ["t1", "t2"]


def test_names_colours_features_and_negative_labels_come_back(user, path):
    user.open()
    mask = np.zeros(DISCS.shape, np.int32)
    mask[:5], mask[80:, 100:] = -1, 1
    features = {"index": [1], "name": ["liver"], "grade": [2.5]}
    colours = {1: "red", None: "blue"}
    user.workspace.use_labels(user.viewer.add_labels(mask, features=features, colormap=colours))
    user.click(A)
    user.labels.features = {"index": [1, 2], "name": ["liver", "=cyst"], "grade": [2.5, 1.0]}
    user.save_work(path)
    user.widget.files.open(path)
    assert user.data is not mask
    assert_array_equal(user.data, mask, strict=True)
    expected = {"index": [1, 2], "name": ["liver", "=cyst"], "grade": [2.5, 1.0]}
    assert user.labels.features.to_dict("list") == expected
    assert_allclose(user.labels.get_color(1), (1, 0, 0, 1))


def test_the_layer_shows_what_the_document_says_of_a_structure(user):
    user.open()
    user.click(A)
    user.link.document.describe(0, {1: Structure("cyst", (0, 0, 1), visible=False, locked=True)})
    assert user.labels.features["name"].tolist() == ["cyst"]
    assert_allclose(user.labels.get_color(1), (0, 0, 1, 0))
    user.press("Eraser")
    user.drag((40, 30), (40, 42))
    assert dice(user.data, DISC_A) > 0.95 and user.data[A]
    while user.state.structures:
        user.labels.undo()
    assert user.labels.get_color(1)[3] == 1 and not len(user.labels.features)


def test_strokes_and_scripts_on_earlier_labels_are_autosaved(user):
    user.open()
    user.click(A)
    first = user.labels
    user.open(DISCS[:80])
    first.paint((75, 100), 1)
    assert_array_equal(drafted(user), [first.data])
    first.data[:4] = 3
    first.refresh()
    assert_array_equal(drafted(user), [first.data])


def test_deleted_labels_are_offered_back(user):
    image = user.open()
    user.click(A)
    done = user.data.copy()
    user.viewer.layers.remove(user.labels)
    wait(lambda: user.link)
    assert_array_equal(drafted(user), [done])
    user.viewer.layers.remove(image)
    user.open()
    user.press("Restore")
    assert_array_equal(user.data, done)


@pytest.mark.parametrize("name", ["grey.png", "grey.jpg", "alpha.png"])
def test_work_on_a_picture_from_naparis_own_reader_reopens(user, path, tmp_path, name):
    grey = (DISCS + 20).clip(0).astype(np.uint8)
    planes = [grey, grey // 2, grey, 0 * grey + 255] if name == "alpha.png" else [grey] * 3
    iio.imwrite(tmp_path / name, np.dstack(planes))
    user.viewer.open(tmp_path / name, plugin="napari")
    wait(lambda: user.link)
    user.settle()
    user.seeds.add(A)
    user.settle()
    user.save_work(path)
    user = reopened(user.viewer, path)
    assert dice(user.data, DISC_A) > 0.9 and len(user.viewer.layers) == 3


def test_work_opens_on_its_own_file_and_not_on_a_copy_that_is_open(user, path, tmp_path):
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", DISCS)
    user = reopened(user.viewer, tmp_path / "a.tif")
    user.click(A)
    user.save_work(path)
    assert reopened(user.viewer, tmp_path / "b.tif", path).image.name == "a"


@pytest.mark.parametrize("name, letters", [("discs", "YX"), ("film", "TYX"), ("stack", "ZCYX")])
def test_work_of_version_1_goes_on(user, name, letters):
    images = version_1_images()
    user.viewer.add_image(images["t2"], name="t2")
    user.open(images[name], name=name)
    user.widget.files.open(VERSION_1 / f"{name}.shapefit-work")
    user.settle()
    assert (user.link.grid.letters, user.link.grid.image_shape) == (letters, images[name].shape)
    assert len(user.link.image.channels) == (name == "discs")
    assert (
        user.link.grid.geometry.spacing
        == {"discs": (0.5, 0.5), "film": (1, 1), "stack": (2, 1, 1)}[name]
    )
    assert user.data[tuple(user.state.seeds.voxels.T)].all()
    user.seeds.remove([len(user.seeds.data) - 1])
    user.settle()
    assert not user.data[B if name == "discs" else tuple(user.link.position)]


def test_opening_another_image_does_not_end_a_propagation(user):
    truth = np.stack([ball((64, 96), (32, 24 + 3 * t), 12) for t in range(8)])
    user.open(noisy(truth), axis_labels=("t", "y", "x"))
    user.click((0, 32, 24))
    film = user.labels
    user.editor.propagate(1)
    wait(lambda: film.data[2].any())
    user.open()
    assert all(dice(film.data[t], truth[t]) > 0.85 for t in range(8))
    film.undo()
    assert film.data.any((1, 2)).sum() == 1


@pytest.mark.parametrize("how", ["Save mask", "File > Save"])
def test_a_mask_takes_the_axes_and_the_scale_that_the_user_has_set(
    user, tmp_path, monkeypatch, how
):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([DISCS] * 5), imagej=True, metadata={"axes": "ZYX"}
    )
    user = reopened(user.viewer, tmp_path / "a.tif")
    user.workspace.open(user.image, "TYX")
    user.image.scale = (1, 0.25, 0.25)
    user.seeds.add((3, *B))
    user.settle()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "m.nii"), ""))
    user.press("Save mask…") if how == "Save mask" else user.labels.save(str(tmp_path / "m.nii"))
    mask = sf.read_labels(tmp_path / "m.nii")
    assert (mask.geometry.frames, mask.spacing) == (5, (0.25, 0.25))
    assert dice(mask.data[3], DISC_B) > 0.95


def test_no_mask_replaces_an_open_image(user, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", DISCS)
    user = reopened(user.viewer, tmp_path / "a.tif")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.tif"), ""))
    with pytest.raises(sf.InputError, match="an input is never changed"):
        user.widget.files.save_mask()
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), DISCS)


def test_closing_the_image_keeps_the_frames_that_are_propagated(user):
    truth = np.stack([ball((64, 96), (32, 24 + 3 * t), 12) for t in range(8)])
    image = user.open(noisy(truth), axis_labels=("t", "y", "x"))
    user.click((0, 32, 24))
    film = user.labels
    user.editor.propagate(1)
    wait(lambda: film.data[2].any())
    user.viewer.layers.remove(image)
    user.settle()
    assert film.data[:3].any((1, 2)).all() and film in user.viewer.layers
    assert_array_equal(drafted(user), [film.data])


def test_a_layer_that_was_never_used_leaves_no_draft(user, path):
    user.open()
    user.click(A)
    first = user.labels
    assert len(autosaved(user)) == 1
    user.new_labels()
    user.workspace.use_labels(first)
    user.save_work(path)
    assert not autosaved(user)


def test_saved_work_with_an_inner_structure_keeps_its_names_and_leaves_no_draft(user, path):
    user.open(np.stack([DISCS] * 9), name="scan")
    user.labels.paint((1, *A), 1)
    user.press("Inside")
    user.labels.paint((1, *A), 2)
    user.save_work(path)
    user.viewer.layers.remove("scan labels")
    user.viewer.layers.clear()
    assert not autosaved(user)
    user.viewer.add_image(np.stack([DISCS] * 9), name="scan")
    user.widget.files.open(path)
    assert user.labels.name == "inside scan labels" and user.link.position[0] == 1


def test_a_refused_name_is_explained_in_the_status(user, tmp_path, monkeypatch, notices):
    user.open()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.xyz"), ""))
    user.press("Save mask…")
    assert notices.pop() in user.status
