import numpy as np
import pytest
from file_tools import DIRECTIONS, lps_affine
from pytest import approx
from scipy import ndimage as ndi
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


@pytest.mark.parametrize("shape", [(24, 30), (9, 14, 16)])
def test_diameter_solidity_and_sum_agree_with_scikit_image(shape):
    image = ndi.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    labels = ndi.label(image > 0.02)[0]
    spacing = (2, 0.5, 0.7)[-len(shape) :]
    rows = sf.measure(labels, image, spacing=spacing)
    for row, region in zip(rows, regionprops(labels, image, spacing=spacing), strict=True):
        if min(region.image.shape) > 2:
            assert row["solidity"] == approx(region.solidity)
            assert row["max_diameter"] == approx(region.feret_diameter_max, abs=0.4)
        assert row["intensity_sum"] == approx(region.intensity_mean * region.num_pixels)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_the_axes_of_an_ellipsoid_in_the_slice_and_across_it(order):
    z, y, x = np.mgrid[-32:33:2, -25:25:0.5, -25:25:0.5]
    mask = (z / 30) ** 2 + ((0.8 * x + 0.6 * y) / 20) ** 2 + ((0.8 * y - 0.6 * x) / 10) ** 2 < 1
    mask, spacing = mask.transpose(order), np.take((2, 0.5, 0.5), order)
    grid = sf.Geometry.regular(mask.shape, spacing, unit="mm", patient=True)
    (row,) = sf.measure(mask, geometry=grid)
    assert [row[key] for key in ("max_diameter", "long_axis", "short_axis")] == approx(
        [60, 40, 20], rel=0.04
    )
    assert row["volume_ml"] == approx(4 / 3 * np.pi * 6, rel=0.01)
    assert row["sphericity"] == approx(0.816, abs=0.03)


def test_the_circularity_of_a_disc_and_a_square():
    disc, square = (sf.measure(it)[0] for it in (ball((60, 60), 30, 25), np.ones((80, 80))))
    assert (disc["circularity"], square["circularity"]) == approx((1, np.pi / 4), abs=0.03)


def test_a_parent_is_measured_with_what_lies_in_it():
    segments = {1: sf.Segment("cell"), 2: sf.Segment("nucleus", parent=1)}
    rows = sf.measure([[1, 2, 1, 0, 3]], segments=segments)
    assert [(row["name"], row["parent"], row["area"]) for row in rows] == [
        *[("cell", "", 3), ("nucleus", 1, 1), ("", "", 1)]
    ]
