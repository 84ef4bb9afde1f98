import numpy as np
import pytest
from pytest import approx
from scipy import ndimage as ndi
from shapes import ball

import napari_shapefit as sf


def test_distances_agree_with_a_distance_transform():
    spacing = (2, 1, 0.5)
    first, second = (ball((14, 30, 60), at, 9, spacing) for at in ((6, 14, 25), (7, 15, 33)))
    (row,) = sf.evaluate(first, second, spacing=spacing)
    a, b = (mask & ~ndi.binary_erosion(mask) for mask in (first, second))
    there, back = (ndi.distance_transform_edt(~x, spacing)[y] for x, y in ((a, b), (b, a)))
    assert row["dice"] == approx(2 * (first & second).sum() / (first.sum() + second.sum()))
    assert row["mean_distance"] == approx(np.concatenate([there, back]).mean())
    assert row["hausdorff"] == approx(max(there.max(), back.max()))
    assert row["hausdorff_95"] == approx(max(np.percentile(there, 95), np.percentile(back, 95)))


def test_a_filled_hole_and_a_missing_label():
    ring = np.ones((5, 5), int)
    ring[2, 2] = 2
    filled, missing = sf.evaluate(np.ones((5, 5)), ring)
    assert (filled["holes"], filled["reference_holes"], filled["same_topology"]) == (0, 1, False)
    assert (missing["label"], missing["dice"], missing["pieces"]) == (2, 0, 0)
    assert np.isnan(missing["hausdorff"])


def test_masks_of_different_shapes_are_refused():
    with pytest.raises(sf.InputError, match="one shape"):
        sf.evaluate(np.ones((4, 4)), np.ones((4, 5)))
