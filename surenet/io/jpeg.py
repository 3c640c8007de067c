"""JPEG, through Pillow. Pixels stay as stored, and the EXIF orientation goes with them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile

from surenet.errors import InputError
from surenet.io import copying
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.photo import EXIF_PREFIX
from surenet.io.picture import canvas

QUALITY = 97
MAX_SIDE = 65500
MAX_SEGMENT = 65533
PIXELS_PER_BYTE = 8 * 64  # A block of 8 x 8 pixels takes at least one bit.
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
# Segments that Pillow writes afresh, a thumbnail, and the index of further pictures.
RENEWED = (b"JFIF", b"JFXX", b"Adobe", b"ICC_PROFILE", EXIF_PREFIX, XMP_PREFIX, b"MPF\0")
EARLIER = b'"software": "surenet"'
NAMES = {"COM": "JPEG comment", "APP13": "IPTC"}
COMMENT, IPTC, END = 0xFE, 0xED, b"\xff\xd9"


@dataclass
class Native:
    """The segments to copy, a motion photo's video, and the names of what is left out."""

    segments: list[tuple[int, bytes]] = field(default_factory=list)
    video: bytes = b""
    dropped: list[str] = field(default_factory=list)


def read(path: Path) -> ImageFile:
    # PIL.Image.open would refuse large photographs by a limit of its own.
    with JpegImageFile(path) as source:
        pixels_start = source.fp.tell()  # type: ignore[union-attr]
        shape = source.height, source.width, len(source.getbands())
        room = path.stat().st_size * PIXELS_PER_BYTE * shape[2]
        check_declared(shape, np.dtype(np.uint8), room=room, limit=MAX_WHOLE_BYTES)
        axes = {"L": "YX", "RGB": "YXS", "CMYK": "YXC"}[source.mode]
        image = Image(np.array(source), axes, path.stem)
        info, segments = source.info, source.applist
    if info.get("jfif_unit") in (1, 2):
        image.calibration["dpi"] = [float(count) for count in info["dpi"]]
    file = ImageFile(
        path,
        "JPEG",
        [image],
        ["JPEG is lossy and has reshaped the noise; a lossless original denoises better"],
        exif=info.get("exif", b"").removeprefix(EXIF_PREFIX) or None,
        icc=info.get("icc_profile"),
        xmp=info.get("xmp"),
        native=Native(),
    )
    native, trailer = file.native, path.read_bytes()[pixels_start:].partition(END)[2]
    native.video = copying.video(trailer)
    if native.video:
        file.native_names.append("the motion photo's video")
    if trailer.removesuffix(native.video).strip(b"\0\xff"):
        native.dropped.append("data after the picture, such as previews and gain maps")
    kept, dropped = copying.jpeg_segments([s for s in segments if not s[1].startswith(RENEWED)])
    native.dropped += [f"JPEG segment {name}" for name in dropped]
    for name, body in kept:
        native.segments.append((COMMENT if name == "COM" else IPTC, body))
        file.native_names.append(NAMES[name])
        if name == "COM" and EARLIER in body:
            file.record = body.decode(errors="replace")
    file.native_names += native.dropped
    if source.mode == "CMYK":
        file.native_names.append("the channels' meaning as CMYK")
    return file


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    like, (image,) = request.like, request.like.images
    samples: dict[str, tuple[int, ...]] = {"S": (3,), "C": (4,) if like.format == "JPEG" else ()}
    store, picture = canvas(image, request.dtypes[0], "JPEG", samples)
    if max(picture.shape) > MAX_SIDE:
        raise InputError(f"JPEG holds at most {MAX_SIDE} pixels a side; write a .tif")
    options: dict[str, Any] = {"icc_profile": like.icc}
    if like.exif and len(EXIF_PREFIX + like.exif) <= MAX_SEGMENT:
        options["exif"] = EXIF_PREFIX + like.exif
    if like.xmp and len(XMP_PREFIX + like.xmp) <= MAX_SEGMENT:
        options["xmp"] = like.xmp
    if max(image.calibration.get("dpi", [np.inf])) < 2**16:
        options["dpi"] = tuple(image.calibration["dpi"])
    request.drop_all_but("axes", "icc", *options)
    native = request.native or Native()
    request.dropped += native.dropped
    # A reader may show only one comment, so the record of an earlier run gives way to the new.
    segments = [s for s in native.segments if not (request.provenance and EARLIER in s[1])]
    if request.record:
        segments.insert(0, (COMMENT, request.record.encode()[:MAX_SEGMENT]))
    options["extra"] = b"".join(
        bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body for marker, body in segments
    )
    yield [store]

    mode = "L" if picture.ndim == 2 else "RGB" if picture.shape[2] == 3 else "CMYK"
    encoded = PIL.Image.frombytes(mode, picture.shape[1::-1], picture.tobytes())
    # Through a buffer, so that a short write to a full disk is noticed.
    buffer = io.BytesIO()
    encoded.save(buffer, "JPEG", quality=QUALITY, subsampling="4:4:4", **options)
    path.write_bytes(buffer.getvalue() + native.video)
