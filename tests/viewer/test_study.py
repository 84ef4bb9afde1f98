"""Learning from the user's outlines, and going through a study, in the window."""

import csv
from functools import partial

import numpy as np
import pytest
import tifffile
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QInputDialog
from shapes import ball, dice
from viewer_tools import DISCS, LEFT, PLAIN, SHIFT, A, B, autosaved, noisy, wait

import napari_shapefit as sf
from napari_shapefit import batch
from napari_shapefit.workflows import examples


def test_find_the_rest_and_its_template(user, tmp_path, monkeypatch):
    centres = [(y, x) for y in (24, 70) for x in (24, 64, 104)]
    image = noisy(sum(ball(DISCS.shape, centre, 10) for centre in centres))
    user.open(image)
    user.click(centres[0])
    user.key("F", SHIFT)
    assert len(user.rows()) == 6 and "Found 5 more" in user.status
    user.widget.learning.amount.setValue(19)
    user.settle()
    assert user.state.found.threshold < 0.1
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.shapefit"), "")
    )
    user.press("Save template…")
    user.viewer.layers.clear()
    user.open(image.T.copy())
    user.widget.tools.load_template(tmp_path / "a.shapefit")
    user.press("Find the rest")
    assert user.data.max() == 6


def test_a_study_is_learnt_run_and_checked(user, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "learn_steps", partial(examples.learn_steps, effort=0.2))
    truths = {
        f"case{n}": ball((56, 56), (28, 26 + n), r) for n, r in enumerate((12, 13, 12, 12, 18))
    }
    (folder := tmp_path / "images").mkdir()
    for name, truth in truths.items():
        tifffile.imwrite(folder / f"{name}.tif", noisy(truth))
    (folder / "case4.csv").write_text("y,x\n28,30\n")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    study = user.widget.study

    def at(name):
        wait(lambda: user.link and user.image.name == name and not study.busy, 120)
        user.settle()

    def open_first(name):
        user.open_tab(study)
        place = study.table.visualItemRect(study.table.topLevelItem(0)).center()
        QTest.mouseClick(study.table.viewport(), LEFT, PLAIN, place)
        at(name)

    user.press("Open folder…")
    wait(lambda: study.rows)
    open_first("case0")
    user.click((28, 26))
    user.rename("Cyst")
    user.press("Learn and apply")
    at("case1")
    assert dice(user.data, truths["case1"]) > 0.9 and user.status.startswith("Cyst")
    user.press("Save and next")
    at("case2")
    user.press("Run batch")
    wait(lambda: not study.busy, 120)
    assert [it.status for it in study.rows] == ["done"] * 3 + ["corrected"] * 2

    user.editor.update(shape="free")
    open_first("case4")
    assert "Cyst: large" in user.status and len(user.state.seeds) == 1
    assert user.editor.settings.template is not None
    user.key("G", SHIFT)
    grown = user.data.copy()
    user.key("Return", SHIFT)
    wait(lambda: user.link and user.image.name != "case4" and not study.busy)
    np.testing.assert_array_equal(sf.read_labels(folder / "results/masks/case4.tif").data, grown)
    with (folder / "results/cases.csv").open(encoding="utf-8-sig") as file:
        assert [it["status"] for it in csv.DictReader(file)] == ["done"] * 2 + ["corrected"] * 3
    assert len(user.viewer.layers) == 3 and not autosaved(user)


def test_a_batchs_case_opens_with_its_channels_and_seeds(user, tmp_path):
    images = tmp_path / "t1.tif", tmp_path / "t2.tif"
    for path, image in zip(images, (DISCS, -DISCS), strict=True):
        tifffile.imwrite(path, image)
    (tmp_path / "a.csv").write_text("y,x\n40,36\n")
    cases = [batch.Case("a", images, tmp_path / "a.csv"), batch.Case("b", images[:1])]
    list(batch.run_batch(cases, tmp_path / "results", workers=0))
    study = user.widget.study
    study.open(tmp_path / "results")
    wait(lambda: study.rows)
    assert [(it.case.name, it.status) for it in study.rows] == [("b", "failed"), ("a", "done")]
    study.open_case(1)
    wait(lambda: study.in_case)
    assert [it.name for it in (user.image, *user.link.image.channels)] == ["t1", "t2"]
    assert user.data[40, 36] and len(user.state.seeds) == 1 and not user.link.document.edited


