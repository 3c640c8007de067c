"""Clipping and photon counting, both found from the values and never from their type."""

import math

import torch
from torch import Tensor

from surenet.noise import Poisson


def clipped_pixels(planes: Tensor) -> Tensor:
    """Which pixels pile up at the lowest or the highest value."""
    marks = torch.zeros_like(planes, dtype=torch.bool)
    for sign in 1, -1:
        values = (sign * planes).nan_to_num_(math.inf, math.inf, math.inf)
        pile = values == values.amin()
        if (count := pile.count_nonzero()) >= 4:
            # An unclipped histogram thins out towards its end.
            inner = values.masked_fill_(pile, math.inf).amin()
            if inner < math.inf and count > 1.5 * (values == inner).count_nonzero():
                marks |= pile
    return marks


def low_counts(planes: Tensor) -> Poisson | None:
    """The model of photon counts so low that many are zero, if that is what the values are.

    Such zeros look like clipping, and a dim frame has too few levels to fit a line through. But
    the values are whole steps above the lowest, and the variance is one step for each of them.
    """
    values = planes[planes.isfinite()]
    if len(values) == 0 or (values == (lowest := values.min())).sum() < 0.002 * len(values):
        return None
    above = values[values > lowest] - lowest
    if len(above) == 0:
        return None
    # Cells with sharp outlines may have no pixel of one count, so gaps between values count too.
    gaps = above[:: len(above) // 4096 | 1].unique().diff()
    step = above.min().minimum(gaps.median()) if len(gaps) else above.min()
    steps = above / step
    if ((steps - steps.round()).abs() > 0.05).float().mean() > 0.01:
        return None
    # In any scene, counts of 0, 1 and 2 have shares with ``p1^2 <= 2 p0 p2``. Far more ones are a
    # camera's dark level, and a step is then a digit and not a photon.
    ones, twos = ((steps.round() == count).sum().item() for count in (1, 2))
    if ones**2 > 4 * 2 * (len(values) - len(above)) * (twos + 3):
        return None
    # With few zeros and many levels, the line of variance against level is the better guide.
    if len(above) > 0.95 * len(values) and steps.mean() > 10:
        return None
    counts = ((planes - lowest) / step).float()
    # Counts are white, so pixels two apart must scatter no more than neighbours do.
    if _scatter_like_counts(counts, 1, 1.15) and _scatter_like_counts(counts, 2, 1.6):
        return Poisson(step.item(), lowest.item())
    return None


def _scatter_like_counts(counts: Tensor, apart: int, most: float) -> bool:
    """Whether ``(a - b - c + d)^2 / (a + b + c + d)`` of a square's corners has a mean near 1.

    For counts that is so at any level, and a slope or a straight edge cancels. The dimmer and the
    brighter squares must each show it, or any noise would at some level.
    """
    if min(counts.shape[1:]) < 8:
        return False
    upper, lower = counts[:, :-apart], counts[:, apart:]
    cuts = slice(None, -apart), slice(apart, None)
    a, b, c, d = corners = torch.stack([half[..., cut] for half in (upper, lower) for cut in cuts])
    first, second = a + d, b + c
    lit = first + second > 1.5  # A lone count gives 1 whatever made it.
    # No level gives both none and many. Such a square lies on the outline of a cell.
    lit &= (corners.amin(0) > 0.5) | (corners.amax(0) < 8.5)
    total = (first + second)[lit]
    ratios = (first - second)[lit].square() / total
    if len(total) == 0:
        return True
    dim = total <= total.median()
    for half, limit in (dim, most), (~dim, 2 * most):  # The curve of a bright spot adds to it.
        own = ratios[half & (ratios < 7)]  # Not those on a corner or a hot pixel.
        chance = 6 / max(len(own), 1) ** 0.5
        if half.any() and not 0.8 - chance < own.mean() < limit + chance:
            return False
    return True
