"""A candidate that gives back the spots that a matched filter finds.

A network has learnt that a faint blob is usually noise, and so it is in photographs. In a field of
beads or stars it is usually a spot. ``fitting.peaks`` tells which kind of image it is, and so fits
the prior that the network lacks.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from surenet.denoisers.candidates import Candidate
from surenet.denoisers.frame import Frame
from surenet.noise.deviation import Deviation
from surenet.transforms.gaussian import blurred, taps_of, twiced
from surenet.utils.seeds import seeded

_FIELD = 256  # The side of the draw on which correlated noise is measured.
# The log odds that a peak is real rise by about its own height with each deviation.
_SLOPE = 3.0


class Spots(Candidate):
    """Restores all but the finest of the residual around each peak of a matched filter.

    Args:
        width: The deviation of the Gaussian spots, in pixels.
        threshold: The peak, in deviations of the filtered noise, at which half is restored.
        sign: 1 for bright spots and -1 for dark ones.
        reach_of_leader: That of the model whose residual it reads.
    """

    name = "spots"

    def __init__(self, width: float, threshold: float, sign: int, reach_of_leader: int) -> None:
        super().__init__()
        self.width, self.threshold, self.sign = width, threshold, sign
        self.reach = reach_of_leader + math.ceil(16 * width)

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        score = self.sign * scores(frame, above_ground(frame, removed, self.width), self.width)
        # The whole spot shares the odds of its peak, or its rim would lose its flux.
        radius = round(self.width)
        peaks = max_pool2d(score, 2 * radius + 1, 1, radius)
        gate = blurred(torch.sigmoid(_SLOPE * (peaks - self.threshold)), self.width)
        return removed - gate * twiced(removed, 0.8 * self.width)


def above_ground(frame: Frame, removed: Tensor, width: float) -> Tensor:
    """The pixels less the ground on which a spot would stand: the leader's result, blurred."""
    return frame.pixels - blurred(frame.pixels - removed, 3 * width)


def scores(frame: Frame, x: Tensor, width: float) -> Tensor:
    """``x`` through the matched filter for Gaussian spots, in deviations of the frame's noise."""
    deviation, variance = frame.deviation, x.new_tensor((taps_of(width) ** 2).sum() ** 2)
    if deviation.spectrum is not None:
        like = x.new_zeros(1, x.shape[1], _FIELD, _FIELD)
        field = Deviation(None, deviation.spectrum).probe(like, seeded(0))
        variance = blurred(field, width).square().mean((2, 3), keepdim=True)
    if (local := deviation.pixel_variance()) is not None:
        # The squared filter weighs each pixel's variance, so a camera's noisy pixel is no spot.
        # Counts give their own variance, which a dark gap understates: hence the wider mean too.
        variance = variance * blurred(local, width / 2**0.5).maximum(blurred(local, 3 * width))
    return blurred(x, width) / variance.sqrt()
