import csv
import json
import os
import sys
import time

import cloudpickle
import numpy as np
import PIL.Image
import psutil
import pytest
from distributed import Client, LocalCluster
from file_tools import noisy, write_points
from shapes import ball

import napari_shapefit as sf
from napari_shapefit import cli
from napari_shapefit.batch import Case, Settings, find_cases, run_batch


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


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_bad_case_is_reported_and_the_oddest_fit_comes_first(study, tmp_path, capsys):
    (study / "c1.png").write_text("damaged")
    status = cli.run(["batch", str(study), "-o", str(tmp_path / "out"), "--workers", "1"])
    printed = capsys.readouterr()
    assert status == 1 and "5 of 6 cases done" in printed.out
    assert "shapefit: c1: cannot read" in printed.err and "6/6" in printed.err
    failed, odd, *_ = rows(tmp_path / "out/cases.csv")
    assert (failed["case"], failed["status"]) == ("c1", "failed")
    assert (odd["case"], odd["note"], odd["mask"]) == ("c3", "label 1: large", "masks/c3.tif")
    assert [row["case"][1] for row in rows(tmp_path / "out/measurements.csv")] == list("02345")
    sheet, tile = (
        PIL.Image.open(tmp_path / "out" / n) for n in ("contact-sheet.png", "cases/c3.png")
    )
    assert np.array_equal(np.array(sheet)[3:227, 3:227], tile)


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
        """Make the first worker that reaches c2 stop after its record, before its mask."""
        from napari_shapefit.io.records import Record

        save = Record.save

        def save_and_hang(self, path):
            save(self, path)
            if path.stem == "c2" and not marker.exists():
                marker.write_text(str(os.getpid()))
                time.sleep(600)

        Record.save = save_and_hang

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
    run(study, tmp_path / "serial")
    assert contents(tmp_path / "out") == contents(tmp_path / "serial")


def test_a_template_and_the_layout_of_a_record(study, tmp_path):
    cases = find_cases(study, "c0*")
    list(run_batch(cases, tmp_path, Settings("ball", mask_format="NII.GZ"), workers=0))
    record = json.loads((tmp_path / "cases/c0.shapefit-case").read_text())
    assert list(record) == [
        *["version", "images", "seeds", "axes", "spacing", "mask", "inputs", "digest"],
        *["corrected", "rows", "traits"],
    ]
    assert (record["version"], record["mask"]) == (1, "masks/c0.nii.gz")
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
    assert find_cases(table) == [first, second]
    with pytest.raises(sf.InputError, match="2 cases are named 'p1'"):
        next(run_batch([first, first._replace(name="P1")], tmp_path))
