"""Gaussian noise that is independent between pixels."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError, SurenetWarning
from surenet.noise.base import Function, Noise, Standard, with_values
from surenet.noise.deviation import Deviation, pilot
from surenet.noise.values import Values, against, is_map, white_like

EVEN = {"uneven": 0.0, "levels": 0.0, "curve": 1.0}
"""The values of a Gaussian whose ``sigma`` says all there is to say of its size."""


@dataclass(frozen=True, eq=False)
class Gaussian(Noise):
    """White Gaussian noise: ``y = x + sigma w``.

    ``sigma`` may be a tensor that broadcasts against the batch, and may have gradients.

    At each of the rising ``levels``, the deviation is ``sigma`` times that entry of ``curve``. With
    ``uneven`` above zero it is only the typical one, and denoising finds how it varies over each
    plane: freely at 1, and more cautiously below.
    """

    sigma: Values
    uneven: float = field(default=0.0, kw_only=True)
    levels: Values = field(default=0.0, kw_only=True)
    curve: Values = field(default=1.0, kw_only=True)

    kind = "gaussian"
    reach = 0
    _signed = ("levels",)
    _in_image_units = ("sigma",)
    _may_be_maps = ("sigma",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.size(self.levels) != np.size(self.curve) or not np.all(self.curve):
            raise InputError("curve must have one number above zero for each of levels")
        if (np.diff(np.ravel(self.levels)) <= 0).any():
            raise InputError("each of levels must be above the one before")

    def variance(self, level: Tensor) -> Tensor:
        return self._at(level).square().expand_as(level)

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self._at(level) * white_like(level, generator)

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
        sigma, unit = self._at(noisy if self.curve == 1 else pilot(noisy)), self._unit(noisy)
        variance = (sigma / unit).square().expand_as(noisy) if _is_uneven(sigma, noisy) else None
        deviation = Deviation(variance, self.stabilised() if self.correlated else None)

        def restore(estimate: Tensor) -> Tensor:
            if not is_map(self.sigma) and np.all(self.sigma):
                return estimate * unit
            return torch.where(sigma > 0, estimate * unit, noisy)  # What has no noise stays.

        return Standard(noisy / unit, deviation, restore, unit)

    def channel(self, index: int, channels: int) -> Noise:
        shared = {"levels": self.levels, "curve": self.curve}
        own = Noise.channel(with_values(self, dict.fromkeys(shared)), index, channels)
        return with_values(own, shared)

    def _at(self, level: Tensor) -> Tensor:
        sigma = self._sigma(level)
        return sigma if self.curve == 1 else sigma * along_curve(level, self.levels, self.curve)

    def _sigma(self, like: Tensor) -> Tensor:
        return against(self.sigma, like, "sigma")

    def _unit(self, like: Tensor) -> Tensor:
        sigma = self._sigma(like)
        if _is_uneven(sigma, like):
            # Dividing by a map would print it on the image. Any one number serves instead.
            sigma = sigma.detach().expand_as(like).amax(tuple(range(1, like.ndim)), keepdim=True)
        return torch.where(sigma > 0, sigma, 1)


def along_curve(level: Tensor, levels: Values, curve: Values) -> Tensor:
    """``curve`` at each ``level``. Its square runs straight between knots, and flat beyond them."""
    at = level.detach().cpu().double().nan_to_num().numpy()
    variances = np.interp(at, np.ravel(levels), np.ravel(curve) ** 2)
    return torch.as_tensor(variances).sqrt().to(level.dtype).to(level.device)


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
