"""DICOM SEG and RTSTRUCT."""

import highdicom as hd
import numpy as np
import pytest
import shapely
import SimpleITK as sitk
from dicom_tools import WORLD, enhanced, plane, save, series
from file_tools import DIRECTIONS, lps_affine, write_dicom
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

import napari_shapefit as sf
from napari_shapefit.workflows.scoring import MaskPair, scores

HEIGHTS = [8, 0, 4, 2, 6]
LIVER, LESION, VESSEL = np.zeros((3, 5, 8, 10), bool)
LIVER[1:4, 1:7, 1:6] = LESION[2, 3:5, 2:4] = VESSEL[::2, 2, 4:9] = True
TERMS = (
    "TerminologyEntry:Segmentation category and type - DICOM master list~SCT^123037004^Anatomy"
    "~SCT^10200004^Liver~^^~Anatomic codes - DICOM master list~^^~^^|"
)
SEGMENTS = {
    3: sf.Segment("Leber, größer", (1.0, 0.0, 0.0), tags=TERMS),
    7: sf.Segment("lesion", parent=3),
    9: sf.Segment("vessel"),
}


def masks(path, on=None):
    layers = sf.read_layers(path, on)
    return {label: it.data == label for it in layers for label in it.segments}


@pytest.fixture(params=["series", "enhanced"])
def scan(request, tmp_path):
    if request.param == "series":
        return sf.read_image(series(tmp_path / "ct", HEIGHTS))
    return sf.read_image(enhanced(tmp_path / "ct/a.dcm", HEIGHTS, HEIGHTS))


def test_a_seg_keeps_overlaps_names_and_labels_and_lies_on_its_scan(tmp_path, scan):
    path = tmp_path / "seg.dcm"
    sf.write_labels(path, [3 * LIVER, 7 * LESION, 9 * VESSEL], scan.geometry, SEGMENTS)
    seen = (
        hd.seg.segread(path)
        .get_volume()
        .match_geometry(
            hd.VolumeGeometry(scan.geometry.affine[:, [2, 1, 0, 3]], LIVER.shape, "PATIENT", WORLD)
        )
    )
    assert_array_equal(seen.array, np.stack([LIVER, LESION, VESSEL], -1))
    found = masks(path, scan.geometry)
    assert_array_equal([found[3], found[7], found[9]], [LIVER, LESION, VESSEL])
    liver, lesion = (it.segments for it in sf.read_layers(path)[:2])
    assert (liver[3].name, liver[3].tags, lesion[7].parent) == (SEGMENTS[3].name, TERMS, 3)
    assert_allclose(liver[3].colour, (1, 0, 0), atol=0.01)


def test_a_seg_opens_in_gdcm_and_alone_has_the_slices_that_it_spans(tmp_path, scan):
    sf.write_labels(path := tmp_path / "seg.dcm", LIVER, scan.geometry)
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)) > 0, LIVER[1:4])
    for mask, spanned in ((VESSEL, VESSEL), (LESION, LESION[2:3])):
        sf.write_labels(path, mask, scan.geometry)
        assert_array_equal(sf.read_labels(path, scan.geometry).data, mask)
        alone = sf.read_labels(path)
        assert_array_equal(alone.data, spanned)
        assert alone.spacing == pytest.approx((2, 0.7, 0.5))


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP"])
def test_the_other_kinds_of_seg(tmp_path, kind):
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    sf.write_labels(path := tmp_path / "seg.dcm", LIVER, grid)
    writing = sf.io.formats.module("dicom.seg_writing")
    images = [writing._source(name, 2) for name, _ in grid.header.frames]
    values = np.where(LIVER, 0.9, 0.2) if kind == "FRACTIONAL" else LIVER.astype(np.uint8)
    described = [hd.seg.segread(path).get_segment_description(1)]
    ids = hd.UID(), 1, hd.UID(), 1
    hd.seg.Segmentation(images, values, kind, described, *ids, *"abcd").save_as(path)
    assert_array_equal(sf.read_labels(path, grid).data, LIVER)


def test_a_seg_of_a_radiograph_and_of_uneven_slices(tmp_path):
    picture = save(tmp_path / "x.dcm", plane(1), uid.ComputedRadiographyImageStorage)
    for source in (picture, series(tmp_path / "ct", [0, 2, 4, 8, 12])):
        grid = sf.read_image(source).geometry
        mask = np.random.default_rng(0).integers(0, 3, grid.shape)
        sf.write_labels(tmp_path / "seg.dcm", mask, grid)
        assert_array_equal(sf.read_labels(tmp_path / "seg.dcm", grid).data, mask)


@pytest.mark.parametrize(("count", "shear"), [(1, 0), (5, 0), (5, 0.6)])
def test_a_seg_of_an_oblique_series_from_another_writer(tmp_path, count, shear):
    affine = lps_affine(DIRECTIONS["oblique"])
    affine[:3, 2] += shear * affine[:3, 1]
    grid = sf.read_image(write_dicom(tmp_path, LIVER[None, :count] * np.int16(1), affine)).geometry
    mask = VESSEL[:count].reshape(grid.shape)
    sf.write_labels(path := tmp_path / "seg.dcm", mask, grid)
    assert_array_equal(sf.read_labels(path, grid).data, mask)
    assert_array_equal(sf.read_labels(path).on(grid, path).data, mask)


