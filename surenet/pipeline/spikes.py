"""Hot pixels, dead pixels and cosmic rays."""

import torch
from torch import Tensor

from surenet.transforms.borders import mirror

REACH = 2


def find_spikes(stable: Tensor, deviation: Tensor) -> Tensor:
    """Pixels that stand far out from their 3x3 median, and more sharply than optics can draw.

    The 3x3 median of a star stands well above the ring around it; that of a spike does not.
    """
    wide = mirror(mirror(stable, -2, 2, 2), -1, 2, 2)
    windows = wide.unfold(-2, 5, 1).unfold(-2, 5, 1)
    spikes = torch.zeros_like(stable, dtype=torch.bool)
    for plane, window in enumerate(windows):
        middle = window[..., 1:4, 1:4].flatten(-2).median(-1).values
        ring = window[..., ::2, ::2].flatten(-2).median(-1).values
        excess = (stable[plane] - middle).abs()
        spikes[plane] = excess > 4 * (middle - ring).abs()
        spikes[plane] &= excess > 6 * deviation.expand_as(stable)[plane]
    return spikes
