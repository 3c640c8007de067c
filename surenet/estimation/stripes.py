"""Offsets that a whole row or a whole column shares."""

import torch
from torch import Tensor


def stripe_variances(planes: Tensor) -> tuple[float, float]:
    """The variances of the rows' and of the columns' offsets in (plane, row, column), or 0."""
    return _row_variance(planes), _row_variance(planes.mT)


def _row_variance(planes: Tensor) -> float:
    if min(planes.shape[1:]) < 32:
        return 0.0
    # A second difference removes shading and multiplies an offset's variance by 6. The limit on
    # its size, and the median over rows, pass over objects and over a few long edges.
    curvature = planes.diff(n=2, dim=1)
    typical = _robust_variance(curvature[..., ::8])
    curvature.clamp_(-4 * typical**0.5, 4 * typical**0.5)
    left, right = (half.nanmean(2) for half in curvature.tensor_split(2, 2))
    # Stripes are what the two halves of a row agree on.
    shared, apart = (_robust_variance((left + sign * right) / 2) for sign in (1, -1))
    return (shared - apart) / 6 if shared > max(10 * apart, 0.05 * typical) else 0.0


def _robust_variance(values: Tensor) -> float:
    return (torch.nan_to_num(values.abs().nanmedian()).item() / 0.6745) ** 2
