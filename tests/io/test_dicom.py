"""DICOM images, checked against SimpleITK and highdicom where they read the same kind."""

import shutil

import highdicom as hd
import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_tools import at, enhanced, plane, save, series
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

import napari_shapefit as sf
from napari_shapefit.analysis.measurements import when
from napari_shapefit.io import formats

NOISE = np.random.default_rng(0).integers(0, 4000, (8, 10), np.uint16)


def corners(image):
    """The first value of each plane."""
    return np.asarray(image.data)[..., 0, 0].tolist()


def by_itk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def test_enhanced_frames_follow_their_own_position_and_rescaling(tmp_path):
    def rescaled(n):
        line = {"RescaleSlope": n + 1, "RescaleIntercept": -5}
        return {"PixelValueTransformationSequence": line}

    path = enhanced(tmp_path / "a", [4, 0, 6, 2], [10] * 4, rescaled)
    image, seen = sf.read_image(path), hd.imread(path).get_volume()
    assert corners(image) == [15, 35, 5, 25] and image.data.dtype == np.int16
    order = np.argsort(seen.affine[2, 0] * np.arange(4))
    assert_array_equal(image.data, seen.array[order])
    assert image.spacing == pytest.approx(seen.spacing)


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize(
    ("group", "keyword", "values", "seconds"),
    [
        ("FrameContentSequence", "TemporalPositionIndex", [1, 2, 3], None),
        ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", [0, 40, 80], 0.08),
        (
            "FrameContentSequence",
            "FrameAcquisitionDateTime",
            ["20240101235958", "20240102000000", "20240102000009"],
            11,
        ),
    ],
)
def test_time_points_follow_their_own_clock(tmp_path, files, group, keyword, values, seconds):
    stored = [(time, height) for time in (2, 0, 1) for height in (2, 0)]
    for n, part in enumerate(np.split(np.array(stored), files)):
        each = lambda k, part=part: {group: {keyword: values[part[k, 0]]}}  # noqa: E731
        enhanced(tmp_path / f"{n}.dcm", part[:, 1].tolist(), part @ (10, 1), each, InstanceNumber=n)
    for path in (tmp_path, tmp_path / "0.dcm"):
        image = sf.read_image(path)
        assert corners(image) == [[0, 2], [10, 12], [20, 22]]
    assert when(2, image.geometry).get("seconds") == seconds


