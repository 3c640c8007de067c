"""Laying an image out as rows, columns and samples, as PNG and JPEG need it."""

import numpy as np

from surenet.errors import InputError
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image


def picture_axes(image: Image) -> str | None:
    """The image's axes. Where it has none, those that a picture of its shape would have."""
    shape = image.data.shape
    if image.axes is None and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4))):
        return "YXS"[: len(shape)]
    return image.axes


def canvas(
    image: Image, dtype: np.dtype, format: str, samples: dict[str, tuple[int, ...]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return an empty array of the image's shape, and a view of it as (Y, X) or (Y, X, samples).

    ``samples`` gives the lengths that the format allows for each letter of the third axis.
    """
    shape, axes = image.data.shape, picture_axes(image) or ""
    others = [at for at, letter in enumerate(axes) if letter not in "YX" and shape[at] > 1]
    if (
        axes.count("Y") != 1
        or axes.count("X") != 1
        or len(others) > 1
        or any(shape[at] not in samples.get(axes[at], ()) for at in others)
    ):
        described = f"shape {shape}" + (f" with axes {axes}" if axes else "")
        raise InputError(f"{format} cannot hold an image of {described}; write a .tif")
    check_declared(shape, dtype, limit=MAX_WHOLE_BYTES)
    store = np.empty(shape, dtype)
    order = [axes.index("Y"), axes.index("X"), *others]
    picture = np.moveaxis(store, order, range(len(order)))
    return store, picture.squeeze(tuple(range(len(order), len(shape))))
