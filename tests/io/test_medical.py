"""NIfTI, NRRD, MetaImage and DICOM, each checked with a second library."""

import gzip
import json

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from file_tools import DIRECTIONS, lps_affine, write_dicom, write_itk
from numpy.testing import assert_allclose, assert_array_equal

from napari_shapefit import InputError, io

VOXELS = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)
MASK = (VOXELS % 3).astype(np.uint8)
RAS = np.diag([-1, -1, 1, 1])


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("source", ["a.nii.gz", "a.nrrd", "a.mha", "dicom"])
def test_a_mask_lies_on_its_source(tmp_path, source, direction):
    affine = lps_affine(DIRECTIONS[direction])
    if source != "dicom":
        write_itk(tmp_path / source, VOXELS, affine)
    elif direction == "left-handed":  # DICOM has no order of slices: they follow the normal
        write_dicom(tmp_path / source, VOXELS[None, ::-1], affine)
        affine = affine @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 3], [0, 0, 0, 1]]
    else:
        write_dicom(tmp_path / source, VOXELS[None], affine)
    image = io.read_image(tmp_path / source)
    assert_array_equal(image.data, VOXELS)
    assert_allclose(image.spacing, (2, 0.7, 0.5), atol=1e-5)
    assert image.geometry.unit == "mm"

    io.write_labels(tmp_path / "m.nii.gz", MASK, image.geometry)
    seen = sitk.ReadImage(tmp_path / "m.nii.gz")
    assert_array_equal(sitk.GetArrayFromImage(seen), MASK)
    assert_allclose(
        seen.TransformIndexToPhysicalPoint((5, 4, 3)), (affine @ (5, 4, 3, 1))[:3], 1e-5
    )

    io.write_labels(tmp_path / "m.nrrd", MASK, image.geometry)
    data, header = nrrd.read(str(tmp_path / "m.nrrd"), index_order="C")
    assert_array_equal(data, MASK)
    assert header["space"] == "left-posterior-superior"
    assert_allclose(header["space directions"].T, affine[:3, :3], atol=1e-5)
    assert_allclose(header["space origin"], affine[:3, 3], atol=1e-5)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_nifti_transforms_are_repeated_exactly_and_scaling_is_not(tmp_path, kind):
    file = kind(np.stack([VOXELS.T] * 2, -1) / 7, None, dtype=">i2")
    file.header.set_qform(RAS @ lps_affine(DIRECTIONS["oblique"]), 1)
    file.header.set_sform(RAS @ lps_affine(DIRECTIONS["ras"]), 4)
    file.header.set_xyzt_units("mm", "msec")
    file.header["pixdim"][4] = 40
    file.to_filename(tmp_path / "a.nii")
    image = io.read_image(tmp_path / "a.nii")
    assert_allclose(image.frame(1), VOXELS / 7, atol=1e-3)
    assert (image.geometry.frames, image.geometry.interval) == (2, 0.04)

    io.write_labels(tmp_path / "m.nii", np.stack([MASK] * 2), image.geometry)
    source, mask = nib.load(tmp_path / "a.nii"), nib.load(tmp_path / "m.nii")
    assert type(mask) is kind and mask.shape == source.shape
    for form in ("get_qform", "get_sform"):
        (a, a_code), (b, b_code) = (getattr(f.header, form)(coded=True) for f in (source, mask))
        assert (a == b).all() and a_code == b_code
    assert_array_equal(mask.get_fdata()[..., 1].T, MASK)


def test_a_volume_of_one_slice_is_2d_and_is_saved_as_a_volume(tmp_path):
    path = write_itk(tmp_path / "a.nrrd", VOXELS[:1], lps_affine(DIRECTIONS["coronal"]))
    image = io.read_image(path)
    assert image.data.shape == (5, 6)
    io.write_labels(tmp_path / "m.mha", MASK[0], image.geometry)
    assert sitk.ReadImage(tmp_path / "m.mha").IsSameImageGeometryAs(sitk.ReadImage(path))


def test_the_fourth_axis_can_be_channels_but_space_stays_space(tmp_path):
    nib.Nifti1Image(np.stack([VOXELS.T] * 2, -1), np.eye(4)).to_filename(tmp_path / "a.nii")
    image = io.read_image(tmp_path / "a.nii", axes="CZYX")
    assert image.data.shape == (4, 5, 6, 2) and image.geometry.frames is None
    io.write_labels(tmp_path / "m.nii", MASK, image.geometry)
    assert nib.load(tmp_path / "m.nii").shape == (6, 5, 4)
    with pytest.raises(InputError, match="fixes the spatial axes"):
        io.read_image(tmp_path / "a.nii", axes="ztyx")


