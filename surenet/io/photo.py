"""What the compressed formats of phones and the web share. They are read, and become PNG."""

from pathlib import Path

import numpy as np

from surenet.errors import InputError
from surenet.io.image import Image, ImageFile

EXIF_PREFIX = b"Exif\0\0"
# ITU-T H.273's codes for the primaries and the transfer curves that viewers take as sRGB.
USUAL_PRIMARIES, USUAL_CURVES = (1, 2), (1, 2, 6, 13)


def check_still(frames: int) -> None:
    if frames > 1:
        raise InputError("an animation is not read; save its frames in a folder, for --sequence")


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
