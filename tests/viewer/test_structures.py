"""The list of structures, and the tools that act on whole structures, with mouse and keys."""

import nrrd
import numpy as np
from file_tools import DIRECTIONS, lps_affine, write_itk
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog
from scipy import ndimage as ndi
from shapes import ball, dice
from viewer_tools import CONTROL, DISC_A, DISC_B, DISCS, SHIFT, A, B, User, noisy, reopened, wait

from napari_shapefit import read_labels
from napari_shapefit.viewer import launch

TUMOUR, CORE = (
    ball((20, 48, 56), (10, 24, 28), 15, (2, 1, 1)),
    ball((20, 48, 56), (10, 22, 31), 7, (2, 1, 1)),
)


def test_a_row_is_named_coloured_hidden_locked_and_deleted(user, monkeypatch, notices):
    user.open(scale=(0.5, 0.5), units="um")
    user.click(A)
    user.key("N")
    user.click(B)
    user.click_row(0)
    user.rename("<b>Liver")
    assert user.status.replace("μ", "µ").startswith(
        f"<b>Liver, {(user.data == 1).sum() / 4:.0f} µm²"
    )
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("blue"))
    for part in ("colour", "visible", "locked"):
        user.click_row(1, part)
    assert_allclose(user.labels.get_color(2), (0, 0, 1, 0))
    user.click_row(1, modifier=CONTROL)
    user.press("Delete")
    assert notices.pop() == "Object 2 is locked" and user.data[A] == 1
    user.click_row(1, "locked")
    user.key("D", SHIFT)
    assert not user.data.any() and not user.state.structures
    user.key("Z", CONTROL)
    assert [it.structure.name for it in user.rows()] == ["<b>Liver", ""]


def test_a_tumour_with_its_core_goes_into_one_file_and_comes_back(user, tmp_path, monkeypatch):
    affine = lps_affine(DIRECTIONS["axial"], (1, 1, 2))
    scans = {"t1ce": 0.2 * TUMOUR + CORE, "flair": TUMOUR}
    paths = [write_itk(tmp_path / f"{name}.nrrd", noisy(it), affine) for name, it in scans.items()]
    user = reopened(user.viewer, *paths)
    user.click((10, 24, 28))
    user.rename("Tumour")
    user.press("Inside")
    user.choose(user.widget.source.image, "t1ce")
    assert not user.viewer.layers["flair"].visible
    user.click((10, 22, 31))
    user.rename("Core")
    assert user.status.startswith("Core in Tumour, 1.") and "mL" in user.status
    path = tmp_path / "glioma.seg.nrrd"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    user.press("Save mask…")
    layers, header = nrrd.read(str(path))
    assert [header[f"Segment{n}_Name"] for n in (0, 1)] == ["Tumour", "Core"]
    assert dice(layers[0].T > 0, TUMOUR) > 0.93 and dice(layers[1].T > 0, CORE) > 0.9

    user = reopened(user.viewer)
    user = User(user.viewer, launch.fill(user.viewer, paths[0], labels=path))
    assert [(it.structure.name, it.depth) for it in user.rows()] == [("Tumour", 0), ("Core", 1)]
    user.open_tab(results := user.widget.results)
    wait(lambda: results.table.rowCount() == 2)
    assert [(it.row["name"], it.row["parent"]) for it in results.table.entries] == [
        ("Tumour", ""),
        ("Core", 1),
    ]


def test_one_click_splits_a_pair_and_one_merges_it(user):
    left = ball(DISCS.shape, (48, 50), 16)
    right = ball(DISCS.shape, (48, 79), 15) & ~left
    user.open(noisy(left + 0.7 * right))
    user.workspace.use_labels(user.viewer.add_labels((left | right).astype(np.uint8)))
    user.click((46, 80))
    assert dice(user.data == 2, right) > 0.97 and dice(user.data == 1, left) > 0.97
    user.key("M", SHIFT)
    user.click((48, 50))
    assert_array_equal(user.data, 2 * (left | right))


