"""The lower resolution levels of a pyramid, rebuilt as means of the level above."""

from typing import Any

import numpy as np

from surenet.io.boxes import Box, box_shape, cover
from surenet.io.nodata import mark_missing

# The longest side that is read at once, which bounds the memory however steep the pyramid is.
SOURCE_SIDE = 2048


def step(length: int, smaller: int) -> float:
    """How many pixels along an axis make one of the smaller level."""
    # A pyramid's sides are rounded up or down, but its pixels still grow by a whole factor.
    whole = max(1, round(length / smaller))
    return whole if abs(length / whole - smaller) < 1 else length / smaller


def reduced(source: Any, shape: tuple[int, ...], box: Box, nodata: float | None) -> np.ndarray:
    """A box of ``source`` shrunk to ``shape``. Pixels without data count in no mean."""
    steps = [step(*lengths) for lengths in zip(source.shape, shape, strict=True)]
    block = np.empty(box_shape(box), source.dtype)
    for part in cover(block.shape, [max(1, int(SOURCE_SIDE / each)) for each in steps]):
        edges = [
            np.minimum((np.arange(cut.start, cut.stop + 1) + whole.start) * each, n).astype(int)
            for cut, whole, each, n in zip(part, box, steps, source.shape, strict=True)
        ]
        values = np.asarray(source[tuple(slice(int(e[0]), int(e[-1])) for e in edges)])
        valid = np.isfinite(values) & (True if nodata is None else values != nodata)
        sums, counts = np.where(valid, values, 0).astype(float), valid.astype(np.int32)
        for axis, bins in enumerate(edges):
            if steps[axis] != 1:
                sums, counts = (
                    np.add.reduceat(x, bins[:-1] - bins[0], axis) for x in (sums, counts)
                )
        empty = np.full(sums.shape, np.nan if nodata is None else nodata, float)
        means = np.divide(sums, counts, out=empty, where=counts > 0)
        stored = (means if block.dtype.kind == "f" else means.round()).astype(block.dtype)
        if nodata is not None:
            mark_missing(stored, means, counts == 0, nodata)
        block[part] = stored
    return block
