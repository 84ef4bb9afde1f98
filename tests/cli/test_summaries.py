"""Whatever a table or a mean leaves out is named."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_tools import rows
from shapes import ball

import napari_shapefit as sf

DISC = ball((32, 32), 16, 8)


@pytest.fixture
def folders(shapefit):
    masks = {
        "found": {"a": DISC, "empty": 0 * DISC, "extra": DISC},
        "truth": {"a": DISC, "empty": 0 * DISC, "failed": DISC},
    }
    for folder, cases in masks.items():
        Path(folder).mkdir()
        for name, mask in cases.items():
            sf.write_labels(f"{folder}/{name}.tif", mask)


def test_every_mask_of_both_folders_is_accounted_for(shapefit, folders):
    printed = shapefit("evaluate found truth -o scores.csv")
    assert [(row["case"], row["dice"], row["note"]) for row in rows("scores.csv")] == [
        ("a", "1", ""),
        ("empty", "", "both masks are empty"),
        ("extra", "", "no reference"),
        ("failed", "0", "no result"),
    ]
    assert "mean Dice 0.5000 over 2 row(s) of 2 case(s)" in printed
    assert "without the missing results 1.0000 over 1 row(s)" in printed
    assert "1 of 4 cases scored as empty (no result): failed" in printed
    assert "(no reference): extra" in printed and "(both masks are empty): empty" in printed


@pytest.mark.parametrize("folder", ["found", "truth"])
def test_two_masks_of_one_name_are_refused(shapefit, folders, folder):
    sf.write_labels(f"{folder}/a.nrrd", DISC)
    assert f"{folder} has more than one mask named a" in shapefit("evaluate found truth", 1)


def test_measure_names_the_frames_without_an_object(shapefit):
    sf.write_labels("m.tif", np.array([DISC, 0 * DISC, DISC]), sf.Geometry(DISC.shape, frames=3))
    assert "1 of 3 frames hold no object: 1\n" in shapefit("measure m.tif")


def test_measure_counts_the_voxels_that_have_no_intensity(shapefit):
    labels, image = DISC.astype(np.uint8), np.full(DISC.shape, 5, np.float32)
    labels[:2, :2], image[0, :2] = 2, (np.nan, np.inf)
    sf.write_labels("m.tif", labels)
    tifffile.imwrite("a.tif", image)
    assert "intensity_skipped" in shapefit("measure m.tif --image a.tif -o t.csv")
    found = [(row["intensity_mean"], row["intensity_skipped"]) for row in rows("t.csv")]
    assert found == [("5", ""), ("5", "2")]
