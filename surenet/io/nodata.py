"""The value by which a file marks the pixels that hold no data."""

import math
from typing import Any

import numpy as np


def usable_nodata(value: Any, dtype: np.dtype) -> float | None:
    """A file's mark as a value of ``dtype``.

    None if no pixel of that type can have it, or if it is not finite and so needs no mask.
    """
    if value is None or not math.isfinite(value):
        return None
    if dtype.kind == "f":
        # Written in decimal, the type's extremes often lie a little beyond it.
        top = float(np.finfo(dtype).max)
        return float(dtype.type(np.clip(value, -top, top))) if abs(value) < 1.001 * top else None
    limits = np.iinfo(dtype)
    return int(value) if value == int(value) and limits.min <= int(value) <= limits.max else None


def stated_nodata(attributes: Any, fill: Any, dtype: np.dtype) -> float | None:
    """The mark of a Zarr or HDF5 array: as the CF conventions name it, or else its fill value.

    A fill value of zero is only the default, and zeros are data.
    """
    for key in ("_FillValue", "missing_value", "nodata"):
        value = np.ravel(attributes.get(key, ()))
        if value.size and value.dtype.kind in "iuf":
            return usable_nodata(value[0].item(), dtype)
    return usable_nodata(fill, dtype) or None


def mark_missing(stored: np.ndarray, exact: np.ndarray, mask: np.ndarray, nodata: float) -> None:
    """Give the no-data value to the masked pixels, and to no others.

    A valid pixel that lands on it takes the next value of the type, towards its exact result.
    """
    mark = stored.dtype.type(nodata)
    clash = (stored == mark) & ~mask
    if stored.dtype.kind == "f":
        limits: Any = np.finfo(stored.dtype)
        below, above = np.nextafter(mark, limits.min), np.nextafter(mark, limits.max)
    else:
        limits = np.iinfo(stored.dtype)
        below, above = max(int(mark) - 1, limits.min), min(int(mark) + 1, limits.max)
    rises = ((exact >= mark) & (above != mark)) | (below == mark)
    stored[clash & rises], stored[clash & ~rises], stored[mask] = above, below, mark
