"""Isotropic bands, an octave each, that simply add up to the image.

References:
    Starck, Fadili and Murtagh, "The undecimated wavelet decomposition and its reconstruction",
    IEEE Trans. Image Processing 16, 2007. This is their starlet, with a linear spline.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from surenet.transforms.borders import mirror


def blurred(x: Tensor, level: int) -> Tensor:
    """The filter ``[1, 2, 1] / 4`` along the last two axes, with taps ``2^level`` pixels apart."""
    step = 2**level
    for axis in -2, -1:
        size, wide = x.shape[axis], mirror(x, axis, step, step)
        x = torch.add(wide.narrow(axis, 0, size), x, alpha=2).add_(
            wide.narrow(axis, 2 * step, size)
        )
    return x.div_(16)


def bands(x: Tensor, count: int) -> Iterator[Tensor]:
    """The differences between successive blurs, from fine to coarse. Each sums to zero.

    The blurs have deviations of 0.7, 1.6, 3.2, 6.5, 13, 26... pixels, and reach ``2^count - 1``.
    """
    for level in range(count):
        coarser = blurred(x, level)
        yield x - coarser
        x = coarser


@cache
def white_variance(level: int) -> float:
    """The variance that white noise of variance 1 has in a band.

    Along one axis, ``n = 2^level`` blurs make a triangle of half-width ``n``. The band is the
    difference of two such pyramids.
    """
    places = np.abs(np.arange(-(2 ** (level + 1)), 2 ** (level + 1) + 1))
    fine, coarse = ((n - places).clip(0) / n**2 for n in (2**level, 2 ** (level + 1)))
    return float((fine @ fine) ** 2 - 2 * (fine @ coarse) ** 2 + (coarse @ coarse) ** 2)
