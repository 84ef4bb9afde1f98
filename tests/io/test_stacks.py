"""TIFF in its many layouts, folders of slices, and what lies inside an OME-Zarr."""

import os

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import napari_shapefit as sf
from napari_shapefit.io import formats, kinds

STACK = np.random.default_rng(0).integers(0, 9000, (5, 12, 14), np.uint16)
OME = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
OME += 'UUID="urn:uuid:{}">{}</OME>'


@pytest.mark.parametrize(
    ("shape", "space", "channels"),
    [
        ((12, 14, 2), (12, 14), 2),
        ((2, 12, 14), (12, 14), 2),
        ((4, 12, 14), (4, 12, 14), 0),
        ((6, 2, 12, 14), (6, 12, 14), 2),
        ((6, 12, 14, 3), (6, 12, 14), 3),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_axes_of_a_plain_array(tmp_path, shape, space, channels):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8))
    image = sf.read_image(tmp_path / "a.tif")
    assert (image.geometry.full_shape, len(image.channels)) == (space, channels)
    if shape[0] == 2:
        assert sf.read_labels(tmp_path / "a.tif").data.shape == shape


@pytest.mark.parametrize("eager", [0, 2**20])
def test_planes_written_one_by_one_are_a_stack_and_unlike_ones_are_not(
    tmp_path, monkeypatch, eager
):
    monkeypatch.setattr("napari_shapefit.io.tiff.EAGER_BYTES", eager)
    for plane in STACK:
        tifffile.imwrite(path := tmp_path / "a.tif", plane, append=True)
    assert_array_equal(sf.read_image(path).data, STACK)
    assert kinds.needs_our_reader(path)
    tifffile.imwrite(path, STACK[0, :7], append=True)
    with pytest.raises(sf.InputError, match="holds 6 images"):
        sf.read_image(path)
    with PIL.Image.open(path) as file:
        file.seek(5)
        assert_array_equal(sf.read_image(f"{path}#6").data, file)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, STACK - 32768.0),
        ({"cf": 1, "c0": 1, "c1": 0.5, "c2": 2}, 1 + STACK / 2 + 2.0 * STACK * STACK),
        ({"cf": 5, "c0": 2, "c1": 0.5}, 2 * STACK**0.5),
        ({"cf": 11, "c0": 2, "c1": 0.001, "c2": 3}, 2 * np.exp(-0.001 * STACK) + 3),
    ],
)
def test_imagejs_calibration_of_values(tmp_path, terms, expected):
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "ZYX"} | terms)
    assert_allclose(sf.read_image(tmp_path / "a.tif").data, expected, rtol=1e-6)


def test_a_calibration_that_is_not_known_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "ZYX", "cf": 22})
    with pytest.raises(sf.InputError, match="calibration number 22"):
        sf.read_image(tmp_path / "a.tif")


def test_a_png_keeps_sixteen_bits_and_is_refused_if_its_checksum_fails(tmp_path):
    colours = np.ascontiguousarray(STACK[:3].T)
    (path := tmp_path / "a.png").write_bytes(encoded := imagecodecs.png_encode(colours))
    assert_array_equal(sf.read_image(path).data, colours)
    path.write_bytes(encoded[:-14] + b"?" + encoded[-13:])
    with pytest.raises(sf.InputError, match="checksum"):
        sf.read_image(path)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nii.gz", ".nrrd", ".zarr"])
def test_an_unknown_slice_step_gives_no_unit_until_it_is_set(tmp_path, suffix):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=sizes)
    grid, mask = sf.read_image(tmp_path / "a.ome.tif").geometry, STACK > 0
    sf.write_labels(tmp_path / f"m{suffix}", mask, grid)
    for each in (grid, sf.read_labels(tmp_path / f"m{suffix}").geometry):
        (row,) = sf.measure(mask, geometry=each)
        assert (row["unit"], row["volume"], each.plane_unit) == ("pixel", mask.sum(), "µm")
    assert (grid.with_spacing("2,0.5,0.5").unit, grid.cut(0, 1).unit) == ("µm", "µm")
    assert sf.read_image(tmp_path / "a.ome.tif", axes="tyx").geometry.unit == "µm"


def test_the_planes_of_an_ome_tiff_give_times_steps_and_the_stage(tmp_path):
    planes = {"DeltaT": [0, 0, 2, 2, 9, 9], "PositionZ": [3, 5] * 3, "PositionX": [40] * 6}
    planes |= {f"Position{axis}Unit": ["µm"] * 6 for axis in "XZ"}
    metadata = {"axes": "TZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((3, 2, 12, 14), np.uint8), metadata=metadata)
    grid = sf.read_image(tmp_path / "a.ome.tif").geometry
    assert (grid.times, grid.interval, grid.spacing) == ((0, 2, 9), None, (2, 0.5, 0.5))
    assert grid.affine[:3, 3].tolist() == [40, 0, 3]
    (tmp_path / "s.csv").write_text(" ,X,Y,Slice,Frame\n1,1.5,2.5,2,1\n")
    assert sf.read_seeds(tmp_path / "s.csv", grid)[0].tolist() == [[0, 1, 5, 3]]


def ome_set(folder, master):
    """Two stage positions, with a file for each plane. Only `master` has the whole XML."""
    images = ""
    for position in (0, 1):
        planes = "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
            f'<UUID FileName="p{position}z{z}.ome.tif">urn:uuid:{position}{z}</UUID></TiffData>'
            for z in range(5)
        )
        images += (
            f'<Image ID="Image:{position}"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" SizeX="14" '
            f'Type="uint16" SizeY="12" SizeZ="5" SizeC="1" SizeT="1" PhysicalSizeY="1" '
            f'PhysicalSizeX="{position + 1}" PhysicalSizeZ="1">{planes}</Pixels></Image>'
        )
    (folder / "set.companion.ome").write_text(OME.format("x", images))
    for position, z in np.ndindex(2, 5):
        name = f"p{position}z{z}.ome.tif"
        content = images if master in (name, None) else f'<BinaryOnly MetadataFile="{master}"/>'
        xml = OME.format(f"{position}{z}", content)
        tifffile.imwrite(folder / name, STACK[z] + position, description=xml, metadata=None)