def test_patients_folders_are_searched_and_a_table_is_listed(user, tmp_path, monkeypatch):
    centres = [(y, x) for y in (24, 70) for x in (24, 64, 104)]
    image = noisy(sum(ball(DISCS.shape, centre, 10) for centre in centres))
    for name in ("p1", "p2"):
        (tmp_path / name).mkdir()
        for kind in ("dapi", "gfp"):
            tifffile.imwrite(tmp_path / name / f"{kind}.tif", image)
    study = user.widget.study
    monkeypatch.setattr(QInputDialog, "getItem", lambda *given: (given[3][0], True))
    study.open(tmp_path)
    wait(lambda: study.rows)
    study.open_case(1)
    study.rows.reverse()  # as the end of a batch may, while a case opens
    wait(lambda: not study.busy)
    user.click(centres[0])
    user.press("Find the rest")
    user.press("Save and next")
    wait(lambda: study.case and study.case.name == "p1" and not study.busy)
    assert [it.name for it in user.viewer.layers] == ["dapi", "dapi labels", "Seeds"]
    assert [it.name for it in (tmp_path / "results/masks").iterdir()] == ["p2.tif"]
    user.press("Run batch")
    wait(lambda: not study.busy, 120)
    assert sf.read_labels(tmp_path / "results/masks/p1.tif").data.max() == 6

    (table := tmp_path / "list.csv").write_text("name,image,channel2\nA,p1/dapi.tif,p1/gfp.tif\n")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(table), ""))
    user.press("Open table…")
    wait(lambda: not study.busy)
    study.open_case(0)
    wait(lambda: not study.busy)
    assert [it.name for it in (user.image, *user.link.image.channels)] == ["dapi", "gfp"]


@pytest.fixture
def case(user, tmp_path):
    """A function that opens one of two cases by name. The first has a mask of two discs."""
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", DISCS + (name == "b"))
    study = user.widget.study

    def rest():
        wait(lambda: not study.busy)
        user.settle()

    def go_to(name):
        rest()
        study.open_case([it.case.name for it in study.rows].index(name))
        rest()

    study.open(tmp_path)
    go_to("a")
    user.labels.paint(A, 1)
    user.labels.paint(B, 2)
    user.press("Save and next")
    go_to("a")
    return go_to


def listed(user):
    return [(it.key[1], it.structure.name, it.voxels, it.depth) for it in user.rows()]


def test_a_case_that_is_left_unsaved_is_offered_back_whole(user, case):
    user.labels.paint((40, 44), 1)
    user.press("Inside")
    user.labels.paint(A, user.editor.number)
    user.press("Overlapping")
    user.labels.paint(B, user.editor.number)
    before = listed(user)
    case("b")
    assert len(autosaved(user)) == 1
    case("a")
    on_disk = user.labels
    user.press("Restore")
    assert listed(user) == before and not on_disk.visible


def test_a_case_with_overlapping_structures_is_saved_for_slicer(user, case, tmp_path):
    user.press("Overlapping")
    user.labels.paint((40, 40), user.editor.number)
    user.rename("Dose")
    before = listed(user)
    assert [name for _, name, *_ in before] == ["", "", "Dose"]
    user.press("Save and next")
    case("a")
    assert sorted(listed(user)) == before and not autosaved(user)
    results = tmp_path / "results"
    assert [it.name for it in (results / "masks").iterdir()] == ["a.seg.nrrd"]
    assert sf.read_labels(results / "replaced/a-1.tif").data.max() == 2
    assert "a,3,Dose," in (results / "measurements.csv").read_text(encoding="utf-8-sig")


def test_a_doubtful_case_opens_at_the_structure_in_doubt(user, case):
    case("b")
    rows = user.widget.study.rows
    rows[:] = [it._replace(status="done", note="Object 2: weak edges") for it in rows]
    case("a")
    assert user.editor.number == 2 and "weak edges" in user.status
