"""A pydicom plugin for the kinds of JPEG that Pillow cannot decode, through imagecodecs."""

from typing import Any

from pydicom import uid

_JPEG = [uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit]
_JPEG_LS = [uid.JPEGLSLossless, uid.JPEGLSNearLossless]
_JPEG_2000 = [
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
]
DECODER_DEPENDENCIES = dict.fromkeys([*_JPEG, *_JPEG_LS, *_JPEG_2000], ("imagecodecs",))


def add_to(decoder: Any) -> None:
    if is_available(decoder.UID) and "imagecodecs" not in decoder.available_plugins:
        decoder.add_plugin("imagecodecs", (__name__, "decode"))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(packed: bytes, runner: Any) -> bytes:
    from imagecodecs import jpeg2k_decode, jpeg_decode, jpegls_decode

    is_jpeg = runner.transfer_syntax in _JPEG
    if runner.transfer_syntax in _JPEG_LS:
        plane = jpegls_decode(packed)
    else:
        plane = (jpeg_decode if is_jpeg else jpeg2k_decode)(packed)
    if plane.ndim == 3:
        runner.set_options(planar_configuration=0)
        if is_jpeg:
            runner.set_options(photometric_interpretation="RGB")
    return plane.astype(f"<u{runner.bits_allocated // 8}").tobytes()
