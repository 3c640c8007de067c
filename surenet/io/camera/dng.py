"""Writing DNG: the whole sensor in 16 bits, with the tags that a raw developer needs."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import DATATYPE, PHOTOMETRIC

from surenet.errors import InputError
from surenet.io import copying, mosaic
from surenet.io.image import Request, Store
from surenet.io.tiff import exif, tags
from surenet.io.tiff.series import Tag

CODES = tifffile.TIFF.TAGS
WHITE_LEVEL, MAKER_NOTE = 50717, 37500
# Tags about the old pixels: their look-up table, layout, previews, digests and noise.
STALE = {50712, 50974, 50975, 52547, 52553, 52554, 52555, *range(50966, 50973)}
STALE |= {50781, 51111, 51041, 529, 530, 531, 532}
# What the warning calls tags that are left out. The first holds offsets into the old file.
MORE_PROFILES = 50933
NAMES = {MORE_PROFILES: "further camera profiles", 50828: "the embedded original raw file"}
# LibRaw applies a lossy DNG's tone curve, which is its second list of opcodes, and so has new
# levels of black and white.
LOSSY = {51009, *range(50713, 50718)}
# TIFF's orientation for each of LibRaw's flips.
ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
D65 = 21
FIRST_OPCODES, FIX_BAD_PIXELS_CONSTANT = 51008, 4


@dataclass
class Native:
    """The sensor with its masked borders, the part that is the image, and the tags by code."""

    sensor: Any = None
    visible: tuple[slice, ...] = ()
    tags: dict[int, Tag] = field(default_factory=dict)
    byteorder: Any = "<"
    is_dng: bool = False
    dropped: list[str] = field(default_factory=list)


def copy_tags(first: Any, main: Any, native: Native) -> None:
    """Take a DNG's tags, from its first page and from the one with the sensor's data."""
    native.byteorder, native.is_dng = first.parent.byteorder, True
    left_out = (tags.REWRITTEN - {270}) | STALE
    if main.compression == tifffile.COMPRESSION.JPEG_LOSSY:
        left_out |= LOSSY
    for tag in (*first.tags, *main.tags):
        if tag.code in left_out:
            continue
        if copying.tiff_tag(tag.code, tag.dtype, dng=True) and tag.code != MORE_PROFILES:
            native.tags[tag.code] = tags.copied(tag)
        else:
            native.dropped.append(NAMES.get(tag.code, f"TIFF tag {tag.name}"))


def dead_values(native: Native) -> list[int]:
    """The values that mark dead pixels, by the opcodes FixBadPixelsConstant of a DNG."""
    opcodes = native.tags[FIRST_OPCODES][3] if FIRST_OPCODES in native.tags else b""
    values, at = [], 4
    while at + 20 <= len(opcodes):
        kind, _, _, size, first_parameter = struct.unpack_from(">5I", opcodes, at)
        values += [first_parameter] if kind == FIX_BAD_PIXELS_CONSTANT else []
        at += 16 + size
    return values


def _tags(*entries: tuple[int, DATATYPE, Any]) -> dict[int, Tag]:
    made = {}
    for code, kind, given in entries:
        values = np.ravel(given)
        count = len(values)
        if kind in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):
            values = np.stack([(values * 1e6).round(), np.full(count, 1e6)], axis=1)
        made[code] = code, int(kind), count, tuple(values.astype(int).ravel().tolist()), True
    return made


def levels(raw: Any, black: np.ndarray, white: int) -> dict[int, Tag]:
    """The tags for black, which is given for each of LibRaw's four channels, and for white."""
    if raw.raw_image.ndim == 3 or raw.num_colors == 1:
        side, samples, black = 1, raw.num_colors, black[: raw.num_colors]
    else:
        side, samples, black = 2, 1, black[raw.raw_colors_visible[:2, :2]]
    return _tags(
        (CODES["BlackLevelRepeatDim"], DATATYPE.SHORT, (side, side)),
        (CODES["BlackLevel"], DATATYPE.LONG, black),
        (WHITE_LEVEL, DATATYPE.LONG, [white] * samples),
    )


