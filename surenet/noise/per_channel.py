"""A different kind of noise in each channel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Noise
from surenet.noise.poisson import PoissonGaussian
from surenet.transforms import Transform


@dataclass(frozen=True)
class PerChannel(Noise):
    """One model for each channel. The channels' noises are independent."""

    models: Sequence[Noise]

    kind = "per-channel"
    reach = PoissonGaussian.reach

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", tuple(self.models))
        if not self.models or not all(isinstance(model, Noise) for model in self.models):
            raise InputError("PerChannel takes a list of noise models, one for each channel")

    def variance(self, level: Tensor) -> Tensor:
        return self._joined(level, lambda model, x: model.variance(x))

    def stabilise(self, noisy: Tensor) -> Tensor:
        return self._joined(noisy, lambda model, x: model.stabilise(x))

    def restore(self, estimate: Tensor) -> Tensor:
        return self._joined(estimate, lambda model, x: model.restore(x))

    def rebalance(self, estimate: Tensor, noisy: Tensor) -> Tensor:
        parts = zip(self.models, estimate.split(1, 1), noisy.split(1, 1), strict=True)
        return torch.cat([model.rebalance(x, y) for model, x, y in parts], 1)

    def stabilised(self) -> Noise:
        return PerChannel([model.stabilised() for model in self.models])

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

    def local_deviation(self, noisy: Tensor) -> Tensor | None:
        deviations = [model.local_deviation(noisy[:, :1]) for model in self.models]
        if all(deviation is None for deviation in deviations):
            return None
        return torch.cat([torch.ones_like(noisy[:, :1]) if d is None else d for d in deviations], 1)

    def channel(self, index: int, channels: int) -> Noise:
        if channels != len(self.models):
            raise InputError(
                f"the noise describes {len(self.models)} channels but the image has {channels}"
            )
        return self.models[index]

    def crop(self, index: tuple[slice, ...]) -> Noise:
        return PerChannel([model.crop(index) for model in self.models])

    def scaled(self, factor: float) -> Self:
        return type(self)([model.scaled(factor) for model in self.models])

    def _joined(self, x: Tensor, apply: Callable[[Noise, Tensor], Tensor]) -> Tensor:
        parts = enumerate(x.split(1, 1))
        return torch.cat([apply(self.channel(i, x.shape[1]), part) for i, part in parts], 1)

    def __str__(self) -> str:
        return "+".join(str(model) for model in self.models)
