"""The table, the mask, the mesh and the saved work agree on axes and voxel size."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from editing_tools import Bench
from file_tools import DIRECTIONS, lps_affine
from numpy.testing import assert_allclose, assert_array_equal
from shapes import ball

import napari_shapefit as sf
from napari_shapefit.editing import results
from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.editing.state import Structure

BALL = ball((10, 30, 70), (4, 15, 60), 4).astype(np.uint8)


def opened(labels, letters=None, **grid):
    bench = Bench()
    bench.open(labels.astype(np.float32), letters, labels)
    bench.document.update(grid=replace(bench.document.grid, **grid))
    return bench


def saved(bench, path):
    results.write_mask(path, bench.document.grid, {0: bench.state}, lambda key: (1, 0, 0))
    return sf.read_labels(path)


def rows(bench):
    return [it.row for it in results.measurements(bench.document.snapshot, bench.frame.axes)]


@pytest.mark.parametrize("scale", [(2, 0.7, 0.5), (6, 0.25, 0.25)], ids=["the file's", "by hand"])
def test_one_voxel_size_reaches_everything(scale, tmp_path):
    filed = sf.Geometry(BALL.shape, lps_affine(DIRECTIONS["oblique"], (0.5, 0.7, 2)), "mm", True)
    bench = opened(BALL, matrix=np.diag([*scale, 1]), units=("millimeter",) * 3, of_file=filed)
    (row,) = rows(bench)
    assert row["volume"] == pytest.approx(BALL.sum() * np.prod(scale))
    saved(bench, tmp_path / "m.nrrd")
    mask = sitk.ReadImage(tmp_path / "m.nrrd")
    assert_allclose(mask.GetSpacing(), scale[::-1])
    assert_allclose(
        np.reshape(mask.GetDirection(), (3, 3)), filed.affine[:3, :3] / filed.sizes, atol=1e-6
    )
    centre = mask.TransformIndexToPhysicalPoint((60, 15, 4))
    assert_allclose([row[f"centroid_{axis}"] for axis in "xyz"], centre, atol=1e-4)
    ((_, mesh),) = results.borders(bench.state, (0, 1, 2))
    assert_allclose(bench.document.grid.geometry.to_world(mesh.vertices).mean(0), centre, atol=0.05)
    bench.work().save(tmp_path / "a.shapefit-work")
    reopened = Work.load(tmp_path / "a.shapefit-work").documents[0].grid
    assert_allclose(reopened.geometry.affine, bench.document.grid.geometry.affine)


@pytest.mark.parametrize("filed", [None, sf.Geometry.regular(BALL.shape, (2, 0.5, 0.5), unit="µm")])
def test_a_stack_read_as_a_film_is_saved_and_measured_as_one(filed, tmp_path):
    bench = opened(BALL, "TYX", of_file=filed)
    mask = saved(bench, tmp_path / "m.tif")
    with tifffile.TiffFile(tmp_path / "m.tif") as file:
        assert file.series[0].axes == "TYX"
    assert_array_equal(mask.data, BALL)
    assert mask.spacing == ((0.5, 0.5) if filed else (1, 1))
    areas = {row["frame"]: row["area"] for row in rows(bench)}
    assert areas == {t: it.sum() * np.prod(mask.spacing) for t, it in enumerate(BALL) if it.any()}


def test_time_comes_first_in_a_mask_wherever_the_image_has_it(tmp_path):
    labels = np.stack([BALL, 2 * BALL], 1)
    assert_array_equal(
        saved(opened(labels, "ZTYX"), tmp_path / "m.nii").data, labels.swapaxes(0, 1)
    )


def test_names_and_colours_reach_the_mask(tmp_path):
    bench = opened(BALL + 2 * BALL[..., ::-1])
    bench.document.describe(0, {1: Structure("liver", (0.2, 0.4, 0.6)), 2: Structure("spleen")})
    segments = saved(bench, tmp_path / "m.seg.nrrd").segments
    assert segments == {1: sf.Segment("liver", (0.2, 0.4, 0.6)), 2: sf.Segment("spleen", (1, 0, 0))}


@pytest.mark.parametrize(
    "labels, letters, message",
    [
        (-BALL.astype(int), None, "negative label -1"),
        (np.ones((2, 2, 4, 4), int), "TTYX", "2 axes"),
    ],
)
def test_what_a_mask_cannot_hold_is_refused(labels, letters, message, tmp_path):
    with pytest.raises(sf.InputError, match=message):
        saved(opened(labels, letters), tmp_path / "m.nii")
    assert not list(tmp_path.iterdir())
