"""Opening, painting and saving files in the real window."""

import json
from pathlib import Path

import nibabel as nib
import npe2
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from file_tools import DIRECTIONS, lps_affine, noisy, write_dicom, write_itk, write_points
from napari.layers import Labels
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QInputDialog, QLineEdit
from shapes import ball, dice
from viewer_tools import wait

import napari_shapefit as sf
from napari_shapefit import cli
from napari_shapefit.editing.arrays.sparse import SparseLabels
from napari_shapefit.editing.arrays.tiles import TiledArray
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.hooks import readers, writers

PLUGIN = "napari-shapefit"
BALL = ball((16, 44, 50), (6, 18, 30), 7, (2, 0.7, 0.5))


def hyperstack(path):
    stack = np.stack([noisy(BALL), noisy(~BALL)], 1)
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(path, stack, imagej=True, resolution=(2, 1 / 0.7), metadata=metadata)
    return path


@pytest.mark.parametrize("direction", ["ras", "sagittal", "oblique"])
def test_a_scan_is_clicked_painted_and_saved_on_its_grid(user, viewer, tmp_path, direction):
    source = write_itk(tmp_path / "a.nii.gz", noisy(BALL), lps_affine(DIRECTIONS[direction]))
    viewer.open(source, plugin=PLUGIN)
    wait(lambda: user.link)
    user.click((6, 18, 30))
    viewer.layers.selection.active = user.labels
    user.labels.mode, user.labels.brush_size = "paint", 3
    user.click((12, 38, 5))
    assert dice(user.data, BALL) > 0.85 and user.data[12, 38, 5]

    user.labels.save(str(tmp_path / "m.seg.nrrd"))
    saved = sitk.ReadImage(tmp_path / "m.seg.nrrd")
    assert saved.IsSameImageGeometryAs(sitk.ReadImage(source))
    assert_array_equal(sitk.GetArrayFromImage(saved), user.data)
    colour = nrrd.read_header(str(tmp_path / "m.seg.nrrd"))["Segment0_Color"]
    assert_allclose(np.array(colour.split(), float), user.labels.get_color(1)[:3], atol=1e-3)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "LAI", "RPI"])
def test_the_patients_left_and_back_are_right_and_down(viewer, tmp_path, orientation):
    voxels = np.zeros((3, 20, 20), np.uint8)
    voxels[:, 12:, 16:] = 255  # in LPS
    sitk.WriteImage(
        sitk.DICOMOrient(sitk.GetImageFromArray(voxels), orientation), tmp_path / "a.nii"
    )
    (layer,) = viewer.open(tmp_path / "a.nii", plugin=PLUGIN)
    assert_allclose(layer.extent.world, [(-2, 0, 0), (0, 19, 19)])
    picture = viewer.screenshot(flash=False)[..., :3].min(-1) > 250
    assert (np.argwhere(picture).min(0) > np.divide(picture.shape, 2)).all()


def test_channels_are_layers_with_spacing_and_units(viewer, tmp_path):
    first, second = viewer.open(hyperstack(tmp_path / "a.tif"), plugin=PLUGIN)
    assert_array_equal(second.data, noisy(~BALL))
    assert_allclose(first.scale, (2, 0.7, 0.5))
    assert str(first.units[0]) == "micrometer"


def test_a_multiscale_zarr_with_channels_stays_lazy_and_is_outlined(user, viewer, tmp_path):
    levels = [{"path": name} for name in "01"]
    described = {"multiscales": [{"axes": list("tczyx"), "datasets": levels}]}
    group = zarr.create_group(tmp_path / "a.zarr", attributes=described)
    for name, step in (("0", 1), ("1", 2)):
        group.create_array(name, data=np.stack([noisy(BALL)] * 2)[None, ..., ::step, ::step])
    first, _ = viewer.open(tmp_path / "a.zarr", plugin=PLUGIN)
    assert first.multiscale and not isinstance(first.data[0], np.ndarray)
    wait(lambda: user.link)
    user.click((6, 18, 30))
    assert dice(user.data, BALL) > 0.85


