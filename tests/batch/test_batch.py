import json
import os
import shutil
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import mkdtemp

import cloudpickle
import numpy as np
import PIL.Image
import psutil
import pytest
from dicom_tools import save
from distributed import Client, LocalCluster
from file_tools import contents, noisy, room_for, rows, write_points
from pydicom.uid import SecondaryCaptureImageStorage
from shapes import ball

import napari_shapefit as sf
from napari_shapefit import cli
from napari_shapefit.batch import Case, Settings, find_cases, release, run_batch
from napari_shapefit.core.atomic import atomic
from napari_shapefit.io.records import Record


@pytest.fixture
def study(tmp_path):
    """Six discs. The one in c3 is far larger than the others."""
    folder = tmp_path / "study"
    folder.mkdir()
    for n, radius in enumerate([10, 11, 10.5, 22, 11.5, 10]):
        PIL.Image.fromarray(noisy(ball((64, 72), (30, 32 + n), radius), n)).save(
            folder / f"c{n}.png"
        )
        write_points(folder / f"c{n}.csv", [(30, 32 + n)])
    return folder


def run(study, output, **options):
    outcomes = run_batch(find_cases(study), output, **{"workers": 0} | options)
    return {name: error or status for name, status, error in outcomes}


def test_a_bad_case_is_reported_and_the_oddest_fit_comes_first(study, tmp_path, capsys):
    (study / "c1.png").write_text("damaged")
    status = cli.run(["batch", str(study), "-o", str(tmp_path / "out"), "--workers", "1"])
    printed = capsys.readouterr()
    assert status == 1 and "5 of 6 cases done" in printed.out
    assert "shapefit: c1: cannot read" in printed.err and "6/6" in printed.err
    failed, odd, *_ = rows(tmp_path / "out/cases.csv")
    assert (failed["case"], failed["status"]) == ("c1", "failed")
    assert (odd["case"], odd["note"], odd["mask"]) == ("c3", "label 1: large", "masks/c3.tif")
    measured = rows(tmp_path / "out/measurements.csv")
    assert [row["case"][1] for row in measured] == list("012345")
    assert measured[1]["area"] == "" and measured[1]["note"].startswith("failed: cannot read")
    sheet, tile = (
        PIL.Image.open(tmp_path / "out" / n) for n in ("contact-sheet.png", "cases/c3.png")
    )
    assert np.array_equal(np.array(sheet)[3:227, 233:457], tile)
    assert np.array(sheet)[227:263, 3:227].max() == 255  # the failed case's caption comes first


