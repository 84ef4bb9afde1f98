import csv
import json

import numpy as np
import pytest
from file_tools import DIRECTIONS, lps_affine
from numpy.testing import assert_allclose

from napari_shapefit import InputError, io

FLAT = io.Geometry((50, 60))
STACK = io.Geometry((9, 50, 60))
CALIBRATED = io.Geometry.regular((50, 60), 0.3, unit="µm")
SCAN = io.Geometry((9, 50, 60), lps_affine(DIRECTIONS["oblique"]), "mm", True)


@pytest.fixture
def read(tmp_path):
    def read(text, geometry=FLAT, name="seeds.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        points, labels = io.read_seeds(tmp_path / name, geometry)
        return points.round(3).tolist(), labels.tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "index,axis-0,axis-1,label\n0.0,10.5,20.0,2.0\n1.0,30,40,0\n",
        "\ufeffindex;Axis-0;AXIS-1;Label\r\n0;10,5;20;2\r\n;;;\r\n1;30;40;0",
        "Seeds of mouse 7\n\nlabel\taxis-1\taxis-0\n2\t20\t10.5\n\n0\t40\t30\n",
        ' "axis-0" , axis-1 , label,\n"10,5", 20, 2,\n# checked\n30, 40, 0,\n',
        "axis-0 axis-1 label\n10.5  20 2\n30 40 0\n",
        "index,axis-0,axis-1,label\n#1,10.5,20,2\n#2,30,40,0\n",
        "x,y,label\n20,10.5,2\n40,30,0\n",
    ],
)
def test_the_same_seeds_however_they_were_saved(read, text):
    assert read(text) == ([[10.5, 20], [30, 40]], [2, 0])


def test_only_fijis_own_summary_is_passed_over(read):
    summary = "".join(f"{n},{it},9,9\n" for n, it in enumerate(["Mean", "SD", "Min", "Max"], 2))
    assert read(f" ,Label,X,Y\n1,a.tif,2,3\n{summary}") == ([[3, 2]], [1])
    assert read("name,x,y\nMin,2,3\nMax,4,5\n") == ([[3, 2], [5, 4]], [1, 1])


def test_the_cell_counter_has_its_own_columns_and_always_pixels(read):
    text = "Type,Slice,X,Y,Value,C-pos,Z-pos,T-pos,X(micron),Y(micron),Z(micron)\n"
    stack = io.Geometry.regular((12, 50, 60), 0.5, unit="µm")
    assert read(f"{text}2,9,10,20,99,1,5,1,5,10,2\n", stack) == ([[4, 20, 10]], [2])


def test_a_corrected_size_moves_no_seed(read):
    assert read(" ,X,Y\n1,10.5,5.5\n", FLAT.with_spacing("0.5um")) == ([[5.5, 10.5]], [1])
    assert read(" ,X,Y\n1,6.3,3.3\n", CALIBRATED.with_spacing("2um")) == ([[11, 21]], [1])
    assert read("X (µm),Y (µm)\n6,3\n", FLAT.with_spacing("0.5um")) == ([[6, 12]], [1])


def test_an_axis_of_channels_in_naparis_points_is_dropped(read):
    text = "axis-0,axis-1,axis-2,axis-3,axis-4\n0,5,0,10,20\n"
    assert read(text, io.Geometry((9, 50, 60), frames=4)) == ([[0, 5, 10, 20]], [1])


def test_fiji_has_x_first_slices_from_one_and_a_title_for_a_label(read):
    text = " \tLabel\tX\tY\tSlice\tCounter\n1\ta.tif:1\t20\t10\t1\t0\n2\ta.tif:9\t40\t30\t9\t1\n"
    assert read(text, STACK) == ([[0, 10, 20], [8, 30, 40]], [1, 2])
    film = io.Geometry((9, 50, 60), frames=4)
    assert read(" ,X,Y,Ch,Slice,Frame\n1,20,10,2,3,4\n", film) == ([[3, 2, 10, 20]], [1])


