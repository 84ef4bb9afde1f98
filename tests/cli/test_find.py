"""Finding objects from the command line, in one image and then in a study."""

from pathlib import Path

import numpy as np
import tifffile
from file_tools import noisy, rows

import napari_shapefit as sf

Y, X = np.mgrid[:60, :90]
DISCS = np.hypot(Y % 30 - 15, X % 30 - 15) < 8
EXAMPLE = DISCS & (Y < 30) & (X < 30)


def test_examples_in_one_image_find_the_objects_of_a_study(shapefit):
    tifffile.imwrite("a.tif", noisy(DISCS))
    sf.write_labels("few.tif", 4 * EXAMPLE, None, {4: sf.Segment("mine")})
    printed = shapefit(
        "find a.tif --examples few.tif -o m.tif --table t.csv --save-template t.shapefit"
    )
    assert "6 objects" in printed and np.array_equal(tifffile.imread("m.tif") == 4, EXAMPLE)
    assert [row["name"] for row in rows("t.csv")] == ["mine", *[""] * 5]

    Path("study").mkdir()
    tifffile.imwrite("study/b.tif", noisy(DISCS & (X < 60), 1))
    assert "4 objects" in shapefit("find study/b.tif --examples t.shapefit -o b.geojson")
    for option in ("examples", "template"):
        shapefit(f"batch study --{option} t.shapefit -o {option} --workers 0")
        assert len(rows(f"{option}/measurements.csv")) == 4
    assert "have changed" in shapefit(
        "batch study --examples t.shapefit --threshold 0.9 -o examples --workers 0", 1
    )
    assert "--save-template" in shapefit("batch study --examples few.tif -o out", 1)


def test_examples_in_one_frame_serve_a_film(shapefit):
    tifffile.imwrite("a.tif", np.stack([noisy(DISCS, n) for n in (0, 1)]))
    sf.write_labels("few.tif", np.stack([0 * EXAMPLE, EXAMPLE]), sf.Geometry(DISCS.shape, frames=2))
    assert "in 2 of 2 frames" in shapefit("find a.tif --axes tyx --examples few.tif -o m.tif")
