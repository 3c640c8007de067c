"""Image files in and out, in their own values and with their metadata."""

from surenet.io.formats import (
    can_store,
    find_images,
    format_of,
    is_image,
    names_folder,
    output_name,
    split_suffix,
)
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray
from surenet.io.masks import MaskFile
from surenet.io.reader import read, read_variance, read_variances
from surenet.io.sequence import create_frames, read_sequence, read_series, volumes_among
from surenet.io.sink import Sink
from surenet.io.writer import check_output, create, write

__all__ = [
    "Image",
    "ImageFile",
    "LazyArray",
    "MaskFile",
    "Sink",
    "can_store",
    "check_output",
    "create",
    "create_frames",
    "find_images",
    "format_of",
    "is_image",
    "names_folder",
    "output_name",
    "read",
    "read_sequence",
    "read_series",
    "read_variance",
    "read_variances",
    "split_suffix",
    "volumes_among",
    "write",
]
