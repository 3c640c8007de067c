"""What the compressed formats of phones and the web share. They are read, and become PNG."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surenet.errors import InputError
from surenet.io import copying
from surenet.io.failures import DAMAGED
from surenet.io.image import Image, ImageFile

EXIF_PREFIX = b"Exif\0\0"
# ITU-T H.273's codes for the primaries and the transfer curves that viewers take as sRGB.
USUAL_PRIMARIES, USUAL_CURVES = (1, 2), (1, 2, 6, 13)


def check_still(frames: int) -> None:
    if frames > 1:
        raise InputError("an animation is not read; save its frames in a folder, for --sequence")


def container_boxes(data: bytes, format: str) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the content of each outermost box of a HEIC, AVIF or JPEG XL file."""
    at = 0
    while at < len(data):
        size, kind, start = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8], at + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        end = at + size if size else len(data)
        if not start <= end <= len(data):
            cause = f"truncated, or not {format}: a box is longer than the file"
            raise InputError(f"{cause}; {DAMAGED}")
        yield kind, data[start:end]
        at = end


def has_video(data: bytes) -> bool:
    """Whether a HEIC or AVIF file is a motion photo. Its own first box is like a video's."""
    return bool(copying.video(data[8:]))


def photo(
    path: Path, format: str, pixels: np.ndarray, bits: int, info: dict, lossy: bool = True
) -> ImageFile:
    """A file of (Y, X) or (Y, X, S) pixels of ``bits``, with the metadata under Pillow's keys."""
    file = ImageFile(path, format, [], icc=info.get("icc_profile"), xmp=info.get("xmp"))
    file.exif = (info.get("exif") or b"").removeprefix(EXIF_PREFIX) or None
    if lossy:
        file.warnings.append(
            f"{format} is lossy and has reshaped the noise; a lossless original denoises better"
        )
    if pixels.dtype.kind == "u" and bits < (full := 8 * pixels.itemsize):
        # Every viewer takes the top of the type for white.
        table = np.linspace(0, 2**full - 1, 2**bits).round().astype(pixels.dtype)
        pixels = table[pixels]
        file.warnings.append(f"{bits}-bit values are expanded to {full}, at the same brightness")
    file.images = [Image(pixels, "YXS"[: pixels.ndim], path.stem)]
    return file


def cicp(primaries: int, curve: int) -> bytes | None:
    """A colour space other than sRGB, such as that of HDR, as PNG states it for full-range RGB."""
    if primaries in USUAL_PRIMARIES and curve in USUAL_CURVES:
        return None
    return bytes([primaries, curve, 0, 1])
