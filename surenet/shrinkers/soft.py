"""``soft``: the soft threshold that minimises SURE in each subband."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from surenet import scalar
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.transforms import Transform


class Soft(Shrinker):
    """``sign(c) max(|c| - t, 0)``, with one threshold ``t`` for each subband."""

    method = "soft"
    pointwise = True
    _fit = "scalar"
    _trainable = False

    def __init__(self, transform: Transform, channels: int = 1) -> None:
        super().__init__(transform, channels)
        self.thresholds = nn.Parameter(torch.ones(self.subband_shape))

    def forward(self, bands: Subbands) -> Subbands:
        limits = self.thresholds[(..., *[None] * self.transform.ndim)]
        pairs = zip(bands.details, limits, strict=True)
        return replace(bands, details=[c - c.clamp(-limit, limit) for c, limit in pairs])

    def fit_level(self, level: int, channel: int, values: Tensor) -> None:
        """Fit to the coefficients (orientation, n) of one level and channel."""
        for orientation, subband in enumerate(values):
            threshold = scalar.fit_soft_threshold(subband.numpy(), 1.0).threshold
            self.thresholds.data[level, channel, orientation] = threshold
