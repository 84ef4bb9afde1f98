import json
import subprocess
import sys

import numpy as np
import pytest

from napari_shapefit import InputError
from napari_shapefit.core import archive
from napari_shapefit.editing.work_file import Work

CONTENTS = {
    "image": {"name": "cells"},
    "settings": {"object": 2},
    "shape": [3, 8, 8],
    "patches": [[[1, 2], [2, 3], [4, 6]], [[2, 3], [4, 5]], [[2, 3], [4, 6]]],
    "tiles": 1,
    "outlines": [
        {"frame": [1, None, None], "labels": [2], "seeds": seeds, "model": model}
        | {"offset": 0, "shared": False, "converged": True}
        for seeds, model in [([], None), ([[1, 2, 5, 2, 2]], 0)]
    ],
    "models": ["dnsm"],
}
VERSION_1 = {
    "contents": np.frombuffer(json.dumps(CONTENTS).encode(), np.uint8),
    "patch_values": np.array([2, 2, 2, 2, 2], np.uint8),
    "seed_points": np.array([[1, 2.2, 5]]),
    "seed_labels": np.array([2]),
    "seed_objects": np.array([2]),
    "pin_indices": np.array([84]),
    "pin_before": np.array([0]),
    "rectangles": np.zeros((0, 2, 3)),
    "model_0/labels": np.array([2]),
    "model_0/bounds": np.array([[[0, 0], [8, 8]]]),
    "model_0/counts": np.array([1]),
    "model_0/weights": np.ones((1, 4, 3), np.float32),
}


@pytest.fixture
def path(tmp_path):
    archive.save(tmp_path / "a.shapefit-work", "work", 1, VERSION_1)
    return tmp_path / "a.shapefit-work"


def test_the_layout_of_version_1_is_read_and_written(path):
    work = Work.load(path)
    outline = work.state.outlines[(1, None, None), 2]
    assert len(outline.model) == 1
    assert outline.previous.patch.box == (slice(2, 3), slice(4, 5))
    assert work.tiles[0].labels.tolist() == [[[2, 2]]]
    work.save(path)
    arrays, version = archive.load(path, "work", 1, dict), np.load(path)["version"]
    assert version == 1 and arrays.keys() == VERSION_1.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, VERSION_1[name])


@pytest.mark.parametrize(
    "kind, version, arrays, message",
    [
        ("work", 2, VERSION_1, "update napari-shapefit"),
        ("template", 1, VERSION_1, "not a shapefit work file"),
        ("work", 1, VERSION_1 | {"patch_values": np.zeros(1)}, "damaged"),
    ],
)
def test_other_files_are_refused(path, kind, version, arrays, message):
    archive.save(path, kind, version, arrays)
    with pytest.raises(InputError, match=message):
        Work.load(path)


def test_dying_in_the_middle_of_a_save_leaves_the_last_good_file(path):
    script = """
import os, sys, numpy
from napari_shapefit.editing.work_file import Work

def die(file, *args, **keywords):
    file.write(b"half")
    file.flush()
    os._exit(9)

work = Work.load(sys.argv[1])
numpy.lib.format.write_array = die
work.save(sys.argv[1])
"""
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_bytes() == before
