"""AVIF. Pillow gives the metadata, and imagecodecs the pixels, which Pillow would cut to 8 bits."""

import re
import struct
from pathlib import Path

import imagecodecs
from PIL.AvifImagePlugin import AvifImageFile

from surenet.io.image import ImageFile
from surenet.io.photo import check_still, cicp, photo

TWELVE_BITS = 0x20


def read(path: Path) -> ImageFile:
    with AvifImageFile(path) as source:
        check_still(source.n_frames)
        info = source.info  # Its EXIF holds the rotation, which no decoder here applies.
    data = path.read_bytes()
    pixels = imagecodecs.avif_decode(data)
    # Neither library tells the depth or the colour space. They are in the box called meta.
    start = data.index(b"meta")
    meta = data[start : start + int.from_bytes(data[start - 4 : start])]
    twelve = any(flags[0] & TWELVE_BITS for flags in re.findall(b"av1C..(.)", meta, re.S))
    file = photo(path, "AVIF", pixels, 8 if pixels.itemsize == 1 else 12 if twelve else 10, info)
    if (space := re.search(b"colrnclx(....)", meta, re.S)) and not file.icc:
        file.cicp = cicp(*struct.unpack(">HH", space[1]))
    if b"tmap" in meta:
        file.native_names.append("gain map")
    return file
