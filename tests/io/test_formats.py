"""What holds for every format."""

from itertools import permutations, product

import numpy as np
import pytest
from file_tools import DIRECTIONS, lps_affine
from numpy.testing import assert_allclose, assert_array_equal

from napari_shapefit import InputError, io

SUFFIXES = [".nii.gz", ".nrrd", ".seq.nrrd", ".mha", ".tif", ".ome.tif", ".zarr"]
OBLIQUE = lps_affine(DIRECTIONS["oblique"])
GRIDS = {
    "plain": io.Geometry((5, 3)),
    "microscope": io.Geometry.regular((3, 5, 4), (2, 0.3, 0.3), (1, 2, 3), unit="µm"),
    "film": io.Geometry.regular((5, 6), 0.3, unit="µm", frames=3, interval=2.0),
    "slice": io.Geometry((5, 6), OBLIQUE, "mm", True, sliced=True),
    "scan": io.Geometry((3, 5, 6), OBLIQUE, "mm", True, frames=2, interval=0.5),
}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(tmp_path, suffix, grid):
    geometry = GRIDS[grid]
    mask = np.random.default_rng(0).integers(0, 300, geometry.full_shape)
    for _ in range(2):  # the second replaces the first
        io.write_labels(tmp_path / f"m{suffix}", mask, geometry)
    assert [path.name for path in tmp_path.iterdir()] == [f"m{suffix}"]
    back = io.read_labels(tmp_path / f"m{suffix}")
    assert_array_equal(back.data, mask)
    assert_allclose(back.geometry.affine, geometry.affine, atol=1e-5)
    assert back.segments is not None
    for field in ("unit", "patient", "frames", "interval"):
        assert getattr(back.geometry, field) == getattr(geometry, field)


@pytest.mark.parametrize("suffix", [*SUFFIXES[:-1], ".png"])
def test_a_damaged_file_gets_one_line_that_names_it(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    io.write_labels(path, np.random.default_rng(0).integers(0, 200, (90, 90)))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=rf"^cannot read .*m{suffix}[^\n]*$"):
        io.read_image(path)


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("m.jpg", np.ones((5, 3)), "end it in"),
        ("m.tif", np.ones((3, 5)), "labels have shape"),
        ("m.tif", np.full((5, 3), 0.5), "whole numbers"),
        ("m.tif", np.full((5, 3), -1), "whole numbers"),
        ("m.png", np.full((5, 3), 70000), "up to 65535"),
    ],
)
def test_a_refused_mask_leaves_the_old_file(tmp_path, name, labels, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=cause):
        io.write_labels(tmp_path / name, labels, GRIDS["plain"])
    assert (tmp_path / name).read_text() == "old"


def test_a_folder_that_is_no_zarr_is_never_replaced(tmp_path):
    (tmp_path / "m.zarr").mkdir()
    with pytest.raises(InputError, match="another kind"):
        io.write_labels(tmp_path / "m.zarr", np.ones((5, 3)))


def test_no_order_of_axes_is_shown_mirrored():
    for order, flips in product(permutations(range(3)), product((1, -1), repeat=3)):
        affine = lps_affine(DIRECTIONS["oblique"][:, order] * flips)
        signs, _ = io.Geometry((4, 5, 6), affine, "mm", True).view()
        towards, down, right = (affine[:3, :3].T[::-1] * signs[:, None]).round(6)
        assert np.cross(towards, down) @ right > 0  # as the screen's own axes
        seen_from = np.argmax(abs(towards))
        assert np.sign(towards[seen_from]) == (1, -1, -1)[seen_from]  # left, front or feet