def describe(raw: Any, pattern: str | None) -> dict[int, Tag]:
    """The tags for a maker's own raw file, from what LibRaw knows of the camera."""
    sizes = raw.sizes
    corner = np.array([sizes.top_margin, sizes.left_margin])
    size = np.array([sizes.height, sizes.width])
    entries = [
        (CODES["DNGVersion"], DATATYPE.BYTE, (1, 4, 0, 0)),
        (CODES["DNGBackwardVersion"], DATATYPE.BYTE, (1, 1, 0, 0)),
        (tags.ORIENTATION, DATATYPE.SHORT, ORIENTATIONS[sizes.flip]),
        (CODES["ActiveArea"], DATATYPE.LONG, (corner, corner + size)),
        (CODES["DefaultScale"], DATATYPE.RATIONAL, (sizes.pixel_aspect, 1)),
    ]
    start = np.array([sizes.crop_top_margin, sizes.crop_left_margin]) - corner
    crop = np.array([sizes.crop_height, sizes.crop_width])
    if crop.all() and (start >= 0).all() and (start + crop <= size).all():
        entries.append((CODES["DefaultCropOrigin"], DATATYPE.LONG, start[::-1]))
        entries.append((CODES["DefaultCropSize"], DATATYPE.LONG, crop[::-1]))
    if raw.num_colors == 3:
        entries.append((CODES["ColorMatrix1"], DATATYPE.SRATIONAL, _xyz_to_camera(raw)))
        entries.append((CODES["CalibrationIlluminant1"], DATATYPE.SHORT, D65))
        if (gains := np.array(raw.camera_whitebalance[:3])).min() > 0:
            entries.append((CODES["AsShotNeutral"], DATATYPE.RATIONAL, gains[1] / gains))
    filters = {tag[0]: tag for tag in mosaic.tiff_tags(pattern)} if pattern else {}
    return _tags(*entries) | filters


def _xyz_to_camera(raw: Any) -> np.ndarray:
    """LibRaw's matrix for the camera, or else the one that the file gives towards sRGB."""
    if raw.rgb_xyz_matrix.any():
        return raw.rgb_xyz_matrix[:3]
    to_srgb = raw.color_matrix[:, :3] if raw.color_matrix.any() else np.eye(3)
    return np.linalg.inv(to_srgb * raw.daylight_whitebalance[:3]) @ XYZ_TO_SRGB


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    native: Native | None = request.native
    if native is None:
        raise InputError("only a camera raw file can become a DNG; write a .tif")
    request.dropped += native.dropped
    sensor = native.sensor.copy()
    yield [sensor[native.visible]]

    like = request.like
    texts, directories = exif.unpack_or_drop(like.exif, request.dropped)
    if not native.is_dng:
        # It holds offsets into the old file, and a reader could take wrong levels from it.
        directories.get(exif.EXIF, {}).pop(MAKER_NOTE, None)
    found = {tag[0]: tag for tag in texts if tag[0] not in tags.REWRITTEN} | native.tags
    camera = found[272][3] if 272 in found else b"unknown camera"
    found.setdefault(50708, (50708, tags.ASCII, 0, camera, True))  # UniqueCameraModel.
    found |= _tags((CODES["NewSubfileType"], DATATYPE.LONG, 0))
    extra = [*found.values(), *exif.placeholders(directories, False), *tags.notes(request)]
    tifffile.imwrite(
        path,
        sensor,
        byteorder=native.byteorder,
        photometric="rgb" if sensor.ndim == 3 else "minisblack",
        software="surenet",
        metadata=None,
        extratags=extra,
    )
    with tifffile.TiffFile(path, mode="r+") as tiff:
        # tifffile's own rules for these kinds of pixel do not allow every number of samples.
        kind = PHOTOMETRIC.CFA if like.images[0].mosaic else PHOTOMETRIC.LINEAR_RAW
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(kind)
    if directories:
        exif.append(path, directories)
