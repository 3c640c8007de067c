"""Rician noise: that of a magnitude image in MRI."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.special import i0e, i1e

from surenet.errors import InputError
from surenet.noise.base import Noise
from surenet.noise.values import Values, against, white_like

_EMPTY_MEAN = math.sqrt(math.pi / 2)  # The mean magnitude without a signal, in sigmas.
_GAUSSIAN = 30.0  # In sigmas. Beyond this signal, the variance is within 0.06% of sigma^2.


@dataclass(frozen=True, eq=False)
class Rician(Noise):
    """``y = |x + sigma (u + i v)|``, for white ``u`` and ``v``.

    Its mean is above ``x``: an empty background reads ``1.25 sigma``. Denoising finds that mean,
    and then gives the ``x`` that has it, so the result is darker than the input where it is dim.

    References:
        Gudbjartsson and Patz, "The Rician distribution of noisy MRI data", MRM 34, 1995.
        Koay and Basser, "Analytically exact correction scheme for signal extraction from noisy
        magnitude MR signals", JMR 179, 2006.
    """

    sigma: Values

    kind = "rician"
    _in_image_units = ("sigma",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.sigma) <= 0:
            raise InputError("the sigma of Rician noise must be above zero")

    def variance(self, level: Tensor) -> Tensor:
        sigma = against(self.sigma, level)
        return sigma.square() * _variance((level / sigma).square())

    def squared_error(self, noisy: Tensor, estimate: Tensor) -> Tensor:
        """The variance and the squared lift, at the estimated signal."""
        sigma, variance = against(self.sigma, noisy), self.variance(estimate)
        mean = (estimate.square() + 2 * sigma.square() - variance).sqrt()
        return variance + (mean - estimate).square()

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        real, imaginary = (against(self.sigma, clean) * white_like(clean, generator) for _ in "ri")
        return torch.hypot(clean + real, imaginary)

    def stabilise(self, noisy: Tensor) -> Tensor:
        return noisy / against(self.sigma, noisy)

    def restore(self, estimate: Tensor) -> Tensor:
        # The floor keeps the root's slope finite.
        return against(self.sigma, estimate) * _signal_power(estimate).clamp(min=1e-12).sqrt()

    def stabilised(self) -> Noise:
        return _Magnitudes()


@dataclass(frozen=True, eq=False)
class _Magnitudes(Noise):
    """The scatter of magnitudes about their own mean, in sigmas."""

    def variance(self, level: Tensor) -> Tensor:
        return _variance(_signal_power(level))


def _variance(power: Tensor) -> Tensor:
    """``E[y^2] - E[y]^2`` for sigma 1, where ``power`` is ``x^2``."""
    power = power.clamp(max=_GAUSSIAN**2)
    half = power / 2
    mean = _EMPTY_MEAN * ((1 + half) * i0e(half / 2) + half * i1e(half / 2))
    return power + 2 - mean.square()


def _signal_power(mean: Tensor) -> Tensor:
    """The ``x^2`` under which magnitudes have this mean; 0 below that of an empty background.

    It solves ``x^2 = mean^2 + variance(x) - 2``. Each round leaves under a quarter of the error.
    """
    square = mean.clamp(min=_EMPTY_MEAN).square()
    power = square - _EMPTY_MEAN**2
    for _ in range(4):
        power = (square + _variance(power) - 2).clamp(min=0)
    return power
