"""A different kind of noise in each channel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Function, Noise, Standard
from surenet.noise.deviation import Deviation
from surenet.noise.gaussian import Gaussian
from surenet.noise.values import against
from surenet.transforms import Transform


@dataclass(frozen=True, eq=False)
class PerChannel(Noise):
    """One model for each channel. The channels' noises are independent."""

    models: Sequence[Noise]

    kind = "per-channel"

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", tuple(self.models))
        if not self.models or not all(isinstance(model, Noise) for model in self.models):
            raise InputError("PerChannel takes a list of noise models, one for each channel")
        vars(self)["reach"] = max(model.reach for model in self.models)

    def standardise(self, noisy: Tensor) -> Standard:
        channels = enumerate(noisy.split(1, 1))
        parts = [self.channel(i, noisy.shape[1]).standardise(x) for i, x in channels]
        deviations = [part.deviation for part in parts]
        variance = spectrum = None
        if any(own.variance is not None for own in deviations):
            ones = torch.ones_like(noisy[:, :1])
            variance = torch.cat(
                [ones if d.variance is None else d.variance for d in deviations], 1
            )
        if any(own.spectrum is not None for own in deviations):
            spectrum = PerChannel([cast(Noise, d.spectrum or Gaussian(1.0)) for d in deviations])

        def restore(estimate: Tensor) -> Tensor:
            pairs = zip(parts, estimate.split(1, 1), strict=True)
            return torch.cat([part.restore(x) for part, x in pairs], 1)

        deviation = Deviation(variance, spectrum, max(own.photon for own in deviations))
        one = noisy.new_ones([1] * noisy.ndim)
        units = torch.broadcast_tensors(*(part.unit * one for part in parts))
        pixels = torch.cat([part.pixels for part in parts], 1)
        return Standard(pixels, deviation, restore, torch.cat(units, 1))

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """Each different model moves its own channels, and gives their terms."""
        total = torch.zeros_like(noisy)
        for model in dict.fromkeys(self.models):
            own = against([float(model == other) for other in self.models], noisy) > 0

            def partly(x: Tensor, own: Tensor = own) -> Tensor:
                return function(x.where(own, noisy))

            total = model.covariance(partly, noisy, estimate, generator).where(own, total)
        return total

    def variance(self, level: Tensor) -> Tensor:
        return self._joined(level, lambda model, x: model.variance(x))

    def squared_error(self, noisy: Tensor, estimate: Tensor) -> Tensor:
        parts = enumerate(zip(noisy.split(1, 1), estimate.split(1, 1), strict=True))
        return torch.cat([self.channel(i, noisy.shape[1]).squared_error(*x) for i, x in parts], 1)

    def stabilise(self, noisy: Tensor) -> Tensor:
        return self._joined(noisy, lambda model, x: model.stabilise(x))

    def restore(self, estimate: Tensor) -> Tensor:
        return self._joined(estimate, lambda model, x: model.restore(x))

    def stabilised(self) -> Noise:
        return PerChannel([model.stabilised() for model in self.models])

    def photon(self, like: Tensor) -> Tensor:
        return self._joined(like, lambda model, x: model.photon(x).expand_as(x))

    def split(self, noisy: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self._joined(noisy, lambda model, x: model.split(x, generator))

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self._joined(clean, lambda model, x: model.sample(x, generator))

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self._joined(level, lambda model, x: model.probe(x, generator))

    def profile(self, transform: Transform, channels: int, color: bool) -> Tensor | None:
        profiles = [model.profile(transform, 1, False) for model in self.models]
        if all(profile is None for profile in profiles):
            return None
        white = torch.ones(1, transform.levels, transform.orientations, dtype=torch.float64)
        joined = torch.cat([white if profile is None else profile for profile in profiles])
        return joined.square().mean(0).sqrt().expand_as(joined) if color else joined

    @property
    def correlated(self) -> bool:
        return any(model.correlated for model in self.models)

    @property
    def parts(self) -> tuple[Noise, ...]:
        return tuple(self.models)

    def channel(self, index: int, channels: int) -> Noise:
        if channels != len(self.models):
            raise InputError(
                f"the noise describes {len(self.models)} channels but the image has {channels}"
            )
        return self.models[index]

    def with_maps(self, move: Function) -> Noise:
        return PerChannel([model.with_maps(move) for model in self.models])

    def scaled(self, factor: float) -> Self:
        return type(self)([model.scaled(factor) for model in self.models])

    def _joined(self, x: Tensor, apply: Callable[[Noise, Tensor], Tensor]) -> Tensor:
        parts = enumerate(x.split(1, 1))
        return torch.cat([apply(self.channel(i, x.shape[1]), part) for i, part in parts], 1)

    def __str__(self) -> str:
        return "+".join(str(model) for model in self.models)
