"""A pydicom plugin for the lossless and 12-bit JPEG of scanners, through imagecodecs."""

from typing import Any

from pydicom import uid

DECODER_DEPENDENCIES = dict.fromkeys(
    [uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit], ("imagecodecs",)
)


def add_to(decoder: Any) -> None:
    if is_available(decoder.UID) and "imagecodecs" not in decoder.available_plugins:
        decoder.add_plugin("imagecodecs", (__name__, "decode"))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(packed: bytes, runner: Any) -> bytes:
    from imagecodecs import jpeg_decode

    plane = jpeg_decode(packed)
    if plane.ndim == 3:
        runner.set_options(planar_configuration=0, photometric_interpretation="RGB")
    return plane.astype(f"<u{runner.bits_allocated // 8}").tobytes()
