"""Zeiss CZI, written by Zeiss's library, and Leica LIF and Nikon ND2, written here by hand."""

import struct
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import napari_shapefit as sf

# Two stage positions, with the axes (t, z, y, x, channel).
VOXELS = np.arange(2 * 3 * 4 * 5 * 6 * 2, dtype=np.uint16).reshape(2, 3, 4, 5, 6, 2)
PLANES = list(np.ndindex(VOXELS.shape[:3]))


def czi(path, planes=PLANES):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path)) as file:
        for scene, t, z in planes:
            for c in (0, 1):
                plane = np.ascontiguousarray(VOXELS[scene, t, z, ..., c, None])
                file.write(plane, (100 * scene, -7), {"T": t, "Z": z, "C": c}, scene=scene)
        sizes = {"scale_x": 2e-7, "scale_y": 2e-7, "scale_z": 1.5e-6}
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, **sizes)


def lif(path):
    stored = VOXELS.transpose(0, 1, 2, 5, 3, 4).copy()
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="1" Unit="" '
        f'NameOfMeasuredQuantity="" LUTName="Red" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{c * stored.strides[3]}"/>'
        for c in (0, 1)
    )
    axes = "".join(
        f'<DimensionDescription DimID="{kind}" NumberOfElements="{stored.shape[at]}" Origin="0" '
        f'Length="{step * (stored.shape[at] - 1)}" Unit="" BytesInc="{stored.strides[at]}" '
        'BitInc="0"/>'
        for kind, at, step in ((1, 5, 2e-7), (2, 4, 2e-7), (3, 2, -1.5e-6), (4, 1, 30))
    )
    images = "".join(
        f'<Element Name="well {n}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
        f"<Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{stored[n].nbytes}" MemoryBlockID="MemBlock_{n}"/></Element>'
        for n in (0, 1)
    )
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{images}</Children>'
    xml += "</Element></LMSDataContainerHeader>"
    data = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    for n in (0, 1):
        data += struct.pack("<IIBQBI", 0x70, 34, 0x2A, stored[n].nbytes, 0x2A, 10)
        data += f"MemBlock_{n}".encode("utf-16-le") + stored[n].tobytes()
    path.write_bytes(data)


def variant(values):
    """ND2's encoding of nested values."""
    data = b""
    for key, value in values.items():
        kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
        head = bytes([kind, len(key) + 1]) + f"{key}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = variant(value)
            sizes = struct.pack("<IQ", len(value), len(head) + 12 + len(inner))
            data += head + sizes + inner + bytes(8 * len(value))
        elif isinstance(value, str):
            data += head + f"{value}\0".encode("utf-16-le")
        else:
            data += head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)
    return data


def nd2(path, planes=PLANES):
    stack = {"eType": 4, "uLoopPars": {"uiCount": 4, "dZStep": 1.5}}
    times = {"uiCount": 3, "dStart": 0.0, "dPeriod": 3e4, "dDuration": 0.0}
    film = {"eType": 1, "uLoopPars": times, "ppNextLevelEx": {"i0": stack}}
    points = {"Points": {f"i{n}": {"dPosX": 9.0 * n} for n in (0, 1)}}
    light = {"pFluorescentProbe": {"m_ExcitationSpectrum": {"uiCount": 0}}}
    channels = {f"a{n}": {"sDescription": name} | light for n, name in enumerate(["DAPI", "GFP"])}
    picture = {"bCalibrated": True, "dCalibration": 0.2}
    picture["sPicturePlanes"] = {"uiCount": 2, "sPlaneNew": channels}
    sizes = {"uiWidth": 6, "uiHeight": 5, "uiComp": 2, "uiWidthBytes": 24, "uiBpcInMemory": 16}
    sizes |= {"uiBpcSignificant": 16, "uiSequenceCount": len(planes)}
    experiment = {"eType": 2, "uLoopPars": points, "ppNextLevelEx": {"i0": film}}
    chunks = {
        "ImageAttributesLV!": variant({"SLxImageAttributes": sizes}),
        "ImageMetadataSeqLV|0!": variant({"SLxPictureMetadata": picture}),
        "ImageMetadataLV!": variant({"SLxExperiment": experiment}),
    } | {f"ImageDataSeq|{n}!": bytes(8) + VOXELS[at].tobytes() for n, at in enumerate(planes)}

    def chunk(name, content, width=4072):
        head = struct.pack("<IIQ", 0x0ABECEDA, width, len(content))
        return head + name.encode().ljust(width, b"\0") + content

    data, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, content in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(data), len(content))
        data += chunk(name, content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))


@pytest.mark.parametrize("write", [czi, lif, nd2])
def test_a_position_is_picked_and_read_lazily_with_its_calibration(tmp_path, write):
    write(path := tmp_path / f"a.{write.__name__}")
    with pytest.raises(sf.InputError, match=r"holds 2 images.*#1.*#2"):
        sf.read_image(path)
    image = sf.read_image(f"{path}#2")
    assert not isinstance(image.data, np.ndarray)
    assert_array_equal(image.data, VOXELS[1])
    assert_array_equal(image.data[2, 1:3, ::2, 4], VOXELS[1, 2, 1:3, ::2, 4])
    assert (image.spacing, image.geometry.unit) == ((1.5, 0.2, 0.2), "µm")
    assert image.geometry.interval == (None if write is czi else 30)
    assert image.channels == ("DAPI", "GFP") or write is lif


@pytest.mark.parametrize("write", [czi, lif, nd2])
def test_a_file_that_is_cut_short_or_lacks_planes_is_refused(tmp_path, write):
    write(path := tmp_path / f"a.{write.__name__}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(sf.InputError):
        sf.read_image(f"{path}#2")
    if write is not lif:
        write(path := path.with_stem("b"), PLANES[:-1])
        with pytest.raises(sf.InputError, match="holds only"):
            sf.read_image(f"{path}#2")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.lif", "liffile", "microscopy"), ("a.czi", "pylibCZIrw.czi", "czi")],
)
def test_without_the_extra_the_message_says_what_to_install(
    tmp_path, monkeypatch, name, module, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    lif(tmp_path / name)
    with pytest.raises(sf.InputError, match=rf'pip install "\.\[{extra}\]"'):
        sf.read_image(tmp_path / name)
