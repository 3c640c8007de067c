"""PNG: libpng decodes and encodes the pixels, and the other chunks are carried around them."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import imagecodecs
import numpy as np

from surenet.errors import InputError
from surenet.io import copying
from surenet.io.failures import DAMAGED, DEFLATE_RATIO, MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.photo import EXIF_PREFIX
from surenet.io.picture import canvas

Chunk = tuple[bytes, bytes]

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE = 0, 2, 3
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, 4: 2, 6: 4}
INCHES_PER_METRE = 1 / 0.0254
XMP_PREFIX = b"XML:com.adobe.xmp\0\0\0\0\0"

# These describe the old samples, so they are wrong for the new ones.
STALE = {b"sBIT", b"hIST", b"iDOT", b"tIME"}
TEXTS = (b"tEXt", b"zTXt", b"iTXt")
MOST_METADATA = 2**26
# ImageMagick and GIMP keep other formats' metadata under such keywords, in hexadecimal.
RAW_PROFILE = b"Raw profile type "
REWRITTEN = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD"}
NAMES = {
    **dict.fromkeys(TEXTS, "PNG text"),
    **dict.fromkeys((b"gAMA", b"cHRM", b"sRGB", b"cICP"), "PNG gamma and colour space"),
}


@dataclass
class Native:
    """The chunks to copy, and the transparent and background colours in the data's values."""

    chunks: list[Chunk]
    key: np.ndarray | None
    background: np.ndarray | None
    dropped: list[str] = field(default_factory=list)


def _split(data: bytes) -> list[Chunk]:
    if not data.startswith(SIGNATURE):
        raise InputError(f"not a PNG file; {DAMAGED}")
    chunks: list[Chunk] = []
    at = len(SIGNATURE)
    while not chunks or chunks[-1][0] != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data):
            raise InputError(f"truncated: the file ends before the image does; {DAMAGED}")
        if zlib.crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise InputError(f"damaged: a checksum is wrong; {DAMAGED}")
        chunks.append((data[at + 4 : at + 8], data[at + 8 : end]))
        at = end + 4
    return chunks


def _join(chunks: list[Chunk]) -> bytes:
    return SIGNATURE + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in chunks
    )


def read(path: Path) -> ImageFile:
    chunks = _split(path.read_bytes())
    found = dict(chunks)
    width, height, depth, colour = struct.unpack_from(">IIBB", found[b"IHDR"])
    if b"acTL" in found:
        raise InputError("animated PNG is not read; save the frames as a TIFF stack")
    dtype = np.dtype(bool if depth == 1 else np.uint16 if depth == 16 else np.uint8)
    packed = sum(len(body) for kind, body in chunks if kind == b"IDAT")
    room = packed * DEFLATE_RATIO * max(1, 8 // depth)
    check_declared((height, width, SAMPLES[colour]), dtype, room=room, limit=MAX_WHOLE_BYTES)

    # Given a colour key, libpng would add an alpha channel that the file does not have.
    needed = {b"IHDR", b"IDAT", b"IEND"} | ({b"PLTE", b"tRNS"} if colour == PALETTE else set())
    data = imagecodecs.png_decode(_join([chunk for chunk in chunks if chunk[0] in needed]))
    image = Image(data, "YXS"[: data.ndim], path.stem)
    file = ImageFile(path, "PNG", [image])

    stretch = 255 // (2**depth - 1) if depth < 8 and colour == GREY else 1
    if stretch > 1:
        file.warnings.append(f"{depth}-bit grey is expanded to 8 bits, at the same brightness")
    native = file.native = Native([], None, None)
    if colour == PALETTE:
        file.warnings.append("the palette is expanded to RGB, because denoising makes new colours")
        if b"bKGD" in found:
            native.background = np.frombuffer(found[b"PLTE"], np.uint8, 3, 3 * found[b"bKGD"][0])
    elif b"bKGD" in found:
        native.background = np.frombuffer(found[b"bKGD"], ">u2") * stretch
    if b"tRNS" in found and colour in (GREY, RGB):
        native.key = np.frombuffer(found[b"tRNS"], ">u2") * stretch
        image.mask = np.broadcast_to(_is_key(data, native.key), data.shape).copy()
        file.native_names.append("transparent colour")

    for kind, body in chunks:
        if kind == b"eXIf":
            file.exif = body
        elif kind == b"iCCP":
            file.icc = _inflated(body.partition(b"\0")[2][1:])
        elif kind in TEXTS and body.startswith((XMP_PREFIX[:-4], RAW_PROFILE)):
            _take_profile(file, kind, body)
        elif kind == b"pHYs" and body[8] == 1:
            per_metre = struct.unpack_from(">II", body)
            image.calibration["dpi"] = [count / INCHES_PER_METRE for count in per_metre]
        elif kind not in REWRITTEN | STALE:
            name = NAMES.get(kind, f"PNG chunk {kind.decode('latin-1')}")
            if copying.png_chunk(kind):
                native.chunks.append((kind, body))
                file.native_names.append(name)
            else:
                native.dropped.append(name)
            if kind in TEXTS and body.startswith(b"surenet\0"):
                file.record = _text(kind, body).decode(errors="replace")
    file.native_names += native.dropped
    return file


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MOST_METADATA)


