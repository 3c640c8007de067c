"""Refusing a TIFF that is cut short or absurd. tifffile would log it and fill in zeros."""

import math
import re
import struct
from typing import Any

from tifffile import COMPRESSION, PHOTOMETRIC, TIFF

from surenet.errors import InputError
from surenet.io.failures import DAMAGED, DEFLATE_RATIO, MAX_WHOLE_BYTES, check_declared

# The most that each codec can compress. Others, such as JPEG 2000, have no useful bound.
RATIOS = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.ADOBE_DEFLATE: DEFLATE_RATIO,
    COMPRESSION.DEFLATE: DEFLATE_RATIO,
    COMPRESSION.LZW: 4096,
    COMPRESSION.ZSTD: 2**15,
    COMPRESSION.JPEG: 2**11,
}
DESCRIPTION = 270
TRUNCATED = f"truncated: the file ends before the image does; {DAMAGED}"


def check_pages(tiff: Any) -> None:
    """The chain of pages must end with a zero, not run off the end of the file."""
    if not tiff.pages:
        raise InputError(TRUNCATED)
    handle = tiff.filehandle
    handle.seek(tiff.pages.next_page_offset)
    following = handle.read(tiff.tiff.offsetsize)
    order = "little" if tiff.byteorder == "<" else "big"
    if int.from_bytes(following, order) > handle.size - tiff.tiff.tagsize:  # type: ignore[arg-type]
        raise InputError(TRUNCATED)
    if re.search(r"<(\w+:)?OME\s", text := tiff.pages.first.description) and "OME>" not in text:
        raise InputError(f"its OME-XML is cut short, so the axes are not known; {DAMAGED}")
    if tiff.is_dng:
        raise InputError("this is a camera raw file; give it the suffix .dng")


def check_entries(page: Any) -> list[str]:
    """Refuse a file that ends within its metadata, and name the tags that point beyond it.

    tifffile passes over both. Without its description, a hyperstack would be a plain stack.
    """
    handle, layout = page.parent.filehandle, page.parent.tiff
    handle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    damaged = []
    entry = f"{layout.byteorder}HH{layout.offsetformat[-1]}{layout.offsetsize}s"
    for code, kind, length, value in struct.iter_unpack(entry, handle.read(count * layout.tagsize)):
        size = length * struct.calcsize("<" + TIFF.DATA_FORMATS.get(kind, "0s"))
        (start,) = struct.unpack(layout.offsetformat, value)
        if size > len(value) and start + size > handle.size:
            if start <= handle.size or code == DESCRIPTION:
                raise InputError(f"truncated: the file ends within its metadata; {DAMAGED}")
            damaged.append(f"TIFF tag {code} (damaged)")
    return damaged


def check_series(series: Any) -> None:
    key, tiff = series.keyframe, series.keyframe.parent
    if key.dtype is None:
        raise InputError("its type of sample is not supported; save it with 8, 16 or 32 bits")
    check_declared(series.shape, series.dtype)
    check_declared(key.chunks if key.compression != 1 else (1,), key.dtype, limit=MAX_WHOLE_BYTES)
    if key.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ITULAB):
        raise InputError("Lab colour mixes signed and unsigned samples; convert it to RGB")
    declared = (tiff.imagej_metadata or {}).get("images", 1)
    if series.kind == "generic" and declared > len(tiff.pages):
        raise InputError(TRUNCATED)

    held, sparse = 0, False
    for page in series:
        if page is None:
            raise InputError(
                "its OME-XML declares planes that are missing; put all files of the set in one "
                "folder, or export it again"
            )
        places = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        if len(places) < math.prod(key.chunked) or any(
            offset + count > page.parent.filehandle.size for offset, count in places
        ):
            raise InputError(TRUNCATED)
        held += sum(count for _, count in places)
        sparse |= (0, 0) in places  # GDAL leaves out strips and tiles that are empty.
    if series.is_truncated:  # ImageJ's large stacks have one page, and the other planes after it.
        held = tiff.filehandle.size - key.dataoffsets[0]
    if not sparse:
        bits = key.bitspersample if isinstance(key.bitspersample, int) else 1
        ratio = RATIOS.get(key.compression, math.inf) * 8 * key.dtype.itemsize / bits
        check_declared(series.shape, key.dtype, room=held * ratio)
