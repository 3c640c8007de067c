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


def eased(position: Tensor, count: int) -> Tensor:
    """sum_k k w_k(position): the position, drawn towards the nearest window's centre."""
    position = position.clamp(0, count - 1)
    # sin^2(pi f / 2) = (1 - cos(pi f)) / 2, for the position's fraction f.
    waves = position.frac().mul_(math.pi).cos()
    return position.detach().floor().add_(0.5).sub_(waves, alpha=0.5)


def summed_windows(eased: Tensor, count: int) -> Iterator[Tensor]:
    """w_0 + ... + w_k for each k below ``count - 1``, from the ``eased`` position.

    Any expansion is also one in these steps. With few windows, they are the quicker to compute.
    """
    return ((k + 1 - eased).clamp_(0, 1) for k in range(count - 1))


def bump_windows(position: Tensor, count: int) -> Tensor:
    """w_k(t) = cos^2(pi (t - k) / 2) where |t - k| < 1, and 0 elsewhere, for k < count.

    The position t is clamped to [0, count - 1], so the windows sum to 1 everywhere.
    Shapes: position (...), result (..., count).
    """
    first, share = _active_pair(position[..., None], count)
    lower, upper = _indices(first, count)
    windows = share.new_zeros(*position.shape, count)
    return windows.scatter_add_(-1, lower, 1 - share).scatter_add_(-1, upper, share)


def blend_windows(position: Tensor, weights: Tensor) -> Tensor:
    """sum_k weights[k] w_k(position), at a cost that does not grow with the count.

    The result has the position's shape, and is differentiable in both arguments.
    """
    first, share = _active_pair(position, len(weights))
    below, above = map(weights.take, _indices(first, len(weights)))
    return below + share * (above - below)
