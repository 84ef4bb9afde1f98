import subprocess
import sys

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile
import trimesh
import zarr
from file_tools import DIRECTIONS, lps_affine, noisy, rows, write_itk, write_points
from pytest import approx
from shapes import ball, dice

import napari_shapefit as sf
from napari_shapefit.workflows import samples

DISC, OTHER = ball((60, 80), (25, 24), 12), ball((60, 80), (35, 58), 10)


@pytest.fixture
def picture(tmp_path):
    PIL.Image.fromarray(noisy(DISC | OTHER)).save(tmp_path / "a.png")
    write_points(tmp_path / "a.csv", [(25, 24), (35, 58)])


def test_grow_on_a_picture(shapefit, picture):
    printed = shapefit("grow a.png --seeds a.csv -o m.png --each --spacing 0.5um --table t.csv")
    assert rows("t.csv")[0]["unit"] == "µm"
    assert printed == "m.png: 2 objects\n"
    labels = np.array(PIL.Image.open("m.png"))
    assert dice(labels == 1, DISC) > 0.95 and dice(labels == 2, OTHER) > 0.95
    assert [float(row["area"]) for row in rows("t.csv")] == [
        (labels == n).sum() / 4 for n in (1, 2)
    ]


def test_a_scan_from_seeds_to_a_mesh_and_a_score(shapefit, tmp_path):
    affine = lps_affine(DIRECTIONS["oblique"], (1, 1, 2))
    truth = ball((20, 40, 44), (10, 18, 24), 11, (2, 1, 1))
    for name, array in (("t1", noisy(truth)), ("t2", noisy(~truth, 1)), ("truth", truth)):
        write_itk(tmp_path / f"{name}.nii.gz", array.astype(np.uint8), affine)
    write_points(tmp_path / "s.csv", [(10, 18, 24)], [3])
    shapefit("grow t1.nii.gz --channel t2.nii.gz --seeds s.csv -o m.nii.gz")
    assert (nib.load("m.nii.gz").affine == nib.load("t1.nii.gz").affine).all()

    shapefit("evaluate m.nii.gz truth.nii.gz --merge -o scores.csv")
    (scores,) = rows("scores.csv")
    assert float(scores["dice"]) > 0.93 and scores["same_topology"] == "True"

    assert "intensity_mean_t2" in shapefit("measure m.nii.gz --image t1.nii.gz --channel t2.nii.gz")
    shapefit("mesh m.nii.gz -o m.stl")
    mesh = trimesh.load("m.stl")
    assert mesh.is_volume and mesh.center_mass == approx((affine @ (24, 18, 10, 1))[:3], abs=0.5)


def test_only_seeded_frames_change_unless_propagated(shapefit, tmp_path):
    truth = np.array([ball((60, 80), (30, 25 + 3 * t), 12) for t in range(4)])
    tifffile.imwrite("a.tif", noisy(truth), imagej=True, metadata={"axes": "TYX"})
    write_points(tmp_path / "s.csv", [(1, 30, 28)])
    shapefit("grow a.tif --seeds s.csv -o one.tif")
    assert tifffile.imread("one.tif").any((1, 2)).tolist() == [False, True, False, False]
    shapefit("grow a.tif --seeds s.csv -o all.tif --propagate --table t.csv")
    assert min(map(dice, tifffile.imread("all.tif") == 1, truth, strict=True)) > 0.93
    assert [row["frame"] for row in rows("t.csv")] == list("0123")


def test_one_cell_in_a_huge_zarr(shapefit, tmp_path):
    volume = zarr.create_array(
        "a.zarr", shape=(2048,) * 3, chunks=(64,) * 3, dtype="u1", fill_value=60
    )
    cell, box = ball((64,) * 3, 32, 9), (slice(1024, 1088),) * 3
    volume[box] = noisy(cell)
    write_points(tmp_path / "s.csv", [(1056,) * 3])
    shapefit("grow a.zarr --seeds s.csv -o m.zarr")
    assert dice(zarr.open("m.zarr")["0"][box] == 1, cell) > 0.9