def _text(kind: bytes, body: bytes) -> bytes:
    """What follows the keyword of a text chunk."""
    rest = body.partition(b"\0")[2]
    if kind == b"iTXt":  # Whether and how it is compressed, a language, and a translated keyword.
        text = rest[2:].split(b"\0", 2)[2]
        return _inflated(text) if rest[0] else text
    return _inflated(rest[1:]) if kind == b"zTXt" else rest


def _take_profile(file: ImageFile, kind: bytes, body: bytes) -> None:
    """Move EXIF or XMP out of a text chunk, in which its thumbnail would be copied unseen."""
    name = body.partition(b"\0")[0].removeprefix(RAW_PROFILE).decode("latin-1").lower()
    try:
        data = _text(kind, body)
        if body.startswith(RAW_PROFILE):  # A name and a length come first.
            data = bytes.fromhex(data.split(maxsplit=2)[2].decode())
    except (ValueError, IndexError, zlib.error):
        name += " (damaged)"
    if name in ("exif", "app1") and data.removeprefix(EXIF_PREFIX).startswith((b"II", b"MM")):
        file.exif = file.exif or data.removeprefix(EXIF_PREFIX)
    elif name in ("xmp", "xml:com.adobe.xmp"):
        file.xmp = data
    elif name in ("iptc", "icc", "icm"):
        file.native.chunks.append((kind, body))
        file.native_names.append(NAMES[kind])
    else:
        file.native.dropped.append(f"PNG profile {name}")


def _is_key(data: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Where (Y, X) or (Y, X, 3) data have the transparent colour, as (Y, X) or (Y, X, 1)."""
    return data == key[0] if data.ndim == 2 else (data == key).all(axis=-1, keepdims=True)


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    (image,), (dtype,) = request.like.images, request.dtypes
    store, picture = canvas(image, dtype, "PNG", {"S": (2, 3, 4)})
    request.drop_all_but("axes", "exif", "icc", "xmp", "cicp", "dpi")
    yield [store]

    chunks = _portable_chunks(request)
    native = request.native or Native([], None, None)
    request.dropped += native.dropped
    # A reader keeps only one text of each name, and that must be the new one.
    renewed = b"surenet\0" if request.provenance else ()
    chunks += [chunk for chunk in native.chunks if not chunk[1].startswith(renewed)]
    top = np.iinfo(dtype).max
    if native.background is not None:
        chunks.append((b"bKGD", np.minimum(native.background, top).astype(">u2").tobytes()))
    if native.key is not None and image.mask is not None:
        key = np.minimum(native.key, top)
        chunks.append((b"tRNS", key.astype(">u2").tobytes()))
        # An opaque pixel that lands on the key would vanish, so it moves by one level.
        collides = _is_key(picture, key) & ~np.asarray(image.mask)
        picture[collides] = np.broadcast_to(key ^ 1, picture.shape)[collides]
    header, *pixels = _split(bytes(imagecodecs.png_encode(np.ascontiguousarray(picture))))
    path.write_bytes(_join([header, *chunks, *pixels]))


def _portable_chunks(request: Request) -> list[Chunk]:
    like, chunks = request.like, []
    if like.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(like.icc)))
    if like.cicp:
        chunks.append((b"cICP", like.cicp))
    if like.exif:
        chunks.append((b"eXIf", like.exif))
    if like.xmp:
        chunks.append((b"iTXt", XMP_PREFIX + like.xmp))
    if dpi := like.images[0].calibration.get("dpi"):
        per_metre = (min(round(count * INCHES_PER_METRE), 2**31 - 1) for count in dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    if request.history:
        chunks.append((b"iTXt", b"History\0\0\0\0\0" + request.history.encode()))
    if request.provenance:
        chunks.append((b"iTXt", b"surenet\0\0\0\0\0" + request.provenance.encode()))
    return chunks
