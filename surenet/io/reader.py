"""Reading a file of any format."""

from pathlib import Path

import numpy as np

from surenet.errors import InputError
from surenet.io.failures import quiet, reading
from surenet.io.formats import PathLike, format_of, is_image
from surenet.io.image import ImageFile
from surenet.io.lazy import LazyArray, Matches, are_large


def read(path: PathLike) -> ImageFile:
    """Open an image file. Large data stay on disk; any fault in the file is an InputError."""
    path = Path(path)
    with reading(path, "image"):
        if not path.exists():
            raise InputError("no such file; check the path")
        if path.is_dir() and not is_image(path):
            raise InputError("this is a folder; give an image in it, or a folder named *.zarr")
    format = format_of(path)
    module = format.module(path)
    with reading(path, format.name), quiet():
        file: ImageFile = module.read(path)
        for image in file.images:
            if image.nodata is not None and image.mask is None:
                assert isinstance(image.data, LazyArray)
                image.mask = Matches(image.data, image.nodata)
        if not are_large(image.data for image in file.images):
            for image in file.images:
                if isinstance(image.data, LazyArray):
                    image.data = image.data[...]
                if isinstance(image.mask, Matches):
                    image.mask = image.data == image.mask.value
    return file


def read_variance(path: PathLike) -> np.ndarray | LazyArray:
    """A variance map: a FITS file's error plane as a variance, or else the file's one image."""
    path = Path(path)
    if path.is_file() and (format := format_of(path)).name == "FITS":
        with reading(path, format.name), quiet():
            if (variance := format.module(path).read_variance(path)) is not None:
                return variance
    first, *others = read(path).images
    if others:
        raise InputError(f"{path}: it holds several images; save the variance map alone")
    return first.data
