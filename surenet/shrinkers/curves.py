"""What a shrinker does to one coefficient, as a curve for each subband."""

import itertools

import torch
from torch import Tensor

from surenet.shrinkers.base import Shrinker, Subbands


@torch.no_grad()
def shrinkage_curves(shrinker: Shrinker, values: Tensor) -> Tensor:
    """What each of ``values`` (n,) becomes: (level, channel, orientation, n), in noise deviations.

    The coefficient stands alone in an otherwise empty image. For a pointwise shrinker that is all
    there is to know. One that reads context keeps more where the neighbours are large too.
    """
    transform = shrinker.transform
    shape = (max(16, 2 * transform.period),) * transform.ndim
    curves = torch.empty(*shrinker.subband_shape, len(values))
    for level, channel, orientation in itertools.product(*map(range, shrinker.subband_shape)):
        lows, details = transform.analyse(torch.zeros(len(values), shrinker.channels, *shape))
        middle = [size // 2 for size in details[level].shape[3:]]
        place: tuple[slice | int, ...] = (slice(None), channel, orientation, *middle)
        details[level][place] = values
        if shrinker.whole_blocks:  # It also reads the finer low-passes, which hold the coefficient.
            lows = transform.analyse(transform.synthesise(lows[-1], details, shape))[0]
        curves[level, channel, orientation] = shrinker(Subbands(details, lows)).details[level][
            place
        ]
    return curves