def test_a_seg_needs_a_dicom_image(tmp_path):
    with pytest.raises(sf.InputError, match="refers to the DICOM image"):
        sf.write_labels(tmp_path / "seg.dcm", LIVER)


def rectangle(height, rows, columns):
    """Round the pixels in those ranges."""
    (top, bottom), (left, right) = np.subtract(rows, 0.5), np.subtract(columns, 0.5)
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    points = [round(it, 3) for x, y in corners for it in (5 + 0.5 * x, 7 + 0.7 * y, height)]
    return {"ContourGeometricType": "CLOSED_PLANAR", "ContourData": points}


def structure_set(path, contours, world=WORLD):
    names = [
        {"ROINumber": n, "ROIName": name, "ReferencedFrameOfReferenceUID": world}
        for n, name in enumerate(contours, 1)
    ]
    drawn = [
        {"ReferencedROINumber": n, "ROIDisplayColor": [255, 0, 0], "ContourSequence": it}
        for n, it in enumerate(contours.values(), 1)
    ]
    attributes = {"StructureSetROISequence": names, "ROIContourSequence": drawn}
    return save(path, None, uid.RTStructureSetStorage, Modality="RTSTRUCT", **attributes)


@pytest.mark.parametrize("place", ["ct/rs.dcm", "plan/rs.dcm"])
def test_contours_are_filled_with_holes_and_overlaps_on_the_scan_that_they_name(tmp_path, place):
    series(tmp_path / "ct", HEIGHTS)
    liver = [*(rectangle(z, (1, 7), (1, 6)) for z in (2, 4, 6)), rectangle(4, (3, 5), (2, 4))]
    vessel = [rectangle(z, (2, 3), (4, 9)) for z in (0, 4, 8)]
    path = structure_set(tmp_path / place, {"liver": liver, "vessel": vessel, "none": []})
    found = masks(path)
    assert_array_equal([found[1], found[2], found[3]], [LIVER & ~LESION, VESSEL, 0 * LIVER])
    assert sf.read_layers(path)[1].segments == {2: sf.Segment("vessel", (1, 0, 0))}
    assert sf.read_image(tmp_path / "ct").data.shape == LIVER.shape


@pytest.mark.parametrize(
    ("height", "world", "cause"),
    [(3, WORLD, "do not lie in"), (20, WORLD, "outside"), (2, "1.9", "another scan")],
)
def test_contours_of_another_grid_are_refused(tmp_path, height, world, cause):
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    path = structure_set(tmp_path / "rs.dcm", {"a": [rectangle(height, (1, 3), (1, 3))]}, world)
    with pytest.raises(sf.InputError, match=cause):
        sf.read_labels(path, grid)


def test_a_couch_that_is_wider_than_the_scan_is_cut_at_its_border(tmp_path):
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    path = structure_set(tmp_path / "rs.dcm", {"couch": [rectangle(2, (1, 3), (-20, 40))]})
    assert masks(path, grid)[1].sum() == 2 * grid.shape[2]


def test_contours_that_are_cut_short_anywhere_are_refused(tmp_path):
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    path = structure_set(tmp_path / "rs.dcm", {it: [rectangle(2, (1, 3), (1, 3))] for it in "ab"})
    whole = path.read_bytes()
    for size in range(len(whole) - 300, len(whole), 2):
        path.write_bytes(whole[:size])
        with pytest.raises(sf.InputError):
            sf.read_layers(path, grid)


def test_contours_are_filled_as_shapely_fills_them(tmp_path):
    """Some programs draw through the centres of the outermost pixels, which then count."""
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    rings = {
        "concave": [(0.3, 0.2), (8.6, 1.1), (4.2, 3.4), (7.7, 6.9), (1.4, 5.8)],
        "centres": [(1, 1), (5, 1), (8, 4), (8, 6), (1, 6)],
    }
    contours = {
        name: [rectangle(2, (0, 1), (0, 1)) | {"ContourData": points.round(3).ravel().tolist()}]
        for name, ring in rings.items()
        for points in [grid.to_world(np.array([(1, y, x) for x, y in ring]))]
    }
    found = masks(structure_set(tmp_path / "rs.dcm", contours), grid)
    y, x = np.indices(grid.shape[1:])
    for label, ring in enumerate(rings.values(), 1):
        assert_array_equal(found[label][1], shapely.intersects_xy(shapely.Polygon(ring), x, y))


def test_two_segs_that_span_other_slices_can_be_compared(tmp_path):
    grid = sf.read_image(series(tmp_path / "ct", HEIGHTS)).geometry
    paths = tmp_path / "a.dcm", tmp_path / "b.dcm"
    for path, shift in zip(paths, (0, 1), strict=True):
        sf.write_labels(path, np.roll(LIVER, shift, 0), grid)
    for pair in (paths, paths[::-1]):
        (row,) = scores(MaskPair("a", *pair), merge=False)
        assert row["dice"] == pytest.approx(2 / 3)