def test_an_image_from_naparis_own_reader_keeps_its_files_calibration(user, viewer, tmp_path):
    viewer.open(hyperstack(tmp_path / "a.tif"), plugin="napari")
    wait(lambda: user.link)
    (tmp_path / "fiji.csv").write_text(" ,X,Y,Ch,Slice\n1,15.000,12.600,2,7\n")
    user.widget.tools.load_seeds(tmp_path / "fiji.csv")
    user.settle()
    assert_allclose(user.seeds.data, [(6, 0, 18, 30)])
    user.labels.save(str(tmp_path / "m.tif"), plugin=PLUGIN)
    saved = sf.read_labels(tmp_path / "m.tif")
    assert dice(saved.data, BALL) > 0.7
    assert_allclose(saved.spacing, (2, 0.7, 0.5))


def test_labels_without_a_file_are_saved_with_their_own_scale(viewer, tmp_path):
    layer = viewer.add_labels(BALL, scale=(3, 2, 1), translate=(5, 6, 7), units="mm")
    layer.save(str(tmp_path / "m.nii"))
    assert_allclose(nib.load(tmp_path / "m.nii").affine[:3] @ (1, 1, 1, 1), (-8, -8, 8))


def test_sparse_labels_are_saved_without_being_made_whole(viewer, tmp_path):
    data = SparseLabels(TiledArray.zeros((2, 30000, 30000), np.uint16))
    data[1, 500:600, 20000:20010] = 300
    meta = Labels(np.zeros((2, 2, 2), np.uint16)).as_layer_data_tuple()[1]
    writers.write_labels(str(tmp_path / "m.zarr"), data, meta)
    assert (sf.read_image(tmp_path / "m.zarr").data[:, 400:700, 19000:21000] == 300).sum() == 1000


def test_a_segmentation_keeps_its_names_and_colours_through_the_viewer(viewer, tmp_path):
    segments = {3: sf.io.Segment("liver", (0.2, 0.4, 0.6))}
    sf.write_labels(tmp_path / "a.seg.nrrd", 3 * BALL, None, segments)
    (layer,) = viewer.open(tmp_path / "a.seg.nrrd", plugin=PLUGIN)
    layer.data[0, 0, 0] = 4
    layer.save(str(tmp_path / "b.seg.nrrd"))
    saved = sf.read_labels(tmp_path / "b.seg.nrrd").segments
    assert saved[3] == segments[3] and any(saved[4].colour)


def test_slicer_points_land_on_a_dicom_series(viewer, tmp_path):
    affine = lps_affine(DIRECTIONS["coronal"])
    (image,) = viewer.open(write_dicom(tmp_path / "d", noisy(BALL)[None], affine), plugin=PLUGIN)
    markups = {
        "markups": [{"controlPoints": [{"position": (affine @ (30, 18, 6, 1))[:3].tolist()}]}]
    }
    (tmp_path / "F.mrk.json").write_text(json.dumps(markups))
    (points,) = viewer.open(tmp_path / "F.mrk.json", plugin=PLUGIN)
    assert_allclose(points.data_to_world(points.data[0]), image.data_to_world((6, 18, 30)))


def test_what_napari_opens_well_is_left_to_it(tmp_path):
    for name in ("a.png", "a.jpg", "a.tif"):
        PIL.Image.new("L", (4, 4)).save(tmp_path / name)
    (tmp_path / "a.json").write_text("{}")
    assert not any(readers.get_reader(str(path)) for path in [tmp_path, *tmp_path.iterdir()])


def test_a_batchs_case_is_corrected_and_saved_back(user, viewer, tmp_path, monkeypatch):
    hyperstack(tmp_path / "a.tif")
    write_points(tmp_path / "a.csv", [(6, 18, 30)])
    batch = ["batch", str(tmp_path), "-o", str(tmp_path / "out"), "--workers", "0"]
    assert cli.run(batch) == 0
    launch.fill(viewer, tmp_path / "out/cases/a.shapefit-case")
    wait(lambda: user.link and user.labels.name == "a labels")
    assert dice(user.data, BALL) > 0.85

    user.labels.paint((2, 3, 4), 2)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *offered: (offered[2], ""))
    user.widget.files.save_mask()
    user.settle()
    assert cli.run(batch) == 0
    assert "\na,2," in (tmp_path / "out/measurements.csv").read_text(encoding="utf-8-sig")


