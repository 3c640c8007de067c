"""HDF5, through h5py. Each dataset that is shaped like an image is one."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from surenet.errors import InputError
from surenet.io import ngff
from surenet.io.boxes import Box, as_box, box_shape, pieces
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.nodata import stated_nodata
from surenet.io.scenes import calibration
from surenet.io.spill import SPILL

NARROWEST = 8  # Anything narrower is a table, such as a list of coordinates.
NOT_INTENSITIES = re.compile(r"(?<![a-z])(labels?|masks?|seg|segmentations?)(?![a-z])", re.I)
# Several tiles need a compressed chunk larger than this, so it is decoded once and kept.
LARGE_CHUNK_VALUES = 2**21


class Hdf5Array(LazyArray):
    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        super().__init__(path, "HDF5", dataset.shape, dataset.dtype)
        self.name, self.stamp = dataset.name, file_stamp(path)
        large = dataset.compression and math.prod(dataset.chunks) > LARGE_CHUNK_VALUES
        self.chunks = dataset.chunks if large else None

    def read(self, box: Box) -> np.ndarray:
        # Held open, the file could not be written by any other part of the user's program.
        with h5py.File(self.path) as file:
            if self.chunks is None:
                return file[self.name][box]
            block = np.empty(box_shape(box), self.dtype)
            for at, inner, outer in pieces(box, self.chunks):
                cuts = tuple(
                    slice(i * n, (i + 1) * n) for i, n in zip(at, self.chunks, strict=True)
                )
                decode = partial(file[self.name].__getitem__, as_box(cuts, self.shape))
                block[outer] = SPILL.read((self.path, self.stamp, self.name, at), decode, inner)
            return block


def read(path: Path) -> ImageFile:
    file = ImageFile(path, "HDF5", [])
    with h5py.File(path) as source:
        nodes = [source]
        source.visititems(lambda _, node: nodes.append(node))
        if any(node.attrs for node in nodes):
            file.native_names.append("other HDF5 attributes")
        others = []
        for dataset in (node for node in nodes if isinstance(node, h5py.Dataset)):
            if _is_image(dataset):
                file.images.append(_image(path, dataset))
            else:
                others.append(dataset.name)
    if not file.images:
        raise InputError("no dataset in it is an image; give a file with an array of pixels")
    if others:
        more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
        file.native_names.append(f"the datasets {' '.join(others[:5])}{more}")
    return file


def _is_image(dataset: h5py.Dataset) -> bool:
    wide = sum(length >= NARROWEST for length in dataset.shape or ())
    return wide >= 2 and dataset.dtype.kind in "iuf" and not NOT_INTENSITIES.search(dataset.name)


def _image(path: Path, dataset: h5py.Dataset) -> Image:
    check_declared(dataset.shape, dataset.dtype)
    check_declared(dataset.chunks or (1,), dataset.dtype, limit=MAX_WHOLE_BYTES)
    data, stated = Hdf5Array(path, dataset), dataset.attrs
    names = _texts(stated.get("DIMENSION_LABELS", ()))
    if "axistags" in stated:  # As ilastik writes them.
        names = [axis["key"] for axis in json.loads(stated["axistags"])["axes"]]
    axes = ngff.letters(names) if len(names) == data.ndim else None
    # Fiji's HDF5 plugin began this attribute, which lists Z, Y and X.
    sizes = dict(zip("XYZ", np.ravel(stated.get("element_size_um", ()))[::-1], strict=False))
    channels = _texts(stated.get("channel_names", ()))
    if len(channels) != dict(zip(axes or "", data.shape, strict=False)).get("C", 1):
        channels = []
    image = Image(data, axes, dataset.name.lstrip("/"), calibration(sizes, None, channels))
    image.nodata = stated_nodata(stated, dataset.fillvalue, data.dtype)
    return image


def _texts(values: Any) -> list[str]:
    return [
        x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in np.ravel(values)
    ]
