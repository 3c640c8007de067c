"""JPEG XL, through imagecodecs, which gives only the pixels."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from surenet.errors import InputError
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import ImageFile
from surenet.io.photo import check_still, cicp, container_boxes, photo

CODESTREAM = b"\xff\x0a"
HEADER_BYTES = 4096
ORIENTATION = 274
RATIOS = (1, 1.2, 4 / 3, 1.5, 16 / 9, 1.25, 2)
ALPHA, SPOT_COLOUR, COLOUR_FILTER = 0, 2, 5
GREY, XYB = 1, 2
# The codes for white points, primaries and curves are those of ITU-T H.273, but for P3's.
D65, SRGB_PRIMARIES, P3, P3_D65, SRGB_CURVE = 1, 1, 11, 12, 13
CUSTOM = 2


class Header:
    """The first fields of a codestream (ISO 18181-1), up to the colour space.

    ``space`` is the codes of the primaries and the curve, or None if they have none. ``xyb`` says
    that the pixels are stored in the codec's own colours, as lossy ones are.
    """

    def __init__(self, stream: bytes) -> None:
        self._rest = int.from_bytes(stream[len(CODESTREAM) :], "little")
        self.size, self.bits, self.xyb, self.profile = self._size(), 8, True, False
        self.space: tuple[int, int] | None = SRGB_PRIMARIES, SRGB_CURVE
        if self._take(1):  # All the other fields have their defaults.
            return
        if self._take(1):
            self._take(3)  # The orientation.
            if self._take(1):
                self._size()  # The size for display.
            if self._take(1):
                self._skip_preview()
            check_still(1 + self._take(1))
        self.bits = self._depth()
        self._take(1)  # A hint for the decoder's buffers.
        for _ in range(self._number((0, 0), (1, 0), (2, 4), (1, 12))):
            self._skip_channel()
        self.xyb = bool(self._take(1))
        if not self._take(1):
            self.profile = bool(self._take(1))
            self.space = None if self.profile else self._space()

    def _depth(self) -> int:
        if not self._take(1):  # Integers.
            return self._number((8, 0), (10, 0), (12, 0), (1, 6))
        bits = self._number((32, 0), (16, 0), (24, 0), (1, 6))
        self._take(4)  # Those of the exponent.
        return bits

    def _code(self) -> int:
        return self._number((0, 0), (1, 0), (2, 4), (18, 6))

    def _skip_channel(self) -> None:
        if self._take(1):  # Plain alpha.
            return
        kind, _ = self._code(), self._depth()
        self._number((0, 0), (3, 0), (4, 0), (1, 3))  # How much smaller it is.
        self._take(8 * self._number((0, 0), (0, 4), (16, 5), (48, 10)))  # Its name.
        if kind == COLOUR_FILTER:
            self._number((1, 0), (0, 2), (3, 4), (19, 8))
        self._take({ALPHA: 1, SPOT_COLOUR: 64}.get(kind, 0))

    def _space(self) -> tuple[int, int] | None:
        kind = self._code()
        if kind == XYB or (white := self._code()) == CUSTOM:
            return None
        primaries = SRGB_PRIMARIES if kind == GREY else self._code()
        if primaries == CUSTOM or (white != D65 and primaries != P3) or self._take(1):  # A gamma.
            return None
        return P3_D65 if (primaries, white) == (P3, D65) else primaries, self._code()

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
        body[4 * (kind == b"jxlp") :][:HEADER_BYTES]
        for kind, body in boxes
        if kind in (b"jxlc", b"jxlp")
    ]
    header, found = Header(b"".join(parts)[:HEADER_BYTES]), dict(boxes)
    check_declared((*header.size, 4), np.dtype(np.uint16), limit=MAX_WHOLE_BYTES)
    if header.xyb and header.profile:
        # The decoder cannot convert to a profile, and gives linear sRGB. In 8 bits that has
        # already lost the shadows, and in any depth the colours beyond sRGB.
        raise InputError(
            "a lossy JPEG XL with an ICC colour profile is not read; "
            "convert it with libjxl: djxl INPUT OUTPUT.png"
        )
    pixels = imagecodecs.jpegxl_decode(data)
    if pixels.ndim > 3 or pixels.shape[:2] not in (header.size, header.size[::-1]):
        raise InputError("it has layers or further channels; save it as a TIFF")
    info = {"exif": _upright(found.get(b"Exif")), "xmp": found.get(b"xml ")}
    file = photo(path, "JPEG XL", pixels, header.bits, info, lossy=header.xyb)
    if header.space:
        file.cicp = cicp(*header.space)
    else:
        file.native_names.append("ICC profile" if header.profile else "colour space")
    return file


def _upright(box: bytes | None) -> bytes | None:
    """An Exif box's content without an orientation, which the decoder has already applied."""
    if not box:
        return None
    data, exif = box[4 + int.from_bytes(box[:4]) :], PIL.Image.Exif()
    exif.load(data)
    return data if exif.pop(ORIENTATION, 1) == 1 else exif.tobytes()
