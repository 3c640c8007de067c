"""Two exposures from one: ``y + b`` and ``y - b``, as if each had had half the light.

For Gaussian noise, a fresh draw ``b`` of it makes the two independent. Counts are skewed, and such
a draw leaves the halves merely uncorrelated: a network then learns to read the one from the other.
Dealing each photon to one half or the other makes them independent again.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.noise import Noise, PerChannel, PoissonGaussian
from surenet.noise.deviation import pilot
from surenet.noise.values import white_like

# With read noise below one photon, a pixel's count lies this near to its rounded value.
_CANDIDATES = 3
_LEAST_READ, _LEAST_LEVEL = 0.05, 0.01  # In photons. They keep the logarithms finite.
_MOST_PHOTONS = 1e12  # Only a wild pixel has more.


def half_difference(exposure: Exposure, generator: torch.Generator) -> Tensor:
    """A draw of ``b``, in float64. Each half has twice the variance of the exposure."""
    pixels = exposure.pixels.double()
    level = pixels.nanmedian().nan_to_num()
    return _draw(pixels.where(pixels.isfinite(), level), exposure.noise, generator)


def prepare_half(half: Tensor, exposure: Exposure) -> tuple[Frame, Callable[[Tensor], Tensor]]:
    """``frame.prepare`` for one half. All that the model is told comes from this half alone."""
    frame, restore = prepare(half, exposure.noise, exposure.rgb)
    # A photon counts double in a half, and the division takes a root of two off that again.
    deviation = replace(frame.deviation, photon=frame.deviation.photon * math.sqrt(2))
    frame = replace(frame, pixels=frame.pixels / math.sqrt(2), deviation=deviation)
    return frame, lambda removed: restore(removed * math.sqrt(2))


def _draw(pixels: Tensor, noise: Noise, generator: torch.Generator) -> Tensor:
    if isinstance(noise, PerChannel):
        pairs = zip(pixels.split(1, 1), noise.models, strict=True)
        return torch.cat([_draw(channel, own, generator) for channel, own in pairs], 1)
    if isinstance(noise, PoissonGaussian) and type(noise).profile is Noise.profile:
        gain, offset, read = noise._tensors(pixels)
        if (read / gain).mean() < 1:
            photons = _photons((pixels - offset) / gain, read / gain, generator)
            dealt = torch.binomial(photons, torch.full_like(photons, 0.5), generator)
            return gain * (2 * dealt - photons) + read * white_like(pixels, generator)
    # Where photons cannot be counted, each pixel's variance is taken at its own noisy value.
    # The third moments of the halves are then those of independent ones too.
    return noise.probe(pixels, generator)


def _photons(counts: Tensor, read: Tensor, generator: torch.Generator) -> Tensor:
    """A draw from ``p(n | c) ~ Poisson(n; level) Normal(c - n; read)``, for each pixel ``c``."""
    counts = counts.clamp(-_MOST_PHOTONS, _MOST_PHOTONS)
    nearest = counts.round().clamp(min=0)
    if not read.any():
        return nearest
    photons = (nearest[..., None] + torch.arange(-_CANDIDATES, _CANDIDATES + 1)).clamp(min=-1)
    level = pilot(counts).clamp(min=_LEAST_LEVEL)[..., None]
    misses = (counts[..., None] - photons) / read.clamp(min=_LEAST_READ)[..., None]
    # lgamma is infinite at 0, which rules out the candidates below zero.
    logs = photons * level.log() - (photons + 1).lgamma() - misses.square() / 2
    chance = torch.rand(counts.shape, generator=generator)[..., None]
    chosen = (logs.softmax(-1).cumsum(-1)[..., :-1] <= chance).sum(-1, keepdim=True)
    return photons.gather(-1, chosen)[..., 0].clamp(min=0)
