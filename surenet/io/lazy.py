"""Arrays that stay in their file and are read block by block."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from surenet.io.failures import reading

LAZY_BYTES = 2**28
"""Images larger than this are neither read nor written whole."""

Box = tuple[slice, ...]
"""A slice with explicit start and stop, and step 1, for every axis."""


def as_box(key: Any, shape: tuple[int, ...]) -> Box:
    """Complete an index of step-1 slices, with at most one Ellipsis, to a box within ``shape``."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    at = parts.index(Ellipsis)
    parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
    if len(parts) != len(shape) or any(
        not isinstance(part, slice) or part.step not in (None, 1) for part in parts
    ):
        raise IndexError(f"expected at most {len(shape)} slices with step 1, not {key!r}")
    bounds = (part.indices(length) for part, length in zip(parts, shape, strict=True))
    return tuple(slice(start, max(start, stop)) for start, stop, _ in bounds)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def is_large(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return math.prod(shape) * dtype.itemsize > LAZY_BYTES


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

    def loaded_if_small(self) -> "np.ndarray | LazyArray":
        if is_large(self.shape, self.dtype):
            return self
        return self.read(as_box(..., self.shape)).astype(self.dtype, copy=False)
