"""From computed values to stored ones: round, limit, then cast."""

import math
import threading
from pathlib import Path
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import as_box, box_shape, cover
from surenet.io.image import Image, Store
from surenet.io.nodata import mark_missing, usable_nodata
from surenet.utils.atomic import writing

# Denoising overshoots at saturated edges. Up to this share of the type's range, that is expected.
OVERSHOOT = 0.25
MOST_DRIFT = 0.05
"""The share of an image's total that rounding may add or take away without a word."""


class Sink:
    """Takes the blocks of one image, ``sink[slices] = block``, in any order and from any thread."""

    def __init__(self, path: Path, store: Store, like: Image, dtype: np.dtype) -> None:
        self.shape = like.data.shape
        self.dtype = dtype
        self.missing = math.prod(self.shape)
        self.limited = 0
        """How many values lay outside the type's range by more than the expected overshoot."""
        self.total, self.drift = 0.0, 0.0
        """The sum of the sizes of the values that were rounded, and what rounding added to it."""
        self._path = path
        self._like = like
        self._store = store
        self._lock = threading.Lock()
        if like.nodata is not None and usable_nodata(like.nodata, dtype) is None:
            raise InputError(
                f"{path}: {dtype} cannot hold the no-data value {like.nodata:g}; "
                "choose another --dtype"
            )
        source = like.data.dtype
        fits = dtype.kind in "iu" and np.can_cast(source, dtype)
        self._slack = OVERSHOOT * 256.0**source.itemsize if fits else 0

    def __setitem__(self, key: Any, block: np.ndarray) -> None:
        box = as_box(key, self.shape)
        block = np.broadcast_to(block, box_shape(box))
        if block.size == 0:
            return
        stored = np.empty(block.shape, self.dtype)
        with self._lock:
            # Slab by slab, because a whole image in float64 would be the peak of memory.
            for part in cover(block.shape):
                stored[part] = self._in_range(block[part])
            if self._like.nodata is not None and self._like.mask is not None:
                mark_missing(stored, block, self._like.mask[box], self._like.nodata)
            with writing(self._path):
                self._store[box] = stored
            self.missing -= block.size

    def check_full(self) -> None:
        if self.missing > 0:
            raise RuntimeError(f"{self._path}: not written, as some pixels were never assigned")

    def _in_range(self, values: np.ndarray) -> np.ndarray:
        if np.can_cast(values.dtype, self.dtype):
            return values
        if self.dtype.kind == "f":
            top = float(np.finfo(self.dtype).max)
            over = np.isfinite(values) & (np.abs(values, dtype=np.float64) > top)
            self.limited += int(over.sum())
            return np.where(over, np.copysign(top, values, dtype=np.float64), values)

        low: float = np.iinfo(self.dtype).min
        high: float = np.iinfo(self.dtype).max
        if values.dtype.kind == "f":
            if not np.isfinite(values).all():
                raise InputError(
                    f"{self._path}: {self.dtype} cannot hold the image's NaN or infinite values; "
                    "use --dtype float32, in a format such as TIFF"
                )
            exact, values = values, np.rint(values, dtype=np.float64)
            self.total += np.abs(exact).sum(dtype=np.float64)
            self.drift += (values - exact).sum()
            if float(high) > high:  # The top of a 64-bit type rounds up, and would wrap.
                high = math.nextafter(high, 0)
        self.limited += int(((values < low - self._slack) | (values > high + self._slack)).sum())
        return np.clip(values, low, high)