@pytest.mark.parametrize("master", [None, "p0z0.ome.tif", "set.companion.ome"])
def test_an_ome_tiff_of_many_files(tmp_path, monkeypatch, master):
    ome_set(tmp_path, master)
    for name in ("p1z3.ome.tif", "set.companion.ome#2", f"../{tmp_path.name}#2"):
        image = sf.read_image(tmp_path / name)
        assert_array_equal(image.data, STACK + 1)
        assert image.spacing == (1, 1, 2)
    assert tmp_path / "p1z0.ome.tif" in formats.companions(tmp_path / "p1z3.ome.tif")
    monkeypatch.setattr("napari_shapefit.io.tiff.EAGER_BYTES", 0)
    assert_array_equal(sf.read_image(tmp_path / "p1z3.ome.tif").data, STACK + 1)
    (tmp_path / "p1z4.ome.tif").unlink()
    with pytest.raises(sf.InputError, match="planes are missing"):
        sf.read_image(tmp_path / "p1z3.ome.tif")
    assert_array_equal(sf.read_image(tmp_path / "p0z3.ome.tif").data, STACK)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"truncate": True},
        {"compression": "zlib"},
        {"metadata": None},
        {"ome": True},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"imagej": True, "compression": "zlib"},
    ],
)
def test_a_stack_that_is_cut_short_anywhere_is_refused_or_whole(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, **options)
    for size in range(path.stat().st_size - 30, 0, -97):
        os.truncate(path, size)
        try:
            assert_array_equal(np.reshape(sf.read_image(path).data, STACK.shape), STACK)
        except sf.InputError as error:
            assert "a.tif" in str(error)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_small_tiff_that_claims_a_huge_plane_is_refused(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0], compression=compression, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[name].overwrite(60000)
    with pytest.raises(sf.InputError, match="ends before"):
        sf.read_image(path)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_a_folder_of_slices_goes_by_their_numbers(tmp_path, suffix):
    for n, plane in enumerate(STACK, 8):
        PIL.Image.fromarray(plane).save(tmp_path / f"mouse3 {n}{suffix}")
    (tmp_path / "notes.txt").touch()
    assert_array_equal(sf.read_image(tmp_path).data, STACK)
    PIL.Image.fromarray(STACK[0, :5]).save(tmp_path / f"mouse3 9{suffix}")
    with pytest.raises(sf.InputError, match="in size or type"):
        sf.read_image(tmp_path)
    (tmp_path / f"mouse3 9{suffix}").unlink()
    with pytest.raises(sf.InputError, match="gaps"):
        sf.read_image(tmp_path)


def test_the_names_of_slices_tell_channels_times_and_positions(tmp_path):
    for position, c, t in np.ndindex(2, 2, 5):
        tifffile.imwrite(tmp_path / f"a_xy{position}_ch0{c}_t{t}.tif", STACK[t] + c + 5 * position)
    image = sf.read_image(f"{tmp_path}#2")
    assert_array_equal(image.data, np.stack([STACK + 5, STACK + 6], -1))
    assert image.geometry.frames == 5


def test_a_damaged_chunk_is_named_when_it_is_read(tmp_path):
    sf.write_labels(tmp_path / "m.zarr", STACK)
    (tmp_path / "m.zarr/0/0/0/0").write_text("damaged")
    with pytest.raises(sf.InputError, match=r"m\.zarr, which may be damaged"):
        sf.read_image(tmp_path / "m.zarr").data[0]


def multiscale(group, data):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 1]}]}
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [level]}]
    group.create_array("0", data=data)


def test_the_series_of_an_ome_zarr_and_the_labels_inside_one(tmp_path):
    path = tmp_path / "a.zarr"
    root = zarr.create_group(path, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for n in (0, 1):
        multiscale(root.create_group(str(n)), STACK + n)
    labels = root["1"].create_group("labels", attributes={"labels": ["cells"]})
    multiscale(labels.create_group("cells"), (STACK % 3).astype(np.int32))
    assert len(formats.images_in(path)) == 2
    assert_array_equal(sf.read_image(f"{path}#2").data, STACK + 1)
    assert kinds.masks_in(path.with_name("a.zarr#2")) == [path / "1/labels/cells"]
    for name in ("a.zarr/1", "a.zarr/1/labels/cells"):
        mask = sf.read_labels(tmp_path / name)
        assert_array_equal(mask.data, STACK % 3)
        assert mask.segments == {}
