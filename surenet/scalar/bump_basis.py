"""The raised-cosine windows from which every bump expansion is built."""

import math
from collections.abc import Iterator

from torch import Tensor


def _active_pair(position: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The lower of the two windows that cover each position, and the upper one's value."""
    position = position.clamp(0, count - 1)
    lower = position.detach().floor()
    return lower, (position - lower).mul_(math.pi / 2).sin().square()


def _indices(lower: Tensor, count: int) -> tuple[Tensor, Tensor]:
    # A NaN would become an index out of range. It still reaches the result through the value.
    index = lower.nan_to_num().long()
    return index, (index + 1).clamp(max=count - 1)


def summed_windows(position: Tensor, count: int) -> Iterator[Tensor]:
    """w_0 + ... + w_k for each k below ``count - 1``, each shaped like the position.

    Any expansion is also one in these steps. With few windows, they are the quicker to compute.
    """
    lower, share = _active_pair(position, count)
    eased = lower + share
    return ((k + 1 - eased).clamp_(0, 1) for k in range(count - 1))


def bump_windows(position: Tensor, count: int, dim: int = -1) -> Tensor:
    """w_k(t) = cos^2(pi (t - k) / 2) where |t - k| < 1, and 0 elsewhere, for k < count.

    The position t is clamped to [0, count - 1], so the windows sum to 1 everywhere.
    Shapes: position (...), result (..., count), or with the new axis at ``dim``.
    """
    first, share = _active_pair(position.unsqueeze(dim), count)
    lower, upper = _indices(first, count)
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
    first, share = _active_pair(position, weights.shape[-1])
    lower, upper = _indices(first, weights.shape[-1])
    if weights.ndim == 1:
        below, above = weights.take(lower), weights.take(upper)
    else:
        weights = weights.expand(*position.shape[:-1], -1)
        below, above = weights.gather(-1, lower), weights.gather(-1, upper)
    return below + share * (above - below)