def test_a_microscopes_nrrd_keeps_its_unit(tmp_path):
    header = {"space dimension": 3, "space directions": np.eye(3), "space units": ["microns"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), VOXELS, header)
    geometry = io.read_image(tmp_path / "a.nrrd").geometry
    assert (geometry.unit, geometry.patient) == ("µm", False)


def test_slicer_segmentations_keep_names_and_colours(tmp_path):
    segments = {2: io.Segment("left\nkidney", (1.0, 0.5, 0.0))}
    io.write_labels(tmp_path / "m.SEG.NRRD", MASK, None, segments)
    header = nrrd.read_header(str(tmp_path / "m.SEG.NRRD"))
    assert [header[f"Segment1_{key}"] for key in ("Name", "Color", "LabelValue", "Extent")] == [
        *["left kidney", "1 0.5 0", "2", "2 5 0 4 0 3"]
    ]
    assert io.read_labels(tmp_path / "m.SEG.NRRD").segments[2][:2] == ("left kidney", (1, 0.5, 0))


def test_a_cropped_and_reoriented_mask_is_put_on_the_images_grid(tmp_path):
    path = write_itk(tmp_path / "a.nrrd", MASK, lps_affine(DIRECTIONS["oblique"]))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path)[1:5, 2:, :3], "SRA"), tmp_path / "m.nrrd")
    expected = np.zeros_like(MASK)
    expected[:3, 2:, 1:5] = MASK[:3, 2:, 1:5]
    assert_array_equal(
        io.read_labels(tmp_path / "m.nrrd", io.read_image(path).geometry).data, expected
    )
    with pytest.raises(InputError, match="outside the image"):
        io.read_labels(path, io.read_image(tmp_path / "m.nrrd").geometry)
    other = write_itk(tmp_path / "b.nrrd", MASK, lps_affine(np.eye(3)))
    with pytest.raises(InputError, match="another position, direction or spacing"):
        io.read_labels(other, io.read_image(path).geometry)


def test_dicom_keeps_a_tilted_gantry_and_sorts_phases_into_frames(tmp_path):
    affine = lps_affine(np.eye(3))
    affine[1, 2] = 0.6
    image = io.read_image(write_dicom(tmp_path / "d", np.stack([VOXELS, -VOXELS]), affine))
    assert_array_equal(image.data, [VOXELS, -VOXELS])
    io.write_labels(tmp_path / "m.nii", np.stack([MASK] * 2), image.geometry)
    assert_allclose(RAS @ nib.load(tmp_path / "m.nii").affine, affine, atol=1e-5)


def test_several_series_are_listed_and_one_file_picks_its_series(tmp_path):
    write_dicom(tmp_path, VOXELS[None], lps_affine(np.eye(3)), 1, "T2 axial")
    write_dicom(tmp_path, VOXELS[None, :3], lps_affine(np.eye(3)), 2, "FLAIR")
    with pytest.raises(InputError, match=r"2 images.*'T2 axial' \(4 files.*'FLAIR' \(3 f"):
        io.read_image(tmp_path)
    assert_array_equal(io.read_image(next(tmp_path.glob("IM2*"))).data, VOXELS[:3])


