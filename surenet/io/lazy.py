"""Arrays that stay in their file and are read block by block."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from surenet.io.boxes import Box, as_box, box_shape
from surenet.io.failures import reading

LAZY_BYTES = 2**28
"""A file whose images are larger than this is neither read nor written whole."""


def are_large(arrays: Iterable[Any]) -> bool:
    """Whether the arrays of one file are, together, too large to keep in memory."""
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays) > LAZY_BYTES


class LazyArray(ABC):
    """A picklable, read-only array whose blocks come from a file, in native byte order."""

    def __init__(self, path: Path, kind: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path = path.absolute()
        self.kind = kind
        self.shape = tuple(int(length) for length in shape)
        self.dtype = dtype.newbyteorder("=")

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """Return the values in a box that is not empty."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        box = as_box(key, self.shape)
        if 0 in box_shape(box):
            return np.empty(box_shape(box), self.dtype)
        with reading(self.path, self.kind):
            return self.read(box).astype(self.dtype, copy=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


class Matches(LazyArray):
    """Where another array holds one value, such as a file's mark for missing data."""

    def __init__(self, source: LazyArray, value: float) -> None:
        super().__init__(source.path, source.kind, source.shape, np.dtype(bool))
        self.source, self.value = source, value

    def read(self, box: Box) -> np.ndarray:
        return self.source[box] == self.value


class Either(LazyArray):
    """Where any of some masks is set. Each has ``shape``, or a length of 1 where it is constant."""

    def __init__(self, path: Path, shape: tuple[int, ...], masks: list[Any]) -> None:
        super().__init__(path, "mask", shape, np.dtype(bool))
        self.masks = masks

    def read(self, box: Box) -> np.ndarray:
        found = np.zeros(box_shape(box), bool)
        for mask in self.masks:
            pairs = zip(box, mask.shape, strict=True)
            found |= np.asarray(mask[tuple(cut if n > 1 else slice(1) for cut, n in pairs)], bool)
        return found


def file_stamp(path: Path) -> tuple[int, int, int]:
    """What tells a file from an earlier one of the same name, for use in the key of a cache."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
