"""Which encoder writes a result, and how finely."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av

from surenet.errors import InputError
from surenet.io.video.colour import Coding

_COARSEST = 18
_SMALLEST_FOR_X265 = 64  # On smaller frames it can overrun its buffers.
_PACKED = {
    "gbrp": ("bgr0", "rgb24", "bgr24"),
    "gbrap": ("bgra", "rgba"),
    "gbrp16le": ("rgb48be",),
    "gbrap16le": ("rgba64be",),
    "gray16le": ("gray16be",),
}
# Lossless codecs whose encoders take any size. Programs that read one of them may read no other.
_KEPT = ("ffv1", "rawvideo", "png", "qtrle")
_FIELD_ORDERS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}


@dataclass(frozen=True)
class Encoder:
    name: str
    pixel_format: str
    options: dict[str, str]


def quantiser(error: float) -> int:
    """The coarsest QP of H.264 or HEVC that adds about 5% to a mean squared error in RGB.

    The step is 2^((QP - 4) / 6) codes, and rounding to it adds step² / 12 to Y, Cb and Cr. The
    matrix to RGB makes that 3.8 times as much, and the encoder's dead zone up to twice again.
    A QP of 0 would be lossless, which few players can show.
    """
    step = math.sqrt(0.05 * error * 12 / (2 * 3.8)) if error > 0 else 0
    return min(_COARSEST, max(1, math.floor(4 + 6 * math.log2(max(step, 0.5)))))


def choose(container: Any, source: Any, coding: Coding, size: tuple[int, ...], qp: int) -> Encoder:
    """The first encoder that holds the pixels as they are.

    ``source`` is the old codec's context, or None. A ``qp`` of 0 asks for a lossless one.
    """
    formats = [coding.planar, *_PACKED.get(coding.planar, ())]
    whole_cells = not any(length % cell for length, cell in zip(size, coding.cell, strict=True))
    for name, options in _candidates(source, qp, container.format.name):
        if name not in container.supported_codecs or name not in av.codecs_available:
            continue
        # x264 writes grey in a form that decodes as YCbCr of another range.
        if name.startswith("libx") and (not whole_cells or coding.alpha or coding.model == "gray"):
            continue
        if name == "libx265" and min(size) < _SMALLEST_FOR_X265:
            continue
        if name == "rawvideo":  # Each container has its own few layouts, such as the source's.
            if source.pix_fmt in formats:
                return Encoder(name, source.pix_fmt, options)
            continue
        offered = {format.name for format in av.Codec(name, "w").video_formats or ()}
        if format := next((each for each in formats if each in offered), None):
            return Encoder(name, format, options)
    raise InputError(
        f"this container has no codec for {coding.planar} pixels; write a .mkv or .tif"
    )


def _candidates(source: Any, qp: int, container: str) -> Iterator[tuple[str, dict[str, str]]]:
    own = source.name if source else None
    # Every frame is as fine as every other, none is stored out of order, and no grain is invented.
    even = f"qp={qp}:ipratio=1:bframes=0"
    if own == "hevc" and container != "avi":
        exact = ":lossless=1" * (qp == 0)
        yield "libx265", {"x265-params": f"{even}:psy-rd=0:psy-rdoq=0:log-level=none{exact}"}
    if qp == 0 and own in _KEPT and (own != "rawvideo" or container == "avi"):
        yield own, {}
    fields = (
        f":{_FIELD_ORDERS[order]}=1"
        if (order := source and source.field_order) in _FIELD_ORDERS
        else ""
    )
    h264 = [(name, {"x264-params": f"{even}:psy=0{fields}"}) for name in ("libx264", "libx264rgb")]
    if qp or own == "h264" or container in ("mp4", "mov"):
        yield from h264
    yield "ffv1", {}
    yield "png", {}
