"""TIFF, OME-Zarr and pictures."""

import json
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from napari_shapefit import Fit, InputError, io
from napari_shapefit.core.fit import Patch

STACK = np.arange(3 * 4 * 2 * 5 * 6, dtype=np.uint16).reshape(3, 4, 2, 5, 6)  # TZCYX
MASK = (STACK[:, :, 0] % 3).astype(np.uint8)


def hyperstack(path):
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 0.4, "finterval": 2, "tunit": "min"}
    tifffile.imwrite(path, STACK, imagej=True, resolution=(10, 8), metadata=metadata)


def ome_tiff(path):
    metadata = {"axes": "TZCYX", "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.125}
    metadata |= {"PhysicalSizeZ": 400, "PhysicalSizeZUnit": "nm", "TimeIncrement": 120}
    tifffile.imwrite(path, STACK, ome=True, compression="lzw", metadata=metadata)


def ome_zarr(path):
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scales = [[2, 1, 0.4, 0.125 * n, 0.1 * n] for n in (1, 2)]
    datasets = [
        {"path": f"s{n}", "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for n, scale in enumerate(scales)
    ]
    described = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group = zarr.create_group(
        path, attributes={"ome": described} if "5" in path.name else described
    )
    for n in (0, 1):
        group.create_array(f"s{n}", data=STACK.swapaxes(1, 2)[..., :: n + 1, :: n + 1])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("name", "write"),
    [("a.TIF", hyperstack), ("a.ome.tif", ome_tiff), ("v4.zarr", ome_zarr), ("v5.zarr", ome_zarr)],
)
def test_axes_spacing_and_units(tmp_path, monkeypatch, name, write, lazy):
    monkeypatch.setattr("napari_shapefit.io.tiff.EAGER_BYTES", 0 if lazy else 2**20)
    write(tmp_path / name)
    image = io.read_image(tmp_path / name)
    assert isinstance(image.frame(1), np.ndarray) == (not lazy and "zarr" not in name)
    assert_array_equal(image.data, np.moveaxis(STACK, 2, -1))
    assert_allclose(image.spacing, (0.4, 0.125, 0.1))
    assert (image.geometry.unit, image.geometry.interval, len(image.channels)) == ("µm", 120, 2)


@pytest.fixture
def geometry():
    return io.Geometry.regular((4, 5, 6), (0.4, 0.125, 0.1), (0, 1, 2), unit="µm", frames=3)


def test_a_tiff_mask_has_imagejs_calibration(tmp_path, geometry):
    io.write_labels(tmp_path / "m.tif", MASK, geometry)
    with PIL.Image.open(tmp_path / "m.tif") as file:
        tags = dict(line.split("=", 1) for line in file.tag_v2[270].splitlines())
        assert (file.tag_v2[282], file.tag_v2[283]) == (10, 8)
        file.seek(6)
        assert_array_equal(file, MASK[1, 2])
    assert [tags[key] for key in ("slices", "frames", "unit", "spacing", "xorigin")] == [
        *["4", "3", "micron", "0.4", "-20.0"]
    ]


def test_labels_too_wide_for_imagej_go_into_ome_tiff(tmp_path, geometry):
    io.write_labels(tmp_path / "m.tif", MASK * np.uint32(70000), geometry)
    with PIL.Image.open(tmp_path / "m.tif") as file:
        pixels = ElementTree.fromstring(file.tag_v2[270].encode("latin-1")).find(".//{*}Pixels")
    assert [pixels.get(key) for key in ("Type", "SizeT", "PhysicalSizeY")] == [
        "uint32",
        "3",
        "0.125",
    ]


def test_the_layout_of_an_ome_zarr_mask(tmp_path, geometry):
    io.write_labels(tmp_path / "m.zarr", MASK, geometry, {1: io.Segment("cell", (1, 0, 0))})
    attributes = json.loads((tmp_path / "m.zarr/.zattrs").read_text())
    (scales,) = attributes["multiscales"]
    assert [axis["name"] for axis in scales["axes"]] == list("tzyx")
    assert scales["datasets"][0]["coordinateTransformations"] == [
        {"type": "scale", "scale": [1, 0.4, 0.125, 0.1]},
        {"type": "translation", "translation": [0, 0, 1, 2]},
    ]
    assert attributes["image-label"]["colors"] == [{"label-value": 1, "rgba": [255, 0, 0, 255]}]
    assert json.loads(attributes["shapefit"]) == {
        "version": 1,
        "shape": [4, 5, 6],
        "affine": [[0.1, 0, 0, 2], [0, 0.125, 0, 1], [0, 0, 0.4, 0], [0, 0, 0, 1]],
        "sliced": False,
        "unit": "µm",
        "patient": False,
        "interval": None,
        "segments": {"1": {"name": "cell", "colour": [1, 0, 0]}},
    }
    assert io.read_labels(tmp_path / "m.zarr").segments == {1: io.Segment("cell", (1, 0, 0))}


def test_a_huge_mask_is_written_only_where_its_objects_are(tmp_path):
    patch = Patch((slice(3000, 3004),) * 3, np.ones((4, 4, 4), np.uint8))
    fit = Fit((4096,) * 3, (1.0,) * 3, lambda: patch)
    io.write_labels(tmp_path / "m.zarr", fit)
    assert io.read_image(tmp_path / "m.zarr").data[2990:3010, 2990:3010, 2990:3010].sum() == 64
    with pytest.raises(InputError, match="too large for any but"):
        io.write_labels(tmp_path / "m.nii.gz", fit)


def test_a_stack_that_was_cut_short_is_not_taken_for_its_first_plane(tmp_path):
    hyperstack(tmp_path / "a.tif")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:1000])
    with pytest.raises(InputError, match="ends before its last plane"):
        io.read_image(tmp_path / "a.tif")


def test_a_plain_stack_is_slices_unless_told_otherwise(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, :, 0], photometric="minisblack", metadata=None)
    assert io.read_image(tmp_path / "a.tif").geometry.shape == (4, 5, 6)
    assert io.read_image(tmp_path / "a.tif", axes="tyx").geometry.frames == 4
    with pytest.raises(InputError, match="needs 3 letters"):
        io.read_image(tmp_path / "a.tif", axes="yx")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_colour_pictures_have_channels_last(tmp_path, name):
    PIL.Image.new("RGB", (6, 5), (200, 100, 0)).save(tmp_path / name)
    image = io.read_image(tmp_path / name)
    assert image.rgb and image.geometry.shape == (5, 6) and image.geometry.unit is None
    assert_allclose(image.data[2, 2], (200, 100, 0), atol=2)
    with pytest.raises(InputError, match="is no mask"):
        io.read_labels(tmp_path / name)


def test_a_palette_mask_gives_its_indices(tmp_path):
    picture = PIL.Image.fromarray(MASK[0, 0])
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    picture.save(tmp_path / "m.png")
    assert_array_equal(io.read_labels(tmp_path / "m.png").data, MASK[0, 0])
