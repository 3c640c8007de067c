"""Noisy planes, made ready for a fit."""

from dataclasses import dataclass

import torch
from torch import Tensor

from surenet.denoiser import centred
from surenet.invalid import bridged, without_filled
from surenet.noise import Noise


@dataclass(frozen=True)
class Stable:
    """Stabilised float32 ``pixels`` (plane, channel, *space), and their ``noise``.

    ``valid`` is False where a pixel holds no measurement and was bridged; None if there is none.
    ``shortfall`` is that of ``Noise``: a fit that expects too much noise overshoots.
    """

    pixels: Tensor
    noise: Noise
    valid: Tensor | None
    shortfall: Tensor | None = None

    @classmethod
    def of(cls, pixels: Tensor, noise: Noise) -> "Stable":
        """From (plane, channel, row, column) with NaN for what to ignore."""
        pixels, valid = without_filled(pixels), None
        if pixels.sum().isnan():
            valid = pixels.isfinite()
            pixels = bridged(pixels, pixels.nanmean((0, 2, 3), keepdim=True).nan_to_num())
        stable, shortfall = noise.stabilise(pixels), noise.shortfall(pixels)
        return cls(centred(stable).float(), noise.stabilised(), valid, shortfall)

    def probe(self, generator: torch.Generator, index: tuple[slice, ...] | None = None) -> Tensor:
        """A draw of the noise in ``pixels[index]``."""
        index = index or (slice(None),) * self.pixels.ndim
        probe = self.noise.crop(index).probe(self.pixels[index], generator)
        return probe if self.shortfall is None else probe * self.shortfall[index].float()

    def spanning(self, ndim: int) -> "Stable":
        """For a 1-D transform, planes of one row or one column become lines."""
        if ndim == 2:
            return self
        noise = self.noise
        if (local := noise.local_deviation(self.pixels)) is not None:
            noise = noise.with_values(local.square().flatten(2))  # type: ignore[attr-defined]
        maps = (None if part is None else part.flatten(2) for part in (self.valid, self.shortfall))
        return Stable(self.pixels.flatten(2), noise, *maps)

    @property
    def weights(self) -> Tensor:
        """``valid`` as ones and zeros, for all channels together: (plane, 1, *space)."""
        valid = torch.ones_like(self.pixels[:, :1]) if self.valid is None else self.valid
        return valid.all(1, keepdim=True).float()