@pytest.mark.parametrize(
    "text",
    [
        " ,X,Y\n1,6.3,3.3\n",
        " ,X,Y\n1,21,11\n",
        "X (nm),Y (nm)\n6300,3300\n",
        "X (px),Y (px)\n21,11",
    ],
)
def test_fiji_lengths_and_pixels_on_a_calibrated_image(read, text):
    assert read(text, CALIBRATED) == ([[11, 21]], [1])


@pytest.mark.parametrize(("system", "sign"), [("LPS", 1), ("1", 1), ("RAS", -1), ("0", -1)])
def test_slicer_points_are_in_the_scanners_world(read, system, sign):
    voxels = np.array([[2.0, 10, 20], [5, 30, 40], [6, 7, 8]])
    world = ((SCAN.affine @ np.c_[voxels[:, ::-1], [1] * 3].T).T[:, :3] * (sign, sign, 1)).tolist()
    named = list(zip(world, ["F-1", "Background-1", "3"], strict=True))
    fcsv = f"# Markups fiducial file version = 5.2\n# CoordinateSystem = {system}\n"
    fcsv += "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    fcsv += "".join(f"1,{x},{y},{z},0,0,0,1,1,1,0,{name},,\r,2,0\n" for (x, y, z), name in named)
    points = [{"position": at, "label": name} for at, name in named]
    points.append({"position": "", "positionStatus": "undefined"})
    markups = json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": points}]})
    for text, name in ((fcsv, "F.fcsv"), (markups, "F.mrk.json")):
        found, labels = read(text, SCAN, name)
        assert_allclose(found, voxels)
        assert labels == [1, 0, 3]


@pytest.mark.parametrize(
    ("text", "geometry", "cause"),
    [
        ("", FLAT, "no header"),
        ("10,20\n", FLAT, "no header"),
        ("axis-0,axis-1\n", FLAT, "holds no seeds"),
        ("axis-0,axis-1\n1,2\n3,\n", FLAT, "line 3"),
        ("axis-0,axis-1\n1,2\n3,nan\n", FLAT, "line 3"),
        ('axis-0,axis-1\n"1,250",2\n', FLAT, "'1,250'"),
        ("X;Y\n1.046;2\n998;2\n", FLAT, "'1.046'"),
        ("axis-0,axis-1\n1,5,2,5\n", FLAT, "4 values"),
        ("axis-0,axis-1,label\n1,2,1.5\n", FLAT, "whole number"),
        ("axis-0,axis-1,label\n1,2,tumour\n", FLAT, "'tumour'"),
        ("x,y,label\n1,2,tumour\n3,4,background\n", FLAT, "'tumour'"),
        ("axis-0,axis-1\n1,2\n50,2\n", FLAT, "seed 2 .* outside"),
        ("X;Y\n1.040,25;2\n", FLAT, "plain number"),
        ("index,axis-0,axis-1\n1,2,3\nTotal,2,3\n", FLAT, "line 3: this sums up"),
        ('x,y,note\n1,2,"big\n3,4,small\n', FLAT, "never closed"),
        ("x,y\n1,2\n# 3,4\n", FLAT, "line 3"),
        ("X (µm),Y (µm)\n1,2\n", FLAT, "no voxel size"),
        ("X,Y\n1,2\n", STACK, "2 coordinates"),
        ("X,Y\n6.3,3.3\n", CALIBRATED, "pixels or lengths"),
        ("index,shape-type,vertex-index,axis-0,axis-1\n0,line,0,1,2\n", FLAT, "Shapes layer"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(read, text, geometry, cause):
    with pytest.raises(InputError, match=cause):
        read(text, geometry)


def test_text_in_a_written_table_stays_text(tmp_path):
    io.write_table(tmp_path / "t.csv", [{"case": "=1+1", "x": -1.5}, {"@y": np.nan, "case": "µ,"}])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["case", "x", "'@y"],
            ["'=1+1", "-1.5", ""],
            ["µ,", "", ""],
        ]