@pytest.mark.parametrize("key", ["cell", "nuclei_3d", "tumour", "moving_cells", "population"])
def test_samples_open_calibrated(viewer, key):
    image, *_ = viewer.open_sample(PLUGIN, key)
    assert np.ptp(image.data) > 0 and str(image.units[-1]).endswith("meter")


def test_a_scan_in_other_planes_overlays_the_first(viewer, tmp_path):
    axial = sitk.ReadImage(write_itk(tmp_path / "a.nii", noisy(BALL), lps_affine(np.eye(3))))
    sitk.WriteImage(sitk.DICOMOrient(axial, "PIL"), tmp_path / "s.nii")
    first, second = (viewer.open(tmp_path / name, plugin=PLUGIN)[0] for name in ("a.nii", "s.nii"))
    places = [it.data_to_world(np.argwhere(it.data > 110).mean(0)) for it in (first, second)]
    assert_allclose(*places, atol=1e-4)


def test_the_user_picks_one_of_a_files_images(viewer, tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for n in (1, 2):
            file.write(np.full((5, 5), n, np.uint8), metadata={"Name": f"well {n}"})
    monkeypatch.setattr(QInputDialog, "getItem", lambda *asked: (asked[3][1], True))
    (layer,) = viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN)
    assert layer.data[0, 0] == 2 and layer.metadata["path"].endswith("a.ome.tif#2")


def test_overlapping_segments_and_the_labels_in_a_zarr_are_labels_layers(tmp_path):
    segments = {1: sf.Segment("tumour"), 2: sf.Segment("core", parent=1)}
    sf.write_labels(tmp_path / "m.seg.nrrd", [BALL, 2 * BALL], None, segments)
    layers = readers.read(tmp_path / "m.seg.nrrd")
    assert [keywords["features"]["name"] for _, keywords, _ in layers] == [["tumour"], ["core"]]

    sf.write_labels(path := tmp_path / "a.zarr", BALL)
    group = zarr.open_group(path)
    group.attrs.put({"multiscales": group.attrs["multiscales"]})
    group.create_group("labels", attributes={"labels": ["cells"]})
    sf.write_labels(tmp_path / "cells.zarr", BALL)
    (tmp_path / "cells.zarr").rename(path / "labels/cells")
    assert [kind for _, _, kind in readers.read(path)] == ["image", "labels"]


def test_napari_offers_the_plugin_for_dicom_under_any_name_and_first_for_saving(viewer, tmp_path):
    manager = npe2.PluginManager()
    manager.register(npe2.PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml"))
    ours = ["1.DCM", "1.IMA", "IM1", "A3F9BC0D", "MR.1.2.3", "CT.1.840.1137", "a.ome.btf"]
    names = [*ours, "a.png", "cell12.jpg", "a.csv", "a.mp4"]
    assert [name for name in names if list(manager.iter_compatible_readers([name]))] == ours

    manager = npe2.PluginManager.instance()
    manager.disable(PLUGIN)
    manager.enable(PLUGIN)  # which puts it last
    viewer.open(hyperstack(tmp_path / "a.tif"), plugin=PLUGIN)
    assert next(manager.iter_compatible_writers(["labels"])).command.startswith(PLUGIN)
    launch.segment_widget(viewer)
    assert ".tif" in next(manager.iter_compatible_writers(["labels"])).filename_extensions


def test_an_unknown_voxel_size_says_so_and_can_be_typed(user):
    user.open()
    (field,) = (
        it for it in user.widget.findChildren(QLineEdit) if "Unknown" in it.placeholderText()
    )
    user.open_tab(field.parentWidget())
    assert not field.text()
    QTest.keyClicks(field, "0.5 um")
    QTest.keyClick(field, Qt.Key.Key_Return)
    user.settle()
    grid = user.link.grid.geometry
    assert (grid.spacing, grid.unit) == ((0.5, 0.5), "µm")