def test_echoes_are_channels_and_stacks_are_separate_images(tmp_path):
    series(tmp_path / "a", [0, 0, 2, 2], lambda n: {"EchoTime": 90 - 80 * (n % 2)})
    image = sf.read_image(tmp_path / "a")
    assert image.data.shape == (2, 8, 10, 2) and image.geometry.frames is None
    stack = lambda n: {"FrameContentSequence": {"StackID": str(n // 2)}}  # noqa: E731
    path = enhanced(tmp_path / "b.dcm", [0, 2, 4, 6], [1, 2, 3, 4], stack)
    with pytest.raises(sf.InputError, match="holds 2 images"):
        sf.read_image(path)
    assert corners(sf.read_image(f"{path}#2")) == [3, 4]


def test_a_series_opens_despite_a_localizer_rounding_a_copy_and_a_report(tmp_path):
    series(tmp_path, [0, 2, 4], lambda n: {"ImageOrientationPatient": [1, 0, 0, 0, 1, n * 1e-5]})
    seen = by_itk(tmp_path)
    scout = save(tmp_path / "scout", NOISE, **at(0, [0, 1, 0, 0, 0, -1]))
    save(tmp_path / "report", None, uid.BasicTextSRStorage, Modality="SR")
    shutil.copy(tmp_path / "0.dcm", tmp_path / "0 (1).dcm")
    for path in (tmp_path, tmp_path / "7.dcm", tmp_path / "0 (1).dcm"):
        assert_array_equal(sf.read_image(path).data, sitk.GetArrayFromImage(seen))
    assert_array_equal(sf.read_image(scout).data, NOISE)


def test_uneven_slices_are_interpolated_to_the_finest_step(tmp_path):
    heights = [0, 4, 8, 12, 17.5, 24.5, 31.5]
    image = sf.read_image(series(tmp_path, heights, lambda n: {"SliceThickness": 4 + 3 * (n > 3)}))
    assert image.spacing[0] == 4 and image.geometry.affine[2, 3] == 0
    assert corners(image) == [*range(0, 290, 40), 315]
    (tmp_path / "fiji.csv").write_text("X (px),Y (px),Slice\n1,1,6\n")
    assert sf.read_seeds(tmp_path / "fiji.csv", image.geometry)[0].tolist() == [[24.5 / 4, 1, 1]]


@pytest.mark.parametrize(
    ("heights", "numbers"),
    [
        ([0, 2, 6, 8], [1, 2, 3, 4]),
        ([0, 4, 6, 8], [1, 3, 4, 5]),
        ([0, 2, 6, 10, 12], [1, 2, 4, 6, 7]),
        ([0, 2, 4, 0, 2], [1, 2, 3, 4, 5]),
    ],
)
def test_missing_slices_are_refused(tmp_path, heights, numbers):
    series(tmp_path, heights, lambda n: {"InstanceNumber": numbers[n], "SliceThickness": 5})
    with pytest.raises(sf.InputError, match="is a file missing"):
        sf.read_image(tmp_path)


@pytest.mark.parametrize("left", [0, 180, 420, 490, -20])
def test_a_last_slice_that_is_cut_short_is_refused(tmp_path, left):
    last = series(tmp_path, [0, 2, 4]) / "14.dcm"
    last.write_bytes(last.read_bytes()[:left])
    for path in (tmp_path, tmp_path / "0.dcm"):
        with pytest.raises(sf.InputError, match=r"14\.dcm is damaged or cut short"):
            sf.read_image(path)


def test_a_small_file_that_claims_many_frames_is_refused(tmp_path):
    with pytest.raises(sf.InputError, match="cut short"):
        sf.read_image(save(tmp_path / "a.dcm", NOISE, NumberOfFrames=2 * 10**9))


@pytest.mark.filterwarnings("ignore:The DICOM readers")
def test_a_mosaic_is_a_volume_where_nibabel_puts_it(tmp_path):
    from nibabel.nicom.dicomwrappers import MosaicWrapper

    tiles = np.random.default_rng(0).integers(0, 99, (24, 24), np.uint16)
    attributes = at(3) | {"ImageType": ["ORIGINAL", "MOSAIC"], "SpacingBetweenSlices": 3}
    file = pydicom.dcmread(path := save(tmp_path / "a.img", tiles, **attributes))
    with pytest.raises(sf.InputError, match="lost the number"):
        sf.read_image(path)
    file.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", 7)
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    file.save_as(path)
    image, seen = sf.read_image(path), MosaicWrapper(file, {"tags": {}}, 7)
    assert_array_equal(image.data, np.moveaxis(seen.get_unscaled_data(), -1, 0))
    assert_allclose(image.geometry.affine[:3, 3], seen.image_position)
    assert image.spacing == (3, 0.7, 0.5)


def region(size, units=3):
    sizes = {"PhysicalDeltaX": size, "PhysicalDeltaY": size}
    return sizes | {"PhysicalUnitsXDirection": units, "PhysicalUnitsYDirection": 3}


@pytest.mark.parametrize(
    ("attributes", "spacing", "unit"),
    [
        ({}, (1, 1), None),
        ({"SequenceOfUltrasoundRegions": [region(0.5, 4), region(0.025)]}, (0.25, 0.25), "mm"),
        ({"SequenceOfUltrasoundRegions": [region(0.02), region(0.025)]}, (1, 1), None),
        ({"ImagerPixelSpacing": [0.2, 0.1]}, (0.2, 0.1), "mm"),
        ({"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.1, 0.1]}, (0.1, 0.1), "mm"),
        (
            {"ImagerPixelSpacing": [3, 3], "EstimatedRadiographicMagnificationFactor": 2},
            (1.5, 1.5),
            "mm",
        ),
    ],
)
def test_each_picture_of_a_series_has_its_own_size_or_none(tmp_path, attributes, spacing, unit):
    save(tmp_path / "other.dcm", NOISE, PixelSpacing=[9, 9])
    geometry = sf.read_image(save(tmp_path / "a.dcm", NOISE, **attributes)).geometry
    assert (geometry.full_shape, geometry.spacing, geometry.unit) == ((8, 10), spacing, unit)


@pytest.mark.parametrize(
    ("attributes", "frames", "interval", "unit"),
    [
        ({"FrameTime": 40}, 3, 0.04, "mm"),
        ({"FrameTimeVector": [0, 40, 40]}, 3, 0.04, "mm"),
        ({"Modality": "US"}, 3, None, "mm"),
        ({"SpacingBetweenSlices": 2}, None, None, "mm"),
        ({}, None, None, None),
    ],
)
def test_frames_without_positions(tmp_path, attributes, frames, interval, unit):
    pixels = np.stack([plane(n) for n in range(3)])
    image = sf.read_image(save(tmp_path / "a", pixels, PixelSpacing=[1, 1], **attributes))
    grid = image.geometry
    assert (corners(image), grid.frames, grid.interval, grid.unit) == (
        [0, 1, 2],
        frames,
        interval,
        unit,
    )


def test_values_are_the_stored_ones_whatever_the_display(tmp_path):
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "WindowCenter": 9, "WindowWidth": 3}
    path = save(tmp_path / "a", NOISE, RescaleSlope=0.5, RescaleIntercept=-1, **attributes)
    assert_array_equal(sf.read_image(path).data, NOISE / 2 - 1)


def test_lossless_jpeg_of_signed_values_and_a_file_without_a_preamble(tmp_path):
    signed = NOISE.astype(np.int16) - 1000
    file = pydicom.dcmread(path := save(tmp_path / "a.dcm", signed, **at(0)))
    bare = pydicom.Dataset(file)
    pydicom.dcmwrite(tmp_path / "IMG", bare, implicit_vr=True, little_endian=True)
    packed = imagecodecs.jpeg8_encode(signed.view(np.uint16), lossless=True, bitspersample=16)
    file.PixelData = pydicom.encaps.encapsulate([packed])
    file.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    file.save_as(path)
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path))[0], signed)
    for name in ("a.dcm", "IMG"):
        assert_array_equal(sf.read_image(tmp_path / name).data, signed)


def test_the_mask_of_a_tilted_gantry_opens_in_itk(tmp_path):
    tilted = lambda _: {"ImageOrientationPatient": [1, 0, 0, 0, 0.96, -0.28]}  # noqa: E731
    grid = sf.read_image(folder := series(tmp_path / "ct", [0, 3, 6], tilted)).geometry
    mask = np.ones(grid.shape, np.uint8)
    assert formats.mask_suffix(folder, grid) == ".nrrd"
    for name in ("m.nrrd", "m.mha", "m.nii.gz"):
        sf.write_labels(tmp_path / name, mask, grid)
        seen = sitk.ReadImage(tmp_path / name)
        if name == "m.nii.gz":  # ITK takes no shear from NIfTI, and none from the series either
            assert seen.IsSameImageGeometryAs(by_itk(folder), 1e-4, 1e-4)
            sitk.WriteImage(seen, tmp_path / name)
        else:
            assert_allclose(seen.TransformIndexToPhysicalPoint((2, 5, 2)), (6, 10.36, 5.02))
        assert_array_equal(sf.read_labels(tmp_path / name, grid).data, mask)


def test_time_points_that_share_one_uid_are_no_copies(tmp_path):
    def each(n):
        return {"SOPInstanceUID": "1.2.3", "AcquisitionTime": f"12000{n // 2}"}

    assert sf.read_image(series(tmp_path, [0, 2, 0, 2], each)).geometry.frames == 2


def test_a_last_slice_of_another_size_is_no_localizer(tmp_path):
    series(tmp_path, [0, 2, 4, 6], lambda n: {"PixelSpacing": [0.7, 0.5 + (n == 3)]})
    with pytest.raises(sf.InputError, match="holds 2 images"):
        sf.read_image(tmp_path)


@pytest.mark.parametrize(
    ("second", "slices"),
    [([0.9, 2.9, 4.9], 3), ([0, 2, 4, 6, 8], 3), ([1, 3, 5], 6), ([6, 8, 10], 6)],
)
def test_acquisitions_that_overlap_unevenly_are_separate_scans(tmp_path, second, slices):
    series(tmp_path, [0, 2, 4, *second], lambda n: {"AcquisitionNumber": int(n > 2)})
    assert len(sf.read_image(tmp_path / "0.dcm").data) == slices


def test_jpeg_2000_that_pillow_cannot_decode(tmp_path):
    colours = np.dstack([NOISE, NOISE // 2, NOISE // 3])
    file = pydicom.dcmread(save(path := tmp_path / "a.dcm", NOISE))
    file.set_pixel_data(colours, "RGB", 16)
    file.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    packed = imagecodecs.jpeg2k_encode(colours, level=0, codecformat="j2k")
    file.PixelData = pydicom.encaps.encapsulate([packed])
    file.save_as(path)
    assert_array_equal(sf.read_image(path).data, colours)


@pytest.mark.parametrize(
    "values", [NOISE, NOISE.astype(np.int16) - 1000, np.dstack([NOISE, NOISE // 2, NOISE // 3])]
)
def test_jpeg_ls(tmp_path, values):
    file = pydicom.dcmread(save(path := tmp_path / "a.dcm", NOISE))
    file.set_pixel_data(values, "RGB" if values.ndim == 3 else "MONOCHROME2", 16)
    file.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    file.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpegls_encode(values.view(np.uint16))])
    file.save_as(path)
    assert_array_equal(sf.read_image(path).data, values)
