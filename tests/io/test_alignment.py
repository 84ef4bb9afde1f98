"""A second file must lie on the first."""

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from file_tools import DIRECTIONS, lps_affine, write_itk
from numpy.testing import assert_allclose, assert_array_equal

import napari_shapefit as sf
from napari_shapefit.io.alignment import axes_like, resampled

MASK = np.zeros((6, 20, 24), np.uint8)
MASK[3:5, 9:14, 10:20] = 1


def grid(shape=MASK.shape, spacing=(2, 0.5, 0.5), origin=(0, 30, 30), unit="µm"):
    return sf.Geometry.regular(shape, spacing, origin, unit=unit)


@pytest.mark.parametrize("suffix", [".tif", ".zarr", ".nii", ".seg.nrrd"])
def test_a_microscopes_mask_is_compared_in_the_world(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    for mask, own in (
        (MASK, grid(spacing=(2000, 500.01, 500), origin=(0, 3e4, 3e4), unit="nm")),
        (MASK[2:, 8:, 8:], grid((4, 12, 16), origin=(4, 34, 34))),
    ):
        sf.write_labels(path, mask, own)
        assert_array_equal(sf.read_labels(path, grid()).data, MASK)
    for own in (
        grid(spacing=(3, 0.5, 0.5)),
        grid(origin=(0, 30.25, 30)),
        grid(origin=0),
        grid(unit="mm"),
    ):
        sf.write_labels(path, MASK, own)
        with pytest.raises(sf.InputError, match="another grid"):
            sf.read_labels(path, grid())


@pytest.mark.parametrize(
    "target", [grid(), sf.Geometry(MASK.shape, lps_affine(np.eye(3), (0.5, 0.5, 2)), "µm", True)]
)
def test_a_file_is_compared_only_in_what_it_says(tmp_path, target):
    path, metadata = tmp_path / "m.tif", {"axes": "ZYX", "unit": "um", "spacing": 2}
    for options in ({}, {"imagej": True, "resolution": (2, 2), "metadata": metadata}):
        tifffile.imwrite(path, MASK, **options)
        assert_array_equal(sf.read_labels(path, target).data, MASK)
    tifffile.imwrite(path, MASK, imagej=True, resolution=(3, 3), metadata=metadata)
    with pytest.raises(sf.InputError, match="another grid"):
        sf.read_labels(path, target)


def test_a_flipped_copy_of_a_scan_with_the_default_grid_is_turned_back(tmp_path):
    whole = write_itk(tmp_path / "a.nrrd", MASK, np.eye(4))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(whole), "RAS"), tmp_path / "m.nrrd")
    assert_array_equal(
        sf.read_labels(tmp_path / "m.nrrd", sf.read_image(whole).geometry).data, MASK
    )


def test_a_crop_to_one_slice_is_accepted(tmp_path):
    whole = write_itk(tmp_path / "a.nrrd", MASK, lps_affine(DIRECTIONS["oblique"]))
    sitk.WriteImage(sitk.ReadImage(whole)[5:, :, 3:4], tmp_path / "m.nrrd")
    found = sf.read_labels(tmp_path / "m.nrrd", sf.read_image(whole).geometry).data
    assert_array_equal(found[3], MASK[3])
    assert found.sum() == MASK[3].sum()


def test_a_scan_in_other_planes_is_resampled_as_itk_does_or_takes_their_order(tmp_path):
    values = np.random.default_rng(0).random(MASK.shape, np.float32)
    axial = write_itk(tmp_path / "a.nii", values, lps_affine(np.eye(3)))
    turned = lps_affine(DIRECTIONS["sagittal"], origin=(20.1, -19.1, 40.1))
    sagittal = write_itk(tmp_path / "s.nii", values, turned)
    target, other = sf.read_image(axial).geometry, sf.read_image(sagittal)
    expected = sitk.Resample(sitk.ReadImage(sagittal), sitk.ReadImage(axial))
    assert_allclose(resampled(other, target).data, sitk.GetArrayFromImage(expected), atol=1e-4)

    alike = sf.read_image(sagittal, axes=axes_like(other.geometry, target))
    assert_array_equal(alike.geometry.affine[:3, :3] != 0, np.eye(3))
    assert_array_equal(alike.on(other.geometry, "it").data, values)
