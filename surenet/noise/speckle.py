"""Speckle: the noise of radar, ultrasound and laser light."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise.base import Function, Noise
from surenet.noise.values import Values, against, times

_POWER = 1 / 3


@dataclass(frozen=True, eq=False)
class Speckle(Noise):
    """``y = x g`` for intensities ``x``, where ``g`` is a gamma variable of mean 1.

    The variance is ``x^2 / looks``. Square an image of amplitudes first.

    It is denoised as a cube root, which is nearly Gaussian even for one look. The usual logarithm
    has a long tail of dark specks there, and no value for a pixel of zero.

    References:
        Goodman, "Some fundamental properties of speckle", JOSA 66, 1976.
        Wilson and Hilferty, "The distribution of chi-square", PNAS 17, 1931.
    """

    looks: Values

    kind = "speckle"

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.looks) <= 0:
            raise InputError("looks must be above zero")

    def variance(self, level: Tensor) -> Tensor:
        return level.square() / against(self.looks, level)

    def squared_error(self, noisy: Tensor, estimate: Tensor) -> Tensor:
        return noisy.square() / (against(self.looks, noisy) + 1)

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """``y (f(y) - f(y B))`` for ``B ~ Beta(looks, 1)`` is unbiased, but takes a pass a pixel.

        For a function that is linear in the pixel's cube root, its mean is Stein's term with the
        variance ``y^2 / (looks + 1/3)``.
        """
        looks = against(self.looks, noisy)
        term = super().covariance(function, noisy, estimate, generator)
        return term * looks / (looks + _POWER)

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        looks = against(self.looks, clean)
        return clean * _gamma(looks.expand_as(clean), generator) / looks

    def split(self, noisy: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A gamma variable that a beta variable cuts in two gives two independent ones."""
        half = against(self.looks, noisy).expand_as(noisy) / 2
        first, second = _gamma(half, generator), _gamma(half, generator)
        return noisy * ((first - second) / (first + second)).nan_to_num()

    def stabilise(self, noisy: Tensor) -> Tensor:
        # Where a noise floor was subtracted, a pixel may be negative.
        return noisy.sign() * noisy.abs() ** _POWER

    def restore(self, estimate: Tensor) -> Tensor:
        mean = _moment(against(self.looks, estimate), _POWER)
        return estimate.sign() * (estimate / mean).abs() ** (1 / _POWER)

    def stabilised(self) -> Noise:
        looks = torch.tensor(self.looks, dtype=torch.float64)
        return Speckle(1 / (_moment(looks, 2 * _POWER) / _moment(looks, _POWER) ** 2 - 1))

    def scaled(self, factor: float) -> Self:
        return replace(self, looks=times(self.looks, factor**-2))


def _moment(looks: Tensor, power: float) -> Tensor:
    """``E[g^power]``. The two log-gammas nearly cancel, so they need double precision."""
    exact = looks.cpu().double()
    return ((exact + power).lgamma() - exact.lgamma() - power * exact.log()).exp().to(looks)


def _gamma(shapes: Tensor, generator: torch.Generator | None) -> Tensor:
    """Gamma variables of scale 1. torch's own sampler takes no generator."""
    device = None if generator is None else generator.device
    seed = int(torch.randint(2**62, (), generator=generator, device=device))
    drawn = np.random.default_rng(seed).standard_gamma(shapes.cpu().numpy())
    return torch.from_numpy(drawn).to(shapes)
