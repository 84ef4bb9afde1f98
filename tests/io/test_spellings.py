"""Headers and stacks as other writers make them, which the formats allow."""

import zlib

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import napari_shapefit as sf

VOXELS = np.arange(4 * 5 * 6, dtype="<i2").reshape(4, 5, 6)
STEPS = "(0.5,0,0) (0,0.7,0) (0,0,2)"
SIZED = "ElementSpacing = 0.5 0.7 2"


def metaimage(path, fields, data=None):
    head = (
        f"NDims = 3\nDimSize = 6 5 4\nElementType = MET_SHORT\n{fields}\nElementDataFile = LOCAL\n"
    )
    path.write_bytes(head.encode() + (data or VOXELS.tobytes()))
    return path


@pytest.mark.parametrize(
    ("fields", "unit"),
    [
        (f"Space: LPS\nSpace Directions: {STEPS}", "mm"),
        (f'space: LPS\nspacedirections: {STEPS}\nspaceunits: "um" "um" "um"', "µm"),
        ("space: LPS\nspace directions: ( 0.5, 0, 0 ) (0, 0.7, 0) (0, 0, 2)", "mm"),
        (f'space: LPS\nspace directions: {STEPS}\nspace units: "pixel" "pixel" "pixel"', None),
        ('axis mins: 0 0 0\naxis maxs: 3 3.5 6\ncenters: cell cell node\nunits: "m" "m" "m"', "m"),
    ],
)
def test_nrrd_fields(tmp_path, fields, unit):
    head = "NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 4\nendian: little\nencoding: raw\n"
    (path := tmp_path / "a.nrrd").write_bytes(f"{head}{fields}\n\n".encode() + VOXELS.tobytes())
    image = sf.read_image(path)
    assert_allclose(image.spacing, (2, 0.7, 0.5))
    assert image.geometry.unit == unit


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ("CompressedData = True", zlib.compress(VOXELS.tobytes())),
        ("CompressedData: True\nElementByteOrderMSB: True", zlib.compress(VOXELS.astype(">i2"))),
        ("ElementToIntensityFunctionOffset = -7", (VOXELS + 7).tobytes()),
    ],
    ids=["no packed size", "big-endian", "rescaled"],
)
def test_metaimage_values(tmp_path, fields, data):
    assert_array_equal(sf.read_image(metaimage(tmp_path / "a.mha", fields, data)).data, VOXELS)


@pytest.mark.parametrize(
    ("fields", "unit"),
    [(SIZED, "mm"), (f"{SIZED}\nDistanceUnits = um", "µm"), ("Offset = 1 2 3", None)],
)
def test_a_metaimage_has_its_own_unit_and_its_mask_lies_on_it_in_itk(tmp_path, fields, unit):
    grid = sf.read_image(path := metaimage(tmp_path / "a.mha", fields)).geometry
    sf.write_labels(mask := tmp_path / "m.mha", VOXELS, grid)
    assert grid.unit == sf.read_labels(mask).geometry.unit == unit
    assert sitk.ReadImage(mask).IsSameImageGeometryAs(sitk.ReadImage(path))


def test_mgh_has_the_time_between_its_frames(tmp_path):
    file = nib.MGHImage(np.stack([VOXELS] * 2, -1), np.eye(4))
    file.header["tr"] = 2000
    nib.save(file, path := tmp_path / "a.mgz")
    assert sf.read_image(path).geometry.interval == 2


def test_an_imagej_file_without_a_unit_has_that_of_its_resolution(tmp_path):
    sizes = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(path := tmp_path / "a.tif", VOXELS[0].astype("u2"), imagej=True, **sizes)
    image = sf.read_image(path)
    assert (image.spacing, image.geometry.unit) == (pytest.approx((0.5, 0.5)), "µm")


def test_colour_slices_may_be_blank_but_not_share_a_number(tmp_path):
    colours = np.stack([VOXELS, VOXELS // 2, VOXELS // 3], -1).astype(np.uint8)
    colours[[0, -1]] = 0
    for n, picture in enumerate(colours):
        PIL.Image.fromarray(picture).save(tmp_path / f"a{n}.png")
    assert_array_equal(sf.read_image(tmp_path).data, colours)
    PIL.Image.fromarray(colours[2]).save(tmp_path / "a01.png")
    with pytest.raises(sf.InputError, match="same number"):
        sf.read_image(tmp_path)


def test_masks_that_itk_has_written_as_nrrd_open_whole(tmp_path):
    """As those of release 0.1.0, with escapes in their notes and frames as vectors."""
    grid = sf.Geometry.regular((5, 6), 0.5, unit="µm", frames=4, interval=3)
    file = sitk.GetImageFromArray(np.moveaxis(VOXELS, 0, -1)[None].astype("u1"), isVector=True)
    file.SetSpacing((0.5, 0.5, 1))
    file.SetMetaData("shapefit", grid.note())
    sitk.WriteImage(file, path := tmp_path / "a.seq.nrrd")
    mask = sf.read_labels(path)
    assert_array_equal(mask.data, VOXELS)
    assert (mask.geometry.unit, mask.geometry.interval) == ("µm", 3)


def test_a_backslash_in_a_name_survives_nrrd(tmp_path):
    segments = {1: sf.Segment(name := r"left\node\\2")}
    sf.write_labels(path := tmp_path / "a.seg.nrrd", VOXELS % 2, None, segments)
    assert sf.read_labels(path).segments[1].name == name
    assert sitk.ReadImage(path).GetMetaData("Segment0_Name") == name


def test_a_mask_from_itk_lies_on_an_image_whose_unit_itk_ignores(tmp_path):
    path = metaimage(tmp_path / "a.mha", f"{SIZED}\nDistanceUnits = um")
    sitk.WriteImage(sitk.ReadImage(path), mask := tmp_path / "m.nii")
    assert_array_equal(sf.read_labels(mask, sf.read_image(path).geometry).data, VOXELS)


def test_a_nifti_mask_gains_no_unit(tmp_path):
    grid = sf.read_image(metaimage(tmp_path / "a.mha", "Offset = 1 2 3")).geometry
    sf.write_labels(mask := tmp_path / "m.nii", VOXELS, grid)
    assert sf.read_labels(mask).geometry.unit is None


@pytest.mark.parametrize(
    ("names", "scale", "unit"),
    [(["dim_0", "dim_1", "dim_2"], [2, 0.7, 0.5], "µm"), ("ZYX", None, None)],
)
def test_ome_zarr_axes_of_any_name_have_a_unit_only_with_a_scale(tmp_path, names, scale, unit):
    group = zarr.open_group(path := tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=VOXELS)
    axes = [{"name": it, "type": "space", "unit": "micrometer"} for it in names]
    steps = [{"type": "scale", "scale": scale}] if scale else []
    level = {"path": "0", "coordinateTransformations": steps}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    image = sf.read_image(path)
    assert (image.spacing, image.geometry.unit) == (pytest.approx(scale or (1, 1, 1)), unit)
