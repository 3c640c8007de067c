"""Offsets that a whole row or a whole column shares."""

import math

import torch
from torch import Tensor

# In deviations of the noise along a row. Stronger lines are what was to be recorded, as in a
# spectrum or a kymograph: a detector that bad would not be used.
_STRONGEST = 3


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
    if not max(10 * apart, 0.05 * typical) < shared < _STRONGEST**2 * apart * planes.shape[2]:
        return 0.0
    # Offsets are independent, so their spectrum is flat to its end. Fringes and lines of print are
    # a few peaks, and the optics have taken the finest detail from the lines of a spectrograph.
    means = (left + right) / 2
    return (shared - apart) / 6 if 6 * _white_part(means) > 0.4 * means.square().nanmean() else 0.0


def _white_part(curvatures: Tensor) -> float:
    """The variance of the white part of lines (plane, sample), from their second differences."""
    window = torch.hann_window(curvatures.shape[1], dtype=curvatures.dtype)
    measured = curvatures[curvatures.isfinite().any(1)].nan_to_num()
    if not len(measured):
        return 0.0
    power = torch.fft.rfft(measured * window).abs().square() / window.square().sum()
    gains = (2 - 2 * torch.cos(2 * math.pi * torch.fft.rfftfreq(len(window)))).square()
    # The median of an exponential variable is ln 2 of its mean.
    return (power / gains)[:, 3 * len(gains) // 4 :].quantile(0.5).item() / math.log(2)


def _robust_variance(values: Tensor) -> float:
    return (torch.nan_to_num(values.abs().nanmedian()).item() / 0.6745) ** 2
