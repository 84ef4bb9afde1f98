"""The Results part of Segment."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from file_tools import DIRECTIONS, lps_affine, write_itk
from numpy.testing import assert_allclose
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from shapes import ball
from viewer_tools import DISC_A, DISC_B, LEFT, PLAIN, SHIFT, A, B, noisy, wait

from napari_shapefit.viewer.hooks import readers


@pytest.fixture
def results(user, segment):
    user.open_tab(segment.results)
    return segment.results


@pytest.fixture
def save(user, results, tmp_path, monkeypatch):
    def save(button, name, kind=""):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / name), kind))
        user.press(button)
        wait(lambda: not results.busy)

    return save


def shown(results, rows):
    wait(lambda: not results.busy and results.table.rowCount() == rows)
    return [entry.row for entry in results.table.entries]


def test_the_table_follows_the_objects_and_a_row_leads_to_its_object(user, viewer, results):
    user.open(scale=(0.5, 0.5), units="um")
    user.click(A)
    user.key("N")
    user.click(B)
    areas = [row["area"] for row in shown(results, 2)]
    assert_allclose(areas, [DISC_A.sum() / 4, DISC_B.sum() / 4], rtol=0.05)
    assert results.table.headerData(1, Qt.Orientation.Horizontal) == "area (µm²)"

    results.view.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    place = results.view.visualRect(results.table.index(1, 0)).center()
    QTest.mouseClick(results.view.viewport(), LEFT, PLAIN, place)
    assert user.labels.selected_label == 1
    assert_allclose(viewer.scene.camera.center[-2:], np.multiply(A, 0.5), atol=1)

    user.press("Show outlines")
    wait(lambda: "Outlines" in viewer.layers)
    assert_allclose(np.linalg.norm(viewer.layers["Outlines"].data[0] - A, axis=1), 18, atol=1)
    user.key("D", SHIFT)
    assert [row["label"] for row in shown(results, 1)] == [2]


def test_each_frame_has_its_rows_in_the_saved_table(user, results, save, tmp_path):
    user.open(noisy(np.stack([DISC_A] * 4)), axis_labels=list("tyx"), name="=film")
    user.click((1, *A))
    user.click((3, *A))
    save("Save table…", "t", "CSV (*.csv)")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["frame"] for row in rows] == ["1", "3"]
    assert float(rows[0]["intensity_mean"]) == pytest.approx(100, abs=4)


def test_surface_mesh_and_mask_of_an_oblique_scan(user, viewer, results, save, tmp_path):
    affine = lps_affine(DIRECTIONS["oblique"], (1, 1, 2))
    image = noisy(ball((16, 40, 44), (7, 18, 24), 10, (2, 1, 1)))
    readers.open_path(viewer, write_itk(tmp_path / "a.nrrd", image, affine))
    wait(lambda: user.link)
    user.click((7, 18, 24))
    centre = (affine @ (24, 18, 7, 1))[:3]
    assert_allclose([shown(results, 1)[0][f"centroid_{a}"] for a in "xyz"], centre, atol=0.5)

    save("Save mesh…", "m.ply")
    mesh = trimesh.load(tmp_path / "m.ply")
    assert mesh.is_volume
    assert_allclose(mesh.center_mass, centre, atol=0.5)
    save("Save mask…", "m.nii.gz")
    assert sitk.ReadImage(tmp_path / "m.nii.gz").IsSameImageGeometryAs(
        sitk.ReadImage(tmp_path / "a.nrrd")
    )

    user.press("Show surfaces")
    wait(lambda: "Surfaces" in viewer.layers)
    surface = viewer.layers["Surfaces"]
    assert_allclose(surface.extent.world.mean(0), user.labels.data_to_world((7, 18, 24)), atol=1)
    viewer.dims.ndisplay = 2
    assert user.labels.visible and not surface.visible


def test_a_name_that_the_dialog_did_not_ask_about_is_not_replaced(user, save, notices, tmp_path):
    user.open()
    (tmp_path / "m.tif").write_text("mine")
    save("Save mask…", "m", "TIFF (*.tif)")
    assert "exists" in notices.pop() and (tmp_path / "m.tif").read_text() == "mine"
    save("Save mask…", "m.docx", "TIFF (*.tif)")
    assert "Cannot save this as .docx" in notices.pop()


def test_the_table_has_no_row_headings_and_shows_the_diameter_beside_the_size(user):
    user.open()
    user.labels.paint((40, 36), 1)
    panel = user.widget.results
    user.open_tab(panel.view)
    wait(lambda: panel.table.entries)
    assert panel.view.verticalHeader().isHidden()
    assert panel.table.columns[:3] == ["label", "area", "max_diameter"]
