"""Reading a file of any format."""

from pathlib import Path

from surenet.errors import InputError
from surenet.io.failures import quiet, reading
from surenet.io.formats import PathLike, format_of, is_image
from surenet.io.image import ImageFile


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
        return module.read(path)
