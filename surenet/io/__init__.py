"""Image files in and out, in their own values and with their metadata."""

from surenet.io.formats import can_store, find_images, is_image, split_suffix
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray
from surenet.io.reader import read

__all__ = [
    "Image",
    "ImageFile",
    "LazyArray",
    "can_store",
    "find_images",
    "is_image",
    "read",
    "split_suffix",
]
