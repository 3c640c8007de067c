"""Gaussian noise that is independent between pixels."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Noise, Values, over_channels


@dataclass(frozen=True)
class Gaussian(Noise):
    """White Gaussian noise: ``y = x + sigma w``."""

    sigma: Values

    kind = "gaussian"
    _in_image_units = ("sigma",)

    def variance(self, level: Tensor) -> Tensor:
        return over_channels(self.sigma, level).square().expand_as(level)

    def stabilise(self, noisy: Tensor) -> Tensor:
        return noisy / self._unit(noisy)

    def restore(self, estimate: Tensor) -> Tensor:
        return estimate * self._unit(estimate)

    def stabilised(self) -> Noise:
        return Gaussian(1.0)

    def rebalance(self, estimate: Tensor, noisy: Tensor) -> Tensor:
        """A channel without noise stays as it is."""
        if np.all(self.sigma):
            return estimate
        return torch.where(over_channels(self.sigma, noisy) > 0, estimate, noisy)

    def _unit(self, like: Tensor) -> Tensor:
        sigma = over_channels(self.sigma, like)
        return torch.where(sigma > 0, sigma, 1)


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
    __eq__ = object.__eq__
    __hash__ = object.__hash__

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

    def stabilise(self, noisy: Tensor) -> Tensor:
        return noisy / self._typical**0.5

    def restore(self, estimate: Tensor) -> Tensor:
        return estimate * self._typical**0.5

    def stabilised(self) -> Noise:
        return self.with_values(self.values / self._typical, 1.0)

    def local_deviation(self, noisy: Tensor) -> Tensor:
        # The floor keeps noiseless regions finite; they are left as good as unchanged.
        return self.stabilised().variance(noisy).clamp(min=1e-10).sqrt()

    def channel(self, index: int, channels: int) -> Noise:
        return self.crop((slice(None), slice(index, index + 1), slice(None), slice(None)))

    def crop(self, index: tuple[slice, ...]) -> Noise:
        sizes = self.values.shape
        cuts = zip(index[len(index) - len(sizes) :], sizes, strict=True)
        return self.with_values(self.values[tuple(c if n > 1 else slice(None) for c, n in cuts)])

    def scaled(self, factor: float) -> Self:
        return type(self)(self.values * factor**2)

    def with_values(self, values: Tensor, typical: float | None = None) -> "VarianceMap":
        """Other values, unchecked: a part of a valid map may be all zero."""
        part = object.__new__(VarianceMap)
        vars(part).update(values=values, _typical=typical or self._typical)
        return part

    def __str__(self) -> str:
        return self.kind
