"""Reading camera raw through rawpy: the sensor's own values, with nothing developed."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import rawpy
import tifffile

from surenet.errors import InputError
from surenet.io.camera import corrections, dng
from surenet.io.image import Image, ImageFile
from surenet.io.photo import EXIF_PREFIX
from surenet.io.tiff import exif, tags
from surenet.io.tiff.checks import TRUNCATED, check_entries

SENSOR_DATA = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)


def read(path: Path) -> ImageFile:
    native = dng.Native()
    file = ImageFile(path, "raw", [], native=native, native_names=["raw levels and colour data"])
    _read_tags(path, file)
    with path.open("rb") as stream, rawpy.imread(stream) as raw:
        sizes, pattern = raw.sizes, _pattern(raw)
        stored = raw.raw_image  # A demosaiced one has room for a fourth colour.
        native.sensor = np.array(stored if stored.ndim == 2 else stored[..., :3])
        native.visible = (
            slice(sizes.top_margin, sizes.top_margin + sizes.height),
            slice(sizes.left_margin, sizes.left_margin + sizes.width),
        )
        data = native.sensor[native.visible]
        if data.shape[:2] != (sizes.height, sizes.width):
            raise InputError("its pixels lie on a diagonal grid; develop it to a 16-bit TIFF")
        black, white = np.array(raw.black_level_per_channel), raw.white_level
        if file.exif is None:
            file.exif = _preview_exif(raw)
        if not native.is_dng:
            native.tags = dng.describe(raw, pattern)
            native.dropped.append("the maker's own tags, such as lens corrections, and previews")
            black, white = corrections.apply(file, raw, data, black, white)
        if dng.WHITE_LEVEL not in native.tags:
            native.tags = dng.levels(raw, black, white) | native.tags
    # A saturated pixel that sank below white would tint the highlights, and a dead one that lost
    # its mark would no longer be filled in.
    fixed = (data >= white) | np.isin(data, dng.dead_values(native))
    file.native_names += native.dropped
    image = Image(data, "YXS"[: data.ndim], path.stem, mosaic=pattern)
    image.mask = fixed if fixed.any() else None
    file.images.append(image)
    return file


def _pattern(raw: Any) -> str | None:
    """The Bayer pattern of the visible area. None for a monochrome or a demosaiced image."""
    if raw.num_colors == 1 or (raw.raw_type == rawpy.RawType.Stack and raw.num_colors == 3):
        return None
    if raw.raw_type == rawpy.RawType.Flat and raw.raw_pattern.shape == (2, 2):
        pattern = "".join(chr(raw.color_desc[at]) for at in raw.raw_colors_visible[:2, :2].flat)
        if sorted(pattern) == sorted("RGGB"):
            return pattern
    raise InputError(
        "its colour filters are not a Bayer pattern (X-Trans is not); "
        "develop it to a 16-bit TIFF without noise reduction, in darktable"
    )


def _read_tags(path: Path, file: ImageFile) -> None:
    """Take what a raw file that is built like a TIFF holds."""
    try:
        tiff = tifffile.TiffFile(path)
    except (tifffile.TiffFileError, NotImplementedError):  # Such as CR3 and RAF.
        return
    with tiff:
        first = tiff.pages.first
        file.xmp, file.record = tags.text(first, tags.XMP), tags.record(first)
        try:
            file.exif = exif.extract(path, first)
        except exif.DAMAGE:
            file.native.dropped.append("EXIF (damaged)")
        if not tiff.is_dng:
            return
        file.native.dropped += check_entries(first)
        pages = [first, *(first.pages or ())]
        main = next((p for p in pages if p.photometric in SENSOR_DATA and not p.subfiletype), None)
        if main is None or any(
            offset + count > tiff.filehandle.size
            for page in pages
            for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)
        ):
            raise InputError(TRUNCATED)
        if main.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP:
            raise InputError("a floating-point DNG is not read; export it as a TIFF of floats")
        if len(pages) > 1:
            file.native.dropped.append("previews and masks")
        dng.copy_tags(first, main, file.native)


def _preview_exif(raw: Any) -> bytes | None:
    """The EXIF of the embedded JPEG. To one without any, LibRaw adds the camera and exposure."""
    try:
        preview = raw.extract_thumb()
        if preview.format != rawpy.ThumbFormat.JPEG:
            return None
        with PIL.Image.open(io.BytesIO(preview.data)) as picture:
            return picture.info.get("exif", b"").removeprefix(EXIF_PREFIX) or None
    except (rawpy.LibRawError, OSError):
        return None
