"""Whether the result of an image of integers may be rounded to integers again."""

import math
from pathlib import Path

import numpy as np
from scipy import ndimage

from surenet import io
from surenet.errors import InputError
from surenet.io.boxes import cover
from surenet.io.sink import MOST_DRIFT
from surenet.pipeline.summary import Report
from surenet.utils.axes import Axes

# Rounding adds an error of 1/12. Below this remaining error, that would cost over 0.6 dB.
_ROUNDING_MATTERS = 0.5
# Integers with less noise than this hold little but their own rounding, or a few photons.
_NOISELESS = 0.3
# A blur of this width stands in for the result, which is not known before the work.
_BLUR = 8


def loses_gain(image: io.Image, axes: Axes, report: Report) -> bool:
    """Whether rounding would add much to the error that is left."""
    if image.data.dtype.kind == "f" or report.method == "none":
        return False
    if report.mse_before < _NOISELESS:
        return loses_counts(image, axes, above_least=True)
    remaining = report.mse_before / 4 if math.isnan(report.mse) else report.mse
    return remaining < _ROUNDING_MATTERS


def loses_counts(image: io.Image, axes: Axes, above_least: bool = False) -> bool:
    """Whether rounding would change the total, as it does where a pixel has under one photon.

    ``above_least`` counts from the smallest value, which may be a camera's offset.
    """
    boxes = list(cover(image.data.shape))
    values = np.asarray(image.data[boxes[len(boxes) // 2]], np.float32)
    plane = [axis for axis in axes.plane if axis is not None]
    smooth = ndimage.uniform_filter(values - above_least * values.min(), _BLUR, axes=plane)
    return bool(abs((smooth.round() - smooth).mean()) > MOST_DRIFT * abs(smooth).mean())


def needs_floats(images: list[tuple[io.Image, Axes]], names: list[Path], notes: list[str]) -> bool:
    """Whether to write floats, for images that ``loses_gain``, each with its axes.

    ``names`` are the files to write. What cannot be helped is added to ``notes``, or refused.
    """
    possible = all(io.can_store(name, np.float32) for name in names)
    # ImageJ, most viewers and most photo editors cannot open a colour TIFF of floats, or they
    # expect its values to end at 1. So it gets them only if it would otherwise be wrong.
    colour = any("S" in (image.axes or "") for image, _ in images)
    if possible and not (colour and any(io.format_of(name).name == "TIFF" for name in names)):
        return True
    if not any(loses_counts(*each) for each in images):
        notes.append(
            "rounding to whole numbers loses much of the gain; use a .tif with --dtype float32"
        )
        return False
    if not possible:
        raise InputError(
            f"{names[0]}: this format holds only whole numbers, and rounding would change the "
            "total of such faint counts; write a .tif, which takes floats"
        )
    return True
