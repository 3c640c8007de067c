"""Which tags of a page can be copied to a page with other pixels."""

import struct
from typing import Any

import tifffile

from surenet.io import mosaic
from surenet.io.tiff.series import Tag

ASCII, ORIENTATION, HISTORY, XMP, GDAL_NODATA = 2, 274, 37395, 700, 42113
# They describe the layout of the pixels, or the writer gets them by another way.
REWRITTEN = tifffile.TIFF.TAG_FILTERED | {
    *(254, 255, 270, 282, 283, 288, 289, 292, 293, 296, 305, 320, 347),
    *range(512, 533),
    *(XMP, 34675, HISTORY),
}
VALUE_RANGE = {280, 281, 340, 341}
# Private tags may hold offsets into the old file, so only text and these are copied:
# IPTC, Photoshop, GeoTIFF, ImageJ, the electron microscopes of Zeiss and FEI, and colour filters.
PRIVATE = {33723, 34377, 33550, 33922, 34264, 34735, 34736, 50838, 50839, 34118, 34682}
PRIVATE |= {mosaic.CFA_SIZE, mosaic.CFA_PATTERN}
# Micro-Manager's record of one plane would be wrong for a series.
PER_PLANE = {51123}


def raw(tag: Any) -> bytes:
    """A tag's value as the file has it, so that text keeps its encoding."""
    handle = tag.parent.filehandle
    size = tag.count * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS[tag.dtype])
    with open(handle.path, "rb") as stream:
        stream.seek(tag.valueoffset)
        return stream.read(size)


def sort_tags(page: Any) -> tuple[list[Tag], list[Tag], list[str]]:
    """The tags to copy, those to copy if the type stays, and the names of the rest."""
    kept: list[Tag] = []
    typed: list[Tag] = []
    dropped = []
    for tag in page.tags:
        if tag.code in REWRITTEN:
            continue
        safe = tag.code < 2**15 or tag.code in PRIVATE or tag.dtype == ASCII
        if safe and tag.code not in PER_PLANE and tag.dtype <= 12:
            copy = tag.code, int(tag.dtype), tag.count, raw(tag), tag.code != ORIENTATION
            (typed if tag.code in VALUE_RANGE else kept).append(copy)
        else:
            dropped.append(f"TIFF tag {tag.name}")
    return kept, typed, dropped


def text(page: Any, code: int) -> bytes | None:
    tag = page.tags.get(code)
    return raw(tag).rstrip(b"\0") or None if tag else None
