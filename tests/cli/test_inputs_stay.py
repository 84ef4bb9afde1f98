"""No command changes one of its inputs, under whatever name the output reaches it."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_tools import contents, noisy, write_dicom, write_itk, write_points
from shapes import ball

import napari_shapefit as sf

DISC = ball((32, 32), 16, 8)


@pytest.fixture
def files(tmp_path, shapefit):
    for name in ("found", "truth", "out", "out/masks", "out/cases", "linked"):
        Path(name).mkdir()
    for name in ("a.tif", "img.zarr", "out/masks/b.tif", "out/cases/c.png"):
        sf.write_labels(name, noisy(DISC))
    for name in ("found/m.tif", "truth/m.tif", "truth/unpaired.tif"):
        sf.write_labels(name, DISC)
    for name in ("s.csv", "img.zarr/s.csv", "out/masks/b.csv", "out/cases/c.csv"):
        write_points(Path(name), [(16, 16)])
    volume = ball((8, 16, 16), (4, 8, 8), 3).astype(np.uint8)
    for name in ("v.mhd", "w.nhdr", "v.nrrd"):
        write_itk(name, volume, np.eye(4))
    write_dicom(Path("dicom"), volume[None].astype(np.int16), np.eye(4))
    part = '<OME xmlns="ome"><TiffData><UUID FileName="a.tif">1</UUID></TiffData></OME>'
    tifffile.imwrite("first.ome.tif", noisy(DISC), description=part, metadata=None)
    sf.Template.ball(2).save("t.shapefit")
    Path("soft.tif").symlink_to("a.tif")
    Path("hard.tif").hardlink_to("a.tif")
    Path("level.zarr").symlink_to("img.zarr/0")
    Path("here").symlink_to(".")
    Path("linked/0").symlink_to("../a.tif")
    Path("v.stl").hardlink_to("v.nrrd")
    for name in ("cases.csv", "measurements.csv"):
        Path(name).write_text("image,seeds\na.tif,s.csv\n")
    Path("zarr.csv").write_text("image,seeds\nimg.zarr,s.csv\n")


@pytest.mark.parametrize(
    "command",
    [
        "grow img.zarr/0 --seeds s.csv -o img.zarr",
        "grow level.zarr --seeds s.csv -o img.zarr",
        "grow a.tif --seeds img.zarr/s.csv -o img.zarr",
        "grow img.zarr --seeds s.csv -o img.zarr/m.zarr",
        "grow img.zarr --seeds s.csv -o m.tif --table level.zarr/t.csv",
        "grow dicom --seeds s.csv -o dicom/m.nii.gz",
        "grow dicom/IM1_37 --seeds s.csv -o m.tif --table dicom/IM1_74",
        "grow v.mhd --seeds s.csv -o m.tif --table v.raw",
        "grow w.nhdr --seeds s.csv -o m.tif --table w.raw",
        "grow first.ome.tif --seeds s.csv -o a.tif",
        "grow linked --seeds s.csv -o a.tif",
        "grow a.tif --seeds s.csv -o soft.tif",
        "grow soft.tif --seeds s.csv -o a.tif",
        "grow a.tif --seeds s.csv -o hard.tif",
        "grow a.tif --seeds s.csv -o here/a.tif",
        "grow a.tif --seeds s.csv -o m.tif --table s.csv",
        "grow a.tif --channel img.zarr/0 --seeds s.csv -o img.zarr",
        "deform a.tif --template found/m.tif --seeds s.csv -o found/m.tif",
        "deform a.tif --template ball --probability img.zarr/0 -o img.zarr",
        "learn --masks a.tif a.tif a.tif --template t.shapefit -o t.shapefit",
        "learn --masks img.zarr a.tif a.tif -o img.zarr/t.shapefit",
        "measure found/m.tif --image a.tif -o hard.tif",
        "measure img.zarr -o img.zarr/.zattrs",
        "mesh v.nrrd -o v.stl",
        "evaluate found truth -o truth/m.tif",
        "evaluate found truth -o truth/unpaired.tif",
        "evaluate found truth -o found/m.tif",
        "evaluate found truth -o truth",
        "batch cases.csv -o . --workers 0",
        "batch measurements.csv -o here --workers 0",
        "batch out/masks -o out --workers 0",
        "batch out/cases -o out --workers 0",
        "batch zarr.csv -o img.zarr/results --workers 0",
        "batch found --pattern m.tif --template found/m.tif -o found/m.tif --workers 0",
    ],
)
def test_an_output_that_would_change_an_input_is_refused(shapefit, files, tmp_path, command):
    before = contents(tmp_path)
    assert "an input is never changed" in shapefit(f"{command} --overwrite", 1)
    assert contents(tmp_path) == before


def test_one_output_cannot_replace_another(shapefit, files):
    for outputs in ("-o m.tif --table here/m.tif", "-o img.zarr --table img.zarr/t.csv"):
        assert "two outputs" in shapefit(f"grow a.tif --seeds s.csv {outputs} --overwrite", 1)


def test_outputs_beside_the_inputs_are_written(shapefit, files):
    shapefit("evaluate found truth -o truth/scores.csv")
    shapefit("grow img.zarr/0 --seeds s.csv -o img.zarr.zarr")
    assert Path("truth/scores.csv").exists() and sf.read_labels("img.zarr.zarr").data[16, 16] == 1
