"""Shot noise, alone or with read noise.

References:
    Makitalo and Foi, "Optimal inversion of the generalized Anscombe transformation for
    Poisson-Gaussian noise", IEEE Trans. Image Processing 22, 2013.
    Le Montagner, Angelini and Olivo-Marin, "An unbiased risk estimator for image denoising in the
    presence of mixed Poisson-Gaussian noise", IEEE Trans. Image Processing 23, 2014.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Function, Noise, Standard, maps_of, with_values
from surenet.noise.deviation import Deviation, pilot
from surenet.noise.divergence import response
from surenet.noise.values import Values, against, is_map, times, white_like
from surenet.transforms.borders import wide_mean

# ``standardise`` is linear well below this many counts, and a square root well above.
_KNEE = 8.0
_ROOT = math.sqrt(1.5)
_AT_ZERO = 2 * math.sqrt(3 / 8)  # Anscombe's transform of zero counts.
# With read noise below one photon, a pixel's count lies this near to its rounded value.
_CANDIDATES = 3
_LEAST_READ, _LEAST_LEVEL = 0.05, 0.01  # In photons. They keep the logarithms finite.
_MOST_PHOTONS = 1e12  # Only a wild pixel has more.


@dataclass(frozen=True, eq=False)
class PoissonGaussian(Noise):
    """``y = offset + gain Poisson((x - offset) / gain) + read w``.

    The variance is ``gain (x - offset) + read^2``; ``read`` is in the image's units.

    A 2-D value is a camera's map, with a number for each pixel of a plane. Denoising removes the
    pattern of the gain and the offset: the result is what a camera with their means would show.
    """

    gain: Values
    offset: Values = 0.0
    read: Values = 0.0

    kind = "poisson-gaussian"
    reach = 43
    _signed = ("offset",)
    _may_be_maps = ("gain", "offset", "read")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.gain.min() if is_map(self.gain) else np.min(self.gain)) <= 0:
            raise InputError("gain must be above zero; noise without a gain is 'gaussian'")
        planes = {name: values for name, values in maps_of(self).items() if values.ndim > 1}
        vars(self)["_means"] = {name: v.double().mean().item() for name, v in planes.items()}

    def variance(self, level: Tensor) -> Tensor:
        gain, offset, read = self._tensors(level)
        return gain * (level - offset) + read**2

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        gain, offset, read = self._tensors(clean)
        rate = ((clean - offset) / gain).clamp(min=0)
        counts = torch.poisson(rate if generator is None else rate.to(generator.device), generator)
        return offset + gain * counts.to(clean) + read * white_like(clean, generator)

    def photon(self, like: Tensor) -> Tensor:
        return self._tensors(like)[0]

    def split(self, noisy: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Deal each photon to one half or the other, where the read noise lets them be counted.

        Counts are skewed, so a Gaussian draw leaves the halves merely uncorrelated, and a network
        then learns to read the one from the other.
        """
        gain, offset, read = self._tensors(noisy)
        if (read / gain).mean() >= 1:
            return super().split(noisy, generator)
        photons = _photons((noisy - offset) / gain, read / gain, generator)
        dealt = torch.binomial(photons, torch.full_like(photons, 0.5), generator)
        return gain * (2 * dealt - photons) + read * white_like(noisy, generator)

    def standardise(self, noisy: Tensor) -> Standard:
        """``2 sqrt(c + k)`` of the counts ``c``, whose variance is ``c / (c + k)``.

        Read noise counts as ``(read / gain)^2`` more counts. With Anscombe's ``k = 3/8`` the
        variance would be 1, but that bends so sharply that read noise, which scatters ``c`` below
        zero, ruins a dim frame. With a large ``k`` a dim frame is left linear and described by its
        variance, while a bright one still gets even noise, which the networks do best on.
        """
        gain, offset, read = self._tensors(noisy)
        # A map of read noise belongs in the variance alone, or it would be printed on the image.
        even = vars(self)["_means"].get("read", read)
        shift, uneven = (even / gain) ** 2, (read**2 - even**2) / gain**2
        counts = (noisy - offset) / gain + shift
        level = pilot(counts).clamp(min=0)
        variance = (level + uneven).clamp(min=0) / (level + _KNEE)
        # Far below zero, which only a wrong offset reaches, the root goes on as a straight line.
        least = _KNEE / 2
        root = (counts + _KNEE).clamp(min=least).sqrt()
        pixels = 2 * root + (counts + (_KNEE - least)).clamp(max=0) / least**0.5

        def restore(estimate: Tensor) -> Tensor:
            root = (estimate / 2).clamp(min=least**0.5)
            mean = root.square() + (estimate - 2 * root) * least**0.5 - _KNEE
            # The root is curved, so smoothing it loses counts: ``(s^2 - e^2) / 4`` for pixels ``s``
            # and their estimate ``e``. The part of that which a straight line would also lose is
            # noise, and stays out. The rest goes back in proportion to the counts, which puts a
            # star's share into the star and not into a halo.
            weight = (mean + uneven).clamp(min=1e-3)
            around = wide_mean(weight)
            lost = (pixels - estimate) * ((pixels + estimate) / 4 - (around + _KNEE).sqrt())
            # No light is negative. The rings around a star are filled, at the star's expense.
            filled = mean.maximum(counts.clamp(max=0))
            mean = filled + weight * wide_mean(wide_mean(lost + mean - filled) / around)
            return offset + gain * (mean - shift)

        spectrum = self.stabilised() if self.correlated else None
        return Standard(pixels, Deviation(variance, spectrum, _KNEE**-0.5), restore)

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
        if read.any():
            probe = read * chosen * white_like(noisy, generator).sign()
            term = term + probe * response(function, thinned, lowered, probe) / share
        return term

    def scaled(self, factor: float) -> Self:
        read = {"read": times(self.read, factor)} if "read" in self.parameters() else {}
        return replace(self, gain=times(self.gain, factor**2), **read)

    def _tensors(self, like: Tensor) -> tuple[Tensor, ...]:
        return tuple(against(getattr(self, n), like, n) for n in ("gain", "offset", "read"))


@dataclass(frozen=True, eq=False)
class Poisson(PoissonGaussian):
    """Counts: ``y = offset + gain Poisson((x - offset) / gain)``."""

    gain: Values = 1.0
    read: Values = field(default=0.0, init=False, repr=False)

    kind = "poisson"


def _photons(counts: Tensor, read: Tensor, generator: torch.Generator | None) -> Tensor:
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


def without_pattern(noisy: Tensor, noise: Noise) -> tuple[Tensor, Noise]:
    """The pixels as a camera of even gain and offset would have given them, and their noise."""
    means = vars(noise).get("_means", {})
    uneven = {name: mean for name, mean in means.items() if name != "read"}
    if not uneven:
        return noisy, noise
    gain, offset, read = cast(PoissonGaussian, noise)._tensors(noisy)
    ratio = uneven.get("gain", gain) / gain
    even = (noisy - offset) * ratio + uneven.get("offset", offset)
    left = {name: mean for name, mean in means.items() if name == "read"}
    scaled = {"read": read * ratio} if left else {}
    return even, with_values(noise, uneven | scaled | {"_means": left})
