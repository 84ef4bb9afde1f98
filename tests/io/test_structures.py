"""Names, nesting and overlaps in masks, and outlines for Fiji and QuPath."""

import json

import nibabel as nib
import numpy as np
import pytest
import read_roi
import shapely
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from shapes import ball
from skimage.measure import points_in_poly

import napari_shapefit as sf
from napari_shapefit import cli

SHAPE = (6, 20, 24)
GRID = sf.Geometry.regular(SHAPE, (2, 0.5, 0.5), unit="mm", patient=True)
TUMOUR, CORE = ball(SHAPE, (3, 9, 9), 7), ball(SHAPE, (3, 9, 9), 2)
VESSEL = ball(SHAPE, (3, 9, 17), 4)
SEGMENTS = {
    1: sf.Segment("Ödem", (1.0, 0.5, 0.0), id="2.25.7", tags="TerminologyEntry:a~SCT^1^b|"),
    2: sf.Segment("core", (0.0, 0.0, 1.0), parent=1),
    3: sf.Segment("vessel", (0.0, 1.0, 0.0)),
    4: sf.Segment("still empty", (1.0, 1.0, 1.0)),
}


def structures(path):
    layers = sf.read_layers(path)
    found = {label: np.asarray(it.data) == label for it in layers for label in it.segments}
    return found, {label: s for it in layers for label, s in it.segments.items()}


def test_overlapping_structures_go_into_slicers_layers_and_come_back(tmp_path):
    path = tmp_path / "m.seg.nrrd"
    sf.write_labels(path, [TUMOUR, 2 * CORE, 3 * VESSEL], GRID, SEGMENTS)
    seen = sitk.ReadImage(path)
    assert_array_equal(sitk.GetArrayFromImage(seen), np.stack([TUMOUR, 2 * CORE, 3 * VESSEL], -1))
    assert [seen.GetMetaData(f"Segment{n}_Layer") for n in range(4)] == list("0120")
    assert seen.GetMetaData("Segment0_Name") == "Ödem" and seen.GetSpacing() == (0.5, 0.5, 2)
    found, segments = structures(path)
    assert segments == SEGMENTS
    assert_array_equal([found[n] for n in (1, 2, 3, 4)], [TUMOUR, CORE, VESSEL, 0 * CORE])
    with pytest.raises(sf.InputError, match="overlap"):
        sf.read_labels(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".tif", ".zarr"])
def test_every_format_keeps_names_and_nesting(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    for labels in ([2 * CORE, TUMOUR], TUMOUR + 1 * CORE):
        sf.write_labels(path, labels, GRID, SEGMENTS)
        found, segments = structures(path)
        assert segments == SEGMENTS
        assert_array_equal([found[1], found[2]], [TUMOUR, CORE])
        assert_array_equal(sf.read_labels(path).data, TUMOUR + 1 * CORE)
    if suffix == ".nii.gz":
        assert_array_equal(nib.load(path).get_fdata().T, TUMOUR + 1 * CORE)
    if suffix in (".nii.gz", ".mha"):
        assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), TUMOUR + 1 * CORE)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([TUMOUR, 3 * VESSEL], "overlap"),
        ([TUMOUR, 2 * VESSEL], "overlap"),  # a child that reaches beyond its parent
        ([TUMOUR, CORE], "two layers"),
    ],
)
def test_what_one_label_image_cannot_hold_is_refused(tmp_path, layers, cause):
    with pytest.raises(sf.InputError, match=cause):
        sf.write_labels(tmp_path / "m.nii.gz", layers, GRID, SEGMENTS)


@pytest.mark.parametrize("layer_fields", [True, False])
def test_slicers_layers_that_share_a_value_get_labels_of_their_own(tmp_path, layer_fields):
    file = sitk.GetImageFromArray(np.stack([CORE, VESSEL], -1).astype(np.uint8), isVector=True)
    for n in (0, 1):
        fields = {"ID": f"s{n}"} | ({"Layer": str(n), "LabelValue": "1"} if layer_fields else {})
        for key, value in fields.items():
            file.SetMetaData(f"Segment{n}_{key}", value)
    sitk.WriteImage(file, tmp_path / "m.seg.nrrd")
    assert_array_equal(sf.read_labels(tmp_path / "m.seg.nrrd").data, CORE + 2 * VESSEL)


def test_the_table_of_a_file_has_each_structure_whole(tmp_path, capsys):
    sf.write_labels(tmp_path / "m.seg.nrrd", [TUMOUR, 2 * CORE, 3 * VESSEL], GRID, SEGMENTS)
    assert cli.run(["measure", str(tmp_path / "m.seg.nrrd")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1].startswith(f"1 Ödem mm {TUMOUR.sum() / 2:g} ")
    assert lines[2].startswith(f"2 core 1 mm {CORE.sum() / 2:g} ")


RAGGED = np.random.default_rng(0).choice(3, (14, 16), p=(0.25, 0.6, 0.15))
RAGGED[:2, :3] = 3
CENTRES = np.indices(RAGGED.shape).reshape(2, -1)[::-1].T + 0.5


def test_geojson_has_valid_polygons_of_exactly_the_pixels(tmp_path):
    sf.write_labels(tmp_path / "o.geojson", RAGGED, None, SEGMENTS)
    features = json.loads((tmp_path / "o.geojson").read_text())["features"]
    assert [it["properties"]["name"] for it in features] == ["Ödem", "vessel", "core"]
    for feature in features:
        label = feature["properties"]["measurements"]["label"]
        mask = np.isin(RAGGED, (1, 2) if label == 1 else label)
        shape = shapely.from_geojson(json.dumps(feature["geometry"]))
        assert shape.is_valid and shape.area == mask.sum()
        assert_array_equal(shapely.contains_xy(shape, *CENTRES.T), mask.ravel())


def test_imagejs_rois_fill_to_the_same_pixels_in_their_own_slice(tmp_path):
    sf.write_labels(tmp_path / "rois.zip", np.stack([0 * RAGGED, RAGGED]))
    rois = read_roi.read_roi_zip(str(tmp_path / "rois.zip"))
    assert list(rois) == ["1-z2", "2-z2", "3-z2"]
    for label, roi in enumerate(rois.values(), 1):
        rings = roi.get("paths") or [np.transpose([roi["x"], roi["y"]])]
        inside = sum(points_in_poly(CENTRES, ring) for ring in rings) % 2
        assert_array_equal(inside, RAGGED.ravel() == label)
        assert roi["position"]["slice"] == 2
