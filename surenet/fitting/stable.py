"""Noisy planes, made ready for a fit."""

from dataclasses import dataclass

import torch
from torch import Tensor

from surenet.invalid import bridged, without_filled
from surenet.noise import Noise


@dataclass(frozen=True)
class Stable:
    """Stabilised float32 ``pixels`` (plane, channel, *space), and their ``noise``.

    ``valid`` is False where a pixel holds no measurement and was bridged; None if there is none.
    """

    pixels: Tensor
    noise: Noise
    valid: Tensor | None

    @classmethod
    def of(cls, pixels: Tensor, noise: Noise) -> "Stable":
        """From (plane, channel, row, column) with NaN for what to ignore."""
        stable = noise.stabilise(without_filled(pixels))
        valid = None
        if stable.sum().isnan():
            valid = stable.isfinite()
            stable = bridged(stable, stable.nanmean((0, 2, 3), keepdim=True).nan_to_num())
        stable = stable - stable.mean((2, 3), keepdim=True)
        return cls(stable.float(), noise.stabilised(), valid)

    def spanning(self, ndim: int) -> "Stable":
        """For a 1-D transform, planes of one row or one column become lines."""
        if ndim == 2:
            return self
        noise = self.noise
        if (local := noise.local_deviation(self.pixels)) is not None:
            noise = noise.with_values(local.square().flatten(2))  # type: ignore[attr-defined]
        valid = None if self.valid is None else self.valid.flatten(2)
        return Stable(self.pixels.flatten(2), noise, valid)

    @property
    def weights(self) -> Tensor:
        """``valid`` as ones and zeros, for all channels together: (plane, 1, *space)."""
        valid = torch.ones_like(self.pixels[:, :1]) if self.valid is None else self.valid
        return valid.all(1, keepdim=True).float()
