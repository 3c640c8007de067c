"""Whether a format and a type can hold a result, judged from the source before any work."""

import math

import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import cover
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.formats import DICOM, OME_PLANES, Format
from surenet.io.image import Image, ImageFile

PICTURES = ("PNG", "JPEG", "HEIC", "AVIF", "WebP", "JPEG XL", "video")
"""Formats whose viewers take the top of the type for white, as they do in a colour TIFF."""
MOST_LIMITED = 0.1


def default_type(format: Format, like: ImageFile, own: np.dtype) -> np.dtype:
    """``own`` if the format has it, and else the smallest of its types that holds those values."""
    wider = [np.dtype(name) for name in format.dtypes if np.can_cast(own, name)]
    if own.name in format.dtypes or not wider or _keeps_coding(format, like):
        return np.dtype(own.name)
    return min(wider, key=lambda dtype: dtype.itemsize)


def _keeps_coding(format: Format, like: ImageFile) -> bool:
    return format.keeps_coding and like.format == format.name


def check_fits(format: Format, suffix: str, like: ImageFile, dtypes: list[np.dtype]) -> None:
    if not format.dtypes:
        raise InputError(f"this format is only read; write a {format.becomes} file")
    if format is DICOM and like.format != DICOM.name:
        raise InputError(
            "a DICOM file is made only from one DICOM file; give a folder as the output of a "
            "series, or write a .nii"
        )
    if _keeps_coding(format, like):
        if dtypes != [image.data.dtype for image in like.images]:
            raise InputError(
                f"{format.name} keeps its source's type; leave out --dtype, or write a .tif"
            )
        return
    if len(dtypes) > 1 and not format.several_images:
        raise InputError(f"{format.name} holds one image, not {len(dtypes)}; write a .tif")
    planes = sum(image.planes for image in like.images)
    if format.name == "TIFF" and ".ome" in suffix.lower() and planes > OME_PLANES:
        raise InputError(f"OME-TIFF holds {OME_PLANES:,} planes, not {planes:,}; write a .zarr")
    for image, dtype in zip(like.images, dtypes, strict=True):
        if dtype.name not in format.dtypes:
            raise InputError(
                f"a {suffix} file cannot hold {dtype} values; {_remedy(format, like, image, dtype)}"
            )
        if look := _spoilt(format, like, image, dtype):
            raise InputError(
                f"values are never rescaled, so as {dtype} the picture would be {look}; "
                f"{_remedy(format, like, image, dtype)}"
            )


def _remedy(format: Format, like: ImageFile, image: Image, dtype: np.dtype) -> str:
    """Advice that will not be refused in its turn."""
    if like.format == "raw":
        return "write a .dng, which keeps the levels and colours, and develop that"
    if dtype != image.data.dtype and dtype.kind != "f":
        return "write a .tif without --dtype, or with --dtype float32"
    usable = [name for name in format.dtypes if not _spoilt(format, like, image, np.dtype(name))]
    return "write a .tif" + (f", or choose --dtype from {', '.join(usable)}" if usable else "")


def _spoilt(format: Format, like: ImageFile, image: Image, dtype: np.dtype) -> str | None:
    """How the picture would look in this type, if that is "black" or "burnt out"."""
    own = image.data.dtype
    is_picture = like.format in PICTURES or "S" in (image.axes or "")
    shown = format.name in PICTURES or (format.name == "TIFF" and is_picture)
    if shown and own.kind == "u" and dtype.kind in "iu" and dtype.itemsize > own.itemsize:
        return "black"
    if format.name not in PICTURES or np.can_cast(own, dtype):
        return None
    if format.name != "video":  # The others are encoded whole, and this spares them the scan.
        check_declared(image.data.shape, dtype, limit=MAX_WHOLE_BYTES)
    limits, outside, peak = np.iinfo(dtype), 0, -math.inf
    for box in cover(image.data.shape):
        values = np.rint(image.data[box], dtype=float)
        outside += int(np.count_nonzero((values < limits.min) | (values > limits.max)))
        peak = max(peak, np.fmax.reduce(values, None))
    if outside > MOST_LIMITED * math.prod(image.data.shape):
        return "burnt out"
    # Floats that run from 0 to 1, and whose noise may reach beyond.
    return "black" if own.kind == "f" and 1 <= peak <= 2 else None