def test_a_missing_dicom_slice_is_refused(tmp_path):
    with pytest.raises(InputError, match="from 2 to 4 mm apart"):
        io.read_image(write_dicom(tmp_path, VOXELS[None], lps_affine(np.eye(3)), skip=[2]))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_failed_checksum_is_refused(tmp_path, name):
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 256, (9, 30, 30), np.uint8))
    sitk.WriteImage(image, path := tmp_path / name, useCompression=True)
    data = path.read_bytes()
    path.write_bytes(data[:4000] + bytes(99) + data[4099:])  # stored as it is, so it still unpacks
    with pytest.raises(InputError, match=r"CRC|check"):
        io.read_image(path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_small_file_that_claims_a_huge_array_takes_no_memory(tmp_path, name):
    header = nib.Nifti1Header()
    header.set_data_shape((3000,) * 3)
    header["vox_offset"] = 352
    heads = {
        "a.nii": header.binaryblock + bytes(4),
        "a.nii.gz": gzip.compress(header.binaryblock + bytes(4)),
        "a.nrrd": b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 3000 3000 3000\nencoding: raw\n\n",
        "a.mha": b"NDims = 3\nDimSize = 3000 3000 3000\nElementType = MET_UCHAR\n"
        b"ElementDataFile = LOCAL\n",
    }
    (tmp_path / name).write_bytes(heads[name] + bytes(999))
    with pytest.raises(InputError, match=r"copied completely|Size of the data"):
        io.read_image(tmp_path / name)


def test_a_large_scaled_nifti_is_scaled_as_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_shapefit.io.nifti.EAGER_BYTES", 0)
    nib.Nifti1Image(VOXELS.T / 3 - 9, np.eye(4), dtype=">i2").to_filename(
        path := tmp_path / "a.nii"
    )
    data = io.read_image(path).data
    assert not isinstance(data, np.ndarray)
    assert_allclose(data[1:3, 2], nib.load(path).get_fdata().T[1:3, 2], atol=1e-5)


def test_a_mask_whose_values_were_scaled_is_rounded(tmp_path):
    nib.Nifti1Image(MASK.T * 1.0, np.eye(4), dtype="i2").to_filename(tmp_path / "m.nii")
    assert (nib.load(tmp_path / "m.nii").get_fdata() % 1).any()
    assert_array_equal(io.read_labels(tmp_path / "m.nii").data, MASK)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nib.Nifti1Pair, "a.img"), (nib.AnalyzeImage, "a.hdr"), (nib.MGHImage, "a.mgz")],
)
def test_pairs_analyze_and_mgz(tmp_path, kind, name):
    kind(VOXELS.T, RAS @ lps_affine(DIRECTIONS["oblique"])).to_filename(path := tmp_path / name)
    image = io.read_image(path)
    assert_array_equal(image.data, VOXELS)
    assert_allclose(image.spacing, (2, 0.7, 0.5), 1e-6)
    assert (image.geometry.unit, image.geometry.patient) == ("mm", kind is not nib.AnalyzeImage)
    if name == "a.img":
        assert_array_equal(image.data, sitk.GetArrayFromImage(sitk.ReadImage(path)))
        path.unlink()
        with pytest.raises(InputError, match=r"a\.img, is missing"):
            io.read_image(tmp_path / "a.hdr")


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_the_grid_that_programs_write_by_default_has_no_unit(tmp_path, name):
    if name == "a.nii":
        nib.Nifti1Image(VOXELS, np.eye(4)).to_filename(tmp_path / name)
    else:
        write_itk(tmp_path / name, VOXELS, np.eye(4))
    assert io.read_image(tmp_path / name).geometry.unit_name == "pixel"


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    ("name", "kind"), [("a.seq.nrrd", "list"), ("a.nhdr", "time"), ("a.nrrd", "vector")]
)
def test_the_kinds_of_nrrds_axes(tmp_path, place, name, kind):
    kinds, steps = ["domain"] * 3, [[1, 0, 0], [0, 2, 0], [0, 0, 3]]
    kinds.insert(place, kind)
    steps.insert(place, [np.nan] * 3)
    header = {"kinds": kinds, "space": "RAS", "space directions": np.array(steps)}
    nrrd.write(str(tmp_path / name), np.stack([VOXELS.T, -VOXELS.T], place), header)
    image = io.read_image(tmp_path / name)
    assert_array_equal(image.data, np.stack([VOXELS, -VOXELS], -(kind == "vector")))
    assert np.diag(image.geometry.affine).tolist() == [-1, -2, 3, 1]


def test_an_nrrd_of_spacings_and_a_list_of_files(tmp_path):
    for n, plane in enumerate(VOXELS):
        plane.astype(">i2").tofile(tmp_path / f"{n}.raw")
    fields = "NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 4\nendian: big\nencoding: raw\n"
    fields += 'spacings: 1 2 3000\nunits: "µm" "µm" "nm"\n'
    for named in ("LIST\n0.raw\n1.raw\n2.raw\n3.raw\n", "%d.raw 0 3 1\n"):
        (path := tmp_path / "a.nhdr").write_text(f"{fields}data file: {named}", encoding="utf-8")
        image = io.read_image(path)
        assert_array_equal(image.data, sitk.GetArrayFromImage(sitk.ReadImage(path)))
        assert (image.spacing, image.geometry.unit) == ((3, 2, 1), "µm")


@pytest.mark.parametrize("name", ["m.nii.gz", "m.seg.nrrd", "m.mha"])
def test_a_mask_in_microns_lies_on_its_image_in_itk(tmp_path, name):
    file = nib.Nifti1Image(VOXELS.T, RAS @ lps_affine(25 * np.eye(3)))
    file.header.set_xyzt_units("micron")
    file.to_filename(source := tmp_path / "a.nii")
    geometry, seen = io.read_image(source).geometry, sitk.ReadImage(source)
    io.write_labels(tmp_path / name, MASK, geometry)
    assert sitk.ReadImage(tmp_path / name).IsSameImageGeometryAs(seen)
    assert io.read_labels(tmp_path / name).spacing == pytest.approx(geometry.spacing)
    point = {"position": seen.TransformIndexToPhysicalPoint((3, 2, 1))}
    (tmp_path / "F.json").write_text(json.dumps({"markups": [{"controlPoints": [point]}]}))
    assert_allclose(io.read_seeds(tmp_path / "F.json", geometry)[0], [(1, 2, 3)], atol=1e-4)
