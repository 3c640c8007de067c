"""AVIF. Pillow gives the metadata, and imagecodecs the pixels, which Pillow would cut to 8 bits."""

import io
import struct
from fractions import Fraction
from pathlib import Path

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from surenet.errors import InputError
from surenet.io.image import ImageFile
from surenet.io.photo import check_still, cicp, container_boxes, has_video, photo

TWELVE_BITS = 0x20


def read(path: Path) -> ImageFile:
    with AvifImageFile(path) as source:
        check_still(source.n_frames)
        info = source.info  # Its EXIF holds the rotation, which no decoder here applies.
    data = path.read_bytes()
    pixels = imagecodecs.avif_decode(data)
    # Neither library tells the depth, the colour space or the crop. They are in the box meta.
    meta = next(body for kind, body in container_boxes(data, "AVIF") if kind == b"meta")
    boxes = dict(container_boxes(meta[4:], "AVIF"))
    everyones, own = _properties(boxes)
    if crop := next((body for kind, body in own if kind == b"clap"), None):
        pixels = _cropped(pixels, crop)
    # A picture that is a grid of tiles leaves its coding to them.
    twelve = any(kind == b"av1C" and body[2] & TWELVE_BITS for kind, body in everyones)
    file = photo(path, "AVIF", pixels, 8 if pixels.itemsize == 1 else 12 if twelve else 10, info)
    for kind, body in own:
        if kind == b"colr" and body.startswith(b"nclx") and not file.icc:
            file.cicp = cicp(*struct.unpack_from(">HH", body, 4))
    further = {"gain map": b"tmap" in boxes[b"iinf"], "the motion photo's video": has_video(data)}
    file.native_names += [name for name, present in further.items() if present]
    return file


def _properties(boxes: dict[bytes, bytes]) -> tuple[list[tuple[bytes, bytes]], ...]:
    """The properties of all items, and those of the main picture (ISO/IEC 23008-12, 9.3)."""
    parts = dict(container_boxes(boxes[b"iprp"], "AVIF"))
    listed, main = list(container_boxes(parts[b"ipco"], "AVIF")), int.from_bytes(boxes[b"pitm"][4:])
    table = io.BytesIO(parts[b"ipma"])

    def take(size: int) -> int:
        return int.from_bytes(table.read(size))

    item_bytes, index_bytes = 4 if take(1) else 2, 1 + take(3) % 2
    for _ in range(min(take(4), len(parts[b"ipma"]))):
        item, count = take(item_bytes), take(1)
        # An index counts from 1, and its top bit only says whether the property is essential.
        indices = [take(index_bytes) % 2 ** (8 * index_bytes - 1) for _ in range(count)]
        if item == main:
            return listed, [listed[index - 1] for index in indices if index]
    return listed, []


def _cropped(pixels: np.ndarray, aperture: bytes) -> np.ndarray:
    """The clean aperture: a width, a height, and its centre's offsets from that of the pixels."""
    width, height, right, down = (Fraction(*each) for each in struct.iter_unpack(">2i", aperture))
    box = []
    for whole, side, offset in zip(pixels.shape, (height, width), (down, right), strict=False):
        start = (whole - side) / 2 + offset
        if not 0 <= start < start + side <= whole:
            raise InputError("its crop lies outside its pixels; export it again")
        box.append(slice(int(start), int(start + side)))
    return pixels[tuple(box)].copy()
