"""EXIF in TIFF, where it is part of the first page and of directories that the page points to."""

import os
import struct
from pathlib import Path
from typing import Any

import PIL.Image
import tifffile
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from surenet.io.tiff.series import Tag
from surenet.io.tiff.tags import ASCII, ORIENTATION, text

EXIF, GPS, INTEROPERABILITY = 34665, 34853, 40965
TEXTS = (271, 272, 306, 315, 33432)  # Make, model, date, artist and copyright.
SHORT, LONG, UNDEFINED, SIGNED_RATIONAL, LONG8 = 3, 4, 7, 10, 16
# Pillow would guess these from their values: shutter speed, brightness, bias, and sensitivities.
TYPES = dict.fromkeys((37377, 37379, 37380), SIGNED_RATIONAL)
TYPES |= dict.fromkeys(range(34865, 34870), LONG)
HEADER = b"II*\0\x08\0\0\0"

DAMAGE = (SyntaxError, ValueError, TypeError, KeyError, OSError, struct.error)
"""How Pillow fails on damaged EXIF, which is no reason to refuse the image."""

Directories = dict[int, dict[int, Any]]


def _directories(exif: PIL.Image.Exif) -> Directories:
    found = {code: dict(exif.get_ifd(code)) for code in (EXIF, GPS) if code in exif}
    if INTEROPERABILITY in found.get(EXIF, ()):
        found[EXIF][INTEROPERABILITY] = exif.get_ifd(INTEROPERABILITY)
    return {code: directory for code, directory in found.items() if directory}


def _encode(
    group: int | None, values: dict[int, Any], offset: int = 0, order: str = "<", big: bool = False
) -> bytes:
    """One directory, as it is stored at byte ``offset``."""
    # Pillow recognises BigTIFF only by its little-endian header, but takes the order apart.
    header = b"II+\0\x08\0\0\0" + bytes(8) if big else HEADER
    directory = ImageFileDirectory_v2(header, b"II" if order == "<" else b"MM", group)
    for code, value in values.items():
        if isinstance(value, str):
            # Pillow reads text as Latin-1 but writes only ASCII, unless given the bytes back.
            directory.tagtype[code], value = ASCII, value.encode("latin-1")
        elif isinstance(value, bytes) and group == EXIF:
            directory.tagtype[code] = UNDEFINED
        elif group == EXIF and code in TYPES:
            directory.tagtype[code] = TYPES[code]
        directory[code] = value
    return directory.tobytes(offset)


def extract(path: Path, page: Any) -> bytes | None:
    """The first page's EXIF, in the form that JPEG and PNG embed."""
    first: dict[int, Any] = {
        code: value.decode("latin-1") for code in TEXTS if (value := text(page, code))
    }
    if page.tags.valueof(ORIENTATION) in range(2, 9):
        first[ORIENTATION] = int(page.tags.valueof(ORIENTATION))
    directories: Directories = {}
    if EXIF in page.tags or GPS in page.tags:
        source = PIL.Image.Exif()
        with path.open("rb") as stream:
            source.bigtiff = page.parent.is_bigtiff
            source.endian = page.parent.byteorder
            source.load_from_fp(stream, page.offset)
            directories = _directories(source)
    first |= dict.fromkeys(directories, 0)
    start, rest = len(HEADER) + len(_encode(None, first)), b""
    for code, values in directories.items():
        first[code] = start + len(rest)
        rest += _encode(code, values, first[code])
    return HEADER + _encode(None, first, len(HEADER)) + rest if first else None


def unpack_or_drop(data: bytes | None, dropped: list[str]) -> tuple[list[Tag], Directories]:
    """Split embedded EXIF into tags for the page, and directories for ``append``."""
    try:
        return _unpack(data) if data else ([], {})
    except DAMAGE:
        dropped.append("EXIF (damaged)")
        return [], {}


def _unpack(data: bytes) -> tuple[list[Tag], Directories]:
    exif = PIL.Image.Exif()
    exif.load(data)
    tags: list[Tag] = [
        (code, ASCII, 0, value.encode("latin-1"), True)
        for code, value in exif.items()
        if isinstance(value, str) and value
    ]
    if exif.get(ORIENTATION) in range(1, 9):
        tags.append((ORIENTATION, SHORT, 1, exif[ORIENTATION], False))
    directories = _directories(exif)
    for code, values in directories.items():
        _encode(code, values)  # To fail now, not after the work.
    return tags, directories


def placeholders(directories: Directories, bigtiff: bool) -> list[Tag]:
    """tifffile refuses pointers to directories, so each takes the unused code before its own."""
    return [(code - 1, LONG8 if bigtiff else LONG, 1, 0, True) for code in directories]


def append(path: Path, directories: Directories) -> None:
    """Write the directories at the file's end, and turn the placeholders into pointers to them."""
    with tifffile.TiffFile(path) as tiff:
        order, big = tiff.byteorder, tiff.is_bigtiff
        tags = {code: tiff.pages.first.tags[code - 1] for code in directories}
    with path.open("r+b") as stream:
        for code, values in directories.items():
            stream.write(bytes(stream.seek(0, os.SEEK_END) % 2))
            offset = stream.tell()
            stream.write(_encode(code, values, offset, order, big))
            stream.seek(tags[code].offset)
            stream.write(struct.pack(order + "H", code))
            stream.seek(tags[code].valueoffset)
            stream.write(struct.pack(order + ("Q" if big else "I"), offset))
