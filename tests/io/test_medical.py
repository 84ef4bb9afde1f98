"""NIfTI, NRRD, MetaImage and DICOM, each checked with a second library."""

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
    with pytest.raises(InputError, match=r"2 DICOM series.*'T2 axial' \(4 files.*'FLAIR' \(3 f"):
        io.read_image(tmp_path)
    assert_array_equal(io.read_image(next(tmp_path.glob("IM2*"))).data, VOXELS[:3])


def test_a_missing_dicom_slice_is_refused(tmp_path):
    with pytest.raises(InputError, match="from 2 to 4 mm apart"):
        io.read_image(write_dicom(tmp_path, VOXELS[None], lps_affine(np.eye(3)), skip=[2]))
