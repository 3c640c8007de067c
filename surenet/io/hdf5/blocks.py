"""Blocks of HDF5 datasets."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # Importing it registers the filters that detectors compress with.
import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import Box, as_box, box_shape, pieces
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.spill import SPILL

# Several tiles need a compressed chunk larger than this, so it is decoded once and kept.
LARGE_CHUNK_VALUES = 2**21


class Hdf5Array(LazyArray):
    """The dataset at ``name``, which may lead through a link into another file."""

    def __init__(self, path: Path, name: str, dataset: h5py.Dataset) -> None:
        check_declared(dataset.shape, dataset.dtype)
        check_declared(dataset.chunks or (1,), dataset.dtype, limit=MAX_WHOLE_BYTES)
        super().__init__(path, "HDF5", dataset.shape, dataset.dtype)
        self.name, self.stamp = name, file_stamp(path)
        layout = dataset.id.get_create_plist()
        filters = [layout.get_filter(at)[0] for at in range(layout.get_nfilters())]
        if missing := [code for code in filters if not h5py.h5z.filter_avail(code)]:
            raise InputError(
                f"{name} needs the HDF5 filter {missing[0]}, which is not installed; "
                "name its folder in HDF5_PLUGIN_PATH, or save the data with gzip"
            )
        large = filters and math.prod(dataset.chunks) > LARGE_CHUNK_VALUES
        self.chunks = dataset.chunks if large else None

    def read(self, box: Box) -> np.ndarray:
        # Held open, the file could not be written by any other part of the user's program.
        with h5py.File(self.path) as file:
            dataset = file[self.name]
            if self.chunks is None:
                return dataset[box]
            block = np.empty(box_shape(box), dataset.dtype)
            for at, inner, outer in pieces(box, self.chunks):
                cuts = tuple(
                    slice(i * n, (i + 1) * n) for i, n in zip(at, self.chunks, strict=True)
                )
                decode = partial(dataset.__getitem__, as_box(cuts, self.shape))
                block[outer] = SPILL.read((self.path, self.stamp, self.name, at), decode, inner)
            return block


class Stacked(LazyArray):
    """Arrays of one shape along a new first axis."""

    def __init__(self, parts: list[Any]) -> None:
        first = parts[0]
        if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts):
            raise InputError("its time points or channels differ in size; export them singly")
        super().__init__(first.path, first.kind, (len(parts), *first.shape), first.dtype)
        self.parts = parts

    def read(self, box: Box) -> np.ndarray:
        return np.stack([part[box[1:]] for part in self.parts[box[0]]])