def test_a_loop_with_shift_fills_or_erases_an_area_of_the_current_structure(user):
    user.open()
    user.workspace.use_labels(user.viewer.add_labels(1 * DISC_A + 2 * DISC_B))
    user.click_row(0)
    loop, area = [(30.5, 40.5), (30.5, 99.5), (59.5, 99.5), (59.5, 40.5)], np.zeros_like(DISC_A)
    area[31:60, 41:100] = True
    user.press("Brush")
    user.drag(*loop, modifier=SHIFT)
    assert_array_equal(user.data, np.where(DISC_B, 2, DISC_A | area))
    user.press("Eraser")
    user.drag(*loop, modifier=SHIFT)
    assert_array_equal(user.data, np.where(DISC_B, 2, DISC_A & ~area))
    user.key("Z", CONTROL)
    user.drag((40, 25), (40, 30))
    assert user.data[45, 60] == 1 and not user.data[40, 25:30].any()


def test_a_parent_shows_as_an_outline_while_one_works_inside_it(user, recwarn):
    user.open(noisy(TUMOUR))
    user.click((10, 24, 28))
    outer = user.labels
    user.press("Inside")
    wait(lambda: outer.contour and not user.labels.contour, 5)
    user.viewer.dims.ndisplay = 3
    wait(lambda: not outer.contour, 5)
    assert not [it for it in recwarn if "Contours" in str(it.message)]


def test_the_key_for_saving_writes_the_mask_and_not_the_seeds(user, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.tif"), ""))
    user.open()
    user.click(A)
    user.key("S", CONTROL)
    assert_array_equal(read_labels(tmp_path / "a.tif").data, user.data)


def test_the_margin_is_physical_and_holds_for_one_or_all(user):
    user.open(scale=(0.5, 0.5), units="mm")
    user.workspace.use_labels(
        user.viewer.add_labels(1 * DISC_A + 2 * DISC_B, scale=(0.5, 0.5), units="mm")
    )
    user.click_row(0)
    user.widget.changes.margin.setValue(1.5)
    user.key("G", SHIFT)
    assert_array_equal(user.data, (ndi.distance_transform_edt(~DISC_A) <= 3) + 2 * DISC_B)
    user.widget.changes.every.click()
    user.press("Shrink")
    assert_array_equal(user.data == 2, ndi.distance_transform_edt(DISC_B) > 3)


def test_tools_and_undo_work_while_the_image_is_selected(user):
    image = user.open()
    user.viewer.layers.selection.active = image
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95 and user.viewer.layers.selection.active is image
    user.key("Z", CONTROL)
    assert not user.data.any()
    user.key("W")
    user.viewer.layers.selection.active = image
    user.drag((80, 10), (80, 30))
    assert user.data[80, 10:30].all()
    points = user.viewer.add_points(ndim=2)
    points.mode = "add"
    user.click(B)
    assert len(points.data) == 1 and not user.data[B] and user.widget.tools.current is None


def test_only_the_current_objects_seeds_show_and_a_pasted_one_counts(user):
    user.open()
    user.click(A)
    user.key("N")
    user.click(B)
    assert user.seeds.face_color[:, 3].tolist() == user.seeds.border_color[:, 3].tolist() == [0, 1]
    user.seeds.selected_data = {1}
    user.key("C", CONTROL)
    user.key("V", CONTROL)
    wait(lambda: len(user.state.seeds) == 3, 5)


def test_reopening_the_dock_keeps_the_layer_in_hand_and_the_settings(user):
    user.open()
    user.click(A)
    first = user.link
    user.press("Overlapping")
    user.click(A)
    user.click_row(0)
    user.editor.update(faces=12)
    user.viewer.window.remove_dock_widget("all")
    editor = launch.segment_widget(user.viewer).editor
    assert editor.display is first and editor.settings.faces == 12


def test_the_next_patient_in_a_folder_gets_structures_of_their_own(user, tmp_path):
    affine = lps_affine(DIRECTIONS["axial"], (1, 1, 2))
    paths = [write_itk(tmp_path / f"patient{n}.nrrd", noisy(TUMOUR), affine) for n in (1, 2)]
    user = reopened(user.viewer, *paths)
    user.labels.paint((10, 24, 28), 1)
    assert user.rows()[0].voxels
    user.choose(user.widget.source.image, "patient1")
    assert not user.data.any()
