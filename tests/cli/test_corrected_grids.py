"""A corrected size or axis goes into every output."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from file_tools import DIRECTIONS, lps_affine, noisy, rows, write_itk, write_points
from shapes import ball

import napari_shapefit as sf

DISC = ball((40, 44), 20, 9)


@pytest.mark.parametrize("mask", ["m.tif", "m.nii.gz", "m.seg.nrrd"])
@pytest.mark.parametrize("options", [{}, {"resolution": (9, 9), "metadata": {"unit": "um"}}])
def test_measure_keeps_the_spacing_with_which_the_mask_was_made(shapefit, tmp_path, mask, options):
    tifffile.imwrite("a.tif", noisy(DISC), imagej=True, **options)
    write_points(tmp_path / "s.csv", [(20, 20)])
    shapefit(f"grow a.tif --seeds s.csv --spacing 0.5um -o {mask}")
    shapefit(f"measure {mask} --image a.tif -o t.csv")
    (row,) = rows("t.csv")
    assert (row["unit"], float(row["area"])) == ("µm", int(row["voxels"]) / 4)


@pytest.mark.parametrize(("name", "axes"), [("a.tif", "tyx"), ("a.tif", "cyx"), ("a.nii", "czyx")])
def test_measure_keeps_the_axes_with_which_the_mask_was_made(shapefit, name, axes):
    stack = np.stack([DISC * n for n in range(5)]).astype(np.uint8)
    tifffile.imwrite("a.tif", stack)
    nib.Nifti1Image(np.stack([stack.T] * 2, -1), np.diag([2, 2, 2, 1])).to_filename("a.nii")
    image = sf.read_image(name, axes=axes)
    sf.write_labels("m.nii", np.broadcast_to(DISC, image.geometry.full_shape), image.geometry)
    assert shapefit(f"measure m.nii --image {name}") == shapefit(
        f"measure m.nii --image {name} --axes {axes}"
    )


def test_a_channel_in_other_planes_is_resampled_on_request(shapefit):
    ones = np.ones((8, 30, 30), np.uint8)
    grid = sf.read_image(write_itk("a.nii", ones[:2, :4, :4], lps_affine(np.eye(3)))).geometry
    write_itk("b.nii", 7 * ones, lps_affine(DIRECTIONS["sagittal"], origin=(20, -25, 40)))
    sf.write_labels("m.nii", ones[:2, :4, :4], grid)
    assert "--resample" in shapefit("measure m.nii --image a.nii --channel b.nii", 1)
    shapefit("measure m.nii --image a.nii --channel b.nii --resample -o t.csv")
    assert rows("t.csv")[0]["intensity_mean_b"] == "7"
