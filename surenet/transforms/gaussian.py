"""The Gaussian blur, with mirrored borders, which keeps an image's sum."""

import math

import numpy as np
from torch import Tensor

from surenet.transforms.borders import mirror
from surenet.transforms.filters import correlate


def taps_of(width: float) -> np.ndarray:
    """A Gaussian of deviation ``width`` that sums to 1, out to 2.5 deviations."""
    radius = math.ceil(2.5 * width)
    taps = np.exp(-((np.arange(-radius, radius + 1) / width) ** 2) / 2)
    return taps / taps.sum()


def blurred(x: Tensor, width: float, across: float | None = None) -> Tensor:
    """A Gaussian blur of deviation ``width`` down the columns, and ``across`` along the rows."""
    for axis, deviation in (-2, width), (-1, width if across is None else across):
        if deviation > 0.2:
            taps = taps_of(deviation).tolist()
            x = correlate(mirror(x, axis, len(taps) // 2, len(taps) // 2), taps, axis, 1)
    return x


def twiced(x: Tensor, width: float, share: float = 1.0) -> Tensor:
    """``(G + share (G - G G)) x``, for the blur ``G``. With a share of 1, this is Tukey's twicing.

    That kernel has no second moment, so unlike a blur it hardly moves flux out of an aperture.
    """
    once = blurred(x, width)
    return once + share * (once - blurred(once, width))
