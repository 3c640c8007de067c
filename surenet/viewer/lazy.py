"""Dask arrays for layers whose data stay on disk."""

import itertools
import math
from functools import lru_cache
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np

from surenet.io import LazyArray

_CHUNK_SIDE = 2048
_REMEMBERED_BYTES = 2**29


def from_file(array: LazyArray, whole: list[int]) -> Any:
    """The array, in chunks that span the axes ``whole`` and are one step along the others."""
    chunks = tuple(_CHUNK_SIDE if axis in whole else 1 for axis in range(array.ndim))
    meta = np.empty((0,) * array.ndim, array.dtype)
    # With its own getter Dask would pass on napari's steps and integers, which files do not take.
    return dask.array.from_array(array, chunks, name=False, getitem=_read, meta=meta)


def _read(array: LazyArray, box: tuple[slice, ...]) -> np.ndarray:
    return array[box]


class Remembered:
    """A lazy result that keeps its latest chunks, since napari asks for each many times."""

    def __init__(self, source: Any) -> None:
        room = _REMEMBERED_BYTES // (math.prod(source.chunksize) * source.dtype.itemsize)

        @lru_cache(max(room, 4))
        def remembered(index: tuple[int, ...]) -> np.ndarray:
            return source.blocks[index].compute(scheduler="synchronous")

        self.chunk = remembered
        self.array = dask.array.map_blocks(
            lambda block_id: remembered(block_id),
            name=f"surenet-{uuid4().hex}",
            chunks=source.chunks,
            meta=np.empty((0,) * source.ndim, source.dtype),
        )

    def chunks_in(self, box: tuple[slice, ...]) -> list[tuple[int, ...]]:
        """The indices of the chunks that a box touches."""
        ranges = []
        for sizes, part in zip(self.array.chunks, box, strict=True):
            first, last = np.searchsorted(np.cumsum(sizes), [part.start, part.stop - 1], "right")
            ranges.append(range(first, last + 1))
        return list(itertools.product(*ranges))
