"""Mirrored borders, and the local mean that is built on them."""

import torch
from torch import Tensor


def mirror(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Extend one axis as ``c b a | a b c | c b a``, by any amount."""
    size = x.shape[axis]
    if before == after == 0:
        return x
    if max(before, after) <= size:
        head, tail = x.narrow(axis, 0, before), x.narrow(axis, size - after, after)
        return torch.cat([head.flip(axis), x, tail.flip(axis)], axis)
    index = torch.arange(-before, size + after, device=x.device) % (2 * size)
    return x.index_select(axis, torch.minimum(index, 2 * size - 1 - index))


def local_mean(x: Tensor, ndim: int, radius: int = 1, step: int = 1) -> Tensor:
    """The mean of ``2 radius + 1`` samples, ``step`` apart, along each of the last ``ndim`` axes.

    The filter is symmetric and the border mirrored, so it keeps the sum of ``x``.
    """
    for axis in range(-ndim, 0):
        size = x.shape[axis]
        wide = mirror(x, axis, radius * step, radius * step)
        x = wide.narrow(axis, 0, size) + wide.narrow(axis, step, size)
        for tap in range(2, 2 * radius + 1):
            x += wide.narrow(axis, tap * step, size)
    return x / (2 * radius + 1) ** ndim


def wide_mean(x: Tensor, steps: tuple[int, ...] = (1, 3, 9)) -> Tensor:
    """Three-point means with these steps, one after another, along up to two last axes.

    The default is the mean over 27x27 pixels. It reaches ``sum(steps)``, and keeps the sum.
    """
    for step in steps:
        x = local_mean(x, min(2, x.ndim - 2), 1, step)
    return x
