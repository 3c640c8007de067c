"""Gaussian noise that is independent between pixels."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError, SurenetWarning
from surenet.noise.base import Function, Noise, Standard
from surenet.noise.deviation import Deviation
from surenet.noise.values import Values, against, is_map, white_like


@dataclass(frozen=True, eq=False)
class Gaussian(Noise):
    """White Gaussian noise: ``y = x + sigma w``.

    ``sigma`` may be a tensor that broadcasts against the batch, and may have gradients. With
    ``uneven=1`` it is only the typical deviation, and denoising finds how that varies over each
    plane.
    """

    sigma: Values
    uneven: float = field(default=0.0, kw_only=True)

    kind = "gaussian"
    reach = 0
    _in_image_units = ("sigma",)
    _may_be_maps = ("sigma",)

    def variance(self, level: Tensor) -> Tensor:
        return self._sigma(level).square().expand_as(level)

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self._sigma(level) * white_like(level, generator)

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """``sigma^2`` times the divergence, spread evenly, where ``function`` knows its own."""
        if isinstance(self.sigma, float) and hasattr(function, "divergence"):
            divergence = function.divergence(noisy, self)
            if divergence is not None:
                each = self.sigma**2 * divergence / noisy[0].numel()
                return each.view(-1, *[1] * (noisy.ndim - 1)).expand_as(noisy)
        return super().covariance(function, noisy, estimate, generator)

    def stabilise(self, noisy: Tensor) -> Tensor:
        return noisy / self._unit(noisy)

    def restore(self, estimate: Tensor) -> Tensor:
        return estimate * self._unit(estimate)

    def standardise(self, noisy: Tensor) -> Standard:
        sigma, unit = self._sigma(noisy), self._unit(noisy)
        variance = (sigma / unit).square().expand_as(noisy) if _is_uneven(sigma, noisy) else None
        deviation = Deviation(variance, self.stabilised() if self.correlated else None)

        def restore(estimate: Tensor) -> Tensor:
            if not is_map(self.sigma) and np.all(self.sigma):
                return estimate * unit
            return torch.where(sigma > 0, estimate * unit, noisy)  # What has no noise stays.

        return Standard(noisy / unit, deviation, restore, unit)

    def _sigma(self, like: Tensor) -> Tensor:
        return against(self.sigma, like, "sigma")

    def _unit(self, like: Tensor) -> Tensor:
        sigma = self._sigma(like)
        if _is_uneven(sigma, like):
            # Dividing by a map would print it on the image. Any one number serves instead.
            sigma = sigma.detach().expand_as(like).amax(tuple(range(1, like.ndim)), keepdim=True)
        return torch.where(sigma > 0, sigma, 1)


def _is_uneven(sigma: Tensor, like: Tensor) -> bool:
    return any(size > 1 for size in sigma.shape[2 - like.ndim :])


def as_noise(noise: Noise | Values, batch: Tensor) -> Noise:
    """A model as it is; anything else as the sigma of white Gaussian noise in ``batch``."""
    if isinstance(noise, Noise):
        return noise
    model = Gaussian(noise)
    if np.ndim(noise) == 1 and len(noise) == len(batch) > 1:
        remedy = f"for one sigma an item, give it the shape {(len(batch), *[1] * (batch.ndim - 1))}"
        if len(noise) != batch.shape[1]:
            raise InputError(f"a 1-D sigma is for the channels, not {len(noise)} items; {remedy}")
        warnings.warn(f"a 1-D sigma is taken per channel; {remedy}", SurenetWarning, stacklevel=3)
    return model


@dataclass(frozen=True, eq=False)
class VarianceMap(Noise):
    """Independent Gaussian noise with a known variance at each pixel.

    ``values`` broadcasts against the image that it is given with. Dividing by a rough map would
    print the map on the image, so the pixels stay as they are and each coefficient gets its own
    deviation instead.
    """

    values: Any
    _typical: float = field(init=False, repr=False)

    kind = "variance-map"
    reach = 0
    _may_be_maps = ("values",)

    def __post_init__(self) -> None:
        values = self.values
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.array(values, dtype=np.float64))
        # NaN is let through: error planes have it where the image has it.
        if values.numel() == 0 or (values < 0).any() or not (values.nan_to_num(0, 0) > 0).any():
            raise InputError("a variance map must be zero or more, and positive somewhere")
        usable = values.isfinite()
        typical = values[usable & (values > 0)].median()
        object.__setattr__(self, "values", torch.where(usable, values, typical))
        object.__setattr__(self, "_typical", float(typical))

    def variance(self, level: Tensor) -> Tensor:
        try:
            return self.values.to(level.dtype).to(level.device).expand_as(level)
        except RuntimeError:
            raise InputError(
                f"a variance map of shape {tuple(self.values.shape)} does not fit an image of "
                f"shape {tuple(level.shape)}"
            ) from None

    def standardise(self, noisy: Tensor) -> Standard:
        unit, deviation = self._typical**0.5, Deviation(self.variance(noisy) / self._typical)
        return Standard(noisy / unit, deviation, lambda estimate: estimate * unit, unit)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.values * factor**2)

    def __str__(self) -> str:
        return self.kind
