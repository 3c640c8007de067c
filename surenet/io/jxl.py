"""JPEG XL, through imagecodecs, which gives only the pixels."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from surenet.errors import InputError
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import ImageFile
from surenet.io.photo import check_still, container_boxes, photo

CODESTREAM = b"\xff\x0a"
ORIENTATION = 274
RATIOS = (1, 1.2, 4 / 3, 1.5, 16 / 9, 1.25, 2)


class Header:
    """The first fields of a codestream (ISO 18181-1): the size and the bits of a sample."""

    def __init__(self, stream: bytes) -> None:
        self._rest = int.from_bytes(stream[len(CODESTREAM) : 64], "little")
        self.size, self.bits = self._size(), 8
        if self._take(1):  # All the other fields have their defaults.
            return
        if self._take(1):
            self._take(3)  # The orientation.
            if self._take(1):
                self._size()  # The size for display.
            if self._take(1):
                self._skip_preview()
            check_still(1 + self._take(1))
        if not self._take(1):  # Integers.
            self.bits = self._number((8, 0), (10, 0), (12, 0), (1, 6))

    def _take(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 2**count)
        return value

    def _number(self, *ways: tuple[int, int]) -> int:
        """Two bits choose an offset, and how many further bits are added to it."""
        offset, count = ways[self._take(2)]
        return offset + self._take(count)

    def _size(self) -> tuple[int, int]:
        small = self._take(1)

        def side() -> int:
            if small:
                return 8 * (1 + self._take(5))
            return self._number((1, 9), (1, 13), (1, 18), (1, 30))

        height, ratio = side(), self._take(3)
        return height, int(height * RATIOS[ratio - 1]) if ratio else side()

    def _skip_preview(self) -> None:
        eighths = ((16, 0), (32, 0), (1, 5), (33, 9))
        ways = eighths if self._take(1) else ((1, 6), (65, 8), (321, 10), (1345, 12))
        self._number(*ways)
        if not self._take(3):
            self._number(*ways)


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    for kind, body in container_boxes(data, "JPEG XL"):
        if kind == b"brob":  # Another box, compressed.
            kind, body = body[:4], bytes(imagecodecs.brotli_decode(body[4:]))
        yield kind, body


def read(path: Path) -> ImageFile:
    data = path.read_bytes()
    boxes = [(b"jxlc", data)] if data.startswith(CODESTREAM) else list(_boxes(data))
    # A part of a codestream starts with its number.
    parts = [
        body[4 * (kind == b"jxlp") :][:64] for kind, body in boxes if kind in (b"jxlc", b"jxlp")
    ]
    header, found = Header(b"".join(parts)), dict(boxes)
    check_declared((*header.size, 4), np.dtype(np.uint16), limit=MAX_WHOLE_BYTES)
    pixels = imagecodecs.jpegxl_decode(data)
    if pixels.ndim > 3 or pixels.shape[:2] not in (header.size, header.size[::-1]):
        raise InputError("it has layers or further channels; save it as a TIFF")
    info = {"exif": _upright(found.get(b"Exif")), "xmp": found.get(b"xml ")}
    file = photo(path, "JPEG XL", pixels, header.bits, info, lossy=False)
    file.native_names.append("the colour space, if it is not sRGB")
    return file


def _upright(box: bytes | None) -> bytes | None:
    """An Exif box's content without an orientation, which the decoder has already applied."""
    if not box:
        return None
    data, exif = box[4 + int.from_bytes(box[:4]) :], PIL.Image.Exif()
    exif.load(data)
    return data if exif.pop(ORIENTATION, 1) == 1 else exif.tobytes()