def test_an_interrupted_batch_resumes(study, tmp_path):
    outcomes = run_batch(find_cases(study), tmp_path / "out", workers=0)
    next(outcomes), next(outcomes), outcomes.close()
    assert list(run(study, tmp_path / "out").values()) == ["kept"] * 2 + ["done"] * 4
    run(study, tmp_path / "whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_corrected_mask_is_kept_and_measured_anew(study, tmp_path):
    output = tmp_path / "out"
    run(study, output)
    corrected = ball((64, 72), (30, 35), 5)
    sf.write_labels(output / "masks/c3.tif", corrected)
    assert run(study, output)["c3"] == "corrected"
    assert rows(output / "measurements.csv")[3]["voxels"] == str(corrected.sum())
    assert rows(output / "cases.csv")[-1]["case"] == "c3"

    write_points(study / "c3.csv", [(31, 33)])
    assert "have changed" in run(study, output)["c3"]
    assert np.array_equal(sf.read_labels(output / "masks/c3.tif").data, corrected)
    assert set(run(study, output, overwrite=True).values()) == {"done"}
    assert [path.name for path in (output / "replaced").iterdir()] == ["c3-1.tif"]
    assert np.array_equal(sf.read_labels(output / "replaced/c3-1.tif").data, corrected)


def test_files_that_are_not_the_batchs_are_left_alone(study, tmp_path):
    (tmp_path / "out/masks").mkdir(parents=True)
    for name in ("masks/c0.tif", "measurements.csv"):
        (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(sf.InputError, match=r"measurements\.csv exists"):
        run(study, tmp_path / "out")
    (tmp_path / "out/measurements.csv").unlink()
    assert "not this batch's" in run(study, tmp_path / "out")["c0"]
    assert (tmp_path / "out/masks/c0.tif").read_text() == "mine"


def test_a_worker_killed_in_mid_case_changes_no_result(study, tmp_path):
    marker = tmp_path / "pid"

    def hang_once():
        """Make the first worker that reaches c2 stop with its files written but not in place."""
        save = Record.save

        def save_and_hang(self, path):
            save(self, path)
            if path.stem == "c2" and not marker.exists():
                marker.write_text(str(os.getpid()))
                time.sleep(600)

        Record.save = save_and_hang

    # This fills the kernels' cache. Code that is loaded from there may round otherwise than code
    # that is newly compiled, so the last digits are compared with those of other workers.
    run(study, tmp_path / "serial")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(hang_once)
        outcomes = run_batch(
            find_cases(study), tmp_path / "out", scheduler=cluster.scheduler_address
        )
        early = [next(outcomes).name for _ in range(3)]
        while not (marker.exists() and marker.read_text()):
            time.sleep(0.01)
        psutil.Process(int(marker.read_text())).kill()
        assert "c2" not in early and [status for _, status, _ in outcomes] == ["done"] * 3
        run(study, tmp_path / "whole", workers=None, scheduler=cluster.scheduler_address)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert contents(tmp_path / "out/masks") == contents(tmp_path / "serial/masks") != {}


def test_a_template_and_the_layout_of_a_record(study, tmp_path):
    cases = find_cases(study, "c0*")
    list(run_batch(cases, tmp_path, Settings("ball", mask_format="NII.GZ"), workers=0))
    record = json.loads((tmp_path / "cases/c0.shapefit-case").read_text())
    assert list(record) == [
        *["version", "images", "seeds", "axes", "spacing", "mask", "inputs", "digest"],
        *["release", "weights", "corrected", "rows", "traits", "template", "parts"],
    ]
    assert (record["version"], record["mask"]) == (3, "masks/c0.nii.gz")
    assert record["rows"][0]["area"] == pytest.approx(np.pi * 100, rel=0.1)


def test_cases_from_a_table_and_from_subfolders(tmp_path):
    for name in ("p1/t2.nii", "p1/seeds.csv", "p2/t2.nii", "p2/t2.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    first = Case("p1", (tmp_path / "p1/t2.nii",), tmp_path / "p1/seeds.csv")
    assert find_cases(tmp_path, "*/t2.nii") == [first, Case("p2", (tmp_path / "p2/t2.nii",))]

    table = tmp_path / "cases.csv"
    table.write_text(
        "Study 4\nName;Image;Channel 2;Seeds\n;p1\\t2.nii;;\n\n../x;p2/t2.nii;b.nii;s.csv\n"
    )
    second = Case("_x", (tmp_path / "p2/t2.nii", tmp_path / "b.nii"), tmp_path / "s.csv")
    assert find_cases(table) == [case._replace(table=table) for case in (first, second)]
    with pytest.raises(sf.InputError, match="2 cases are named 'p1'"):
        next(run_batch([first, first._replace(name="P1")], tmp_path))


def test_overwriting_keeps_each_correction_even_if_no_run_has_seen_it(study, tmp_path):
    output, cases = tmp_path / "out", find_cases(study, "c0*")
    list(run_batch(cases, output, workers=0))
    masks = [ball((64, 72), 30, radius) for radius in (4, 6)]
    for mask, ending in zip(masks, (".tif", ".nrrd"), strict=True):
        sf.write_labels(output / "masks/c0.tif", mask)
        list(run_batch(cases, output, Settings(mask_format=ending), workers=0, overwrite=True))
    assert [path.name for path in (output / "masks").iterdir()] == ["c0.nrrd"]
    for number, mask in enumerate(masks, 1):
        assert np.array_equal(sf.read_labels(output / f"replaced/c0-{number}.tif").data, mask)


def test_resuming_restores_overlays_and_follows_images_that_moved(study, tmp_path):
    output = tmp_path / "out"
    run(study, output)
    before = contents(output)
    (output / "cases/c0.png").unlink()
    (output / "cases/c1.png").write_bytes(before[Path("cases/c1.png")][:200])
    moved = study.rename(tmp_path / "moved")
    assert set(run(moved, output).values()) == {"kept"}
    record = Record.load(Record.path(output, "c2"))
    assert (record.images, record.seeds) == ([str(moved / "c2.png")], str(moved / "c2.csv"))
    for name in ("cases.csv", "measurements.csv"):
        assert (output / name).read_bytes() == before[Path(name)]
    sheet = np.array(PIL.Image.open(output / "contact-sheet.png"))
    assert all(sheet[3:227, 3 + 230 * n : 227 + 230 * n].std() > 20 for n in range(6))


@pytest.mark.parametrize("key", ["release", "weights"])
def test_results_of_another_release_are_named_and_can_be_redone(study, tmp_path, capsys, key):
    output = tmp_path / "out"
    run(study, output)
    for name in ("c1", "c2"):
        path = Record.path(output, name)
        path.write_text(json.dumps(json.loads(path.read_text()) | {key: "other"}))
    corrected = ball((64, 72), 30, 5)
    sf.write_labels(output / "masks/c2.tif", corrected)

    assert cli.run(["batch", str(study), "-o", str(output), "--workers", "0"]) == 0
    assert "another release or other weights fitted c1:" in capsys.readouterr().err
    table = {row["case"]: row for row in rows(output / "cases.csv")}
    assert [table[f"c{n}"]["status"] for n in range(3)] == ["done", "outdated", "corrected"]
    assert ["other" in table[f"c{n}"]["fitted_by"] for n in range(3)] == [False, True, True]
    assert "other" in rows(output / "measurements.csv")[1]["note"]

    redone = run(study, output, redo_outdated=True)
    assert [redone[f"c{n}"] for n in range(3)] == ["kept", "done", "corrected"]
    assert np.array_equal(sf.read_labels(output / "masks/c2.tif").data, corrected)
    assert run(study, output)["c1"] == "kept" and not (output / "replaced").exists()


def test_the_weights_are_every_data_file_of_the_network(tmp_path, monkeypatch):
    monkeypatch.setattr(release, "_NETWORKS", tmp_path)

    def digest_with(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return release.weights_digest.__wrapped__()

    first = digest_with("any.npz", "a")
    assert digest_with("code.py", "b") == digest_with("__pycache__/kernel.nbi", "c") == first
    assert len({first, digest_with("any.npz", "d"), digest_with("more/new.bin", "e")}) == 3


def test_a_batch_that_release_0_1_wrote_resumes(tmp_path):
    """The folder holds a case file of version 1, with its mask and image."""
    study = shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "study")
    (study / "a.csv").write_bytes(b"axis-0,axis-1\n16,16\n")
    output = study / "results"
    old, mask = Record.load(Record.path(output, "a")), (output / "masks/a.tif").read_bytes()
    assert (old.mask, old.release, old.weights) == ("masks/a.tif", "0.1.0", "")
    assert run(study, output) == {"a": "outdated"}
    assert (output / "masks/a.tif").read_bytes() == mask
    assert float(rows(output / "measurements.csv")[0]["area"]) == old.rows[0]["area"]
    assert run(study, output, redo_outdated=True) == {"a": "done"}
    assert Record.load(Record.path(output, "a")).release == sf.__version__


def test_a_full_disk_costs_no_earlier_result(study, tmp_path):
    output = tmp_path / "out"
    run(study, output)
    before = contents(output)
    room = len(before[Path("masks/c0.tif")]) + 500  # enough for a mask, but not for its overlay
    outcomes = run_batch(find_cases(study), output, workers=0, overwrite=True)
    with room_for(room):
        errors = [next(outcomes).error for _ in range(6)]
    assert errors[0] == f"cannot write {output / 'cases/c0.png'}: File too large" and all(errors)
    assert contents(output) == before
    with pytest.raises(sf.InputError, match="contact-sheet"), room_for(5000):
        run(study, output)
    assert contents(output) == before


def test_empty_results_and_cases_of_an_earlier_run_are_not_passed_over(study, tmp_path, capsys):
    output = tmp_path / "out"
    run(study, output)
    sf.write_labels(output / "masks/c0.tif", np.zeros((64, 72)))
    cli.run(["batch", str(study), "-o", str(output), "--pattern", "c[0-3]*", "--workers", "0"])
    assert "left out of the measurements: c4, c5" in capsys.readouterr().err
    assert [row["status"] for row in rows(output / "cases.csv")[-2:]] == ["left out"] * 2
    empty = rows(output / "measurements.csv")[0]
    assert (empty["case"], empty["note"]) == ("c0", "nothing found")


def test_only_a_batchs_own_images_are_no_cases(study):
    (study / "cases").mkdir()
    shutil.copy(study / "c0.png", study / "contact-lens.png")
    sf.write_labels(study / "cases/mine.tif", np.ones((8, 8)))
    before = find_cases(study, "**/*", output=study)
    assert {"contact-lens", "cases_mine"} < {case.name for case in before}
    list(run_batch(before, study, workers=0))
    assert find_cases(study, "**/*", output=study) == before


def test_a_folder_named_cases_does_not_make_a_table_the_batchs(study, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases.csv").write_text("mine")
    with pytest.raises(sf.InputError, match=r"cases\.csv exists"):
        run(study, tmp_path)


def test_masks_of_dicom_images_may_be_dicom_seg(study, tmp_path):
    for name in ("c0", "c1"):
        picture = study / f"{name}.png"
        save(study / f"{name}.dcm", np.array(PIL.Image.open(picture)), SecondaryCaptureImageStorage)
        picture.unlink()
    output, settings = tmp_path / "out", Settings(mask_format="dcm")
    outcomes = run(study, output, settings=settings)
    assert outcomes["c0"] == "done" and "refers to the DICOM image" in outcomes["c2"]
    grid, mask = sf.read_image(study / "c0.dcm").geometry, output / "masks/c0.dcm"
    sf.write_labels(mask, 2 * sf.read_labels(mask, grid).data, grid)
    outcomes = run(study, output, settings=settings)
    assert (outcomes["c0"], outcomes["c1"]) == ("corrected", "kept")
    run(study, output, settings=settings, overwrite=True)
    assert sf.read_labels(output / "replaced/c0-1.dcm", grid).data[30, 32] == 2


def test_a_killed_runs_draft_goes_but_not_a_mask_that_is_being_saved(study, tmp_path, monkeypatch):
    def never_removed(prefix, dir, **_):
        return nullcontext(mkdtemp(prefix=prefix, dir=dir))

    (masks := tmp_path / "out/masks").mkdir(parents=True)
    with atomic(masks / "edited.txt") as draft:
        monkeypatch.setattr("napari_shapefit.core.atomic.TemporaryDirectory", never_removed)
        for _ in run_batch(find_cases(study)[:1], tmp_path / "out", workers=0):
            assert len(list(masks.glob(".*"))) > 1
        assert list(masks.glob(".*")) == [draft.parent]
        draft.write_text("saved")
    assert (masks / "edited.txt").read_text() == "saved"
