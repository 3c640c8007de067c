"""Offsets that a whole row or a whole column shares."""

import math

import torch
from torch import Tensor

from surenet.estimation.blocks import quantile


def stripe_variances(planes: Tensor) -> tuple[float, float]:
    """The variances of the rows' and of the columns' offsets in (plane, row, column), or 0."""
    return _row_variance(planes), _row_variance(planes.mT)


def _row_variance(planes: Tensor) -> float:
    if min(planes.shape[1:]) < 32:
        return 0.0
    # A second difference removes shading and multiplies an offset's variance by 6. The limit on
    # its size, and the median over rows, pass over objects and over a few long edges.
    curvature = planes.double().diff(n=2, dim=1)
    typical = _robust_variance(curvature[..., ::8])
    curvature.clamp_(-4 * typical**0.5, 4 * typical**0.5)
    left, right = (half.nanmean(2) for half in curvature.tensor_split(2, 2))
    # Stripes are what the two halves of a row agree on.
    shared, apart = (_robust_variance((left + sign * right) / 2) for sign in (1, -1))
    # Offsets are random, and so fill the spectrum. Fringes and lines of print are a few peaks.
    spread = 3 * 6 * _spectral_floor((left + right) / 2)
    return (shared - apart) / 6 if min(shared, spread) > max(10 * apart, 0.05 * typical) else 0.0


def _spectral_floor(curvatures: Tensor) -> float:
    """The variance of the white part of lines (plane, sample), from their second differences."""
    window = torch.hann_window(curvatures.shape[1], dtype=curvatures.dtype)
    measured = curvatures[curvatures.isfinite().any(1)].nan_to_num()
    if not len(measured):
        return 0.0
    power = torch.fft.rfft(measured * window).abs().square() / window.square().sum()
    gains = (2 - 2 * torch.cos(2 * math.pi * torch.fft.rfftfreq(len(window)))).square()
    # A quarter of an exponential variable's draws lie below 0.288 of its mean.
    return quantile((power / gains)[:, len(gains) // 4 :].flatten(), 0.25).item() / 0.288


def _robust_variance(values: Tensor) -> float:
    return (torch.nan_to_num(values.abs().nanmedian()).item() / 0.6745) ** 2
