"""Saved work. The files in version_1/ were written by commit c1148e6, from `version_1_images`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from editing_tools import VERSION_1, Bench, version_1_images
from numpy.testing import assert_array_equal
from shapes import ball

from napari_shapefit import InputError
from napari_shapefit.core import archive
from napari_shapefit.editing.arrays.sparse import shown
from napari_shapefit.editing.images import SourceImage
from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.editing.state import Structure

IMAGES = version_1_images()


@pytest.fixture
def path(tmp_path):
    Work.load(VERSION_1 / "discs.shapefit-work").save(tmp_path / "a.shapefit-work")
    return tmp_path / "a.shapefit-work"


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["discs", "film", "stack"])
def test_version_1_opens_whole(name, saved_again, tmp_path):
    old = np.load(VERSION_1 / f"{name}.shapefit-work")
    contents, work = (
        json.loads(old["contents"].tobytes()),
        Work.load(VERSION_1 / f"{name}.shapefit-work"),
    )
    assert old["version"] == 1
    if saved_again:
        work.save(tmp_path / "new")
        work = Work.load(tmp_path / "new")
        assert np.load(tmp_path / "new")["version"] == 3
    (document,) = work.documents
    state, patches, values = document.maps[0], [], old["patch_values"]
    for sides in contents["patches"]:
        shape = np.diff(sides).ravel()
        patch, values = np.split(values, [shape.prod()])
        patches.append((tuple(slice(*side) for side in sides), patch.reshape(shape)))

    labels = np.zeros(contents["shape"], int)
    labels[patches[0][0]] = patches[0][1]
    assert_array_equal(shown(state.labels), labels)
    assert_array_equal(np.flatnonzero(shown(state.pinned)), old["pin_indices"])
    assert_array_equal(shown(state.unpainted).flat[old["pin_indices"]], old["pin_before"])
    assert_array_equal(state.rectangles, old["rectangles"])
    for part in ("points", "labels", "objects"):
        assert_array_equal(getattr(state.seeds, part), old[f"seed_{part}"])
    outlines = [it for last in state.outlines.values() for it in list(last.lineage())[::-1]]
    for outline, entry, (box, patch) in zip(
        outlines, contents["outlines"], patches[1:], strict=True
    ):
        assert outline.patch.box == box and sorted(map(list, outline.seeds)) == entry["seeds"]
        assert_array_equal(outline.patch.labels, patch)
        for part, array in outline.model.to_arrays().items() if outline.model else ():
            assert_array_equal(array, old[f"model_{entry['model']}/{part}"])
        assert (outline.model is None) == (entry["model"] is None)

    later = {"guided", "find_new"}
    assert work.settings.model_dump(exclude=later).items() <= contents["settings"].items()
    assert (work.settings.template is not None) == (name == "discs")
    assert work.current == (0, 0, contents["settings"]["object"])
    assert document.grid.letters == contents["image"]["axes"]
    assert document.grid.matrix.tolist() == contents["image"]["matrix"]
    for image in (document.image, *document.channels):
        assert SourceImage({}, IMAGES[image.name].shape, IMAGES[image.name]).matches(image.origin)


def test_work_spans_images_and_maps_with_their_structures_and_waiting_clicks(tmp_path):
    bench, core = Bench(), Structure("core", (0, 0.5, 1), False, True, (0, 1), {"grade": 3})
    first = bench.open(IMAGES["discs"], name="T1").document
    bench.click((40, 36))
    bench.new_map(first, -ball((96, 128), (40, 36), 5).astype(np.int32))
    first.describe(1, {1: core})
    bench.open(IMAGES["t2"], name="never used")
    bench.open(IMAGES["film"], "TYX", name="film")
    bench.click((1, 24, 23), finish=False)
    bench.work().save(tmp_path / "a")

    work = Work.load(tmp_path / "a")
    assert [it.image.name for it in work.documents] == ["T1", "film"] and work.current == (1, 0, 1)
    for map_id, state in work.documents[0].maps.items():
        assert_array_equal(shown(state.labels), shown(first[map_id].labels), strict=True)
    assert work.documents[0].maps[1].structures == {1: core}
    assert list(work.documents[1].maps[0].tasks) == [((1, None, None), 1)]


def test_an_image_that_differs_only_under_the_labels_is_another_image():
    images = np.zeros((2, 1024, 1024), np.float32)
    images[0, 100:196, 700:828] = IMAGES["discs"]
    bench = Bench()
    bench.open(images[0])
    bench.click((140, 736))
    reference = bench.document.snapshot.image.reference([bench.state.labels])
    assert [SourceImage({}, it.shape, it).matches(reference) for it in images] == [True, False]


@pytest.mark.parametrize(
    "kind, version, changes, message",
    [
        ("work", 4, {}, "update napari-shapefit"),
        ("template", 1, {}, "not a shapefit work file"),
        ("work", 3, {"array_0": np.zeros(1)}, "damaged"),
    ],
)
def test_other_files_are_refused(path, kind, version, changes, message):
    archive.save(path, kind, version, archive.load(path, "work", 3, dict) | changes)
    with pytest.raises(InputError, match=message):
        Work.load(path)


def test_dying_in_the_middle_of_a_save_leaves_the_last_good_file(path):
    script = """
import os, sys, numpy
from napari_shapefit.editing.saving.work_file import Work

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


@pytest.mark.parametrize("saved_again", [False, True])
def test_version_2_opens_whole(saved_again, tmp_path):
    """It is the discs of version 1, with a named structure inside the first."""
    old = Work.load(VERSION_1 / "discs.shapefit-work")
    work = Work.load(VERSION_1.with_name("version_2") / "discs.shapefit-work")
    if saved_again:
        work.save(tmp_path / "new")
        work = Work.load(tmp_path / "new")
    (document,) = work.documents
    assert document.images_of(1, 1) == [document.image, *document.channels]
    assert [it.name for it in document.images.values()] == ["discs", "t2"]
    outer, inner = document.maps.values()
    assert_array_equal(shown(outer.labels), shown(old.documents[0].maps[0].labels))
    assert outer.seeds == old.documents[0].maps[0].seeds and inner.labels.count == 25
    assert inner.structures == {1: Structure("core", (0, 0, 1), False, True, (0, 1), {"grade": 2})}
    assert work.settings.model_dump() == old.settings.model_dump()


def test_version_3_opens_whole():
    """It is that of version 2, with the inner structure outlined on an image not in hand."""
    old, new = (
        Work.load(VERSION_1.with_name(f"version_{n}") / "discs.shapefit-work").documents[0]
        for n in (2, 3)
    )
    for before, now in zip(old.maps.values(), new.maps.values(), strict=True):
        assert_array_equal(shown(now.labels), shown(before.labels))
        assert (now.seeds, now.structures) == (before.seeds, before.structures)
    assert [it.outlined_on for it in new.maps.values()] == [{1: (0,)}, {1: (1, 0)}]
    assert {n: it.name for n, it in new.images.items()} == {0: "discs", 1: "t2"}
    assert new.in_hand == (0,)
