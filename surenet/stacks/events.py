"""Giving a frame back what only it shows.

Every stack method takes something from an event that lasts one frame, since the other frames say
that it is not there. Such events are too rare to count in a risk, but may be all that matters.
"""

from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor

from surenet.stacks.stack import Stack
from surenet.transforms.borders import local_mean

# Noise alone passes this many deviations once in 500,000 places. One more makes an event certain.
_CHANCE = 4.75
_NOISE_ENERGY = 1.5  # The mean square of 3x3 pixels of noise is seldom more.
_SLAB = 2**18  # Pixels that are searched at a time, which keeps them in the cache.


def with_events(stack: Stack, estimate: Tensor) -> Tensor:
    """``estimate``, changed in place so that events keep their flux.

    An event is where a frame stands out by more than chance, from the estimate or from the
    estimates of the frames before and after. There the residual goes back: all of its blurred
    part, which holds the flux, and as much of the rest as exceeds the noise.
    """
    size = stack.steady_variance(estimate.mean(0, keepdim=True)).sqrt()
    spreads = [means.std((2, 3), keepdim=True) for means in _means(stack.field())]
    # Few counts have a long upper tail. This is Cornish and Fisher's correction for their skew.
    skews = [stack.deviation.photon / size * spread for spread in spreads]
    limits = [_CHANCE + skew * (_CHANCE**2 - 1) / 6 for skew in skews]
    count, slab = len(estimate), max(1, _SLAB // estimate[0].numel())
    # With several runs, the frame before a plane is the same plane of the run before.
    apart = count // stack.runs if stack.runs > 1 else 1
    changes = []
    for start in range(0, count, slab):
        cut = slice(start, start + slab)
        own, part, frames = estimate[cut], stack.planes(cut), torch.arange(count)[cut]
        residual, variance = part.pixels - own, part.variance(own)
        near = (estimate[_other(frames, steps * apart, count)] for steps in (-2, -1, 1, 2))
        low, high = _range(*near)
        # What moves or grows is no blink, so the frame must leave the range of those around it by
        # more than that range.
        rise = own - own.clamp(2 * low - high, 2 * high - low)
        # A blink that leaked into its neighbours made that range itself. So where a frame clears
        # it, and has also lost light, its height comes to count from the bottom of the range.
        leaked = rise.minimum(2 * local_mean(residual, 2)).relu_()
        rise += leaked.mul_(3).minimum(2 * (high - low))
        # Nor is a frame that differs nearly everywhere. It shows another scene.
        rise *= (rise[..., ::4, ::4] != 0).float().mean((2, 3), keepdim=True) < 0.6
        height = rise.add_(residual).mul_(variance.rsqrt())
        scales = zip(_means(height), spreads, limits, strict=True)
        first, *rest = (means.abs().div_(spread).sub_(limit) for means, spread, limit in scales)
        for other in rest:
            torch.maximum(first, other, out=first)
        if (hit := first.amax((1, 2, 3)) > 0).any():
            certainty = first[hit].amax(1, keepdim=True).clamp(0, 1)
            region = local_mean((49 * local_mean(certainty, 2, 3)).clamp(max=1), 2)
            sharp = residual[hit] - local_mean(local_mean(residual[hit], 2), 2)
            energy = local_mean(sharp.square() / variance[hit], 2)
            kept = residual[hit] - sharp * (_NOISE_ENERGY / energy).clamp(max=1)
            changes.append((frames[hit], region * kept))
    for frames, change in changes:
        estimate[frames] += change
    return estimate


def _other(frames: Tensor, step: int, count: int) -> Tensor:
    """The frames ``step`` on; near an end, those on the other side, or else themselves."""
    other = frames
    for option in frames - step, frames + step:
        other = option.where((option >= 0) & (option < count), other)
    return other


def _range(first: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    return reduce(torch.minimum, rest, first), reduce(torch.maximum, rest, first)


def _means(x: Tensor) -> Iterator[Tensor]:
    """``x``, and its means over about 3x3 and 7x7 pixels."""
    yield x
    for step in 1, 2:
        yield (x := local_mean(x, 2, 1, step))
