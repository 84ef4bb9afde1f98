"""No writer replaces a good file with part of a new one."""

import os
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from file_tools import contents, room_for
from shapes import ball

import napari_shapefit as sf
from napari_shapefit.io.formats import WRITTEN
from napari_shapefit.io.picture import write_picture
from napari_shapefit.io.records import Record

BALL = ball((12, 12, 12), 6, 4)
GRID = sf.Geometry(BALL.shape)


def noise(side):
    return np.random.default_rng(0).integers(0, 9, (side, side), np.uint8)


WRITERS = {
    # A small file fails only as it is closed, and a large one while it is written.
    **{f"small{end}": lambda path: sf.write_labels(path, noise(20)) for end in WRITTEN},
    **{f"large{end}": lambda path: sf.write_labels(path, noise(600)) for end in WRITTEN},
    "volume.seg.nrrd": lambda path: sf.write_labels(path, BALL),
    "mesh.stl": lambda path: sf.write_mesh(path, sf.surfaces(BALL), GRID),
    "mesh.ply": lambda path: sf.write_mesh(path, sf.surfaces(BALL), GRID),
    "table.csv": lambda path: sf.write_table(path, sf.measure(BALL)),
    "ring.shapefit": lambda path: sf.Template.shell(2).save(path),
    "a.shapefit-case": lambda path: Record(["a"], None, None, None, "m", "", "", "", "").save(path),
    "overlay.png": lambda path: write_picture(path, PIL.Image.fromarray(noise(40))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_reported_and_the_old_file_stays(tmp_path, name):
    WRITERS[name](tmp_path / name)
    before = contents(tmp_path)
    size = max(map(len, before.values()))
    for room in (0, 40, size // 2, size - 20, size - 1):
        message = rf"^cannot write [^\n]*{tmp_path.name}.{name}: [^\n]+$"
        with pytest.raises(sf.InputError, match=message), room_for(room):
            WRITERS[name](tmp_path / name)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["m.nrrd", "m.zarr"])
def test_a_disk_that_reports_its_lack_of_space_late(tmp_path, monkeypatch, name):
    def refuse(_):
        raise OSError(122, "Disk quota exceeded")

    sf.write_labels(tmp_path / name, BALL)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(sf.InputError, match="quota"):
        sf.write_labels(tmp_path / name, ~BALL)
    assert contents(tmp_path) == before


def test_the_old_zarr_comes_back_if_the_new_one_cannot_take_its_place(tmp_path, monkeypatch):
    path, rename = tmp_path / "m.zarr", Path.rename

    def refuse_the_draft(source, target):
        if target == path and source.name == path.name:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    sf.write_labels(path, BALL)
    monkeypatch.setattr(Path, "rename", refuse_the_draft)
    with pytest.raises(sf.InputError, match="No space"):
        sf.write_labels(path, ~BALL)
    assert np.array_equal(sf.read_labels(path).data[...], BALL)


def test_a_zarr_mask_that_crosses_chunks_is_whole(tmp_path):
    mask = ball((70, 140, 80), (60, 70, 60), 15)
    geometry = sf.Geometry(mask.shape, frames=2)
    sf.write_labels(tmp_path / "m.zarr", {1: sf.Fit.from_labels(mask)}, geometry)
    assert np.array_equal(sf.read_labels(tmp_path / "m.zarr").data[...], [0 * mask, mask])
