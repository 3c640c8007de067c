"""Blocks of an uncompressed array in a file.

Plain reads and writes serve instead of a memory map, whose pages count as resident memory and
which kills the process when the disk is full.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import SLAB_VALUES, Box, box_shape
from surenet.io.failures import DAMAGED
from surenet.io.image import Request
from surenet.io.lazy import LazyArray, are_large

# Reading past this many unwanted values is cheaper than another system call.
GAP_VALUES = 2**12


def _runs(shape: tuple[int, ...], box: Box) -> Iterator[tuple[int, tuple[int, ...], Box, tuple]]:
    """Cover a box with contiguous runs of the array.

    Yields the run's first value and shape, the box's part of the run, and its index in the box.
    """
    wanted = box_shape(box)
    for axis in range(len(shape)):
        stride = math.prod(shape[axis + 1 :])
        if stride <= SLAB_VALUES and stride - math.prod(wanted[axis + 1 :]) <= GAP_VALUES:
            break
    strides = [math.prod(shape[outer + 1 :]) for outer in range(axis + 1)]
    corner = sum(part.start * step for part, step in zip(box, strides, strict=False))
    most = SLAB_VALUES // stride
    for index in itertools.product(*map(range, wanted[:axis]), range(0, wanted[axis], most)):
        first = corner + sum(at * step for at, step in zip(index, strides, strict=True))
        count = min(most, wanted[axis] - index[-1])
        place = (*index[:-1], slice(index[-1], index[-1] + count))
        yield first, (count, *shape[axis + 1 :]), (slice(None), *box[axis + 1 :]), place


def _read_run(stream: IO[bytes], at: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    stream.seek(at)
    size = math.prod(shape) * dtype.itemsize
    data = stream.read(size)
    if len(data) < size:
        raise InputError(f"truncated: the file ends before the image does; {DAMAGED}")
    return np.frombuffer(data, dtype).reshape(shape)


def read_box(
    stream: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype, box: Box
) -> np.ndarray:
    """Read part of the C-ordered array that starts at byte ``offset``."""
    block = np.empty(box_shape(box), dtype.newbyteorder("="))
    for first, run_shape, part, place in _runs(shape, box):
        block[place] = _read_run(stream, offset + first * dtype.itemsize, run_shape, dtype)[part]
    return block


class RawArray(LazyArray):
    """A C-ordered array at byte ``offset`` of a file, whose ``dtype`` gives the byte order."""

    def __init__(
        self, path: Path, kind: str, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0
    ) -> None:
        super().__init__(path, kind, shape, dtype)
        self.stored = dtype
        self.offset = offset

    def read(self, box: Box) -> np.ndarray:
        with self.path.open("rb") as stream:
            return read_box(stream, self.offset, self.shape, self.stored, box)


class RawStore(RawArray):
    """A RawArray to write to. It extends the file to the array's end."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0
    ) -> None:
        super().__init__(path, "scratch", shape, dtype, offset)
        with path.open("ab") as stream:
            stream.truncate(max(stream.tell(), offset + math.prod(shape) * dtype.itemsize))

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        with self.path.open("r+b") as stream:
            for first, run_shape, part, place in _runs(self.shape, box):
                at = self.offset + first * self.stored.itemsize
                run = block[place]
                if run.shape != run_shape:
                    run = _read_run(stream, at, run_shape, self.stored).copy()
                    run[part] = block[place]
                stream.seek(at)
                stream.write(np.ascontiguousarray(run, self.stored).data)

    def reshape(self, shape: tuple[int, ...]) -> "RawStore":
        return RawStore(self.path, shape, self.stored, self.offset)


def stage(
    path: Path, request: Request, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray | RawStore:
    """Room to collect blocks in any order, for a format that must be written in its own order.

    For a large request it is a file beside the scratch ``path``, and goes when that folder does.
    """
    if not are_large(image.data for image in request.like.images):
        return np.empty(shape, dtype)
    return RawStore(Path(tempfile.mkdtemp(dir=path.parent)) / "blocks", shape, dtype)
