import numpy as np
import pytest
from file_tools import DIRECTIONS, lps_affine
from pytest import approx
from shapes import ball
from skimage.measure import regionprops

import napari_shapefit as sf


def test_a_sphere_on_thick_slices():
    spacing = (2, 0.5, 0.5)
    (row,) = sf.measure(ball((20, 70, 70), (9.3, 35, 30), 15, spacing), spacing=spacing)
    assert row["volume"] == approx(4 / 3 * np.pi * 15**3, rel=0.01)
    assert row["surface"] == approx(4 * np.pi * 15**2, rel=0.04)
    assert [row[f"centroid_{axis}"] for axis in "xyz"] == approx([15, 17.5, 18.6], abs=0.05)
    assert [row[f"axis_{n}"] for n in (1, 2, 3)] == approx([30] * 3, rel=0.01)


def test_a_tilted_ellipse_agrees_with_its_formulas_and_with_scikit_image():
    y, x = np.mgrid[-60:60, -60:60]
    mask = ((0.8 * x + 0.6 * y) / 50) ** 2 + ((0.8 * y - 0.6 * x) / 20) ** 2 < 1
    (row,) = sf.measure(sf.Fit.from_labels(mask, (0.1, 0.1)))
    (region,) = regionprops(mask.astype(int), spacing=0.1)
    assert row["area"] == approx(region.area)
    assert row["axis_1"] == approx(region.axis_major_length, rel=1e-3)
    assert row["perimeter"] == approx(23.013, rel=0.005)
    assert (row["axis_1_x"], row["axis_1_y"]) == approx((0.8, 0.6), abs=0.01)


def test_positions_and_directions_are_in_the_files_world():
    mask = np.zeros((9, 5, 5), np.uint8)
    mask[1:8, 2, 3] = 7
    affine = lps_affine(DIRECTIONS["sagittal"])
    (row,) = sf.measure(mask, geometry=sf.Geometry(mask.shape, affine, "mm", True))
    assert (row["label"], row["unit"], row["volume"]) == (7, "mm", approx(7 * 0.7))
    assert [row[f"centroid_{axis}"] for axis in "xyz"] == approx((affine @ (3, 2, 4, 1))[:3])
    assert [row[f"axis_1_{axis}"] for axis in "xyz"] == approx([1, 0, 0])


def test_intensities_per_channel_leave_out_nan():
    image = np.array([[[1, 3, 9, np.nan]], [[5, 5, 7, 8]]])
    first, second = sf.measure([[1, 1, 2, 2]], image, channel_axis=0, channels=["T1", "T2"])
    assert [first[f"intensity_{key}_T1"] for key in ("mean", "sd", "min", "max")] == [2, 1, 1, 3]
    assert (second["intensity_mean_T1"], second["intensity_mean_T2"]) == (9, 7.5)


def test_no_objects_give_no_rows_and_another_shape_is_refused():
    assert sf.measure(np.zeros((4, 4))) == []
    with pytest.raises(sf.InputError, match=r"the image has \(4, 5\)"):
        sf.measure(np.ones((4, 4)), np.ones((4, 5)))
