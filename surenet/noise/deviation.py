"""The one description of noise that denoising uses: a deviation for each subband at each place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from surenet.noise import measured
from surenet.noise.values import white_like
from surenet.transforms import Transform, Wavelet
from surenet.transforms.borders import wide_mean

if TYPE_CHECKING:
    from surenet.noise.base import Noise

_PILOT_STEPS = (1, 1, 2)
PILOT_REACH = sum(_PILOT_STEPS)
# A neighbourhood without a photon is not known to be empty, so it is given this many a pixel.
_LEAST_COUNTS = 0.05
# Keeps noiseless regions finite. They are left as good as unchanged.
_LEAST_VARIANCE = 1e-10


def pilot(noisy: Tensor) -> Tensor:
    """A rough estimate of the clean level, to look the variance up at: a blur of 2 pixels."""
    return wide_mean(noisy, _PILOT_STEPS)


@dataclass(frozen=True)
class Deviation:
    """The noise of a batch. A coefficient's variance is ``mean(variance) * profile^2``.

    The mean is over the pixels that the coefficient spans, and the profile is its subband's.

    Attributes:
        variance: Each pixel's variance, shaped like the batch; None if it is 1 everywhere.
        spectrum: None for white noise. Otherwise a noise of variance 1, which gives the profile for
            any transform, or the profile itself, (batch or 1, channel, level, orientation).
        photon: What one photon adds to a dark pixel; 0 if the noise is not made of counts.
    """

    variance: Tensor | None = None
    spectrum: "Noise | Tensor | None" = None
    photon: float = 0.0

    def pixel_variance(self) -> Tensor | None:
        """``variance``, raised so that it is nowhere zero."""
        if self.variance is None:
            return None
        return self.variance + (_LEAST_COUNTS * self.photon**2 + _LEAST_VARIANCE)

    def profile(self, transform: Transform, channels: int, color: bool) -> Tensor | None:
        """(batch or 1, channel, level, orientation); with ``color``, of the opponent channels."""
        if self.spectrum is None:
            return None
        if isinstance(self.spectrum, Tensor):
            if self.spectrum.shape[-1] == transform.orientations or transform.ndim == 1:
                return self.spectrum
            # Binned noise is described in Haar's orientations, which a user's transform lacks.
            level = self.spectrum.square().mean(-1, keepdim=True).sqrt()
            return level.expand(-1, -1, -1, transform.orientations)
        if not isinstance(transform, Wavelet):
            own = measured.deviations(transform, self.spectrum, channels, color)
            return (own / measured.deviations(transform, None, channels, color))[None]
        profile = self.spectrum.profile(transform, channels, color)
        return None if profile is None else profile[None]

    def subbands(
        self, transform: Transform, like: Tensor, color: bool
    ) -> tuple[list[Tensor] | None, Tensor | None]:
        """Each level's deviations, which broadcast against the details of ``like``; the profile.

        Either is None where it would be all ones.
        """
        ndim, units = transform.ndim, None
        profile = self.profile(transform, like.shape[1], color)
        if profile is not None:
            profile = profile.to(like.dtype).to(like.device).expand(len(like), -1, -1, -1)
        sizes = profile
        if not isinstance(transform, Wavelet):  # Its filters need not have unit norm.
            norms = measured.deviations(transform, None, 1, False).to(like)
            sizes = norms.expand(*like.shape[:2], -1, -1) * (1 if profile is None else profile)
        if sizes is not None:
            units = [level[(..., *[None] * ndim)] for level in sizes.unbind(2)]
        if (variance := self.pixel_variance()) is not None:
            # Each opponent channel draws on all three colours.
            variance = variance.mean(1, keepdim=True) if color else variance
            means = transform._support_means(variance.to(like.dtype))
            units = [
                m.sqrt().unsqueeze(2) * (units[i] if units else 1) for i, m in enumerate(means)
            ]
        return units, profile

    def probe(self, like: Tensor, generator: torch.Generator | None, signs: bool = False) -> Tensor:
        """A Gaussian draw of this noise.

        With ``signs``, white noise is drawn as plus or minus its deviation. That has the same
        covariance, and probes a divergence with less scatter, since its squares do not vary.
        """
        assert not isinstance(self.spectrum, Tensor), "a profile alone cannot be drawn from"
        if self.spectrum is None:
            field = white_like(like, generator).sign() if signs else white_like(like, generator)
        else:
            field = self.spectrum.probe(like, generator)
        return field if self.variance is None else field * self.variance.sqrt()

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Deviation":
        """The noise of pixels that were cropped, padded, flipped or sent elsewhere by ``move``."""
        return self if self.variance is None else replace(self, variance=move(self.variance))
