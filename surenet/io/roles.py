"""Which arrays of a container, such as an HDF5 file or a Zarr group, are images to denoise."""

import re
from typing import Any

NARROWEST = 8
"""Anything narrower is a table, such as a list of coordinates."""

# The word must end a part of the path: "nuclei_mask" and "labels2" are labels, "label_free" is not.
_LABELS = re.compile(r"(?<![a-z])(labels?|masks?|seg|segmentations?)[\W\d_]*(/|$)", re.I)


def is_image(array: Any) -> bool:
    """Whether an array has the shape and the type of an image."""
    shape = array.shape or ()
    wide = sum(length >= NARROWEST for length in shape)
    return wide >= 2 and 0 not in shape and array.dtype.kind in "iuf"


def names_labels(path: str) -> bool:
    """Whether an array's path says that its values are the numbers of objects."""
    return bool(_LABELS.search(path))


def taken_for_labels(path: str) -> str:
    return f"{path} is passed over, because its name marks it as labels or a mask"
