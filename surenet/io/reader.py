"""Reading a file of any format."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from surenet.errors import InputError
from surenet.io.failures import quiet, reading
from surenet.io.formats import PathLike, format_of, is_image, split_suffix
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
                elif isinstance(image.mask, LazyArray):
                    image.mask = image.mask[...]
    return file


def one_of_each_set(paths: list[Path]) -> list[Path]:
    """``paths`` without the further files of any OME-TIFF set, because one gives it all."""
    kept, covered = [], set[str]()
    for path in sorted(paths, key=lambda path: path.suffix.lower() != ".ome"):  # Companions first.
        if os.path.abspath(path) not in covered:
            kept.append(path)
            if len(paths) > 1 and ".ome" in split_suffix(path)[1].lower() and path.is_file():
                from surenet.io.tiff import sets

                # A fault in the file is reported when its turn comes.
                with suppress(InputError), reading(path, "TIFF"), quiet():
                    covered.update(map(os.path.abspath, sets.members(path)))
    return kept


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
