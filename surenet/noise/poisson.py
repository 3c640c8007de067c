"""Shot noise, alone or with read noise."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Function, Noise, Values, over_channels, stein_term, white_like
from surenet.noise.gaussian import Gaussian
from surenet.transforms.borders import local_mean

_ROOT = math.sqrt(1.5)
_AT_ZERO = 2 * math.sqrt(3 / 8)  # Anscombe's transform of zero counts.


@dataclass(frozen=True)
class PoissonGaussian(Noise):
    """``y = offset + gain Poisson((x - offset) / gain) + read w``.

    The variance is ``gain (x - offset) + read^2``; ``read`` is in the image's units.
    """

    gain: Values
    offset: Values = 0.0
    read: Values = 0.0

    kind = "poisson-gaussian"
    reach = 30
    _signed = ("offset",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.gain) <= 0:
            raise InputError("gain must be above zero; noise without a gain is 'gaussian'")

    def variance(self, level: Tensor) -> Tensor:
        gain, offset, read = self._tensors(level)
        return gain * (level - offset) + read**2

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        gain, offset, read = self._tensors(clean)
        rate = ((clean - offset) / gain).clamp(min=0)
        counts = torch.poisson(rate if generator is None else rate.to(generator.device), generator)
        return offset + gain * counts.to(clean) + read * white_like(clean, generator)

    def stabilise(self, noisy: Tensor) -> Tensor:
        """The generalised Anscombe transform ``2 sqrt(c + 3/8)`` of the counts ``c``.

        Read noise counts as ``(read / gain)^2`` more counts. Below zero the transform goes on as a
        straight line, so that no value is clipped.
        """
        gain, offset, read = self._tensors(noisy)
        counts = (noisy - offset) / gain + (read / gain) ** 2
        return 2 * (counts.clamp(min=0) + 3 / 8).sqrt() + counts.clamp(max=0) * (2 / _AT_ZERO)

    def restore(self, estimate: Tensor) -> Tensor:
        """Makitalo and Foi's closed form of the unbiased inverse, which holds at low counts."""
        gain, offset, read = self._tensors(estimate)
        d = estimate.clamp(min=_AT_ZERO)
        counts = d**2 / 4 - 1 / 8 + (_ROOT / 4 + (-11 / 8 + 5 / 8 * _ROOT / d) / d) / d
        counts = counts + (estimate - d) * (_AT_ZERO / 2)
        return offset + gain * (counts - (read / gain) ** 2)

    def rebalance(self, estimate: Tensor, noisy: Tensor) -> Tensor:
        """Give back what was lost over 27x27 pixels, in proportion to each pixel's variance.

        That keeps the sum exactly, and puts a star's share into the star instead of a halo.
        """

        def wide_mean(x: Tensor) -> Tensor:
            for step in 1, 3, 9:
                x = local_mean(x, min(2, x.ndim - 2), 1, step)
            return x

        weight = (self.variance(estimate) / self._tensors(estimate)[0] ** 2).clamp(min=1e-3)
        return estimate + weight * wide_mean(wide_mean(noisy - estimate) / wide_mean(weight))

    def stabilised(self) -> Noise:
        return Gaussian(1.0)

    def shortfall(self, noisy: Tensor) -> Tensor:
        gain = self._tensors(noisy)[0]
        counts = local_mean(self.variance(noisy) / gain**2, noisy.ndim - 2, 4).clamp(min=0)
        return (1 - torch.exp(-1.27 * counts)).sqrt()  # Within 2% of the exact sum over counts.

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """``(y - offset) (f(y) - f(y - gain e)) + read^2 df(y - gain e)``, ``e`` the own pixel.

        That identity is exact but needs a pass for every pixel. Here a random share of the pixels
        lose a count at once. Their neighbours' losses move them too, but move the other pixels
        just as much, so the difference between the two groups is the pixel's own effect.
        """
        gain, offset, read = self._tensors(noisy)
        # A larger share is a steadier estimate, but a more biased one unless counts are many.
        counts = self.variance(noisy.detach()).mean() / gain.square().mean()
        share = (counts / 800).clamp(0.02, 0.25)
        threshold = torch.special.ndtri(share.cpu()).item()
        chosen = (white_like(noisy, generator) < threshold).to(noisy.dtype)
        # A pixel without a count has none to lose.
        losable = gain * ((noisy - offset > gain / 2) | (read > 0))
        thinned = noisy - chosen * losable
        lowered = function(thinned)
        contrast = (chosen - share) / (share * (1 - share))
        # The fall that all pixels share cancels in the mean; left in, it only adds scatter.
        common = share * losable.mean(tuple(range(2, noisy.ndim)), keepdim=True)
        term = (noisy - offset) * contrast * (estimate - lowered - common)
        if np.any(self.read):
            probe = read * chosen * white_like(noisy, generator).sign()
            term = term + stein_term(function, thinned, lowered, probe) / share
        return term

    def scaled(self, factor: float) -> Self:
        read = {"read": np.multiply(self.read, factor)} if np.any(self.read) else {}
        return replace(self, gain=np.multiply(self.gain, factor**2), **read)  # type: ignore[arg-type]

    def _tensors(self, like: Tensor) -> tuple[Tensor, ...]:
        return tuple(over_channels(value, like) for value in (self.gain, self.offset, self.read))


@dataclass(frozen=True)
class Poisson(PoissonGaussian):
    """Counts: ``y = offset + gain Poisson((x - offset) / gain)``."""

    gain: Values = 1.0
    read: Values = field(default=0.0, init=False, repr=False)

    kind = "poisson"