def test_lazy_images_as_channels(shapefit, tmp_path):
    for name in ("a.zarr", "b.zarr"):
        zarr.create_array(name, data=noisy(DISC))
    write_points(tmp_path / "s.csv", [(25, 24)])
    shapefit("grow a.zarr --channel b.zarr --seeds s.csv -o m.zarr --table t.csv")
    assert float(rows("t.csv")[0]["intensity_mean_b"]) == approx(160, abs=5)
    assert rows("t.csv")[0]["area"] in shapefit("measure m.zarr").split()


@pytest.mark.parametrize(("images", "least"), [(True, 0.95), (False, 0.85)])
def test_learn_a_template_and_deform_it(shapefit, images, least):
    shapefit("sample study --count 5")
    masks = " ".join(f"study/masks/case0{n}.nii.gz" for n in (1, 2, 3, 4))
    more = f"--images {masks.replace('masks', 'images')}" if images else ""
    assert "modes explain" in shapefit(f"learn --masks {masks} {more} -o organ.shapefit")
    shapefit(
        "deform study/images/case05.nii.gz --template organ.shapefit "
        "--seeds study/seeds/case05.csv -o m.nii.gz --table t.csv"
    )
    assert "mode_1" in rows("t.csv")[0]
    assert dice(sf.read_labels("m.nii.gz").data == 1, samples.population(5)[4].labels == 1) > least


def test_a_file_is_replaced_only_on_request_and_an_input_never(shapefit, picture, tmp_path):
    (tmp_path / "m.tif").write_text("mine")
    assert "--overwrite" in shapefit("grow a.png --seeds a.csv -o m.tif", 1)
    assert (tmp_path / "m.tif").read_text() == "mine"
    assert "an input" in shapefit("grow a.png --seeds a.csv -o ./a.png --overwrite", 1)
    shapefit("grow a.png --seeds a.csv -o m.tif --overwrite")
    assert tifffile.imread("m.tif").any()


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("grow none.png --seeds a.csv -o m.tif", 1, "no such file"),
        ("grow a.csv --seeds a.csv -o m.tif", 1, "not DICOM"),
        ("grow a.png --seeds a.png -o m.tif", 1, "not UTF-8"),
        ("grow a.png --seeds a.csv -o m.jpg", 1, "end it in"),
        ("grow a.png --seeds a.csv -o new/m.tif", 1, "does not exist"),
        ("grow a.png --seeds a.csv -o m.tif --spacing 1,2,3", 1, "2 numbers"),
        ("grow a.png --seeds a.csv -o m.tif --spacing 1ft", 1, "like 0.5um"),
        ("grow a.png --seeds a.csv -o m.tif --propagate", 1, "time series"),
        ("grow a.png -o m.tif", 2, "--seeds"),
        ("deform a.png --template a.csv -o m.tif", 1, "not a shapefit template"),
        ("learn --masks a.png a.png --images a.png -o t.shapefit", 1, "2 masks but 1 images"),
        ("mesh a.png -o m.stl", 1, "2D"),
        ("view none.tif", 1, "no such file"),
    ],
)
def test_bad_input_gets_one_line(shapefit, picture, tmp_path, command, status, cause):
    message = shapefit(command, status)
    assert cause in message and message.startswith("shapefit: ") and message.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.png"]


def test_a_fit_from_the_command_line_loads_no_viewer_and_no_other_format(picture, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "napari_shapefit", "grow", "a.png"]
    run = subprocess.run([*command, "--seeds=a.csv", "-om.png"], cwd=tmp_path, capture_output=True)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert run.returncode == 0 and "numba" in loaded
    assert not loaded & {"napari", "qtpy", "dask", "zarr", "SimpleITK", "nibabel", "pandas"}
