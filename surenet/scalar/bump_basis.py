"""The raised-cosine windows from which every bump expansion is built."""

import math

import torch
from torch import Tensor


def _active_pair(position: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The indices of the two windows that cover each position, and the upper one's value."""
    position = position.clamp(0, count - 1)
    # A NaN would become an index out of range. It still reaches the result through the value.
    lower = position.detach().nan_to_num().floor().clamp(max=max(count - 2, 0))
    share = torch.sin((position - lower) * (math.pi / 2)).square()
    index = lower.long()
    return index, (index + 1).clamp(max=count - 1), share


def bump_windows(position: Tensor, count: int, dim: int = -1) -> Tensor:
    """w_k(t) = cos^2(pi (t - k) / 2) where |t - k| < 1, and 0 elsewhere, for k < count.

    The position t is clamped to [0, count - 1], so the windows sum to 1 everywhere.
    Shapes: position (...), result (..., count), or with the new axis at ``dim``.
    """
    lower, upper, share = (part.unsqueeze(dim) for part in _active_pair(position, count))
    shape = list(share.shape)
    shape[dim] = count
    return (
        share.new_zeros(shape).scatter_add_(dim, lower, 1 - share).scatter_add_(dim, upper, share)
    )


def blend_windows(position: Tensor, weights: Tensor) -> Tensor:
    """sum_k weights[..., k] w_k(position), at a cost that does not grow with the count.

    Shapes: weights (count,) with any position, or weights (*lead, count) with position
    (*lead, n). The result has the position's shape, and is differentiable in both arguments.
    """
    lower, upper, share = _active_pair(position, weights.shape[-1])
    if weights.ndim == 1:
        below, above = weights.take(lower), weights.take(upper)
    else:
        weights = weights.expand(*position.shape[:-1], -1)
        below, above = weights.gather(-1, lower), weights.gather(-1, upper)
    return below + share * (above - below)
