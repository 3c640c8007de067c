"""The colour filters over a sensor, as files label them."""

import math
from typing import Any

import numpy as np

COLOURS = "RGBCMYW"
"""In the order of TIFF's codes for them."""
CFA_SIZE, CFA_PATTERN = 33421, 33422


def from_fits(header: Any) -> str | None:
    """The pattern at the array's first pixel.

    BAYERPAT starts at the sensor's top left corner. The offsets say where a crop begins, and
    ROWORDER whether the file holds the bottom row first.
    """
    label = str(header.get("BAYERPAT", "")).strip().upper()
    if len(label) < 4 or set(label) - set(COLOURS):  # Such as NONE, from a camera without filters.
        return None
    if len(label) > 4:
        return label
    rows = np.arange(2)
    if str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP":
        rows = header["NAXIS2"] - 1 - rows
    down, right = (int(float(header.get(key) or 0)) for key in ("YBAYROFF", "XBAYROFF"))
    return "".join(label[(y + down) % 2 * 2 + (x + right) % 2] for y in rows for x in range(2))


def from_tiff(page: Any) -> str | None:
    codes = page.tags.valueof(CFA_PATTERN)
    return "".join(COLOURS[code] for code in codes) if codes and page.samplesperpixel == 1 else None


def tiff_tags(pattern: str) -> list[tuple[int, int, int, Any, bool]]:
    """The tags that label a square pattern, as tifffile takes them."""
    codes = bytes(map(COLOURS.index, pattern))
    side = math.isqrt(len(codes))
    return [(CFA_SIZE, 3, 2, (side, side), False), (CFA_PATTERN, 1, len(codes), codes, False)]
