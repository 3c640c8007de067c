"""Image files in and out, in their own values and with their metadata."""

from surenet.io.formats import can_store, find_images, is_image, split_suffix
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray
from surenet.io.reader import read, read_variance
from surenet.io.sink import Sink
from surenet.io.writer import create, write

__all__ = [
    "Image",
    "ImageFile",
    "LazyArray",
    "Sink",
    "can_store",
    "create",
    "find_images",
    "is_image",
    "read",
    "read_variance",
    "split_suffix",
    "write",
]
