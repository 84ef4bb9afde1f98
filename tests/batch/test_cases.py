"""Which files make a case, and what a case keeps."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from dicom_tools import plane, save, series
from file_tools import noisy, rows, write_points
from pydicom import uid
from shapes import ball

import napari_shapefit as sf
from napari_shapefit.batch import Settings, find_cases, run_batch

DISC = ball((48, 48), 24, 10)


def run(study, *settings):
    outcomes = run_batch(find_cases(study), study.parent / "out", *settings, workers=0)
    return [error or status for _, status, error in outcomes]


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study").mkdir()
    write_points(tmp_path / "study/a.csv", [(24, 24)])
    return tmp_path / "study"


def test_each_image_is_one_case_however_many_files_or_positions(study):
    series(study, [0, 2, 4])
    for name in ("hand.dcm", "foot"):
        save(study / name, plane(1))
    save(study / "report.dcm", None, uid.BasicTextSRStorage)
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkUInt8), study / "pair.hdr")
    with tifffile.TiffWriter(study / "wells.ome.tif") as file:
        for _ in range(2):
            file.write(plane(1))
    (study / "a").mkdir()
    for n in range(2):
        tifffile.imwrite(study / f"a/{n}.tif", plane(1))
    names = [case.name for case in find_cases(study)]
    assert names == ["0", "a", "foot", "hand", "pair", "wells-1", "wells-2"]


def test_a_change_in_a_data_file_is_noticed_also_after_a_record_of_version_2(study):
    sitk.WriteImage(sitk.GetImageFromArray(noisy(DISC)), study / "a.mhd")
    assert run(study) == ["done"]
    path = study.parent / "out/cases/a.shapefit-case"
    fields = json.loads(path.read_text()) | {"version": 2}
    path.write_text(json.dumps({key: fields[key] for key in fields.keys() - {"template", "parts"}}))
    assert run(study) == ["kept"]
    noisy(DISC, 1).tofile(study / "a.raw")
    assert "have changed" in run(study)[0]


def test_a_templates_names_and_nesting_reach_masks_and_table_and_outlast_a_correction(study):
    labels = DISC + 1 * ball(DISC.shape, 24, 5)
    segments = {1: sf.Segment("cell", (0, 1, 0)), 2: sf.Segment("nucleus", (0, 0, 1), 1)}
    sf.write_labels(template := study.parent / "t.seg.nrrd", labels, None, segments)
    tifffile.imwrite(study / "a.tif", noisy(DISC) + 60 * (labels == 2).astype(np.uint8))
    assert run(study, Settings(template)) == ["done"]
    mask = study.parent / "out/masks/a.tif"
    assert sf.read_labels(mask).segments == segments
    tifffile.imwrite(mask, labels.astype(np.uint8))
    assert run(study, Settings(template)) == ["corrected"]
    table = rows(study.parent / "out/measurements.csv")
    assert [(row["name"], row["parent"]) for row in table] == [("cell", ""), ("nucleus", "1")]
    assert float(table[0]["area"]) == DISC.sum()


def test_a_fits_own_warning_ranks_its_case_first(study, monkeypatch):
    fit = replace(sf.Fit.from_labels(DISC), cut_off=(1,), notes=("Label 1 is cut off.",))
    monkeypatch.setattr("napari_shapefit.batch.worker._fits", lambda *_: {0: fit})
    tifffile.imwrite(study / "a.tif", noisy(DISC))
    run(study)
    (case,), (row,) = (rows(study.parent / f"out/{it}.csv") for it in ("cases", "measurements"))
    assert (case["doubt"], row["note"]) == ("100", "Label 1 is cut off.")
