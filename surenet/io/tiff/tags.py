"""Which tags of a page can be copied to a page with other pixels."""

import struct
from typing import Any

import tifffile

from surenet.io import copying
from surenet.io.image import Request
from surenet.io.tiff.series import Tag

BYTE, ASCII = 1, 2
ORIENTATION, HISTORY, XMP, GDAL_NODATA = 274, 37395, 700, 42113
# They describe the layout of the pixels, or the writer gets them by another way.
REWRITTEN = tifffile.TIFF.TAG_FILTERED | {
    *(254, 255, 270, 282, 283, 288, 289, 292, 293, 296, 305, 320, 347),
    *range(512, 529),
    530,
    *(XMP, 34675, HISTORY),
}
FRACTIONS = {5: "I", 10: "i"}
VALUE_RANGE = {280, 281, 340, 341}
YCBCR = {529, 531, 532}  # The coefficients, the chroma's position, and black and white.
ON_EVERY_PAGE = {ORIENTATION, *YCBCR}
IMAGEJ = {50838, 50839}
# Micro-Manager's record of one plane would be wrong for a series.
PER_PLANE = {51123}


def raw(tag: Any) -> bytes:
    """A tag's value as the file has it, so that text keeps its encoding."""
    handle = tag.parent.filehandle
    size = tag.count * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS[tag.dtype])
    with open(handle.path, "rb") as stream:
        stream.seek(tag.valueoffset)
        return stream.read(size)


def copied(tag: Any) -> Tag:
    """A tag to write into a file of the same byte order."""
    value: Any = copying.tiff_value(tag.code, raw(tag))
    if tag.dtype in FRACTIONS:  # Given as bytes, tifffile would count each fraction twice.
        value = struct.unpack(f"{tag.parent.byteorder}{2 * tag.count}{FRACTIONS[tag.dtype]}", value)
    return tag.code, int(tag.dtype), tag.count, value, tag.code not in ON_EVERY_PAGE


def sort_tags(page: Any) -> tuple[list[Tag], list[Tag], list[str]]:
    """The tags to copy, those to copy if the type stays, and the names of the rest."""
    kept: list[Tag] = []
    typed: list[Tag] = []
    dropped = []
    for tag in page.tags:
        if tag.code in REWRITTEN:
            continue
        if copying.tiff_tag(tag.code, tag.dtype) and tag.code not in PER_PLANE:
            (typed if tag.code in VALUE_RANGE else kept).append(copied(tag))
        else:
            dropped.append(f"TIFF tag {tag.name}")
    return kept, typed, dropped


def notes(request: Request) -> list[Tag]:
    """The tags for the XMP, and for the history with the provenance."""
    xmp, record = request.like.xmp, request.record
    found: list[Tag] = [(XMP, BYTE, len(xmp), xmp, True)] if xmp else []
    return found + ([(HISTORY, ASCII, 0, record.encode(), True)] if record else [])


def record(page: Any) -> str:
    """The history with the provenance, if surenet wrote the page."""
    return (text(page, HISTORY) or b"").decode(errors="replace")


def differ(page: Any, other: Any) -> bool:
    """Whether a later page has text of its own, such as a time stamp. Only the first's is kept."""
    return any(
        tag.dtype == ASCII and tag.value and tag.value != page.tags.valueof(tag.code)
        for tag in other.tags
    )


def text(page: Any, code: int) -> bytes | None:
    tag = page.tags.get(code)
    return raw(tag).rstrip(b"\0") or None if tag else None
