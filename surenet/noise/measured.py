"""The noise in the subbands of a user's own transform, measured by transforming a draw of it."""

from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from surenet.noise.values import white_like
from surenet.transforms import Transform, to_opponent
from surenet.utils.devices import own_defaults
from surenet.utils.seeds import seeded

if TYPE_CHECKING:
    from surenet.noise.base import Noise

_PIXELS = 2**18  # Then a subband of the fourth level is right to about 1%.


@lru_cache(32)
@own_defaults()
@torch.no_grad()
def deviations(transform: Transform, noise: "Noise | None", channels: int, color: bool) -> Tensor:
    """Each subband's, (channel, level, orientation), under ``noise`` or else unit white noise."""
    like = torch.zeros(1, channels, *[round(_PIXELS ** (1 / transform.ndim))] * transform.ndim)
    draw = white_like(like, seeded(0)) if noise is None else noise.probe(like, seeded(0))
    details = transform.analyse(to_opponent(draw) if color else draw)[1]
    squares = [transform.interior(level)[0].flatten(2).square().mean(2) for level in details]
    return torch.stack(squares, 1).sqrt()
